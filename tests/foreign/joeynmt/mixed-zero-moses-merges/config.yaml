data:
  dataset_type: plain
  dev: valid
  src:
    lang: de
    level: bpe
    tokenizer_cfg:
      codes: de.codes
      pretokenizer: moses
      separator: ++
    tokenizer_type: subword-nmt
    voc_limit: 70
  train: train
  trg:
    lang: en
    level: bpe
    tokenizer_cfg:
      codes: en.codes
      pretokenizer: moses
      separator: ++
    tokenizer_type: subword-nmt
    voc_limit: 70
model:
  decoder:
    attention: luong
    embeddings: &id001
      embedding_dim: 12
    hidden_size: 16
    init_hidden: zero
    input_feeding: false
    type: recurrent
  encoder:
    embeddings: *id001
    hidden_size: 8
    rnn_type: lstm
    type: recurrent
model_dir: model
name: tiny
testing:
  eval_metrics:
  - bleu
  max_output_length: 5
training:
  batch_size: 20
  clip_grad_norm: 1
  decrease_factor: 0.9
  epochs: 6
  learning_rate: 0.02
  logging_freq: 60
  scheduling: exponential
  validation_freq: 180
use_cuda: false

data:
  dataset_type: plain
  dev: valid
  src:
    lang: de
    level: bpe
    normalize: true
    tokenizer_cfg:
      model_file: de.spm
    voc_limit: 60
  train: train
  trg:
    lang: en
    level: bpe
    normalize: true
    tokenizer_cfg:
      model_file: en.spm
    voc_limit: 60
model:
  decoder:
    embeddings: &id001
      embedding_dim: 12
    hidden_size: 16
    input_feeding: false
    num_layers: 3
    rnn_type: lstm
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

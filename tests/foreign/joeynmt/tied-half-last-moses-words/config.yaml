data:
  dataset_type: plain
  dev: valid
  special_symbols:
    lang_tags:
    - <de>
    sep_id: 4
    sep_token: <sep>
  src:
    lang: de
    level: word
    lowercase: true
    normalize: true
    tokenizer_cfg:
      pretokenizer: moses
  train: train
  trg:
    lang: en
    level: word
    lowercase: true
    normalize: true
    tokenizer_cfg:
      pretokenizer: moses
model:
  decoder:
    embeddings:
      embedding_dim: 16
      scale: true
    hidden_size: 16
    init_hidden: last
    rnn_type: lstm
    type: recurrent
  encoder:
    embeddings:
      embedding_dim: 12
    hidden_size: 16
    num_layers: 2
    type: recurrent
  tied_softmax: true
model_dir: model
name: tiny
testing:
  eval_metrics:
  - bleu
  generate_unk: false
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

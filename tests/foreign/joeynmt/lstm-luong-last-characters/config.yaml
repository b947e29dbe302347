data:
  dataset_type: plain
  dev: valid
  src:
    lang: de
    level: char
    lowercase: true
  train: train
  trg:
    lang: en
    level: char
    lowercase: true
model:
  decoder:
    attention: luong
    embeddings:
      embedding_dim: 12
    hidden_size: 16
    init_hidden: last
    num_layers: 2
    rnn_type: lstm
    type: recurrent
  encoder:
    embeddings:
      embedding_dim: 8
      scale: true
    hidden_size: 8
    num_layers: 2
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

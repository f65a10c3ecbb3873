# @package _global_
# How long an image must be shown to be recognised, and how long the answer lasts.
defaults:
  - override /model: digits_rnn_full
  - override /data: digits
  - override /evaluator: temporal

data:
  batch_size: 128
  stimulus:
    name: StimulusDuration
    dsteps: 20
    intro: 1
    idle: 2

evaluator:
  layers: [V1, IT]

analysis:
  parameter: stim
  category: model

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: digits_rnn_full,digits_rnn_self
      ++data.stimulus.stim: 1,3,5,10

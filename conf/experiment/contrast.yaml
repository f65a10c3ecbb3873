# @package _global_
# How recognition and the responses scale with the contrast of the image.
defaults:
  - override /model: digits_rnn_full
  - override /data: digits
  - override /evaluator: temporal

data:
  batch_size: 128
  stimulus:
    name: StimulusContrast
    dsteps: 20
    intro: 1
    idle: 2
    stim: 10

evaluator:
  layers: [V1, IT]

analysis:
  parameter: contrast
  category: model

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: digits_rnn_full,digits_rnn_self
      ++data.stimulus.contrast: 0.1,0.25,0.5,1.0

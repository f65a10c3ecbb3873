# @package _global_
# How the response to a second showing depends on the pause before it.
defaults:
  - override /model: digits_rnn_full
  - override /data: digits
  - override /evaluator: temporal

data:
  batch_size: 128
  stimulus:
    name: StimulusInterval
    dsteps: 20
    intro: 1
    idle: 2
    stim: 3

evaluator:
  layers: [V1, IT]

analysis:
  parameter: interval
  category: model

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: digits_rnn_full,digits_rnn_self
      ++data.stimulus.interval: 1,2,4,8

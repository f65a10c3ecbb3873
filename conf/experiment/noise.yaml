# @package _global_
# How recognition holds up in noise; ssnr is the signal's share of the variance.
defaults:
  - override /model: digits_rnn_full
  - override /data: digits
  - override /evaluator: temporal

data:
  batch_size: 128
  stimulus:
    name: StimulusNoise
    dsteps: 20
    intro: 1
    idle: 2
    stim: 10
    noise_type: gaussian
    temporal_mode: static

evaluator:
  layers: [V1, IT]

analysis:
  parameter: ssnr
  category: model

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: digits_rnn_full,digits_rnn_self
      ++data.stimulus.ssnr: 0.1,0.25,0.5,1.0

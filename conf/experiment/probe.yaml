# @package _global_
# What does a masked autoencoder, trained without labels, know of the digits' classes?
defaults:
  - override /model: digits_mae
  - override /evaluator: probe

model:
  hidden_patches: 0
evaluator:
  layer: encoder
data:
  train: train
  calibration: val

# @package _global_
# Options of the task are keys here too: evaluator.pooling=pixel.
# The embedded example runs unless model and data are named.
defaults:
  - override /model: depth_cnn
  - override /data: depth

evaluator:
  task: pixel_regression

# @package _global_
# Sets of classes that hold the true one 95% of the time. Methods: thr, aps, raps.
defaults:
  - override /model: few_digits
  - override /data: digits

data:
  calibration: val
evaluator:
  post_processing:
    name: conformal
    method: aps
    alpha: 0.05

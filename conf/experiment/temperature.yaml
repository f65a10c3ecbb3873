# @package _global_
# An overconfident network, calibrated on the validation split. Also: vector, isotonic, laplace.
defaults:
  - override /model: few_digits
  - override /data: digits

data:
  calibration: val
evaluator:
  post_processing:
    name: temperature

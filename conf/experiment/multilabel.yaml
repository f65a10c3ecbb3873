# @package _global_
# Which digits are in a picture of two? Each label's threshold is chosen on the validation split.
defaults:
  - override /model: digit_pairs_cnn
  - override /data: digit_pairs
  - override /evaluator: multilabel

data:
  calibration: val
evaluator:
  post_processing:
    name: threshold

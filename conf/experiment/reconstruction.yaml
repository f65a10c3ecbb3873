# @package _global_
defaults:
  - override /model: digits_mae
  - override /evaluator: reconstruction

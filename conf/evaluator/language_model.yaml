# @package _global_
# Options of the task are keys here too: evaluator.shift_labels=false.
# The embedded example runs unless model and data are named.
defaults:
  - override /model: shipping_lm
  - override /data: shipping_logs

evaluator:
  task: language_model

# @package _global_
# Options of the task are keys here too: evaluator.decoding=strict.
# The embedded example runs unless model and data are named.
defaults:
  - override /model: shipping_tagger
  - override /data: shipping_tags

evaluator:
  task: token_classification

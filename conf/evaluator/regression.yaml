# @package _global_
# Options of the task are keys here too: evaluator.dist_family=normal.
# The embedded example runs unless model and data are named.
defaults:
  - override /model: diabetes_mlp
  - override /data: diabetes

evaluator:
  task: regression

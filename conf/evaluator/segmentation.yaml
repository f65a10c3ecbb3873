# @package _global_
# Options of the task are keys here too: evaluator.save=maps.
# The embedded example runs unless model and data are named.
defaults:
  - override /model: digit_scenes_fcn
  - override /data: digit_scenes

evaluator:
  task: segmentation

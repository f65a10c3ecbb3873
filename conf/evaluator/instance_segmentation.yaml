# @package _global_
# Options of the task are keys here too: evaluator.iou_threshold=0.75.
# The embedded example runs unless model and data are named.
defaults:
  - override /model: digit_instances_fcn
  - override /data: digit_instances

evaluator:
  task: instance_segmentation
  # Classes are scored where this is set, or where the data names its classes.
  n_classes: null

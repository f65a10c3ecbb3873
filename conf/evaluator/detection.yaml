# @package _global_
# Options of the task are keys here too: evaluator.iou_type=segm.
# The embedded example runs unless model and data are named.
defaults:
  - override /model: digit_detector
  - override /data: digit_boxes

evaluator:
  task: detection

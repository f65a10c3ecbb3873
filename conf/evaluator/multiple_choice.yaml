# @package _global_
# Options of the task are keys here too: evaluator.delimiter="".
# The embedded example runs unless model and data are named.
defaults:
  - override /model: shipping_chooser
  - override /data: shipping_cloze

evaluator:
  task: multiple_choice

# Options of the task are keys here too: evaluator.threshold=0.3.
task: multilabel

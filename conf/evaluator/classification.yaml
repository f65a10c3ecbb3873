# Options of the task are keys here too: evaluator.n_bins=7.
task: classification

# Needs data.stimulus. evaluator.layers names the modules whose responses are measured.
task: temporal

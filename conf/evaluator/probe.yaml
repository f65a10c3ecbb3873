# Fitted on data.train, with the regularisation chosen on data.calibration.
task: probe
layer: null

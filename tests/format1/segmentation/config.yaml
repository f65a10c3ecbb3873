task:
  name: segmentation
  n_classes: 3
  class_names: null
  output: logits
  ignore_index: 255
  absent_classes: skip
  exclude_classes: []
  n_bins: 15
  metric_subsampling_rate: 1.0
  ensemble: false
  ood_labels: false
  ood_criterion: msp
  save: summary
metrics:
- sc/AUSE
- sc/Risk@90Cov
intervals: true
checks:
- dropped-samples
- repeated-samples
- absent-classes
- untrained-weights
- nondeterministic-model
- batch-dependent-model
- weights-changed
- random-test-data
- probabilities-as-logits
- class-order
- no-better-than-baseline
- duplicate-samples
- train-overlap
- selected-on-test
- post-processing
strict: []
seed: 0

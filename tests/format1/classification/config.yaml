task:
  name: classification
  n_classes: 3
  class_names: null
  output: logits
  absent_classes: zero
  ignore_index: null
  top_k:
  - 5
  n_bins: 15
  positive: 1
  threshold: 0.5
  ensemble: true
  post_processing:
    name: temperature
  ood_criterion: post_processing
  grouping_loss: null
metrics: []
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

task:
  name: probe
  n_classes: 3
  layer: null
  grid:
  - 0.003
  - 0.1
  - 3.0
  pooling: mean
  feature_axis: null
  max_points: null
  class_names: null
  absent_classes: zero
  ignore_index: 255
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

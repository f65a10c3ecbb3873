task:
  name: temporal
  n_classes: 3
  layers: []
  measures:
  - response_avg
  - response_std
  class_names: null
  keep_responses: false
  export: false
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

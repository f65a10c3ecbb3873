task:
  name: reconstruction
  loss: mse
  batched: false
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

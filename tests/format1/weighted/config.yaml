task:
  name: regression
  dist_family: null
  dist_estimate: mean
  ensemble: false
  ood_criterion: variance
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
- ood-criterion
- ambiguous-output
- ambiguous-target
- unweighted-samples
strict: []
seed: 0
lead:
- reg/MAE

task:
  name: detection
  class_names:
    '1': cat
    '2': dog
    '5': owl
    '9': fox
  iou_type: bbox
  box_format: xywh
  max_detections:
  - 1
  - 3
  - 100
metrics:
- det/AP/cat
intervals: false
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
- ambiguous-weights
- ambiguous-columns
- ambiguous-rows
- ambiguous-classes
- ambiguous-split
- other-network
- training-mode
- preprocessing
- truncated-inputs
- skipped-files
- sample-order
- same-samples
- ungrouped-samples
- unweighted-samples
- unconverged-fit
- unchecked
- box-format
- label-shift
- detection-cap
strict: []
seed: 0
lead: []

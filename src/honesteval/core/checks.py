"""The codes of the checks that honesteval itself has. A task declares its own in `check_codes`."""

# `strict=True` has always meant these. A later check must not fail a program that passed.
FIRST_CHECKS = (
    "dropped-samples",
    "repeated-samples",
    "absent-classes",
    "untrained-weights",
    "nondeterministic-model",
    "batch-dependent-model",
    "weights-changed",
    "random-test-data",
    "probabilities-as-logits",
    "class-order",
    "no-better-than-baseline",
    "duplicate-samples",
    "train-overlap",
    "selected-on-test",
    "post-processing",
    "ood-criterion",
)
LATER_CHECKS = (
    "ambiguous-output",
    "ambiguous-target",
    "ambiguous-weights",
    "ambiguous-columns",
    "ambiguous-rows",
    "ambiguous-classes",
    "ambiguous-split",
    "other-network",
    "training-mode",
    "preprocessing",
    "truncated-inputs",
    "skipped-files",
    "sample-order",
    "same-samples",
    "ungrouped-samples",
    "unweighted-samples",
    "unconverged-fit",
    "unchecked",
)
CHECK_CODES = FIRST_CHECKS + LATER_CHECKS

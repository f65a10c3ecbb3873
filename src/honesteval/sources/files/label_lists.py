"""The refusal of several labels a sample, which says of what kind they are."""

from collections.abc import Iterable

from honesteval.core.errors import InputError


def several_labels(holder: str, values: Iterable[object]) -> InputError:
    """`holder` names the column and its file; `values` are some of the labels in it."""
    if all(value in (0, 1) for value in values):
        return InputError(
            f"{holder} holds several 0s and 1s a sample: one-hot rows, multi-label targets or "
            "masks.\nSave one class a sample, such as the argmax of one-hot rows. Else give "
            "--task multilabel, or --task segmentation."
        )
    return InputError(
        f"{holder} holds several labels a sample, as for the tokens of a sentence or the pixels of "
        "a map.\nFor a tag a word, give --task token_classification; for a set of labels, --task "
        "multilabel; for maps, --task segmentation; for quantities, --task regression."
    )

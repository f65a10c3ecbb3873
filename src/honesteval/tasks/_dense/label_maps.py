"""Maps of class labels or instance ids, held to their types and ranges."""

from typing import Any

import numpy as np

from honesteval.core.arrays import Array, to_numpy
from honesteval.core.errors import InputError, sample_name
from honesteval.tasks._dense.dense import without_unit_axes


def whole_numbers(values: Any, sample_id: Any, what: str) -> Array:
    """A map of labels or ids as integers, without a channel axis; a lone number is one point."""
    array = to_numpy(values)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"the {what}s of {sample_name(sample_id)} are not numbers but {array.dtype}.\n"
            "Give an array of integers."
        )
    if array.dtype.kind == "f":
        if (broken := ~np.isfinite(array) | (array != np.rint(array))).any():
            raise InputError(
                f"{what} {array[broken][0]:.6g} at {sample_name(sample_id)} is not a whole number."
                f"\nGive integers: resize {what} maps by the nearest neighbour, and do not scale "
                "them to [0, 1]."
            )
        array = array.astype(np.int64)
    array = without_unit_axes(np.atleast_1d(array), 2)
    return array.astype(np.int64) if array.dtype in (bool, np.uint64) else array


def compact(integers: Array) -> Array:
    """In the narrowest type that holds them."""
    low, high = int(integers.min(initial=0)), int(integers.max(initial=0))
    kinds = (np.uint8, np.int16, np.int32, np.int64)
    return integers.astype(
        next(k for k in kinds if np.iinfo(k).min <= low and high <= np.iinfo(k).max)
    )


def refuse_outside(labels: Array, n_classes: int, sample_id: Any, what: str = "label") -> None:
    """`labels` are those of the pixels that count."""
    if not labels.size or (labels.min() >= 0 and labels.max() < n_classes):
        return
    bad = int(labels.min() if labels.min() < 0 else labels.max())
    remedy = "Correct it, or raise n_classes."
    if what == "label":
        remedy = f"Correct it, or set ignore_index={bad} if it marks what has no label" + (
            "." if bad < 0 else "; else raise n_classes, or set ood_labels=True if it is OOD."
        )
    raise InputError(
        f"{what} {bad} at {sample_name(sample_id)} is outside 0..{n_classes - 1}.\n{remedy}"
    )

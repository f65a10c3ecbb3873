"""One image's class labels and class scores, held to their shapes and ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from honesteval.core import labels as checked
from honesteval.core.arrays import Array, to_numpy
from honesteval.core.errors import InputError, sample_name, unknown, warn
from honesteval.tasks.shared.dense import refuse_other_shape, without_unit_axes


def class_indices(classes: Sequence[int | str], names: Sequence[str]) -> tuple[int, ...]:
    """Classes that are given by index or by name."""
    for given in classes:
        if given not in (names if isinstance(given, str) else range(len(names))):
            raise unknown("class", given, names if isinstance(given, str) else range(len(names)))
    return tuple(sorted({names.index(c) if isinstance(c, str) else c for c in classes}))


def holds_integers(values: Any) -> bool:
    if hasattr(values, "is_floating_point"):
        return not values.is_floating_point()
    return to_numpy(values).dtype.kind in "biu"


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


def label_map(values: Any, labels: Array, sample_id: Any, what: str = "prediction") -> Array:
    predicted = whole_numbers(values, sample_id, what)
    refuse_other_shape(predicted, labels, sample_id, what)
    return predicted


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


def point_major(outputs: Sequence[Any], n_classes: int, ensemble: bool, cut: bool) -> bool | None:
    """Whether scores along one axis are (points, C) and not (C, points); None if nothing tells.

    Events that were `cut` at offsets are. Otherwise one whose size is not C tells for its batch.
    """
    if cut:
        return True
    for shape in (np.shape(output) for output in outputs):
        if len(shape) == 2 + ensemble and (shape[-1] == n_classes) != (shape[-2] == n_classes):
            return shape[-1] == n_classes
    return False if len(outputs) > 1 else None


def class_first(
    scores: Any,
    labels: Array | None,
    n_classes: int,
    ensemble: bool,
    points_first: bool | None,
    sample_id: Any,
) -> Any:
    """One unit's scores as (C, ...) or (members, C, ...), still on their device; C may be 1."""
    scores = scores if hasattr(scores, "detach") else to_numpy(scores)
    given, lead = tuple(scores.shape), 1 + ensemble
    if labels is not None and given == labels.shape and _has_class_axis(labels, n_classes):
        raise InputError(
            f"the labels of {sample_name(sample_id)} have shape {given}: one-hot and multi-label "
            "maps are not supported.\nGive one class index a pixel; for one-hot maps, their argmax."
        )
    widths = (2, 1) if n_classes == 2 else (n_classes,)
    rank = max(scores.ndim - lead, 1) if labels is None else labels.ndim
    if labels is None and given[:1] == (1,) and given[lead : lead + 1] == (n_classes,):
        rank -= 1  # a picture that the model answered as a batch of one
    scores = without_unit_axes(scores, lead + rank)
    if scores.ndim == lead + rank + 1 and scores.shape[lead] == 1:  # a volume of one slice
        scores = scores.squeeze(lead)
    if scores.ndim == lead + rank - 1:
        if labels is not None and labels.size == 1 and scores.shape[-1] == n_classes:
            scores, points_first = scores[..., None], False
        elif n_classes == 2 and (labels is None or scores.shape[ensemble:] == labels.shape):
            scores, points_first = scores[:, None] if ensemble else scores[None], False
        elif n_classes == 2 and points_first and rank == 1:
            scores = scores[..., None]
    if rank == 1 and scores.ndim == lead + 1:
        size = (scores.shape[0], scores.shape[-1]) if labels is None else (len(labels),) * 2
        as_last = scores.shape[-1] in widths and scores.shape[0] == size[0]
        as_first = scores.shape[-2] in widths and scores.shape[-1] == size[1]
        if as_last and as_first and points_first is None:
            raise InputError(
                f"the output for {sample_name(sample_id)} has shape {given}, and either axis "
                "could be the classes.\nFor points, add an `offset` field; or use larger batches."
            )
        if as_last and (points_first or not as_first):
            scores = scores.swapaxes(0, -1).swapaxes(0, -2)
    if scores.ndim != lead + rank or scores.shape[lead - 1] not in widths:
        wanted = f"({'members, ' * ensemble}{n_classes}, ...)"
        target = "" if labels is None else f" for labels of shape {labels.shape}"
        remedy = "Put the classes first, or last for points; or correct n_classes."
        if scores.ndim == lead + rank + 1 and not ensemble:
            remedy = "If the first of these axes holds an ensemble's members, set ensemble=True."
        raise InputError(
            f"the output for {sample_name(sample_id)} has shape {given}, where {wanted} is needed"
            f"{target}.\n{remedy}"
        )
    return scores


def _has_class_axis(labels: Array, n_classes: int) -> bool:
    """With two classes, such labels would pass for a volume or an image under a single logit."""
    if labels.ndim == 2:
        rows = labels.shape[1] == n_classes and len(labels) > 8
        return rows and bool((labels.sum(axis=1) == 1).all())
    return labels.ndim > 2 and len(labels) == n_classes


def refuse_bad_scores(scores: Array, kind: str, sample_id: Any) -> None:
    """`scores` are (..., C, pixels), of the pixels that count."""
    ids = np.array([sample_id])
    if kind == "probs":
        checked.refuse_bad_probs(scores.swapaxes(-1, -2)[None], ids)
    elif not (np.isfinite(scores.max()) and np.isfinite(scores[..., 0, :].min())):
        checked.refuse_bad_logits(scores.max(axis=-2)[None], ids, single=scores.shape[-2] == 1)


def warn_of_finer_output(output: Any) -> None:
    """Deep supervision gives a map at each scale, and the first need not be the final one."""
    if isinstance(output, list | tuple):
        first, *rest = [tuple(getattr(part, "shape", ())) for part in output] or [()]
        if len(first) > 3 and any(own[:2] == first[:2] and own > first for own in rest):
            warn(
                "the model returned several maps; the first was scored, and a later one is larger. "
                "If that is the prediction, pass step= to pick it."
            )

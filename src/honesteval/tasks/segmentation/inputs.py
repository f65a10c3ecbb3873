"""One image's class labels and class scores, held to their shapes and ranges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from honesteval.core import labels as checked
from honesteval.core.arrays import Array, to_numpy
from honesteval.core.errors import InputError, sample_name, unknown
from honesteval.core.reading import Batch
from honesteval.core.score import Check
from honesteval.core.transfers import is_on_device
from honesteval.tasks._dense.dense import refuse_other_shape, without_unit_axes
from honesteval.tasks._dense.label_maps import whole_numbers

# In the codes that stand for an image's labels, where a pixel has no class.
IGNORED, OUTSIDE = -1, -2

_EITHER_AXIS = Check(
    "ambiguous-output",
    "axis 1 of the output was taken for the classes, and its last axis would fit as well. Set "
    "class_axis to 1, or to -1 for (N, T, C) logits as transformers give them.",
)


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


def label_map(values: Any, labels: Any, sample_id: Any, what: str = "prediction") -> Any:
    """An array, or a tensor that stays on its device."""
    if is_on_device(values) and holds_integers(values):
        predicted = without_unit_axes((values if values.ndim else values[None]).long(), 2)
    else:
        predicted = whole_numbers(values, sample_id, what)
    refuse_other_shape(predicted, labels, sample_id, what)
    return predicted


def confidence_map(values: Any, labels: Array, sample_id: Any) -> Array:
    confidence = without_unit_axes(np.atleast_1d(to_numpy(values)), labels.ndim)
    refuse_other_shape(confidence, labels, sample_id, "confidence")
    return confidence


def size_giving_map(target: Any) -> Array | None:
    """The target of a unit without labels, if it is a map: its size is the one to resize to."""
    if np.ndim(target) < 2:
        return None
    return without_unit_axes(np.broadcast_to(np.uint8(0), np.shape(target)), 2)


def output_width(output: Any, target: Any, ensemble: bool, class_axis: int | None) -> int | None:
    """The number of classes that a batch's output shows; a map of labels shows none."""
    if holds_integers(output):
        return None
    sizes = [size for size in output.shape[2 if ensemble else 1 :] if size > 1]
    extent = [size for size in getattr(target, "shape", ())[1:] if size > 1]
    if len(sizes) <= len(extent):  # a single logit
        return 2
    only_last_fits = sizes[:-1] == extent and sizes[1:] != extent
    is_last = only_last_fits if class_axis is None else class_axis == -1
    return int(sizes[-1] if is_last else sizes[0])


@dataclass(frozen=True)
class ScoreLayout:
    """Finds the class axis of a batch's scores. `class_axis` is the declared one, if any."""

    n_classes: int
    ensemble: bool
    class_axis: int | None
    batch: Batch
    cut: bool  # the units are events, cut at offsets from scores of (points, C)

    @property
    def _lead(self) -> int:
        """The axes of a unit before its map: its classes, and perhaps its members."""
        return 2 if self.ensemble else 1

    @property
    def _widths(self) -> tuple[int, ...]:
        return (2, 1) if self.n_classes == 2 else (self.n_classes,)

    def classes_first(self, scores: Any, labels: Array | None, sample_id: Any) -> Any:
        """One unit's scores as (C, ...) or (members, C, ...), still on their device; C may be 1."""
        scores = scores if hasattr(scores, "detach") else to_numpy(scores)
        given, lead = tuple(scores.shape), self._lead
        if labels is not None and given == labels.shape and _has_class_axis(labels, self.n_classes):
            raise InputError(
                f"the labels of {sample_name(sample_id)} have shape {given}: one-hot and "
                "multi-label maps are not supported.\nGive one class index a pixel; for one-hot "
                "maps, their argmax."
            )
        rank = self._rank_of_map(given, labels)
        scores = without_unit_axes(scores, lead + rank)
        if scores.ndim == lead + rank + 1 and scores.shape[lead] == 1:  # a volume of one slice
            scores = scores.squeeze(lead)
        if scores.ndim == lead + rank - 1:
            scores = self._with_missing_axis(scores, labels, rank)
        elif scores.ndim == lead + rank and self._axis(scores.shape, labels, rank) == -1:
            scores = self._last_axis_first(scores, labels, rank)
        if scores.ndim != lead + rank or scores.shape[lead - 1] not in self._widths:
            raise self._misshapen(given, labels, sample_id, scores.ndim == lead + rank + 1)
        return scores

    def _rank_of_map(self, shape: tuple[int, ...], labels: Array | None) -> int:
        if labels is not None:
            return labels.ndim
        rank = max(len(shape) - self._lead, 1)
        classes = shape[-1:] if self.class_axis == -1 else shape[self._lead : self._lead + 1]
        is_batch_of_one = (
            shape[:1] == (1,) and len(shape) > self._lead and classes == (self.n_classes,)
        )
        return rank - 1 if is_batch_of_one else rank

    def _with_missing_axis(self, scores: Any, labels: Array | None, rank: int) -> Any:
        """A lone point has no axis of points, and a single logit none of classes."""
        if labels is not None and labels.size == 1 and scores.shape[-1] == self.n_classes:
            return scores[..., None]
        if self.n_classes != 2:
            return scores
        if labels is None or scores.shape[self._lead - 1 :] == labels.shape:
            return scores[:, None] if self.ensemble else scores[None]
        if self.cut and rank == 1:
            return self._last_axis_first(scores[..., None], labels, rank)
        return scores

    def _axis(self, shape: tuple[int, ...], labels: Array | None, rank: int) -> int:
        """1 or -1, as a batch of these units would have it."""
        if self.cut and rank == 1:  # of (points, C), axis 1 is the last
            self.batch.settle("class_axis", self.class_axis or -1)
            return -1
        if self.class_axis is not None:
            self.batch.settle("class_axis", self.class_axis)
            return self.class_axis
        first, last = shape[self._lead - 1] in self._widths, shape[-1] in self._widths
        if rank > 1:  # images are read as PyTorch lays them out, unless declared otherwise
            could_be_last = labels is not None and shape[self._lead - 1 : -1] == labels.shape
            if first and last and could_be_last and shape[-1] > 1:
                self.batch.reading.doubt(_EITHER_AXIS)
            last = False
        elif labels is not None:
            first, last = first and shape[-1] == len(labels), last and shape[0] == len(labels)
        if first and last:
            return int(self.batch.choose("class_axis", 1, _EITHER_AXIS))
        if first or last:
            self.batch.settle("class_axis", 1 if first else -1)
        return -1 if last else 1

    def _last_axis_first(self, scores: Any, labels: Array | None, rank: int) -> Any:
        order = list(range(scores.ndim - 1))
        is_declared_layout = self.class_axis == -1 and not self.cut
        members_first = is_declared_layout and (
            labels is None or scores.shape[1:-1] == labels.shape
        )
        if self.ensemble and rank == 1 and not members_first:  # (points, members, C)
            order.reverse()
        order.insert(self._lead - 1, scores.ndim - 1)
        return scores.permute(order) if hasattr(scores, "permute") else scores.transpose(order)

    def _misshapen(
        self, given: tuple[int, ...], labels: Array | None, sample_id: Any, one_more_axis: bool
    ) -> InputError:
        axes = (
            ["...", str(self.n_classes)] if self.class_axis == -1 else [str(self.n_classes), "..."]
        )
        wanted = ", ".join(["members", *axes] if self.ensemble else axes)
        target = "" if labels is None else f" for labels of shape {labels.shape}"
        remedy = "Set class_axis to where the classes are, 1 or -1; or correct n_classes."
        if one_more_axis and not self.ensemble:
            remedy = "If the first of these axes holds an ensemble's members, set ensemble=True."
        return InputError(
            f"the output for {sample_name(sample_id)} has shape {given}, where ({wanted}) is needed"
            f"{target}.\n{remedy}"
        )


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

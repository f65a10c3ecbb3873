"""A structure is one class in one case. What is measured of each, while its maps are at hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats, rows_of_entries, to_numpy
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed, sample_name
from honesteval.core.reading import Batch
from honesteval.core.score import Check
from honesteval.core.weights import Rows
from honesteval.metrics.surfaces import surface_scores
from honesteval.tasks._dense.dense import by_unit

SPACING = "spacing"
_EITHER_ORDER = Check(
    "ambiguous-target",
    "the batches' spacing was read as a tensor for each axis, as torch collates tuples, and one "
    "for each case would fit as well. Give each sample's spacing as an array or a tensor.",
)


def labels_and_spacings(target: Any) -> tuple[Any, Any]:
    """A dict of targets, or one a case, holds maps and their own spacing; else that is None."""
    is_listing = isinstance(target, list | tuple) or getattr(target, "dtype", None) == np.dtype("O")
    if is_listing and len(target) and all(isinstance(case, Mapping) for case in target):
        maps, spacings = zip(*map(labels_and_spacings, target), strict=True)
        is_given = any(own is not None for own in spacings)
        return list(maps), spacings if is_given else None
    if not isinstance(target, Mapping):
        return target, None
    if "labels" not in target:
        raise InputError(
            f"the target is a dict of {listed(target)}.\nGive the label maps, or a dict with them "
            "as 'labels' and each case's 'spacing'."
        )
    return target["labels"], target.get(SPACING)


def each_spacing(spacings: Any, batch: Batch) -> list[Floats]:
    n = len(batch.ids)
    # Torch collates each sample's tuple of sizes into a tensor for each axis.
    if isinstance(spacings, list) and all(hasattr(own, "detach") for own in spacings):
        by_axis = all(own.shape == (n,) for own in spacings)
        if by_axis and len(spacings) == n:
            by_axis = batch.choose("spacing_by", "axis", _EITHER_ORDER) == "axis"
        else:
            batch.settle("spacing_by", "axis" if by_axis else "case")
        if by_axis:
            spacings = to_numpy(spacings).T
    return list(map(_sizes, by_unit(spacings, n, "spacings"), batch.ids))


def _sizes(spacing: Any, sample_id: Any) -> Floats:
    sizes = to_numpy(spacing)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf":
        raise InputError(
            f"the spacing of {sample_name(sample_id)} is {sizes.tolist()!r:.60}.\nGive each case "
            "a number for each axis of its labels; for one spacing, set the task's."
        )
    return sizes.astype(np.float64)


def doubt_one_hot(labels: Array, n_classes: int) -> None:
    """Such maps pass for a volume of two classes, whose first or last axis is short."""
    for axis in (0, -1) if labels.ndim > 2 else ():
        if labels.shape[axis] == n_classes and labels.max() == 1 and (labels.sum(axis) == 1).all():
            doubt(
                "ambiguous-target",
                "the labels and the predictions look one-hot, and were scored as volumes of the "
                "classes 0 and 1. Give one class index a pixel: their argmax.",
            )


@dataclass(frozen=True)
class Surfaces:
    """The options of `Segmentation` that the distances depend on."""

    n_classes: int
    ignore_index: int | None
    background: int | None
    spacing: tuple[float, ...] | None
    tolerance: float | tuple[float, ...]

    def measure(self, unit: Mapping[str, Any], predicted: Array, confusion: Array) -> Floats:
        """(k, 4) for the classes that both maps hold: the class, HD95, ASSD and NSD."""
        labels = unit["targets"]
        spacing = self.checked_spacing(unit)
        classes = np.intersect1d(confusion[:, 0], confusion[:, 1])
        classes = classes[classes != self.background]
        if confusion[:, 2].sum() < labels.size:
            void = (labels == self.ignore_index) | (labels >= self.n_classes)
            no_class = np.int32(self.n_classes)
            labels, predicted = (np.where(void, no_class, own) for own in (labels, predicted))
        tolerances = np.full(self.n_classes, self.tolerance)[classes]
        scores = surface_scores(labels, predicted, classes, spacing, tolerances)
        return np.column_stack([classes, scores])

    def checked_spacing(self, unit: Mapping[str, Any]) -> Floats:
        shape, name = unit["targets"].shape, sample_name(unit["ids"])
        if len(shape) < 2:
            raise InputError(
                f"{name} is a list of points, which has no surface.\nLeave surface out."
            )
        spacing = np.array(self.spacing or unit.get(SPACING, np.ones(len(shape))))
        if spacing.shape != (len(shape),) or not (np.isfinite(spacing) & (spacing > 0)).all():
            raise InputError(
                f"the spacing is {spacing.tolist()}, and the labels of {name} have shape {shape}."
                "\nGive a positive size for each of their axes, in the same order."
            )
        if 1 in shape and len(shape) > 2:
            doubt(
                "ambiguous-target",
                "the labels have an axis of length 1, and outside the array is background, so "
                "every voxel counts as surface. For outlines in the plane, remove that axis.",
            )
        return spacing


class Structures(NamedTuple):
    """An entry for each class of each case that is labelled or predicted there."""

    case: Array  # its row
    label: Array
    labelled: Array  # voxels
    predicted: Array
    scores: dict[str, Floats]  # NaN where one is undefined

    @property
    def missed(self) -> Array:
        return self.predicted == 0


def structures_of(
    rows: Rows, n_classes: int, left_out: tuple[int, ...], missed_distance: float | None
) -> Structures:
    true, guessed, count = np.concatenate(rows["confusion"]).T
    first_of_case = rows_of_entries(rows["confusion"]) * n_classes
    keys = np.union1d(first_of_case + true, first_of_case + guessed)

    def voxels(classes: Array, counts: Array) -> Array:
        places = np.searchsorted(keys, first_of_case + classes)
        return np.bincount(places, counts, len(keys)).astype(np.int64)

    labelled, predicted = voxels(true, count), voxels(guessed, count)
    scores = {"Dice": 2 * voxels(true, count * (true == guessed)) / (labelled + predicted)}
    if "surfaces" in rows:
        measured = np.concatenate(rows["surfaces"])
        own_keys = rows_of_entries(rows["surfaces"]) * n_classes + measured[:, 0].astype(np.int64)
        distance = np.nan if missed_distance is None else missed_distance
        table = np.tile([distance, distance, 0.0], (len(keys), 1))  # as where one mask is empty
        table[np.searchsorted(keys, own_keys)] = measured[:, 1:]
        scores |= dict(zip(("HD95", "ASSD", "NSD"), table.T, strict=True))
    kept = ~np.isin(keys % n_classes, left_out)
    return Structures(
        case=keys[kept] // n_classes,
        label=keys[kept] % n_classes,
        labelled=labelled[kept],
        predicted=predicted[kept],
        scores={name: values[kept] for name, values in scores.items()},
    )

"""Instances matched by their overlap, and the panoptic qualities of the matches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.metrics.confusion import ClassCounts, f1


def overlaps(true: Array, predicted: Array) -> Array:
    """Rows of true id, predicted id and the number of points that have both, in rising order."""
    true, predicted = true.ravel().astype(np.int64), predicted.ravel().astype(np.int64)
    if not true.size:
        return np.empty((0, 3), dtype=np.int64)
    # Maps hold long runs, so far fewer pairs than pixels need sorting.
    starts = np.flatnonzero(np.append(True, (np.diff(true) != 0) | (np.diff(predicted) != 0)))
    (rows, row), (columns, column) = (
        np.unique(ids[starts], return_inverse=True) for ids in (true, predicted)
    )
    cells, cell = np.unique(row * len(columns) + column, return_inverse=True)
    points = np.bincount(cell, np.diff(starts, append=true.size)).astype(np.int64)
    return np.stack([rows[cells // len(columns)], columns[cells % len(columns)], points], axis=1)


def is_instance(ids: Array, background: int | None) -> Array:
    return (ids >= 0) & (ids != (-1 if background is None else background))


@dataclass(frozen=True)
class Pairs:
    """The true and predicted instances that touch, each side numbered from 0 in order of id."""

    true: Array
    predicted: Array
    iou: Floats
    n_true: int
    n_predicted: int

    @classmethod
    def of(cls, table: Array, background: int | None) -> "Pairs":
        real = is_instance(table[:, :2], background)
        both, numbers, areas = real.all(axis=1), [], []
        for side in (0, 1):
            own = table[real[:, side]]
            ids, number = np.unique(own[:, side], return_inverse=True)
            numbers.append(np.searchsorted(ids, table[both, side]))
            areas.append(np.bincount(number, own[:, 2]))
        shared = table[both, 2]
        union = areas[0][numbers[0]] + areas[1][numbers[1]] - shared
        return cls(numbers[0], numbers[1], shared / union, len(areas[0]), len(areas[1]))

    def matched(self, threshold: float, allowed: Array | bool = True) -> Array:
        """Which pairs match one to one: as many as can, and of those the largest sum of IoU."""
        candidates = np.flatnonzero((self.iou > threshold) & allowed)
        (rows, row), (columns, column) = (
            np.unique(side[candidates], return_inverse=True) for side in (self.true, self.predicted)
        )
        if len(rows) == len(columns) == len(candidates):  # always so from a threshold of 0.5
            return candidates
        from scipy.optimize import linear_sum_assignment

        gains, pair = np.zeros((2, len(rows), len(columns)))
        gains[row, column], pair[row, column] = len(candidates) + self.iou[candidates], candidates
        chosen = linear_sum_assignment(gains, maximize=True)
        return pair[chosen][gains[chosen] > 0].astype(np.intp)


def adjusted_rand(table: Array, background: int | None) -> float:
    """Over the points of true instances; NaN if there are none. Unassigned ones are one cluster."""
    true, predicted, points = table[is_instance(table[:, 0], background)].T
    if not len(points):
        return np.nan
    row = np.unique(true, return_inverse=True)[1]
    column = np.unique(
        np.where(is_instance(predicted, background), predicted, -1), return_inverse=True
    )[1]

    def pairs_within(clusters: Array) -> int:
        sizes = np.bincount(np.unique(clusters, return_inverse=True)[1], points)
        return sum(int(size) * (int(size) - 1) // 2 for size in sizes)  # exact beyond int64

    cells = row * (column.max() + 1) + column
    both, first, second, every = map(pairs_within, (cells, row, column, 0 * row))
    if both == first == second:
        return 1.0
    return 2 * (both * every - first * second) / ((first + second) * every - 2 * first * second)


def segmentation_quality(counts: ClassCounts, iou: Floats) -> Floats:
    return ratio(iou, counts.hits)


def recognition_quality(counts: ClassCounts, iou: Floats) -> Floats:
    return f1(counts)


def panoptic_quality(counts: ClassCounts, iou: Floats) -> Floats:
    return ratio(2 * iou, counts.labelled + counts.predicted)


# Each from the numbers of matches, true and predicted instances, and the matches' summed IoU.
QUALITIES: dict[str, tuple[Callable[[ClassCounts, Floats], Floats], str]] = {
    "PQ": (panoptic_quality, "panoptic quality, SQ times RQ"),
    "SQ": (segmentation_quality, "segmentation quality, the mean IoU of the matches"),
    "RQ": (recognition_quality, "recognition quality, TP/(TP + FP/2 + FN/2)"),
}

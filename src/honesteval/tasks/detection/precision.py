"""Each class's average precision and recall, under any weights of the images.

Precision rises through a run of hits, whatever they weigh, so a curve is read only at each run's
end: its peaks. The detections between two peaks are a sparse row of images, and a resample is a
matrix product and running sums.
"""

from typing import Any, NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.weights import Draw, Rows
from honesteval.stats.resampling import clusters
from honesteval.tasks.detection.matching import (
    HIT,
    IGNORED,
    THRESHOLDS,
    Matches,
    matches_of,
    sums_before,
)
from honesteval.tasks.detection.scenes import scenes_of

RECALLS = np.linspace(0, 1, 101)  # these very floats, as pycocotools has them
# The least recall that reaches each. Some of those floats lie just above their fraction, so that 7
# of 20 does not reach 0.35. The margin keeps the rounding of weights from deciding that.
_FRACTIONS = np.arange(101) / 100
_REACHED_FROM = _FRACTIONS + np.where(RECALLS > _FRACTIONS, 1e-11, -1e-11)
_PEAKS_AT_ONCE = 512  # with a block of resamples, so many stay in the processor's cache


class _Curves(NamedTuple):
    """Those of some classes at one threshold and size, end to end."""

    classes: Array
    starts: Array  # of each class among the peaks
    lengths: Array
    # (2 × peaks, images): for each peak, the false detections since the last, and then its hits.
    runs: Any


def _by_class_and_image(rows: Rows, label: Array, image: Array, values: Array) -> Any:
    from scipy.sparse import coo_array

    shape = len(rows.once(scenes_of).classes), rows.n
    return coo_array((values.astype(np.float64), (label, image)), shape).tocsr()


def _objects(rows: Rows, cap: int, size: int) -> Any:
    true, counted = rows.once(scenes_of).objects, rows.once(matches_of, cap).counted[size]
    return _by_class_and_image(rows, true.label, true.image, counted)


def _weights_by_image(draw: Draw) -> Array:
    """Plain counts are exact in single precision, in which the products take a third as long."""
    are_counts = draw.rows.sample_weights is None
    return np.ascontiguousarray(draw.weights.T, dtype=np.float32 if are_counts else np.float64)


def object_counts(draw: Draw, cap: int, size: int) -> Floats:
    """(resamples, classes)."""
    return (draw.rows.once(_objects, cap, size) @ draw.once(_weights_by_image)).T


def _hits(rows: Rows, cap: int, size: int, own_cap: int) -> Any:
    matches = rows.once(matches_of, cap)
    hits = (matches.outcomes[size] == HIT).sum(axis=0, dtype=np.int8)
    kept = np.flatnonzero((hits > 0) & (matches.rank < own_cap))
    return _by_class_and_image(rows, matches.label[kept], matches.image[kept], hits[kept])


def average_recall(draw: Draw, cap: int, size: int, own_cap: int) -> Floats:
    """(resamples, classes), averaged over the thresholds; NaN for a class without objects."""
    hits = (draw.rows.once(_hits, cap, size, own_cap) @ draw.once(_weights_by_image)).T
    return np.minimum(ratio(hits / len(THRESHOLDS), draw.once(object_counts, cap, size)), 1)


def _curves(rows: Rows, cap: int, size: int, threshold: int) -> list[_Curves]:
    from scipy.sparse import csr_array

    matches = rows.once(matches_of, cap)
    kept, label, is_hit = _ranking(matches, size, threshold)
    if not len(kept):
        return []
    continues = is_hit[:-1] & is_hit[1:] & (label[:-1] == label[1:])
    first_hits = np.flatnonzero(is_hit & ~np.append(False, continues))
    peaks = np.flatnonzero(is_hit & ~np.append(continues, False))
    ends = np.append(0, np.column_stack([first_hits, peaks + 1])).astype(np.int32)
    classes, starts, lengths = np.unique(label[peaks], return_index=True, return_counts=True)
    images, ones = matches.image[kept].astype(np.int32), np.ones(len(kept), np.float32)

    found = []
    cuts = np.flatnonzero(np.diff(starts // _PEAKS_AT_ONCE)) + 1
    for part in np.split(np.arange(len(classes)), cuts):
        first, stop = starts[part[0]], starts[part[-1]] + lengths[part[-1]]
        own_ends = ends[2 * first : 2 * stop + 1]
        own = slice(own_ends[0], own_ends[-1])
        entries = ones[own], images[own], own_ends - own_ends[0]
        runs = csr_array(entries, (len(own_ends) - 1, rows.n))
        found.append(_Curves(classes[part], starts[part] - first, lengths[part], runs))
    return found


def _ranking(matches: Matches, size: int, threshold: int) -> tuple[Array, Array, Array]:
    """The detections that decide AP: their places in `matches`, their classes, and which hit.

    What follows the last hit of a class changes nothing.
    """
    label, outcomes = matches.label, matches.outcomes[size, threshold]
    hits = np.flatnonzero(outcomes == HIT)
    lasts = hits[np.diff(label[hits], append=-1) != 0]
    matters = np.zeros(len(label), dtype=bool)
    for first, last in zip(np.searchsorted(label, label[lasts]), lasts, strict=True):
        matters[first : last + 1] = True
    kept = np.flatnonzero(matters & (outcomes != IGNORED))
    return kept, label[kept], outcomes[kept] == HIT


def _precisions(draw: Draw, curves: _Curves, objects: Floats) -> tuple[Floats, Array]:
    """For each peak: the best precision from there on, and the recall points that it adds."""
    in_runs = curves.runs @ draw.once(_weights_by_image)
    totals = in_runs.astype(np.float64).reshape(-1, 2, in_runs.shape[1])
    spans = [
        slice(start, start + length)
        for start, length in zip(curves.starts.tolist(), curves.lengths.tolist(), strict=True)
        if length > 1
    ]
    for span in spans:
        np.add.accumulate(totals[span], out=totals[span])
    false, found = totals[:, 0], totals[:, 1]
    precision = found / (found + false + np.finfo(np.float64).tiny)
    for span in spans:
        np.maximum.accumulate(precision[span][::-1], out=precision[span][::-1])
    worth_of_hit = ratio(1, objects.T[curves.classes], empty=0)
    recall = found * worth_of_hit.repeat(curves.lengths, axis=0)
    reached = _points_reached(recall)
    anew = reached.copy()
    anew[1:] -= reached[:-1]
    anew[curves.starts] = reached[curves.starts]
    return precision, anew


def _points_reached(recall: Floats) -> Array:
    nearest = (100 * recall + 0.5).astype(np.intp)
    return nearest + (recall >= _REACHED_FROM.take(nearest))


def average_precision(draw: Draw, cap: int, size: int, threshold: int) -> Floats:
    """(resamples, classes); NaN for a class without objects."""
    objects = draw.once(object_counts, cap, size)
    sums = np.zeros(objects.shape)
    for curves in draw.rows.once(_curves, cap, size, threshold):
        precision, anew = _precisions(draw, curves, objects)
        sums[:, curves.classes] = np.add.reduceat(precision * anew, curves.starts).T
    return np.where(objects > 0, sums / len(RECALLS), np.nan)


def precision_by_recall(draw: Draw, cap: int, size: int, threshold: int) -> Floats:
    """(classes, recall points) of one draw: what `average_precision` averages."""
    objects = draw.once(object_counts, cap, size)
    table = np.zeros((objects.shape[1], len(RECALLS)))
    for curves in draw.rows.once(_curves, cap, size, threshold):
        precision, anew = _precisions(draw, curves, objects)
        for label, start, length in zip(curves.classes, curves.starts, curves.lengths, strict=True):
            own = np.repeat(precision[start : start + length, 0], anew[start : start + length, 0])
            table[label, : len(own)] = own
    return np.where(objects.T > 0, table, np.nan)


def left_out_precision(rows: Rows, cap: int, size: int, threshold: int) -> Floats:
    """AP without its optimism, for each class. Its second row is less sure of the top hits.

    On a small set AP is too high, since each hit counts towards its own precision, and the best
    precision from there on is taken. Here a hit gets that of the detections above it, outside its
    own group. One with none above it gets 1, and in the second row a half.
    """
    matches, objects = rows.once(matches_of, cap), rows.observed.once(object_counts, cap, size)[0]
    kept, label, is_hit = _ranking(matches, size, threshold)
    image = matches.image[kept]
    weights = rows.observed.weights[0][image]
    found, seen = (sums_before(own, label)[is_hit] for own in (weights * is_hit, weights))
    of_hit, worth_of_hit = label[is_hit], ratio(1, objects, empty=0)[label[is_hit]]
    points = _points_reached((found + weights[is_hit]) * worth_of_hit)
    points -= np.where(np.diff(of_hit, prepend=-1) == 0, np.roll(points, 1), 0)
    if "groups" in rows:
        own_group = label * rows.n + rows.once(clusters).of_unit[image]
        found -= sums_before(weights * is_hit, own_group)[is_hit]
        seen -= sums_before(weights, own_group)[is_hit]
    seen[seen < 1e-9] = 0  # what rounding leaves of nothing
    sums = [
        np.bincount(of_hit, points * ratio(found, seen, empty=top), len(objects))
        for top in (1, 0.5)
    ]
    return np.where(objects > 0, np.array(sums) / len(RECALLS), np.nan)

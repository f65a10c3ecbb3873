"""Each class's average precision and recall, under any weights of the images.

Precision only rises at a hit, so a curve is read there alone. What lies between two hits is a
sparse row of images, and a resample is a matrix product and two running sums.
"""

from typing import Any, NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.weights import Draw, Rows
from honesteval.tasks.detection.matching import HIT, IGNORED, THRESHOLDS, matches_of
from honesteval.tasks.detection.scenes import scenes_of

RECALLS = np.linspace(0, 1, 101)  # these very floats, as pycocotools has them
# The least recall that reaches each. Some of those floats lie just above their fraction, so that 7
# of 20 does not reach 0.35. The margin keeps the rounding of weights from deciding that.
_FRACTIONS = np.arange(101) / 100
_REACHED_FROM = _FRACTIONS + np.where(RECALLS > _FRACTIONS, 1e-11, -1e-11)
_HITS_AT_ONCE = 512  # with 128 resamples, so many stay in the processor's cache


class _Curves(NamedTuple):
    """Those of some classes at one threshold and size, end to end."""

    classes: Array
    starts: Array  # of each class among the hits
    lengths: Array
    image: Array  # of each hit
    since_last: Any  # (hits, images): the detections after the hit before, up to this one


def _by_class_and_image(rows: Rows, label: Array, image: Array, values: Array) -> Any:
    from scipy.sparse import coo_array

    shape = len(rows.once(scenes_of).classes), rows.n
    return coo_array((values.astype(np.float64), (label, image)), shape).tocsr()


def _objects(rows: Rows, cap: int, size: int) -> Any:
    true, counted = rows.once(scenes_of).objects, rows.once(matches_of, cap).counted[size]
    return _by_class_and_image(rows, true.label, true.image, counted)


def _weights_by_image(draw: Draw) -> Floats:
    return np.ascontiguousarray(draw.weights.T)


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
    outcomes = matches.outcomes[size, threshold]
    hits = np.flatnonzero(outcomes == HIT)
    classes, starts, lengths = np.unique(matches.label[hits], return_index=True, return_counts=True)
    # What follows a class's last hit changes nothing.
    matters = np.zeros(len(outcomes), dtype=bool)
    firsts = np.searchsorted(matches.label, classes)
    for first, last in zip(firsts.tolist(), hits[starts + lengths - 1].tolist(), strict=True):
        matters[first : last + 1] = True
    kept = np.flatnonzero(matters & (outcomes != IGNORED))
    images = matches.image[kept].astype(np.int32)
    ends = np.append(0, np.searchsorted(kept, hits) + 1).astype(np.int32)
    ones = np.ones(len(kept))

    found = []
    cuts = np.flatnonzero(np.diff(starts // _HITS_AT_ONCE)) + 1
    for part in np.split(np.arange(len(classes)), cuts) if len(classes) else ():
        first, stop = starts[part[0]], starts[part[-1]] + lengths[part[-1]]
        own = slice(ends[first], ends[stop])
        entries = ones[own], images[own], ends[first : stop + 1] - ends[first]
        since_last = csr_array(entries, (stop - first, rows.n))
        image = matches.image[hits[first:stop]]
        found.append(_Curves(classes[part], starts[part] - first, lengths[part], image, since_last))
    return found


def _precisions(draw: Draw, curves: _Curves, objects: Floats) -> tuple[Floats, Array]:
    """For each hit: the best precision from there on, and the recall points that it adds."""
    weights = draw.once(_weights_by_image)
    found, seen = weights[curves.image], curves.since_last @ weights
    spans = [
        slice(start, start + length)
        for start, length in zip(curves.starts.tolist(), curves.lengths.tolist(), strict=True)
        if length > 1
    ]
    for span in spans:
        np.add.accumulate(found[span], out=found[span])
        np.add.accumulate(seen[span], out=seen[span])
    precision = found / np.maximum(seen, np.finfo(np.float64).tiny)
    for span in spans:
        np.maximum.accumulate(precision[span][::-1], out=precision[span][::-1])
    for_each_hit = ratio(1, objects.T[curves.classes], empty=0).repeat(curves.lengths, axis=0)
    recall = found * for_each_hit
    nearest = (100 * recall + 0.5).astype(np.intp)
    reached = nearest + (recall >= _REACHED_FROM.take(nearest))
    anew = reached.copy()
    anew[1:] -= reached[:-1]
    anew[curves.starts] = reached[curves.starts]
    return precision, anew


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

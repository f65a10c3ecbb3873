"""COCO's greedy matching of detections to objects, for all images, thresholds and sizes at once."""

from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.weights import Rows
from honesteval.tasks.detection.scenes import Overlaps, Scenes, scenes_of

THRESHOLDS = np.linspace(0.5, 0.95, 10)  # these very floats, as pycocotools has them
ALL, SMALL, MEDIUM, LARGE = SIZES = range(4)
_AREAS = np.array([[0, np.inf], [0, 32**2], [32**2, 96**2], [96**2, np.inf]])  # inclusive
FALSE, HIT, IGNORED = 0, 1, 2


class Matches(NamedTuple):
    """Of the detections within the cap, class by class and from the best score down."""

    detection: Array  # its place in the scenes
    image: Array
    label: Array
    rank: Array  # among those of its image and class, from 0
    outcomes: Array  # (sizes, thresholds, detections)
    object_at_50: Array  # its match at the lowest threshold, or -1
    counted: Array  # (sizes, objects): those that are to be found


def matches_of(rows: Rows, cap: int) -> Matches:
    scenes = rows.once(scenes_of)
    found = scenes.detections
    order = _by_class_and_score(scenes, rows["image_id"])
    rank = _ranks(scenes.image_and_class(found)[order])
    order, rank = order[rank < cap], rank[rank < cap]
    place = np.full(len(found.image), -1)
    place[order] = np.arange(len(order))

    pairs = scenes.overlaps(place >= 0, THRESHOLDS[0], same_class=True)
    pairs = pairs._replace(detection=place[pairs.detection])
    counted = _within_sizes(scenes.objects.areas) & ~scenes.is_crowd
    candidates, objects = _greedy(pairs, scenes, counted)

    unmatched = np.where(_within_sizes(found.areas[order]), FALSE, IGNORED).astype(np.int8)
    outcomes = np.repeat(unmatched[:, None], len(THRESHOLDS), axis=1)
    for size in SIZES:
        own = objects[:, size].T
        if_matched = np.where(counted[size][own], HIT, IGNORED)
        outcomes[size][:, candidates] = np.where(own >= 0, if_matched, unmatched[size, candidates])
    object_at_50 = np.full(len(order), -1)
    object_at_50[candidates] = objects[:, ALL, 0]
    return Matches(
        detection=order,
        image=found.image[order],
        label=found.label[order],
        rank=rank,
        outcomes=outcomes,
        object_at_50=object_at_50,
        counted=counted,
    )


def _by_class_and_score(scenes: Scenes, image_ids: Array) -> Array:
    """Ties go by image id, and then by their order within the image."""
    found = scenes.detections
    order = np.argsort(image_ids[found.image], kind="stable")
    order = order[np.argsort(-scenes.scores[order], kind="stable")]
    narrow = found.label.astype(np.min_scalar_type(len(scenes.classes)))  # which sorts faster
    return order[np.argsort(narrow[order], kind="stable")]


def _ranks(groups: Array) -> Array:
    """How many earlier entries each has in its group."""
    return sums_before(np.ones(len(groups), dtype=np.int64), groups)


def sums_before(values: Array, groups: Array) -> Array:
    """For each entry, the sum of the earlier ones of its group. No value may be negative."""
    order = np.argsort(groups, kind="stable")
    before = np.cumsum(np.append(0, values[order]))[:-1]
    at_start = np.where(np.diff(groups[order], prepend=-1) != 0, before, 0)
    sums = np.empty_like(before)
    sums[order] = before - np.maximum.accumulate(at_start)
    return sums


def _within_sizes(areas: Floats) -> Array:
    return (areas >= _AREAS[:, :1]) & (areas <= _AREAS[:, 1:])


def _greedy(pairs: Overlaps, scenes: Scenes, counted: Array) -> tuple[Array, Array]:
    """The detections that overlap an object, and the one that each takes at each size and
    threshold, or -1.

    Detections compete only within an image and a class. So in each turn, the best one that is
    left in every image and class chooses.
    """
    candidates, first_pair, candidate = np.unique(
        pairs.detection, return_index=True, return_inverse=True
    )
    turn = _ranks(scenes.image_and_class(scenes.objects)[pairs.object[first_pair]])[candidate]
    # A detection's pairs stand from the worst up: by IoU, and on a tie the later object wins.
    order = np.lexsort((pairs.object, pairs.iou, candidate, turn))
    taken = np.zeros((len(scenes.is_crowd), len(SIZES), len(THRESHOLDS)), dtype=bool)
    chosen = np.full((len(candidates), len(SIZES), len(THRESHOLDS)), -1, dtype=np.int32)
    for own in np.split(order, np.flatnonzero(np.diff(turn[order])) + 1) if len(order) else ():
        objects, count = pairs.object[own], len(own)
        is_free = ~taken[objects] | scenes.is_crowd[objects, None, None]
        fits = is_free & (pairs.iou[own, None, None] >= THRESHOLDS)
        # An ignored object is taken only if no other fits.
        merit = np.arange(count) + count * counted[:, objects]
        merits = np.where(fits, merit.T[:, :, None].astype(np.int32), -1)
        starts = np.flatnonzero(np.diff(candidate[own], prepend=-1))
        best = np.maximum.reduceat(merits, starts)
        best_objects = np.where(best >= 0, objects[best % count], -1)
        chosen[candidate[own][starts]] = best_objects
        _, size, threshold = where = np.nonzero(best >= 0)
        taken[best_objects[where], size, threshold] = True
    return candidates, chosen

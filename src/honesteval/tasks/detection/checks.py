"""The checks of a detection."""

from collections.abc import Mapping

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.arrays import Array
from honesteval.core.errors import listed
from honesteval.core.exhibits import Confusion
from honesteval.core.score import Check
from honesteval.core.weights import Rows
from honesteval.tasks._common import class_checks
from honesteval.tasks.detection.exhibits import names_of
from honesteval.tasks.detection.matching import ALL
from honesteval.tasks.detection.metrics import AT_50, CocoMetrics
from honesteval.tasks.detection.misreadings import other_format
from honesteval.tasks.detection.scenes import Scenes, scenes_of

_TRIED_IMAGES = 200  # on which other readings of the boxes and the labels are tried


def all_checks(
    rows: Rows, coco: CocoMetrics, names: Mapping[int, str], box_format: str | None
) -> list[Check]:
    """`box_format` is the one that was declared; None for masks."""
    scenes = rows.once(scenes_of)
    tried = _best_detections(scenes)
    found = [] if box_format is None else other_format(rows, tried, box_format)
    found += _other_labels(scenes, tried, names)
    found = found or _finds_nothing(rows, coco)
    found += _empty_areas(scenes) + _unnamed(scenes, names) + absent_classes(rows, names)
    return found + _capped(scenes, coco.cap)


def _best_detections(scenes: Scenes) -> Array:
    """A mask of those in some of the images with objects: the best, two for each object."""
    objects = np.bincount(scenes.objects.image[~scenes.is_crowd])
    images = np.flatnonzero(objects)
    images = images[:: -(-len(images) // _TRIED_IMAGES) or 1]
    starts, stops = (np.searchsorted(scenes.detections.image, images + end) for end in (0, 1))
    tried = np.zeros(len(scenes.scores), dtype=bool)
    for image, start, stop in zip(images, starts, stops, strict=True):
        best = np.argsort(-scenes.scores[start:stop], kind="stable")[: 2 * objects[image]]
        tried[start + best] = True
    return tried


def _other_labels(scenes: Scenes, tried: Array, names: Mapping[int, str]) -> list[Check]:
    """By the best detection on each object, whatever its class."""
    pairs = scenes.overlaps(tried, 0.5, same_class=False)
    pairs = pairs.where(~scenes.is_crowd[pairs.object])
    pairs = pairs.where(np.lexsort((-pairs.iou, -scenes.scores[pairs.detection])))
    pairs = pairs.where(np.unique(pairs.object, return_index=True)[1])
    true, given = scenes.objects.label[pairs.object], scenes.detections.label[pairs.detection]
    steps = scenes.classes[given] - scenes.classes[true]
    right = int((steps == 0).sum())
    for step, words in ((1, "above"), (-1, "below")):
        shifted = int((steps == step).sum())
        is_beyond_luck = shifted - right >= 2 * np.sqrt(shifted + right) > 0
        if is_beyond_luck and shifted >= max(2 * right, len(steps) / 4):
            message = (
                f"of {counted(len(steps), 'object')} that were located, {shifted:,} got the label "
                f"one {words} their own, and {right:,} their own. Number the model's classes as "
                "the annotations do: one of them may count from 0, or have a background class."
            )
            return [Check("label-shift", message)]
    # The search for a relabelling is spared unless some class is mostly called by another name.
    wrong, hits = (np.bincount(true, own) for own in (steps != 0, steps == 0))
    if wrong[wrong > hits].sum() <= 0.02 * len(steps):
        return []
    class_names = names_of(scenes.classes, names)
    fit, rest = (Confusion.of(true[half::2], given[half::2], class_names) for half in (0, 1))
    what = "the share of located objects with the right class"
    return class_checks.class_order(fit, rest, len(true) // 2, what, outputs=scenes.classes)


def _finds_nothing(rows: Rows, coco: CocoMetrics) -> list[Check]:
    by_class = coco.class_ap(rows.observed, ALL, AT_50)[0]
    known = by_class[~np.isnan(by_class)]
    # Among many classes, a rare one is hit by luck.
    if not len(known) or (known.max() >= 0.02 and known.mean() >= 0.005):
        return []
    message = (
        f"AP50 is only {known.mean():.4f}. Check the checkpoint and the preprocessing, and that "
        "the detections are in pixels of the annotated image, not of a resized one."
    )
    return [Check("no-better-than-baseline", message)]


def _empty_areas(scenes: Scenes) -> list[Check]:
    boxes, areas = scenes.objects.boxes, scenes.objects.areas
    empty = np.count_nonzero((areas <= 1) & (boxes[:, 2] * boxes[:, 3] > 32**2))
    if empty <= 0.01 * len(areas):
        return []
    message = (
        f"{counted(int(empty), 'object')} have a large box and an area of at most 1, so they count "
        "as small. Give areas in pixels, or leave them out."
    )
    return [Check("ambiguous-columns", message)]


def _unnamed(scenes: Scenes, names: Mapping[int, str]) -> list[Check]:
    """Names that count from 0 for labels that count from 1 would each go to the wrong class."""
    labels = scenes.classes[np.unique(scenes.objects.label)]
    if not names or list(names) != list(range(len(names))) or labels.max(initial=0) < len(names):
        return []
    message = (
        f"class_names names the labels 0 to {len(names) - 1:,}, and the objects have the labels "
        f"{labels.min():,} to {labels.max():,}, so the names may be on the wrong classes. Name the "
        "background too, or give a dict from label to name."
    )
    return [Check("ambiguous-classes", message)]


def absent_classes(rows: Rows, names: Mapping[int, str]) -> list[Check]:
    scenes = rows.once(scenes_of)
    detections = np.bincount(scenes.detections.label, minlength=len(scenes.classes))
    detections[scenes.objects.label[~scenes.is_crowd]] = 0
    if not detections.any():
        return []
    absent = names_of(scenes.classes[detections > 0], names)
    message = (
        f"{counted(int(detections.sum()), 'detection')} are of classes without objects here "
        f"({listed(absent)}). As in COCO, those classes are left out of the means, and so these "
        "false detections cost nothing. Add images with such objects, or say which classes count."
    )
    return [Check("absent-classes", message)]


def _capped(scenes: Scenes, cap: int) -> list[Check]:
    groups = scenes.image_and_class(scenes.objects)[~scenes.is_crowd]
    sizes = np.unique(groups, return_counts=True)[1]
    if sizes.max(initial=0) <= cap:
        return []
    message = (
        f"an image has {sizes.max():,} objects of one class, and only {cap:,} detections count, so "
        f"{counted(int((sizes - cap).clip(0).sum()), 'object')} cannot be found. Raise the last of "
        "max_detections."
    )
    return [Check("detection-cap", message)]

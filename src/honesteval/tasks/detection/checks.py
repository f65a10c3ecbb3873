"""The checks of a detection."""

from collections.abc import Iterator, Mapping

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.arrays import Array, Floats
from honesteval.core.errors import listed
from honesteval.core.exhibits import Confusion
from honesteval.core.score import Check
from honesteval.core.weights import Rows
from honesteval.tasks._common import class_checks
from honesteval.tasks.detection.boxes import FORMAT_WORDS, box_overlaps, from_xywh, to_xywh
from honesteval.tasks.detection.exhibits import names_of
from honesteval.tasks.detection.matching import ALL
from honesteval.tasks.detection.metrics import AT_50, CocoMetrics
from honesteval.tasks.detection.scenes import Scenes, scenes_of

_TRIED_IMAGES = 200  # on which other readings of the boxes and the labels are tried
_FEWEST = 3  # objects by which another reading must do better
_FEWEST_BOXES = 20  # for a sign that all of them show
_CLOSE = 0.75  # a looser fit is often kept by a misread box


def all_checks(
    rows: Rows, coco: CocoMetrics, names: Mapping[int, str], box_format: str | None
) -> list[Check]:
    """`box_format` is the one that was declared; None for masks."""
    scenes = rows.once(scenes_of)
    tried = _best_detections(scenes)
    found = [] if box_format is None else _other_format(rows, tried, box_format)
    found += _other_labels(scenes, tried, names)
    found = found or _finds_nothing(rows, coco)
    return found + absent_classes(rows, names) + _capped(scenes, coco.cap)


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


def _other_format(rows: Rows, tried: Array, declared: str) -> list[Check]:
    scenes = rows.once(scenes_of)
    images, true = scenes.detections.image[tried], scenes.objects

    def located(detected: Floats, objects: Floats) -> int:
        no_crowds = np.zeros(len(objects), dtype=bool)
        pairs = box_overlaps(detected, objects, (images, true.image), no_crowds, _CLOSE)
        return len(np.unique(pairs[1]))

    detected = scenes.detections.boxes[tried]
    as_read, sizes = located(detected, true.boxes), rows["image_size"]
    others = {
        f"the detections' boxes {how}": located(boxes, true.boxes)
        for how, boxes in _other_readings(detected, declared, sizes[images])
    } | {
        f"the objects' boxes {how}": located(detected, boxes)
        for how, boxes in _other_readings(true.boxes, declared, sizes[true.image])
    }
    best = max(others, key=others.__getitem__)
    sign = _sign_of_both(scenes, sizes, declared)
    if others[best] >= max(1.5 * as_read, min(as_read + _FEWEST, len(true.image)), 1):
        sign = (
            f"with {best}, {counted(others[best], 'object')} of those tried would be closely "
            f"located, and as they were read, {as_read:,} are"
        )
    if sign is None:
        return []
    remedy = "Give both in pixels of the annotated image, and declare their box_format."
    return [Check("box-format", f"box_format is {declared}, but {sign}. {remedy}")]


def _other_readings(boxes: Floats, declared: str, sizes: Array) -> Iterator[tuple[str, Floats]]:
    """`sizes` are the height and the width of each box's image, or 0."""
    given = from_xywh(boxes, declared)
    for other, words in FORMAT_WORDS.items():
        if other != declared:
            yield f"read as {other} ({words})", to_xywh(given, other)
        if sizes.all() and np.abs(given).max(initial=0) < 2:
            scaled = given * sizes[:, [1, 0, 1, 0]]
            yield f"read as {other} in fractions of the image", to_xywh(scaled, other)
    yield "read with y before x", boxes[:, [1, 0, 3, 2]]


def _sign_of_both(scenes: Scenes, sizes: Array, declared: str) -> str | None:
    """What shows even where both sides are misread alike, and so still fit each other."""
    for side, boxes in (("detections", scenes.detections.boxes), ("objects", scenes.objects.boxes)):
        if len(boxes) and boxes.any() and np.abs(boxes).max() < 2:
            return f"the {side}' boxes are all below 2, like fractions of the image"
    boxes = scenes.objects.boxes
    if len(boxes) < _FEWEST_BOXES:
        return None
    given = from_xywh(boxes, declared)
    size = sizes[scenes.objects.image][:, ::-1]
    if size.all():
        is_outside = (boxes[:, :2] + boxes[:, 2:] > 1.05 * size) | (boxes[:, :2] < -0.05 * size)
        if (share := is_outside.any(axis=1).mean()) > 0.2:
            return f"{share:.0%} of the objects' boxes reach well beyond their image"
    elif declared != "xyxy" and (given[:, 2:] > given[:, :2]).all():
        return "every object's last two numbers exceed its first two, as two corners do"
    return None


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
        if shifted >= max(2 * right, min(right + _FEWEST, len(steps)), len(steps) / 4, 1):
            message = (
                f"of {counted(len(steps), 'object')} that were located, {shifted:,} got the label "
                f"one {words} their own, and {right:,} their own. Number the model's classes as "
                "the annotations do: one of them may count from 0, or have a background class."
            )
            return [Check("label-shift", message)]
    if right >= 0.5 * len(steps):
        return []
    class_names = names_of(scenes.classes, names)
    fit, rest = (Confusion.of(true[half::2], given[half::2], class_names) for half in (0, 1))
    what = "the share of located objects with the right class"
    return class_checks.class_order(fit, rest, len(true) // 2, what, outputs=scenes.classes)


def _finds_nothing(rows: Rows, coco: CocoMetrics) -> list[Check]:
    by_class = coco.class_ap(rows.observed, ALL, AT_50)[0]
    if np.isnan(by_class).all() or np.nanmax(by_class) >= 0.02:
        return []
    message = (
        "no class has an AP50 of 0.02. Check the checkpoint and the preprocessing, and that the "
        "detections are in pixels of the annotated image, not of a resized one."
    )
    return [Check("no-better-than-baseline", message)]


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

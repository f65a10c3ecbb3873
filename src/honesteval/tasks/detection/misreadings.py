"""Signs that boxes are not in the declared format, or not in pixels of the annotated image."""

from collections.abc import Iterator

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.score import Check
from honesteval.core.weights import Rows
from honesteval.tasks.detection.boxes import FORMAT_WORDS, box_overlaps, from_xywh, to_xywh
from honesteval.tasks.detection.scenes import Scenes, scenes_of

_CLOSE = 0.75  # a looser fit is often kept by a misread box
_FEWEST = 3  # objects by which another reading must do better
_FEWEST_FITTED = 6  # the same for a reading that was fitted to these very boxes
_FEWEST_BOXES = 20  # for a sign that all of them show
_MOST_PAIRS, _PROPOSING = 200, 40  # from which a resizing is estimated


def other_format(rows: Rows, tried: Array, declared: str) -> list[Check]:
    """`tried` is a mask of the detections on which other readings are tried."""
    scenes, sizes = rows.once(scenes_of), rows["image_size"]
    sign = _better_reading(scenes, tried, sizes, declared) or _sign_of_both(scenes, sizes, declared)
    if sign is None:
        return []
    remedy = "Give both in pixels of the annotated image, and declare their box_format."
    return [Check("box-format", f"box_format is {declared}, but {sign}. {remedy}")]


def _better_reading(scenes: Scenes, tried: Array, sizes: Array, declared: str) -> str | None:
    found, true = scenes.detections, scenes.objects
    images, detected = found.image[tried], found.boxes[tried]

    def located(detections: Floats, objects: Floats) -> int:
        no_crowds = np.zeros(len(objects), dtype=bool)
        pairs = box_overlaps(detections, objects, (images, true.image), no_crowds, _CLOSE)
        return len(np.unique(pairs[1]))

    as_read = located(detected, true.boxes)
    others = {
        f"the detections' boxes {how}": located(boxes, true.boxes)
        for how, boxes in _other_readings(detected, declared, sizes[images])
    } | {
        f"the objects' boxes {how}": located(detected, boxes)
        for how, boxes in _other_readings(true.boxes, declared, sizes[true.image])
    }
    if max(others.values()) < max(1.5 * as_read, min(as_read + _FEWEST, len(true.image)), 1):
        needed = 2 * as_read + _FEWEST_FITTED
        could_be = np.isin(true.image, images).sum() >= needed
        others = {
            f"the detections' boxes {how}": located(boxes, true.boxes)
            for how, boxes in (_resizings(scenes, tried, sizes) if could_be else ())
        }
        if max(others.values(), default=0) < needed:
            return None
    best = max(others, key=others.__getitem__)
    return (
        f"with {best}, {counted(others[best], 'object')} of those tried would be closely "
        f"located, and as they were read, {as_read:,} are"
    )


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


def _resizings(scenes: Scenes, tried: Array, sizes: Array) -> Iterator[tuple[str, Floats]]:
    """The tried boxes, taken back from a model's input that was resized and perhaps padded."""
    found, true = scenes.detections, scenes.objects
    detections, objects = _pairs_of_a_class(scenes, tried)
    if not len(detections):
        return
    # Images of all sizes may have been stretched to one, or have kept their shape.
    units = [np.ones((len(sizes), 4))]
    if sizes.all() and (sizes != sizes[0]).any():
        units += [sizes[:, [1, 0, 1, 0]], units[0] * sizes.max(axis=1, keepdims=True)]
    for unit in units:
        in_units = true.boxes[objects] / unit[true.image[objects]]
        scale, offset = _likeliest_mapping(found.boxes[detections], in_units)
        mapped = (found.boxes[tried] * scale + offset) * unit[found.image[tried]]
        across, down = np.median(scale * unit[found.image[detections]], axis=0)[:2]
        moved = " and moved" if offset.any() else ""
        yield f"scaled (by about {across:.2f} in x and {down:.2f} in y){moved}", mapped


def _pairs_of_a_class(scenes: Scenes, tried: Array) -> tuple[Array, Array]:
    """Detections and objects of one image and class; first those with the fewest rivals."""
    groups = scenes.image_and_class(scenes.objects)
    by_group = np.argsort(groups, kind="stable")
    detections = np.flatnonzero(tried & (scenes.detections.boxes[:, 2:] >= 1).all(axis=1))
    own = scenes.image_and_class(scenes.detections)[detections]
    first, stop = (np.searchsorted(groups[by_group], own, side) for side in ("left", "right"))
    likeliest = np.lexsort((-scenes.scores[detections], stop - first))
    likeliest = likeliest[(stop > first)[likeliest]][:_MOST_PAIRS]
    pairs = [
        (detections[at], partner)
        for at in likeliest
        for partner in by_group[first[at] : stop[at]][:_MOST_PAIRS]
    ]
    chosen = np.array(pairs[:_MOST_PAIRS], dtype=np.int64).reshape(-1, 2)
    return chosen[:, 0], chosen[:, 1]


def _likeliest_mapping(detected: Floats, true: Floats) -> tuple[Floats, Floats]:
    """Some pairs each propose a scale and an offset for xywh, and the best fit for all wins."""
    start, goal = detected[:_PROPOSING], true[:_PROPOSING]
    by_size = goal[:, 2:] / start[:, 2:]
    by_reach = ratio(goal[:, :2] + goal[:, 2:], start[:, :2] + start[:, 2:], empty=1)
    scales = np.vstack([by_reach, by_size])
    offsets = np.vstack([np.zeros_like(by_size), goal[:, :2] - by_size * start[:, :2]])
    shared, area = np.ones((2, len(scales), len(true)))
    for axis in (0, 1):
        begin = np.outer(scales[:, axis], detected[:, axis]) + offsets[:, [axis]]
        length = np.abs(np.outer(scales[:, axis], detected[:, axis + 2]))
        end = np.minimum(begin + length, true[:, axis] + true[:, axis + 2])
        shared *= np.maximum(end - np.maximum(begin, true[:, axis]), 0)
        area *= length
    iou = ratio(shared, area + true[:, 2] * true[:, 3] - shared, empty=0)
    best = np.maximum(iou - 0.5, 0).sum(axis=1).argmax()
    return np.tile(scales[best], 2), np.append(offsets[best], [0, 0])


def _sign_of_both(scenes: Scenes, sizes: Array, declared: str) -> str | None:
    """What shows even where both sides are misread alike, and so still fit each other."""
    for side, boxes in (("detections", scenes.detections.boxes), ("objects", scenes.objects.boxes)):
        if len(boxes) and boxes.any() and np.abs(boxes).max() < 2:
            return f"the {side}' boxes are all below 2, like fractions of the image"
    boxes = scenes.objects.boxes
    if len(boxes) < _FEWEST_BOXES:
        return None
    given, size = from_xywh(boxes, declared), sizes[scenes.objects.image][:, ::-1]
    size = size if size.all() else np.full(size.shape, np.inf)
    outside = _count_outside(boxes, size)
    for other, words in FORMAT_WORDS.items() if outside >= max(_FEWEST, len(boxes) / 50) else ():
        if not _count_outside(to_xywh(given, other), size):
            return (
                f"{outside:,} of {len(boxes):,} objects' boxes reach beyond their image, and read "
                f"as {other} ({words}) none does"
            )
    if np.isfinite(size).all():
        is_outside = (boxes[:, :2] + boxes[:, 2:] > 1.05 * size) | (boxes[:, :2] < -0.05 * size)
        share = is_outside.any(axis=1).mean()
        words = f"{share:.0%} of the objects' boxes reach well beyond their image"
        return words if share > 0.2 else None
    if declared != "xyxy" and (given[:, 2:] > given[:, :2]).all():
        return "every object's last two numbers exceed its first two, as two corners do"
    if declared == "xywh" and _are_centres(given):
        return (
            "no object's x or y is less than half its size, and several are just that, as with "
            "a centre and a size"
        )
    return None


def _count_outside(boxes: Floats, size: Floats) -> int:
    """By more than a tenth of their own size and a pixel; one of negative size is nowhere."""
    corner, extent = boxes[:, :2], boxes[:, 2:]
    beyond = np.maximum(-corner, corner + extent - size)
    return int(((beyond > 1 + 0.1 * extent) | (extent < 0)).any(axis=1).sum())


def _are_centres(given: Floats) -> bool:
    """Objects at the image's edge have their centre half their size from it, and none less."""
    first, extent = given[:, :2], given[:, 2:]
    at_edge = np.unique(extent[(extent > 0) & (first <= 0.52 * extent)])
    return len(at_edge) >= _FEWEST and bool((first >= extent / 2 - 1).all())

"""The arithmetic of boxes. They are held as COCO has them: x, y, width and height, in float64."""

from typing import Literal

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
FORMAT_WORDS = {
    "xyxy": "two corners",
    "xywh": "a corner and a size",
    "cxcywh": "a centre and a size",
}
_PAIRS_AT_ONCE = 1 << 16  # so many stay in the processor's cache


def to_xywh(boxes: Floats, box_format: str) -> Floats:
    first, second = boxes[:, :2], boxes[:, 2:]
    if box_format == "xyxy":
        return np.hstack([first, second - first])
    return np.hstack([first - second / 2, second]) if box_format == "cxcywh" else boxes


def from_xywh(boxes: Floats, box_format: str) -> Floats:
    corner, size = boxes[:, :2], boxes[:, 2:]
    if box_format == "xyxy":
        return np.hstack([corner, corner + size])
    return np.hstack([corner + size / 2, size]) if box_format == "cxcywh" else boxes


def box_overlaps(
    detected: Floats,
    true: Floats,
    groups: tuple[Array, Array],
    is_crowd: Array,
    least: float,
) -> tuple[Array, Array, Floats]:
    """The detection, the object and the IoU of each pair of one group with at least that IoU.

    `groups` numbers those of the detections and of the objects: their images, say. For a crowd,
    the IoU is the intersection over the detection's area. The order of the operations is that of
    pycocotools, so that an IoU which lies on a threshold falls on the same side.
    """
    by_group = np.argsort(groups[1], kind="stable")
    first = np.searchsorted(groups[1][by_group], groups[0])
    partners = np.searchsorted(groups[1][by_group], groups[0], side="right") - first
    left, top, width, height = np.ascontiguousarray(detected.T)
    true_left, true_top, true_width, true_height = np.ascontiguousarray(true.T)
    right, true_right = left + width, true_left + true_width

    found = []
    cuts = np.flatnonzero(np.diff(np.cumsum(partners) // _PAIRS_AT_ONCE)) + 1
    for block in np.split(np.arange(len(detected)), cuts):
        counts = partners[block]
        d = np.repeat(block, counts)
        o = by_group[
            np.arange(len(d)) + np.repeat(first[block] - np.cumsum(counts) + counts, counts)
        ]
        across = np.minimum(right[d], true_right[o]) - np.maximum(left[d], true_left[o])
        meet = np.flatnonzero(across > 0)
        d, o, across = d[meet], o[meet], across[meet]
        bottom = np.minimum(top[d] + height[d], true_top[o] + true_height[o])
        shared = across * np.maximum(bottom - np.maximum(top[d], true_top[o]), 0)
        area = width[d] * height[d]
        union = np.where(is_crowd[o], area, area + true_width[o] * true_height[o] - shared)
        iou = ratio(shared, union, empty=0)
        kept = np.flatnonzero(iou >= least)
        found.append((d[kept], o[kept], iou[kept]))
    detections, objects, ious = map(np.concatenate, zip(*found, strict=True))
    return detections, objects, ious

"""All detections and objects of some images, end to end, and which of them overlap."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats, rows_of_entries
from honesteval.core.weights import Rows
from honesteval.tasks.detection.boxes import box_overlaps

LEAST_OVERLAP = 0.1  # a detection with less has nothing to do with an object


class Instances(NamedTuple):
    """Detections or objects, image by image."""

    image: Array  # its row
    label: Array  # its place in `Scenes.classes`
    boxes: Floats
    areas: Floats


class Overlaps(NamedTuple):
    detection: Array
    object: Array
    iou: Floats

    def where(self, kept: Array) -> "Overlaps":
        return Overlaps(self.detection[kept], self.object[kept], self.iou[kept])


@dataclass(frozen=True)
class Scenes:
    classes: Array  # the labels that occur
    detections: Instances
    scores: Floats
    objects: Instances
    is_crowd: Array
    of_masks: Overlaps | None  # measured while the masks were at hand

    def overlaps(self, among: Array, least: float, same_class: bool) -> Overlaps:
        """The pairs with at least this IoU, of the detections that the mask `among` picks."""
        found, true = self.detections, self.objects
        if (pairs := self.of_masks) is not None:
            kept = among[pairs.detection] & (pairs.iou >= least)
            if same_class:
                kept &= found.label[pairs.detection] == true.label[pairs.object]
            return pairs.where(kept)
        groups = found.image, true.image
        if same_class:
            groups = self.image_and_class(found), self.image_and_class(true)
        picked = np.flatnonzero(among)
        detections, objects, ious = box_overlaps(
            found.boxes[picked], true.boxes, (groups[0][picked], groups[1]), self.is_crowd, least
        )
        return Overlaps(picked[detections], objects, ious)

    def image_and_class(self, instances: Instances) -> Array:
        """One number for both."""
        return instances.image * len(self.classes) + instances.label


def scenes_of(rows: Rows) -> Scenes:
    labels = {prefix: np.concatenate(rows[prefix + "labels"]) for prefix in ("", "target_")}
    classes = np.union1d(*map(np.unique, labels.values()))

    def instances(prefix: str) -> Instances:
        return Instances(
            image=rows_of_entries(rows[prefix + "labels"]),
            label=np.searchsorted(classes, labels[prefix]),
            boxes=np.concatenate(rows[prefix + "boxes"]),
            areas=np.concatenate(rows[prefix + "areas"]),
        )

    found, true, of_masks = instances(""), instances("target_"), None
    if "overlaps" in rows:
        image = rows_of_entries(rows["overlaps"])
        detection, of_object, iou = np.concatenate(rows["overlaps"]).T
        of_masks = Overlaps(
            np.searchsorted(found.image, image) + detection.astype(np.int64),
            np.searchsorted(true.image, image) + of_object.astype(np.int64),
            iou,
        )
    scores, is_crowd = np.concatenate(rows["scores"]), np.concatenate(rows["iscrowd"])
    return Scenes(classes, found, scores, true, is_crowd, of_masks)

"""The scenes of handwritten digits as objects, and a detector made of their segmenter."""

from typing import Any

import numpy as np
import torch

from honesteval.core.arrays import Array
from honesteval.examples import CHECKPOINTS
from honesteval.examples.digit_scenes import NAMES, Segmenter, scenes
from honesteval.sources.parts import DataParts, ModelParts

_DIGITS = NAMES[1:]
_SMALLEST = 10  # pixels


def _boxes_around(masks: Array) -> Array:
    """(k, 4) corners, of (k, H, W) masks."""
    boxes = np.empty((len(masks), 4))
    for place, mask in enumerate(masks):
        rows, columns = np.nonzero(mask)
        boxes[place] = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    return boxes


class Detector(Segmenter):
    """Each connected patch of one digit's pixels is an object, scored by their mean probability."""

    def forward(self, images: Any) -> Any:
        probs = super().forward(torch.stack(list(images))).softmax(dim=1)
        return [self._objects(own) for own in probs.float().cpu().numpy()]

    def _objects(self, probs: Array) -> dict[str, Array]:
        from scipy import ndimage

        classes, found, labels, scores = probs.argmax(axis=0), [], [], []
        for digit in range(len(_DIGITS)):
            patches, count = ndimage.label(classes == digit + 1, np.ones((3, 3)))
            for mask in (patches == patch for patch in range(1, count + 1)):
                if mask.sum() >= _SMALLEST:
                    found.append(mask)
                    labels.append(digit)
                    scores.append(probs[digit + 1, mask].mean())
        masks = np.array(found, dtype=bool).reshape(-1, *classes.shape)
        return {
            "boxes": _boxes_around(masks),
            "labels": np.array(labels, dtype=np.int64),
            "scores": np.array(scores),
            "masks": masks,
        }


def model() -> ModelParts:
    return ModelParts(Detector(), CHECKPOINTS / "digit_scenes_fcn.safetensors")


def data(split: str, noise: float = 0.1) -> DataParts:
    """`noise` is a standard deviation."""
    images, truth = scenes(split, noise, strangers=False)
    items = []
    for image, ids, classes in zip(images, truth["instance"], truth["classes"], strict=True):
        masks = ids.numpy() == np.arange(1, len(classes))[:, None, None]
        target = {
            "boxes": _boxes_around(masks),
            "labels": classes[1:] - 1,
            "masks": masks,
            "image_size": tuple(ids.shape),
        }
        items.append((image, target))
    record = {"transform": f"four digits a scene, twice enlarged; uniform noise of std {noise}"}
    return DataParts(items, class_names=_DIGITS, record=record)

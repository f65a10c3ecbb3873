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
    """Each connected patch of ink is an object, scored by its pixels' mean probability."""

    def forward(self, images: Any) -> Any:
        probs = super().forward(torch.stack(list(images))).softmax(dim=1)
        return [self._objects(own) for own in probs.float().cpu().numpy()]

    def _objects(self, probs: Array) -> dict[str, Array]:
        from scipy import ndimage

        # Without diagonals, or most neighbours would touch.
        patches, count = ndimage.label(probs.argmax(axis=0))
        masks = patches == np.arange(1, count + 1)[:, None, None]
        masks = masks[masks.sum(axis=(1, 2)) >= _SMALLEST]
        means = np.array([probs[1:, mask].mean(axis=1) for mask in masks]).reshape(-1, len(_DIGITS))
        return {
            "boxes": _boxes_around(masks),
            "labels": means.argmax(axis=1),
            "scores": means.max(axis=1),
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

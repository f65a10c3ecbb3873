"""Scenes of several handwritten digits, labelled by class or by instance at every pixel."""

from typing import Any, Literal

import numpy as np
import torch
from torch import nn
from torch.utils.data import TensorDataset

from honesteval.core.errors import InputError
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.examples import CHECKPOINTS
from honesteval.examples.digits import digits
from honesteval.examples.recipe import Recipe
from honesteval.sources.parts import DataParts, ModelParts
from honesteval.tasks.segmentation.task import Segmentation

NAMES = ("background", *(f"digit {digit}" for digit in range(10)))
_HEIGHT, _WIDTH, _GLYPH, _PER_SCENE = 24, 64, 16, 4
_INK = 0.3  # the grey level from which a pixel belongs to its digit


def _uniforms(seed: int, *shape: int) -> torch.Tensor:
    """The same in every version of NumPy and PyTorch."""
    return torch.from_numpy(sample_uniforms(np.arange(np.prod(shape)), seed).reshape(shape)).float()


def scenes(split: str, noise: float, strangers: bool) -> tuple[torch.Tensor, dict[str, Any]]:
    """(N, 1, 24, 64) images and their instances. A digit is in one scene, except in training."""
    glyphs, labels = digits(split)
    if split == "train":
        order = _uniforms(1, 3 * len(labels)).argsort(stable=True) % len(labels)
        glyphs, labels = glyphs[order], labels[order]
    n = len(labels) // _PER_SCENE
    glyphs = nn.functional.interpolate(glyphs[: n * _PER_SCENE], _GLYPH, mode="bilinear")
    glyphs = glyphs.reshape(n, _PER_SCENE, _GLYPH, _GLYPH)
    classes = nn.functional.pad(1 + labels[: n * _PER_SCENE].reshape(n, -1), (1, 0))
    if strangers:  # a digit on its side, in every other scene
        glyphs[::2, 1], classes[::2, 2] = glyphs[::2, 1].mT.clone(), len(NAMES)
    ink = torch.zeros(n, _PER_SCENE, _HEIGHT, _WIDTH)
    places = _uniforms(2, n, _PER_SCENE, 2) * torch.tensor([_HEIGHT - _GLYPH + 1, 7])
    for scene, slot in np.ndindex(n, _PER_SCENE):
        top, left = int(places[scene, slot, 0]), 14 * slot + int(places[scene, slot, 1])
        ink[scene, slot, top : top + _GLYPH, left : left + _GLYPH] = glyphs[scene, slot]
    image, owner = ink.max(dim=1)
    instance = torch.where(image > _INK, owner + 1, 0)
    image = image + noise * 12**0.5 * (_uniforms(3, *image.shape) - 0.5)
    area = torch.stack([(instance == i).sum(dim=(1, 2)) for i in range(_PER_SCENE + 1)], dim=1)
    return image[:, None], {"instance": instance, "classes": classes, "area": area.float()}


class Segmenter(nn.Module):
    """Tells the digit at half resolution, and ink from background at full resolution."""

    def __init__(self) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
            convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation)
            return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

        self.fine = layer(1, 8)
        self.coarse = nn.Sequential(
            layer(8, 24, stride=2),
            layer(24, 24),
            layer(24, 32, dilation=2),
            layer(32, 32, dilation=2),
            nn.Dropout2d(0.1),
            nn.Conv2d(32, len(NAMES), 1),
        )
        self.ink = nn.Conv2d(8, 1, 1)

    def forward(self, images: torch.Tensor) -> Any:
        fine = self.fine(images)
        logits = nn.functional.interpolate(self.coarse(fine), images.shape[2:], mode="bilinear")
        return torch.cat([logits[:, :1] - 4 * self.ink(fine), logits[:, 1:]], dim=1)


class InstanceSegmenter(Segmenter):
    """Each connected patch of ink is an instance, of the class that most of its pixels have."""

    def forward(self, images: torch.Tensor) -> Any:
        from scipy import ndimage

        classes = super().forward(images).argmax(dim=1).cpu().numpy()
        found = []
        for class_map in classes:
            ids = ndimage.label(class_map, np.ones((3, 3)))[0]
            area = np.bincount(ids.ravel())
            ids[area[ids] < 10] = 0
            found.append({"instance": ids, "class_map": class_map, "values": {"area": area}})
        return found


def model(instances: bool = False) -> ModelParts:
    net = InstanceSegmenter() if instances else Segmenter()
    return ModelParts(net, CHECKPOINTS / "digit_scenes_fcn.safetensors")


def data(
    split: str,
    labels: Literal["classes", "instances"] = "classes",
    noise: float = 0.1,
    strangers: bool = False,
) -> DataParts:
    """`noise` is a standard deviation. `strangers` adds shapes labelled beyond the classes."""
    if strangers and labels == "instances":
        raise InputError("strangers have no class to be scored by.\nUse them with labels=classes.")
    images, truth = scenes(split, noise, strangers)
    record = {"transform": f"four digits a scene, twice enlarged; uniform noise of std {noise}"}
    if labels == "instances":
        items = [
            (image, {"instance": ids, "classes": classes, "values": {"area": area}})
            for image, ids, classes, area in zip(images, *truth.values(), strict=True)
        ]
        return DataParts(items, len(NAMES), NAMES, record=record)
    ids = truth["instance"]
    class_maps = truth["classes"].gather(1, ids.flatten(1)).reshape(ids.shape)
    return DataParts(TensorDataset(images, class_maps), len(NAMES), NAMES, record=record)


def recipes() -> dict[str, Recipe]:
    task = Segmentation(len(NAMES))
    return {"digit_scenes_fcn": Recipe(Segmenter, data, task, epochs=25, batch_size=16)}

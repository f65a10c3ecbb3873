"""Seeded corruptions of images, at severities 1 to 5.

They work between each channel's black and white, so it makes no difference whether the images
are normalised before or after.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval
from PIL import Image
from torch.utils.data import Dataset, IterableDataset

from honesteval.core.arrays import Array, to_numpy
from honesteval.core.batches import split
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.options import Seed, conform
from honesteval.core.predictions.hashing import sample_seeds
from honesteval.sources.parts import DataParts

_SURVEYED = 256  # images that are read to find black and white
_IMAGE_KEYS = ("image", "images", "pixel_values", "x", "input", "inputs")


def _noise(image: Array, deviation: float, rng: np.random.Generator) -> Array:
    return image + deviation * rng.standard_normal(image.shape, dtype=np.float32)


def _blur(image: Array, width: float, rng: np.random.Generator) -> Array:
    from scipy.ndimage import gaussian_filter

    # `width` is in pixels of a 32 x 32 image. Larger images hold finer detail, hence the root.
    sigma = width * np.sqrt(min(image.shape[1:]) / 32)
    return gaussian_filter(image, (0, sigma, sigma))


def _contrast(image: Array, factor: float, rng: np.random.Generator) -> Array:
    mean = image.mean(axis=(1, 2), keepdims=True)
    return mean + factor * (image - mean)


def _brightness(image: Array, added: float, rng: np.random.Generator) -> Array:
    return image + added


def _pixelation(image: Array, scale: float, rng: np.random.Generator) -> Array:
    resize, size = torch.nn.functional.interpolate, image.shape[1:]
    coarse = [max(round(side * scale), 1) for side in size]
    small = resize(torch.from_numpy(image)[None], coarse, mode="area")
    return resize(small, size, mode="nearest-exact")[0].numpy()


# Each takes (C, H, W) from 0 to 1, and has a strength for each severity.
KINDS: dict[str, tuple[Callable[[Array, float, np.random.Generator], Array], tuple[float, ...]]] = {
    "noise": (_noise, (0.08, 0.12, 0.18, 0.26, 0.38)),
    "blur": (_blur, (0.6, 0.9, 1.2, 1.6, 2.0)),
    "contrast": (_contrast, (0.7, 0.5, 0.35, 0.2, 0.1)),
    "brightness": (_brightness, (0.1, 0.2, 0.3, 0.4, 0.5)),
    "pixelation": (_pixelation, (0.8, 0.65, 0.5, 0.35, 0.25)),
}


def corrupted(
    dataset: Dataset[Any] | Sequence[Any] | DataParts, kind: str, severity: int, seed: int = 0
) -> Dataset[Any]:
    """A dataset with its images corrupted, to evaluate under shift.

    Images are Pillow's, or (H, W), (C, H, W) or (H, W, C) arrays of floats or uint8. For floats,
    black and white are each channel's extremes over 256 images.

    Args:
        dataset: One with an index and a length.
        kind: "noise", "blur", "contrast", "brightness" or "pixelation".
        severity: From 1 to 5.
        seed: With a sample's index, it decides the sample's noise.

    Example:
        >>> images = torch.utils.data.TensorDataset(torch.rand(8, 3, 16, 16), torch.arange(8))
        >>> image, label = he.corrupted(images, "blur", severity=3)[0]
        >>> bool(image.std() < images[0][0].std())
        True
    """
    images: Any = dataset.dataset if isinstance(dataset, DataParts) else dataset
    if kind not in KINDS:
        raise unknown("corruption", kind, KINDS)
    severity = conform(severity, Annotated[int, Interval(ge=1, le=5)], "severity")
    indexed = hasattr(images, "__getitem__") and hasattr(images, "__len__")
    if isinstance(images, IterableDataset) or not indexed or not len(images):
        raise InputError(
            f"corruptions need a dataset with an index and samples, not this "
            f"{type(images).__name__}.\nPass such a dataset, or give the shifted set as shift."
        )
    return _Corrupted(images, kind, severity, conform(seed, Seed, "seed"), *_range_of(images))


@dataclass(frozen=True, eq=False)
class _Corrupted(Dataset[Any]):
    dataset: Any
    kind: str
    severity: int
    seed: int
    black: Array
    span: Array

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        item = self.dataset[index]
        given = _image_of(item)
        image = (_channels(given, index) - self.black) / self.span
        corrupt, strengths = KINDS[self.kind]
        rng = np.random.default_rng(sample_seeds(np.array([index % len(self)]), self.seed))
        changed = corrupt(image, strengths[self.severity - 1], rng)
        # A pixel beyond the surveyed range is kept, and never pushed further.
        changed = np.clip(changed, np.minimum(image, 0), np.maximum(image, 1))
        return _with_image(item, _like(given, changed * self.span + self.black))


def _image_of(item: Any) -> Any:
    inputs = split(item)[0]
    if not isinstance(inputs, Mapping):
        return inputs
    for key in _IMAGE_KEYS:
        if key in inputs:
            return inputs[key]
    raise InputError(
        f"corruptions need images, and a sample has only {listed(inputs)}.\n"
        f"Name the image one of {listed(_IMAGE_KEYS, 6)}."
    )


def _with_image(item: Any, new: Any) -> Any:
    if isinstance(item, tuple | list):
        return _with_image(item[0], new), *item[1:]
    if isinstance(item, Mapping):
        return {**item, next(key for key in _IMAGE_KEYS if key in item): new}
    return new


def _pixels(given: Any) -> Array:
    if (
        isinstance(given, Image.Image)
        and given.mode not in ("L", "RGB", "F")
        and given.mode[0] != "I"
    ):
        given = given.convert("RGB")  # a palette's indices are no grey levels
    return to_numpy(given)


def _channels_last(given: Any, pixels: Array) -> bool:
    return pixels.ndim == 3 and (
        isinstance(given, Image.Image) or len(pixels) > 4 >= pixels.shape[2]
    )


def _channels(given: Any, index: int) -> Array:
    """As (C, H, W) floats."""
    pixels = _pixels(given)
    if pixels.ndim not in (2, 3) or not (pixels.dtype.kind == "f" or pixels.dtype == np.uint8):
        raise InputError(
            f"corruptions need images, and sample {index:,} is {pixels.dtype} of shape "
            f"{pixels.shape}.\nGive (C, H, W) floats or uint8, or give the shifted set as shift."
        )
    pixels = np.moveaxis(pixels, 2, 0) if _channels_last(given, pixels) else pixels
    return pixels.reshape(-1, *pixels.shape[-2:]).astype(np.float32)


def _like(given: Any, image: Array) -> Any:
    """(C, H, W) floats in the type and the layout that they came in."""
    pixels = _pixels(given)
    image = np.moveaxis(image, 0, 2) if _channels_last(given, pixels) else image
    image = np.rint(image) if pixels.dtype == np.uint8 else image
    image = np.ascontiguousarray(image.reshape(pixels.shape), pixels.dtype)
    if isinstance(given, torch.Tensor):
        return torch.from_numpy(image).to(given)
    return Image.fromarray(image) if isinstance(given, Image.Image) else image


def _range_of(dataset: Any) -> tuple[Array, Array]:
    """Each channel's black, and how far white is from it."""
    first = _image_of(dataset[0])
    _channels(first, 0)
    if _pixels(first).dtype == np.uint8:
        return np.zeros(1, np.float32), np.full(1, 255, np.float32)
    indices = np.unique(np.linspace(0, len(dataset) - 1, _SURVEYED).astype(int)).tolist()
    images = (_channels(_image_of(dataset[index]), index) for index in indices)
    ends = np.array([(image.min(axis=(1, 2)), image.max(axis=(1, 2))) for image in images])
    black, white = ends[:, 0].min(axis=0)[:, None, None], ends[:, 1].max(axis=0)[:, None, None]
    return black, np.where(white > black, white - black, np.float32(1))

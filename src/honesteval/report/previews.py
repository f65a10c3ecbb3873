"""A model's input as thumbnails and text. It may be anything, and is never trusted to be sound."""

import base64
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import Any

import numpy as np
from PIL import Image

from honesteval._utils.text import shortened
from honesteval.core.arrays import Array, to_numpy

_PARTS = 3
_SIDE = 192  # pixels
_CHARACTERS = 600


@dataclass(frozen=True)
class Preview:
    """One part of an input: a picture, a text, or failing those a description."""

    name: str
    image: str | None = None  # a data URI
    coarse: bool = False  # so small that its pixels should stay squares
    text: str | None = None
    description: str | None = None


def previews(value: Any) -> list[Preview]:
    parts = [_preview(name, leaf) for name, leaf in islice(_leaves("", value), 12)]
    return ([part for part in parts if part.description is None] or parts)[:_PARTS]


def picture_of(value: Any) -> Array | None:
    """The first part of an input that is a picture, as (H, W, 3) bytes at its own size."""
    for _, leaf in islice(_leaves("", value), 12):
        if isinstance(leaf, Image.Image):
            return np.asarray(leaf.convert("RGB"))
        if hasattr(leaf, "shape") and (pixels := _as_picture(to_numpy(leaf))) is not None:
            return np.asarray(Image.fromarray(_bytes(pixels)).convert("RGB"))
    return None


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _leaves(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth < 3 and isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(str(key), item, depth + 1)
    elif isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        yield name, ("\n" if any(" " in item for item in value) else " ").join(value)
    elif depth < 3 and isinstance(value, list | tuple) and not _is_numbers(value):
        for item in value:
            yield from _leaves(name, item, depth + 1)
    else:
        yield name, value


def _is_numbers(value: Any) -> bool:
    """Nested lists of plain numbers, as tables of data sets hold their arrays."""
    if isinstance(value, list | tuple):
        return len(value) > 0 and _is_numbers(value[0]) and _is_numbers(value[-1])
    return isinstance(value, int | float)


def _preview(name: str, value: Any) -> Preview:
    if isinstance(value, str | PurePath):
        return Preview(name, text=shortened(str(value), _CHARACTERS))
    try:
        if isinstance(value, Image.Image):
            # Pillow clips deep pictures, where an array is scaled.
            if not value.mode.startswith(("I", "F")):
                return _thumbnail(name, value.convert("RGB"))
        elif not isinstance(value, list | tuple | int | float) and not hasattr(value, "shape"):
            raise TypeError
        return _of_array(name, to_numpy(value))
    except Exception:  # a sparse tensor, a graph, a picture whose file is gone
        return Preview(name, description=f"{type(value).__name__}, which cannot be shown")


def _of_array(name: str, array: Array) -> Preview:
    if array.dtype.kind not in "biuf":
        raise TypeError
    pixels = _as_picture(array)
    if pixels is not None:
        return _thumbnail(name, Image.fromarray(_bytes(pixels)))
    values = ", ".join(f"{value:.6g}" for value in array.flat[:8].astype(float).round(3))
    if array.size <= 8:
        return Preview(name, description=values)
    shape = " × ".join(map(str, array.shape))
    return Preview(name, description=f"{shape} values: {values}, …")


def _as_picture(array: Array) -> Array | None:
    """(H, W) or (H, W, 3). Of a film, a volume or many channels, the liveliest plane is taken."""
    array = np.squeeze(array)
    if array.ndim < 2 or array.size == 0:
        return None
    while array.ndim > 2:
        if array.ndim == 3 and min(array.shape[0], array.shape[2]) <= 4:
            array = array if array.shape[2] < array.shape[0] else np.moveaxis(array, 0, 2)
            array = array[..., :3] if array.shape[2] >= 3 else array[..., 0]
            break
        if array.ndim == 4 and array.shape[0] == 3 and array.shape[1] > 4:
            array = array.swapaxes(0, 1)  # channels before time
        planes = np.nan_to_num(array.reshape(len(array), -1).astype(np.float32), posinf=0, neginf=0)
        array = array[planes.std(axis=1).argmax()]
    low, high = sorted(array.shape[:2])
    return array if low >= 4 and high <= 8 * low else None  # else points or a signal


def _bytes(pixels: Array) -> Array:
    """Normalised values are stretched from black to white."""
    if pixels.dtype == np.uint8 and pixels.max() > 16:
        return pixels
    pixels = pixels.astype(np.float64)
    finite = np.isfinite(pixels)
    low, high = (pixels[finite].min(), pixels[finite].max()) if finite.any() else (0, 1)
    if low >= 0 and 0.25 < high <= 1:
        low, high = 0, 1
    return (np.where(finite, pixels - low, 0) / (high - low or 1) * 255).round().astype(np.uint8)


def _thumbnail(name: str, image: Image.Image) -> Preview:
    image.thumbnail((_SIDE, _SIDE))
    coarse = max(image.size) <= 64
    kind, file = "png" if coarse else "jpeg", io.BytesIO()
    image.save(file, kind, quality=85)
    return Preview(name, data_uri(file.getvalue(), kind), coarse)

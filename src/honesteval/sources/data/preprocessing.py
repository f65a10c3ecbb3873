"""The preprocessing that `data.transform` describes by its size, crop, mean and std."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import torch
from annotated_types import Gt
from PIL import Image

from honesteval.core.errors import InputError
from honesteval.core.options import validate

Size = Annotated[int, Gt(0)]
Box = tuple[float, float, float, float]  # top, left, bottom and right, as shares of a picture


@dataclass(frozen=True)
class Preprocessing:
    """Resize, crop the centre, scale to 0..1 and normalise. One `mean` alone means grey.

    A single `size` is that of the shorter side. Arrays are normalised along their first axis,
    and scaled only if they hold bytes.
    """

    size: Size | tuple[Size, Size] | None = None
    crop: Size | tuple[Size, Size] | None = None
    mean: tuple[float, ...] | float = 0.0
    std: tuple[Annotated[float, Gt(0)], ...] | Annotated[float, Gt(0)] = 1.0
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"

    def __post_init__(self) -> None:
        validate(self)

    def __call__(self, value: Any) -> torch.Tensor:
        if isinstance(value, Image.Image):
            grey = isinstance(self.mean, tuple) and len(self.mean) == 1
            picture = value.convert("L" if grey else "RGB")
            if self.size is not None:
                resampling = Image.Resampling[self.interpolation.upper()]
                picture = picture.resize(self.new_size(picture), resampling)
            if self.crop is not None:
                picture = picture.crop(self._crop_within(*picture.size))
            value = torch.from_numpy(np.atleast_3d(np.array(picture))).permute(2, 0, 1)
        elif self.size or self.crop:
            raise InputError("data.transform.size and crop need pictures.\nLeave them out.")
        value = torch.as_tensor(value)
        in_bytes = value.dtype == torch.uint8
        if in_bytes and (np.max(self.mean) > 1 or np.max(self.std) > 10):
            raise InputError(
                "data.transform.mean and std apply after bytes are scaled to 0..1.\n"
                "Divide them by 255."
            )
        value = value / 255 if in_bytes else value.float()
        shape = (-1, *[1] * (value.ndim - 1))
        mean, std = (torch.tensor(part).reshape(shape) for part in (self.mean, self.std))
        if {len(mean), len(std)} - {1, len(value)}:
            raise InputError(
                f"data.transform has {len(mean)} means and {len(std)} deviations for "
                f"{len(value)} channels.\nGive one a channel."
            )
        return ((value - mean) / std).contiguous()

    def kept_box(self, picture: Image.Image) -> Box:
        """The part of a picture that the crop leaves."""
        width, height = self.new_size(picture)
        left, top, right, bottom = self._crop_within(width, height)
        return top / height, left / width, bottom / height, right / width

    def new_size(self, picture: Image.Image) -> tuple[int, int]:
        if self.size is None:
            return picture.size
        if isinstance(self.size, int):
            width, height = (self.size * side // min(picture.size) for side in picture.size)
        else:
            height, width = self.size
        return width, height

    def _crop_within(self, full_width: int, full_height: int) -> tuple[int, int, int, int]:
        if self.crop is None:
            return 0, 0, full_width, full_height
        height, width = (self.crop, self.crop) if isinstance(self.crop, int) else self.crop
        if width > full_width or height > full_height:
            raise InputError(
                f"a picture of {full_height} x {full_width} is smaller than the crop.\n"
                "Set data.transform.size to at least the crop."
            )
        left, top = round((full_width - width) / 2), round((full_height - height) / 2)
        return left, top, left + width, top + height

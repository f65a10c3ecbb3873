"""The input of a hub model that resizes and normalises pictures by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from honesteval.core.errors import InputError

_ROUNDING = 1e-3


@dataclass(frozen=True)
class UnitFloats:
    """A picture as (3, H, W) from 0 to 1, in its own size."""

    def __call__(self, picture: Image.Image) -> torch.Tensor:
        return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1) / 255


def single_pictures(pictures: Any) -> Iterator[torch.Tensor]:
    """Each of a list or a batch, as (3, H, W) from 0 to 1."""
    for picture in pictures:
        if not isinstance(picture, torch.Tensor):
            raise _unfit(f"a {type(picture).__name__}")
        if picture.ndim != 3 or len(picture) not in (1, 3):
            raise _unfit(f"the shape {tuple(picture.shape)}")
        picture = picture / 255 if picture.dtype == torch.uint8 else picture.float()
        low, high = picture.min().item(), picture.max().item()
        if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            raise _unfit(f"values from {low:.3g} to {high:.3g}")
        yield picture.clamp(0, 1).expand(3, -1, -1)


def _unfit(found: str) -> InputError:
    return InputError(
        f"the model resizes and normalises its pictures by itself, and was given {found}.\nGive "
        "Pillow's pictures, or (3, H, W) from 0 to 1; leave out data.transform's mean and std."
    )

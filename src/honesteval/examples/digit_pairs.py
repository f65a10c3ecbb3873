"""Two digits that overlap, as a multi-label task: which of the ten are in the picture?"""

import torch
from torch import nn
from torch.utils.data import TensorDataset

from honesteval.examples import CHECKPOINTS, digits
from honesteval.sources.parts import DataParts, ModelParts

_SIDE, _WIDTH = 8, 13


class EitherEnd(nn.Sequential):
    """The classifier of single digits, on both ends of the picture."""

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        left = super().forward(pictures[..., :_SIDE]).softmax(dim=1)
        right = super().forward(pictures[..., -_SIDE:]).softmax(dim=1)
        return torch.logit(left + right - left * right, eps=1e-6)


def model() -> ModelParts:
    return ModelParts(EitherEnd(*digits.cnn().children()), CHECKPOINTS / "digits_cnn.safetensors")


def data(split: str) -> DataParts:
    """No digit is in two pictures, so the pictures are independent."""
    images, labels = digits.digits(split)
    n = len(labels) // 2
    pad = _WIDTH - _SIDE
    left, right = (
        nn.functional.pad(images[:n], (0, pad)),
        nn.functional.pad(images[n : 2 * n], (pad, 0)),
    )
    present = nn.functional.one_hot(labels[: 2 * n], 10).reshape(2, n, 10).amax(dim=0)
    record = {"transform": "two 8 x 8 digits that overlap by 3 columns"}
    return DataParts(TensorDataset(torch.maximum(left, right), present), record=record)

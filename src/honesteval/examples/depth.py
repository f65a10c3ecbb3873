"""Synthetic depth: boxes on a floor, in a haze that thickens with distance."""

from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Ge
from torch import nn
from torch.utils.data import TensorDataset

from honesteval.core.arrays import Floats
from honesteval.core.errors import unknown
from honesteval.examples import CHECKPOINTS
from honesteval.examples.recipe import Recipe
from honesteval.sources.parts import DataParts, ModelParts
from honesteval.tasks.pixel_regression.task import PixelRegression

SPLITS = {"train": range(320), "val": range(320, 360), "test": range(360, 420)}
SIDE, HORIZON = 32, 10  # pixels


def _scene(index: int, noise: float) -> tuple[Floats, Floats]:
    """A picture, and its depth in metres; 0 where the sensor saw nothing."""
    random = np.random.RandomState(index)  # its stream is the same in every NumPy version
    rows, columns = np.mgrid[:SIDE, :SIDE]
    height, wall = random.uniform(30, 45), random.uniform(9, 16)
    depth = np.minimum(height / np.maximum(rows - HORIZON, 1e-3), wall)
    floor_colour, wall_colour = random.uniform(0, 0.5, (2, 3, 1, 1))
    colour = np.where(depth < wall, floor_colour, wall_colour)
    for distance in sorted(random.uniform(2.5, 8, 3), reverse=True):
        foot, half = HORIZON + height / distance, random.uniform(12, 24) / distance
        box = (np.abs(columns - random.uniform(0, SIDE)) < half) & (
            np.abs(rows + half - foot) < half
        )
        depth = np.where(box, distance, depth)
        colour = np.where(box, random.uniform(0, 0.5, (3, 1, 1)), colour)
    picture = 1 - (1 - colour) * np.exp(-depth / 8)
    picture += (0.02 + noise) * random.standard_normal(picture.shape)
    return picture, depth * (random.uniform(size=depth.shape) > 0.05)


class LaplaceNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for channels, reach in ((4, 1), (12, 2), (12, 4), (12, 1)):
            layers += [nn.Conv2d(channels, 12, 3, padding=reach, dilation=reach), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(12, 2, 1))

    def forward(self, x: torch.Tensor) -> torch.distributions.Laplace:
        row = torch.linspace(-1, 1, x.shape[2], device=x.device)[:, None].expand_as(x[:, :1])
        log_depth, spread = self.layers(torch.cat([4 * x - 2.5, row], dim=1)).unbind(dim=1)
        depth = 5 * log_depth.exp()
        return torch.distributions.Laplace(depth, depth * (0.005 + 0.3 * spread.sigmoid()))


def model() -> ModelParts:
    return ModelParts(LaplaceNet(), CHECKPOINTS / "depth_cnn.safetensors")


def data(split: str, noise: Annotated[float, Ge(0)] = 0.0) -> DataParts:
    """`noise` is added to the pictures, which run from 0 to 1, to make a shifted set."""
    if split not in SPLITS:
        raise unknown("split of the depth scenes", split, SPLITS)
    parts = zip(*(_scene(index, noise) for index in SPLITS[split]), strict=True)
    dataset = TensorDataset(*(torch.tensor(np.stack(part)).float() for part in parts))
    return DataParts(dataset, record={"transform": f"noise of {noise:g}" if noise else "none"})


def _nll(net: nn.Module, batch: Any) -> torch.Tensor:
    pictures, depth = batch
    return -net(pictures).log_prob(depth)[depth > 0].mean()


def recipes() -> dict[str, Recipe]:
    task = PixelRegression()
    return {"depth_cnn": Recipe(LaplaceNet, data, task, _nll, "reg/NLL", epochs=20, batch_size=16)}

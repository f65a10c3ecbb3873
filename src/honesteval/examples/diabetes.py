"""The diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004) that scikit-learn ships.

Ten measurements of 442 patients, and how far their disease had progressed a year later.
"""

from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Ge
from torch import nn
from torch.utils.data import TensorDataset

from honesteval.core.errors import unknown
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.examples import CHECKPOINTS
from honesteval.examples.recipe import Recipe
from honesteval.sources.parts import DataParts, ModelParts
from honesteval.tasks.regression.task import Regression

SPLITS = {"train": slice(0, 250), "val": slice(250, 310), "test": slice(310, None)}


class NormalMLP(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 2))

    def forward(self, x: torch.Tensor) -> torch.distributions.Normal:
        loc, scale = self.layers(x).unbind(dim=1)
        # The layers work near 0 and 1, and the targets near 150.
        return torch.distributions.Normal(150 + 75 * loc, 1 + 75 * nn.functional.softplus(scale))


def model() -> ModelParts:
    return ModelParts(NormalMLP(), CHECKPOINTS / "diabetes_mlp.safetensors")


def data(split: str, noise: Annotated[float, Ge(0)] = 0.0) -> DataParts:
    """`noise` is added to the measurements, in standard deviations, to make a shifted set."""
    from sklearn.datasets import load_diabetes

    if split not in SPLITS:
        raise unknown("split of the diabetes data", split, SPLITS)
    raw, targets = load_diabetes(return_X_y=True, scaled=False)
    order = np.argsort(sample_uniforms(np.arange(len(raw)), 0))
    train, rows = raw[order[SPLITS["train"]]], order[SPLITS[split]]
    inputs = (raw - train.mean(axis=0)) / train.std(axis=0)
    inputs += noise * np.random.RandomState(0).standard_normal(inputs.shape)
    dataset = TensorDataset(*(torch.tensor(part[rows]).float() for part in (inputs, targets)))
    transform = "standardised on the training split"
    if noise:
        transform += f", plus noise of {noise:g}"
    return DataParts(dataset, columns={"sex": raw[rows, 1]}, record={"transform": transform})


def _nll(net: nn.Module, batch: Any) -> torch.Tensor:
    return -net(batch[0]).log_prob(batch[1]).mean()


def recipes() -> dict[str, Recipe]:
    return {"diabetes_mlp": Recipe(NormalMLP, data, Regression(), _nll, "reg/NLL", epochs=40)}

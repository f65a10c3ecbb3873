"""The UCI handwritten digits (Alpaydin and Kaynak, CC BY 4.0) that scikit-learn ships."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import nn
from torch.utils.data import TensorDataset

from honesteval.core.errors import unknown
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.examples import CHECKPOINTS
from honesteval.examples.recipe import Recipe
from honesteval.sources.parts import DataParts, ModelParts
from honesteval.tasks.classification.task import Classification

SPLITS = {"train": slice(0, 1000), "val": slice(1000, 1300), "test": slice(1300, None)}


def digits(split: str) -> tuple[torch.Tensor, torch.Tensor]:
    """(N, 1, 8, 8) images from 0 to 1, and their labels."""
    if split not in SPLITS:
        raise unknown("split of the digits", split, SPLITS)
    table = _table()
    rows = table[np.argsort(sample_uniforms(np.arange(len(table)), 0))[SPLITS[split]]]
    images = torch.tensor(rows[:, :-1], dtype=torch.float32).reshape(-1, 1, 8, 8) / 16
    return images, torch.tensor(rows[:, -1], dtype=torch.int64)


def _table() -> np.ndarray:
    # Read from the file where it is known to be: importing scikit-learn takes a second.
    spec = find_spec("sklearn")
    file = Path(str(spec and spec.origin)).parent / "datasets" / "data" / "digits.csv.gz"
    if file.exists():
        return np.loadtxt(file, delimiter=",")
    from sklearn.datasets import load_digits

    return np.column_stack(load_digits(return_X_y=True))


def cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(512, 10),
    )


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 10)
    )


def model(architecture: Literal["cnn", "mlp"], training_seed: Literal[0, 1, 2] = 0) -> ModelParts:
    net = cnn() if architecture == "cnn" else mlp()
    return ModelParts(net, CHECKPOINTS / f"{_name(architecture, training_seed)}.safetensors")


def _name(architecture: str, seed: int) -> str:
    return f"digits_{architecture}_seed{seed}" if seed else f"digits_{architecture}"


def data(split: str) -> DataParts:
    images, labels = digits(split)
    record = {"transform": "8 x 8 grey levels divided by 16"}
    return DataParts(TensorDataset(images, labels), 10, labels=labels.numpy(), record=record)


def recipes() -> dict[str, Recipe]:
    task = Classification(10)
    return {
        _name(net.__name__, seed): Recipe(net, data, task, epochs=epochs, seed=seed)
        for net, epochs in ((cnn, 20), (mlp, 40))
        for seed in range(3)
    }

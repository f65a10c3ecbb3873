"""Small networks that saw only 100 digits, and so are overconfident and disagree."""

from functools import partial
from typing import Literal

from torch import nn
from torch.utils.data import Subset

from honesteval.engine.model.description import describe_checkpoint
from honesteval.ensembles import Ensemble
from honesteval.examples import CHECKPOINTS, digits
from honesteval.examples.recipe import Recipe
from honesteval.sources.models.checkpoints import load_weights
from honesteval.sources.parts import DataParts, ModelParts
from honesteval.tasks.classification.task import Classification

NAMES = ("few_digits_0", "few_digits_1", "few_digits_2")
SEEN = 100


def net() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))


def model(members: Literal[1, 2, 3] = 1) -> ModelParts:
    paths = [CHECKPOINTS / f"{name}.safetensors" for name in NAMES[:members]]
    if members == 1:
        return ModelParts(net(), paths[0])
    nets = [net() for _ in paths]
    for member, path in zip(nets, paths, strict=True):
        load_weights(member, path)
    record = {"checkpoint": {"members": [describe_checkpoint(p)["checkpoint"] for p in paths]}}
    return ModelParts(Ensemble(nets), pretrained=True, record=record)


def _share(member: int, split: str) -> DataParts:
    """Each member learns from digits of its own."""
    dataset = digits.data(split).dataset
    own = range(member * SEEN, (member + 1) * SEEN)
    return DataParts(Subset(dataset, own) if split == "train" else dataset, 10)


def recipes() -> dict[str, Recipe]:
    return {
        name: Recipe(net, partial(_share, i), Classification(10), learning_rate=0.1, seed=i)
        for i, name in enumerate(NAMES)
    }

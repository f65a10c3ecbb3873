"""How a shipped checkpoint is made. `python -m honesteval.train` follows these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from honesteval.core.batches import Step
from honesteval.core.task import Task
from honesteval.sources.parts import DataParts


def cross_entropy(net: torch.nn.Module, batch: Any) -> torch.Tensor:
    inputs, labels = batch
    return torch.nn.functional.cross_entropy(net(inputs), labels)


@dataclass(frozen=True)
class Recipe:
    """AdamW on a one-cycle schedule, on "train"; the epoch that is best on "val" is kept.

    A module's `recipes()` gives each under the name of its checkpoint, without the suffix.
    """

    build: Callable[[], torch.nn.Module]  # called after seeding
    data: Callable[[str], DataParts]  # from the name of a split
    task: Task  # what it is validated as
    loss: Callable[[Any, Any], torch.Tensor] = cross_entropy  # of the network and a batch
    select: str | None = None  # the task's headline, unless named
    step: Step | None = None  # as for `Evaluator`
    epochs: int = 30
    batch_size: int = 64
    learning_rate: float = 1e-2  # at its peak
    weight_decay: float = 1e-2
    seed: int = 0
    keep_epochs: tuple[int, ...] = ()  # also shipped, as NAME_epochN; counted from 1

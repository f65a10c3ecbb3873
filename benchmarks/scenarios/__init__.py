"""Populations for the coverage simulation. Each module here lists its own as `SCENARIOS`."""

import importlib
import pkgutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.random import Generator

from honesteval.core.task import Task


@dataclass(frozen=True)
class Scenario:
    """`draw(data, model, n)` gives the arrays that `score` takes, for a test set of size n.

    Samples and labels come from the generator `data`, and the model's own noise from `model`:
    another `model` generator then makes an equally good model on the same samples. Further sets
    go under `sets`, as `{"ood": {"targets": ..., "logits": ...}}`.
    """

    name: str
    task: Task
    draw: Callable[[Generator, Generator, int], dict[str, Any]]
    sizes: Mapping[int, int] = field(default_factory=lambda: {200: 1000, 1000: 1000})  # n: trials
    population: int = 400_000  # the size of the one draw on which the true values are measured
    truth: Mapping[str, float] = field(default_factory=dict)  # those that are known exactly
    extras: Sequence[str] = ()  # metrics on request
    only: str = ""  # a regular expression: the keys to measure, where not all are of interest
    compared: bool = True  # also count false differences, at the smallest size
    whole: Callable[[], dict[str, Any]] | None = None  # the population itself, if it is finite
    most_misses: float = 0.07  # without a caution
    tame: bool = False  # so that cautions must be rare
    yardstick_trials: int = 1000  # fewer where they are slow; the score is of these trials alone

    @property
    def held_out(self) -> bool:
        """The methods were chosen without looking at this half. The name decides, not we."""
        return zlib.crc32(self.name.encode()) % 2 == 1


def find() -> dict[str, Scenario]:
    names = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)]
    modules = map(importlib.import_module, names)
    return {scenario.name: scenario for module in modules for scenario in module.SCENARIOS}

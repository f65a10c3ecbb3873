"""What the engine asks of a task."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from honesteval.core.arrays import Array, Fields
from honesteval.core.batches import Batch, Step
from honesteval.core.errors import InputError, unknown
from honesteval.core.exhibits import Confusion, Figure, Table
from honesteval.core.metric import Panel
from honesteval.core.options import build, validate, with_user_code
from honesteval.core.result import Check, Result, Scores
from honesteval.core.store import Predictions
from honesteval.core.weights import Rows

_TASKS: dict[str, type["Task"]] = {}


@dataclass(frozen=True)
class Given:
    """A stretch of predictions made elsewhere: `values` is what `score` got as `kind`."""

    ids: Array
    targets: Any
    kind: str  # logits, probs or predictions
    values: Any
    confidence: Any = None
    seed: int = 0


@dataclass
class Analysis:
    """All that a task makes of saved predictions. The first metric of all ranks the slices.

    Whatever only a run folder needs is a function, so that a light evaluation never pays for it.
    """

    panels: list[Panel]
    exact: Scores = field(default_factory=dict)
    fitted: dict[str, Any] = field(default_factory=dict)  # saved as fitted.json
    confusion: Confusion | None = None
    checks: Callable[[], list[Check]] = list
    slice_checks: Callable[[Rows], list[Check]] = lambda rows: []  # on part of the first panel
    warnings: list[Check] = field(default_factory=list)  # reported even where checks are off
    files: Callable[[Result, Path], None] = lambda result, folder: None  # exports on request
    tables: Callable[[], dict[str, Table]] = dict  # each saved as NAME.csv
    figures: Callable[[Scores], list[Figure]] = lambda scores: []
    mistakes: Callable[[], Table] = dict  # the worst units first, with an `id` column


@dataclass(frozen=True)
class Task(ABC):
    """A frozen dataclass of options, each held to its annotation. It keeps no state."""

    name: ClassVar[str]  # also the name of its module under `honesteval.tasks`
    roles: ClassVar[tuple[str, ...]] = ()  # the further sets that it takes predictions on
    class_axis: ClassVar[int | None] = None  # of one model's output, to tell `n_classes` from
    target_key: ClassVar[str | None] = None  # of a dict batch, if the task picks its target itself
    random_by_design: ClassVar[bool] = False  # exempts its models from the checks of repeatability

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _TASKS[cls.name] = cls

    def __post_init__(self) -> None:
        validate(self)

    @property
    @abstractmethod
    def headline(self) -> str:
        """The key by which checkpoints are selected, unless another is named."""

    def predict(self, model: Any, batch: Batch, step: Step) -> Fields:
        """Run the model on one batch. Override it to capture layers or to reshape the input."""
        return self.read(*step(model, batch.raw), batch)

    @abstractmethod
    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        """The validated fields to save, a row a unit.

        Labels go in `targets`, or, where they are too large to save, in `label_hashes`.
        """

    @abstractmethod
    def adopt(self, given: Given) -> Fields:
        """The same fields, from predictions made elsewhere."""

    @abstractmethod
    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        """A pure function of saved predictions. `extras` name metrics beyond its own."""

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        """Refuse, before the model runs, sets and metrics that `analyse` would refuse after."""
        if extras:
            raise InputError(
                f"the {self.name} task has no metric {extras[0]!r} on request.\n"
                "Leave it out, or pass your own as a CustomMetric."
            )

    def describe(self) -> dict[str, Any]:
        """What the task adds to `data` in the provenance: `classes` and `ignored_labels`."""
        return {}


def task_class(name: str) -> type[Task]:
    """A task by name. Only honesteval's own modules are imported, whatever a folder says."""
    if name not in _TASKS:
        package = importlib.import_module("honesteval.tasks")
        own = [module.name for module in pkgutil.iter_modules(package.__path__) if not module.ispkg]
        if name not in own:
            raise unknown("task", name, own)
        importlib.import_module(f"honesteval.tasks.{name}")
    return _TASKS[name]


def task_from_spec(spec: Mapping[str, Any]) -> Task:
    options = with_user_code(spec)
    name = options.pop("name")
    return build(task_class(name), options, f"the {name} task")

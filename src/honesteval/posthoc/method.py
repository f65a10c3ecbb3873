"""What the methods have in common. Each is only its options; fitting one gives a `Fit`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.options import build, validate
from honesteval.core.score import Scores
from honesteval.metrics.confusion import MIN_LABELS
from honesteval.metrics.ensemble import mean_scores
from honesteval.metrics.probability import log_probs, two_columns

# Applies a function to each shard of the calibration set, and joins what it gives, in id order
# and beside the `targets`. A method that keeps a few numbers a sample never holds all logits.
Calibration = Callable[[Callable[[Fields], Fields]], Fields]

_METHODS: dict[str, type["Method"]] = {}


@dataclass(frozen=True)
class Fit:
    """`apply` takes saved fields to (N, C) logits or, for conformal sets, to a mask of classes."""

    apply: Callable[[Fields], Array]
    values: dict[str, Any]  # as JSON
    scores: Scores = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Method(ABC):
    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _METHODS.setdefault(cls.name, cls)

    def __post_init__(self) -> None:
        validate(self)


@dataclass(frozen=True)
class Recalibration(Method):
    """A method that makes new scores, or sets of classes, of a model's scores."""

    @abstractmethod
    def fit(self, calibration: Calibration, seed: int) -> Fit: ...


def method_from(given: Any) -> Method | None:
    """From a method, its name, or a dict of its `name` and options."""
    if given is None or isinstance(given, Method):
        return given
    options = {"name": given} if isinstance(given, str) else given
    if not isinstance(options, Mapping) or "name" not in options:
        raise InputError(
            f"post_processing={given!r:.80} names no method.\nPass an object such as "
            f"honesteval.posthoc.Temperature(), or set post_processing.name to one of "
            f"{listed(_METHODS, 20)}."
        )
    options = dict(options)
    name = str(options.pop("name"))
    if name not in _METHODS:
        raise unknown("post_processing method", name, _METHODS)
    return build(_METHODS[name], options, f"the {name} method")


def given_scores(fields: Fields) -> tuple[Array, str]:
    kind = "logits" if "logits" in fields else "probs"
    return fields[kind], kind


def predicted_log_probs(fields: Fields) -> Floats:
    """(N, C) ln p of the model, or of an ensemble's mean. It tells 1 - 1e-200 from 1."""
    scores, kind = given_scores(fields)
    scores = mean_scores(scores, kind) if scores.ndim == 3 else scores
    if kind == "probs":
        return log_probs(scores, kind)
    shifted = two_columns(scores, kind).astype(np.float64)
    top = np.arange(len(shifted)), shifted.argmax(axis=1)
    shifted -= shifted[top][:, None]
    others = np.exp(shifted)
    others[top] = 0
    shifted -= np.log1p(others.sum(axis=1, keepdims=True))
    return shifted


def log_probs_and_labels(calibration: Calibration) -> tuple[Floats, Array]:
    """Every calibration sample's ln p, and its label."""
    table = calibration(lambda fields: {"log_p": predicted_log_probs(fields)})
    return table["log_p"], table["targets"]


def of_label(values: Array, labels: Array) -> Array:
    return values[np.arange(len(labels)), labels]


def ruled_out(possible: Array) -> list[str]:
    """The warning for samples whose likelihood is 0 whatever is fitted."""
    if possible.all():
        return []
    return [
        f"the true class has probability 0 in {int((~possible).sum()):,} of {len(possible):,} "
        "calibration samples, which no scaling changes, so the fit leaves them out. Give logits "
        "in place of rounded probabilities."
    ]


def rare_classes(labels: Array, n_classes: int) -> list[str]:
    """The warning of methods that fit each class by itself."""
    rare = np.flatnonzero(np.bincount(labels, minlength=n_classes) < MIN_LABELS)
    if not len(rare):
        return []
    return [
        f"{len(rare):,} of {n_classes:,} classes ({listed(rare)}) have under {MIN_LABELS} "
        "calibration samples, too few to fit each class by itself. Use a larger calibration "
        "set, or temperature scaling."
    ]

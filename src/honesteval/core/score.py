"""A number with its definition and interval, and a reason to doubt it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

WEIGHTED = "Each sample counts by its sample weight."  # ends the definition of such a number
AT_FITTED_THRESHOLD = "At the threshold that was fitted on the calibration set."
# A threshold belongs to the model and not to the metric, so numbers compare across these sentences.
_THRESHOLD = re.compile(
    rf" ((?:Class \d+|A label) is predicted above probability .+?\.(?= |$)|{AT_FITTED_THRESHOLD})"
)


@dataclass(frozen=True)
class Definition:
    """What a number means. Two numbers compare only if their definitions are equal.

    Args:
        text: A sentence that says how the number is computed.
        unit: Such as "fraction", "nats", or "target" for the unit of the targets.
        higher_is_better: None where neither direction is better.
        averaging: "micro" over units, "macro" over classes, or what else the text describes.
        ignored_labels: The labels whose units are left out.
        version: Raised when a release changes the value that the same predictions give.

    Example:
        >>> he.Definition("Mean absolute error.", "metres", higher_is_better=False).averaging
        'micro'
    """

    text: str
    unit: str = "fraction"
    higher_is_better: bool | None = None
    averaging: str = "micro"
    ignored_labels: tuple[int, ...] = ()
    version: int = 1


def at_threshold(subject: str, probability: float | str) -> str:
    """The sentence of a definition for a given threshold. `subject` is "Class N" or "A label"."""
    return f"{subject} is predicted above probability {probability}."


def threshold_of(definition: Definition) -> str:
    """Its sentence on the threshold, if it has one."""
    found = _THRESHOLD.search(definition.text)
    return found[1] if found else ""


def without_threshold(definition: Definition) -> Definition:
    return replace(definition, text=_THRESHOLD.sub("", definition.text))


@dataclass(frozen=True)
class Score:
    """One number, with its interval and its definition. `Result.metrics` holds one for each key.

    Attributes:
        value: None where the metric is undefined.
        ci: The 95% interval, or None.
        n: How many units the value rests on.
        definition: What the number means.
        reason: Why there is no value.
        ci_reason: Why there is no interval.
        ci_method: The interval's method, with its source.
        noise_floor: For a calibration error, what a perfectly calibrated model would score.
        caution: Why the interval may cover less than it says; None if there is no sign of that.

    Example:
        >>> result = he.score(he.Classification(2), targets=[0, 1] * 20, predictions=[0, 0] * 20)
        >>> accuracy = result.metrics["cls/Acc"]
        >>> accuracy.value, accuracy.n, [round(end, 2) for end in accuracy.ci]
        (0.5, 40, [0.34, 0.66])
    """

    value: float | None
    ci: tuple[float, float] | None
    n: int
    definition: Definition
    reason: str | None = None
    ci_reason: str | None = None
    ci_method: str | None = None
    noise_floor: float | None = None
    caution: str | None = None

    @classmethod
    def exact(
        cls, value: float | None, definition: Definition, n: int = 1, reason: str | None = None
    ) -> Score:
        """A count or a fitted value, which no resampling of the test set would move."""
        return cls(value, None, n, definition, reason, "it is not estimated from the test set")

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Score:
        definition = dict(document["definition"])
        definition["ignored_labels"] = tuple(definition.get("ignored_labels", ()))
        ci = None if document["ci"] is None else tuple(map(float, document["ci"]))
        value = None if document["value"] is None else document["value"] + 0
        return cls(**{**document, "value": value, "ci": ci, "definition": Definition(**definition)})


@dataclass(frozen=True)
class Check:
    """A reason to doubt the numbers. `Result.checks` holds those that fired.

    Args:
        code: Its name, which `checks=` and `strict=` take.
        message: What was seen, and what to do.

    Example:
        >>> result = he.score(he.Classification(2), targets=[0, 1] * 50, predictions=[0, 0] * 50)
        >>> "no-better-than-baseline" in [check.code for check in result.checks]
        True
    """

    code: str
    message: str


Scores = dict[str, Score]

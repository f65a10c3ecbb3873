"""A metric is a definition and a function of weighted rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from honesteval.core.arrays import Array, Floats
from honesteval.core.result import Definition
from honesteval.core.weights import Draw, Rows

FRACTION = (0.0, 1.0)
NON_NEGATIVE = (0.0, inf)


@dataclass(frozen=True)
class Metric:
    """`reduce` gives one value a resample: NaN where it is undefined, and `why` then says why."""

    key: str
    definition: Definition
    reduce: Callable[[Draw], Floats]
    bounds: tuple[float, float] = (-inf, inf)
    why: Callable[[Rows], str] = lambda rows: "there are no samples to measure it on"
    # What the value rests on, where that is not the number of units.
    count: Callable[[Rows], int] | None = None
    # For a plain share of the units, which of them count: it gets Wilson's interval and
    # McNemar's test.
    successes: Callable[[Rows], Array] | None = None
    # For calibration errors, which need an interval of their own: (resamples, terms) whose
    # absolute values add up to the metric.
    residuals: Callable[[Draw], Floats] | None = None
    # Why these rows can have no honest interval, if so.
    no_interval: Callable[[Rows], str | None] = lambda rows: None
    # Values that the interval must reach, where resamples cannot: a threshold at the sample's edge.
    reaches: Callable[[Rows], Sequence[float]] = lambda rows: ()
    noise_floor: Callable[[Rows], float] | None = None

    def under(self, prefix: str, note: str = "") -> "Metric":
        """The same metric on another set or after post-processing."""
        definition = replace(self.definition, text=f"{self.definition.text} {note}".strip())
        return replace(self, key=prefix + self.key, definition=definition)


def mean_of(column: str, key: str, definition: Definition, **options: Any) -> Metric:
    """The mean of one column of the rows."""
    return Metric(key, definition, lambda draw: draw.mean(column), **options)


def share_of(successes: Callable[[Rows], Array], key: str, definition: Definition) -> Metric:
    """The share of units for which `successes` is true."""

    def reduce(draw: Draw) -> Floats:
        return draw.weights @ draw.rows.once(successes).astype(float) / draw.size

    return Metric(key, definition, reduce, FRACTION, successes=successes)


@dataclass(frozen=True)
class Panel:
    """Metrics that are computed on the same rows, and so resampled together."""

    rows: Rows
    metrics: Sequence[Metric]
    source: str | None = None  # the saved set, if these are its predictions as the model gave them

"""A metric is a definition and a function of weighted rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.form import Form, Shares
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows

FRACTION = (0.0, 1.0)
NON_NEGATIVE = (0.0, inf)
_NO_SAMPLES = "there are no samples to measure it on"


@dataclass(frozen=True)
class Metric:
    """A definition, and a function that gives the metric under any weights of the rows.

    Args:
        key: Its name in the results, as `family/Name`.
        definition: What the number means.
        reduce: From a `Draw` to one value for each resample; NaN where it is undefined.
        bounds: The range that it can take, which its interval keeps to.
        why: From the rows to the reason that it has no value.
        count: How many units the value rests on, where that is not all of them.
        successes: For a plain share of the units, which of them count. It then gets Clopper and
            Pearson's interval and McNemar's test; `share_of` sets this.
        residuals: For calibration errors, which need an interval of their own: (resamples, terms)
            whose absolute values add up to the metric.
        no_interval: Why these rows can have no honest interval, if so.
        reaches: Values that the interval must reach where resamples cannot, as for a threshold
            at the sample's edge.
        noise_floor: What a perfectly calibrated model would score on these rows.
        weighted: False if it has no form under sample weights; it is then null under them.
        form: Internal: how honesteval's own metrics ask for the interval that suits them.

    Example:
        >>> rmse = he.extend.Metric(
        ...     "reg/RMSE",
        ...     he.Definition("Root of the mean squared error.", "target", higher_is_better=False),
        ...     lambda draw: np.sqrt(draw.mean("squared")),
        ...     bounds=(0, np.inf),
        ... )
        >>> rows = he.extend.Rows({"ids": np.arange(2), "squared": np.array([1.0, 7.0])})
        >>> rmse.reduce(rows.observed).tolist()
        [2.0]
    """

    key: str
    definition: Definition
    reduce: Callable[[Draw], Floats]
    bounds: tuple[float, float] = (-inf, inf)
    why: Callable[[Rows], str] = lambda rows: _NO_SAMPLES
    count: Callable[[Rows], int] | None = None
    successes: Callable[[Rows], Array] | None = None
    residuals: Callable[[Draw], Floats] | None = None
    no_interval: Callable[[Rows], str | None] = lambda rows: None
    reaches: Callable[[Rows], Sequence[float]] = lambda rows: ()
    noise_floor: Callable[[Rows], float] | None = None
    weighted: bool = True
    form: Form = field(default_factory=Form)

    def floor(self, rows: Rows) -> float | None:
        """The noise floor, whose formulas hold only where every unit counts alike."""
        if self.noise_floor is None or rows.sample_weights is not None:
            return None
        return self.noise_floor(rows)

    def under(self, prefix: str, note: str = "") -> "Metric":
        """The same metric on another set or after post-processing."""
        definition = replace(self.definition, text=f"{self.definition.text} {note}".strip())
        return replace(self, key=prefix + self.key, definition=definition)


def mean_of(column: str, key: str, definition: Definition, **options: Any) -> Metric:
    """A metric that is the mean of one column of the rows.

    Args:
        column: A column that the task's `measure` returns.
        key: The metric's name in the results.
        definition: What the number means.
        **options: Further arguments of `Metric`, such as `bounds`.

    Example:
        >>> mae = he.extend.mean_of("off", "count/MAE", he.Definition("Mean error.", "count"))
        >>> rows = he.extend.Rows({"ids": np.arange(2), "off": np.array([1, 4])})
        >>> mae.reduce(rows.observed).tolist()
        [2.5]
    """

    def why(rows: Rows) -> str:
        if bad := np.count_nonzero(~np.isfinite(rows[column])):
            return f"{column!r} is not finite for {bad:,} of {rows.n:,} samples"
        return _NO_SAMPLES

    options = {"why": why, "form": Form(losses=lambda rows: rows[column]), **options}
    return Metric(key, definition, lambda draw: draw.mean(column), **options)


def share_of(successes: Callable[[Rows], Array], key: str, definition: Definition) -> Metric:
    """A metric that is a share of the units. It gets the interval and the test made for shares.

    Args:
        successes: From the rows to a mask of the units that count.
        key: The metric's name in the results.
        definition: What the number means.

    Example:
        >>> definition = he.Definition("Share of exact counts.", "fraction", True)
        >>> exact = he.extend.share_of(lambda rows: rows["off"] == 0, "count/Exact", definition)
        >>> rows = he.extend.Rows({"ids": np.arange(4), "off": np.array([0, 0, 0, 2])})
        >>> exact.reduce(rows.observed).tolist()
        [0.75]
    """

    def reduce(draw: Draw) -> Floats:
        return draw.sum(successes) / draw.size

    return Metric(key, definition, reduce, FRACTION, successes=successes)


def pooled_share(
    counts: Shares, key: str, definition: Definition, form: Form | None = None, **options: Any
) -> Metric:
    """A share of what the units hold, such as pixels or words. `options` are those of `Metric`."""
    return Metric(
        key,
        definition,
        lambda draw: ratio(*counts(draw))[:, 0],
        FRACTION,
        form=replace(form or Form(), shares=counts, is_pooled=True),
        **options,
    )


@dataclass(frozen=True)
class Panel:
    """Metrics that are computed on the same rows, and so resampled together.

    Args:
        rows: The units.
        metrics: Functions of those rows.
        source: The saved set, if the rows are its predictions as the model gave them. Users' own
            metrics are computed on each such set.

    Example:
        >>> def panels(self, sets):
        ...     return [he.extend.Panel(sets.test, self.metrics(sets), "test")]
    """

    rows: Rows
    metrics: Sequence[Metric]
    source: str | None = None

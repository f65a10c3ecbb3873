"""Users' own metrics, for any task."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
from annotated_types import MinLen

from honesteval.core.arrays import Fields, Floats, take, to_numpy
from honesteval.core.errors import InputError
from honesteval.core.metric import Metric, Panel, mean_of
from honesteval.core.options import validate
from honesteval.core.predictions.store import TEST, Predictions, identity_columns
from honesteval.core.score import Definition
from honesteval.core.weights import SAMPLE_WEIGHT, Draw, Rows


@dataclass(frozen=True)
class CustomMetric:
    """A metric of your own, for any task. It gets an interval, slices and a paired comparison.

    Args:
        name: Its key in the results.
        function: Gets the arrays of `Result.predictions()` as one dict. It returns a number for
            each sample, which are averaged, or one number for them all. In the second form it is
            called again for every resample, which is slower; under sample weights it then needs
            an argument called `sample_weight`, or its value is null.
        definition: What the number means, in a sentence.
        higher_is_better: None where neither direction is better.
        unit: Such as `fraction` or `nats`.

    Example:
        >>> def gap(predictions):
        ...     return abs(predictions["predictions"] - predictions["targets"]) / 10
        >>> metric = he.CustomMetric("gap", gap, "Mean error in tens.", higher_is_better=False)
        >>> result = he.score(he.Regression(), targets=[0, 40], predictions=[5, 45], metrics=metric)
        >>> result.metrics["gap"].value
        0.5
    """

    name: Annotated[str, MinLen(1)]
    function: Callable[..., Any]
    definition: Annotated[str, MinLen(1)]
    higher_is_better: bool | None = None
    unit: str = "unspecified"

    def __post_init__(self) -> None:
        validate(self)


def _panel(metric: CustomMetric, table: Fields, prefix: str) -> Panel:
    weight_parameter = _weight_parameter(metric.function)
    call = partial(_call, metric.function, weight_parameter)
    values = to_numpy(call(table))
    n = len(table["ids"])
    if values.dtype.kind not in "biuf" or values.shape not in ((), (n,)):
        raise InputError(
            f"the metric {metric.name!r} returned {values.dtype} of shape {values.shape}.\n"
            f"Return one number, or one for each of the {n:,} samples."
        )
    key, averaging = prefix + metric.name, "micro" if values.ndim else "custom"
    definition = Definition(metric.definition, metric.unit, metric.higher_is_better, averaging)
    if values.ndim:
        rows = Rows({**identity_columns(table), "value": values})
        return Panel(rows, [mean_of("value", key, definition, why=_not_finite)])
    of_all = Metric(
        key,
        definition,
        partial(_on_each_resample, call),
        why=_not_finite,
        weighted=weight_parameter is not None,
    )
    return Panel(Rows(table), [of_all])


def _not_finite(rows: Rows) -> str:
    return "the function gave no finite number"


def _weight_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    try:
        return inspect.signature(function).parameters.get(SAMPLE_WEIGHT)
    except (TypeError, ValueError):  # a built-in function shows no signature
        return None


def _call(function: Callable[..., Any], weights: inspect.Parameter | None, table: Fields) -> Any:
    if weights is not None and (SAMPLE_WEIGHT in table or weights.default is weights.empty):
        return function(dict(table), sample_weight=table.get(SAMPLE_WEIGHT))
    return function(dict(table))


def _on_each_resample(call: Callable[[Fields], Any], draw: Draw) -> Floats:
    units = np.arange(draw.rows.n)
    drawn = (np.repeat(units, counts.astype(np.int64)) for counts in draw.counts)
    return np.array([float(call(take(draw.rows, index))) for index in drawn])


def custom_panels(
    metrics: Sequence[CustomMetric], panels: Sequence[Panel], saved: Predictions
) -> list[Panel]:
    """Each metric on the very units that the task scored, in the test set and the shifted ones."""
    made = []
    for panel in panels if metrics else ():
        if panel.source is not None:
            table = saved.table(panel.source)
            table = take(table, np.isin(table["ids"], panel.rows["ids"]))
            prefix = "" if panel.source == TEST else f"{panel.source}/"
            made += [_panel(metric, table, prefix) for metric in metrics]
    return made

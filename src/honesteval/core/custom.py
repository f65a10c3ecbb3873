"""Users' own metrics, for any task."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from annotated_types import MinLen

from honesteval.core.arrays import Array, Fields, Floats, ratio, take, to_numpy
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Table
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, Metric, Panel, share_of
from honesteval.core.options import validate
from honesteval.core.predictions.store import METADATA, TEST, Predictions, identity_columns
from honesteval.core.score import Definition
from honesteval.core.weights import MIN_CLUSTERS, SAMPLE_WEIGHT, Draw, Rows, units_of

# Columns that mean something in any table of samples.
_OF_SAMPLES = ("loss", "correct", "file", "row", "group", SAMPLE_WEIGHT)


@dataclass(frozen=True)
class CustomMetric:
    """A metric of your own, for any task. It gets an interval, slices and a paired comparison.

    Args:
        name: Its key in the results.
        function: Gets the arrays of `Result.predictions()` as one dict. It returns a number for
            each sample, which are averaged, or one number for them all. In the first form, NaN
            means that it does not apply to that sample. In the second it is called again for
            every resample, which is slower; under sample weights it then needs an argument
            called `sample_weight`, or its value is null.
        definition: What the number means, in a sentence.
        higher_is_better: None where neither direction is better.
        unit: Such as `fraction` or `nats`.
        bounds: Its lowest and highest possible values, which its interval keeps to. None or an
            infinity leaves a side open.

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
    bounds: tuple[float | None, float | None] | None = None

    def __post_init__(self) -> None:
        validate(self)
        low, high = _bounds(self)
        if not low < high:
            raise InputError(
                f"the bounds of {self.name!r} are {self.bounds}.\nGive the lowest value, then a "
                "higher one, as in bounds=(0, 1)."
            )


def _bounds(metric: CustomMetric) -> tuple[float, float]:
    low, high = metric.bounds or (None, None)
    return -np.inf if low is None else low, np.inf if high is None else high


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
    _refuse_out_of_bounds(metric, values)
    if values.ndim:
        applies = ~np.isnan(values)
        columns = {"value": np.where(applies, values, 0), "applies": applies}
        rows = Rows({**identity_columns(table), **columns})
        return Panel(rows, [_mean(key, definition, _bounds(metric), values)])
    of_all = Metric(
        key,
        definition,
        partial(_on_each_resample, call),
        _bounds(metric),
        why=_not_finite,
        weighted=weight_parameter is not None,
        form=Form(is_opaque=True),
    )
    return Panel(Rows(table), [of_all])


def _refuse_out_of_bounds(metric: CustomMetric, values: Array) -> None:
    nearest = np.clip(values.astype(np.float64), *_bounds(metric))
    outside = ~np.isclose(values, nearest, rtol=1e-6, atol=1e-6, equal_nan=True)
    if outside.any():
        raise InputError(
            f"the metric {metric.name!r} returned {values[outside][0]:g}, outside its bounds "
            f"{metric.bounds}.\nCorrect the function or the bounds."
        )


def _mean(key: str, definition: Definition, bounds: tuple[float, float], values: Array) -> Metric:
    """Over the samples that it applies to. The others stay, since another run's may differ."""
    known = values[~np.isnan(values)]
    is_share = values.dtype == bool or (bounds == FRACTION and np.isin(known, (0, 1)).all())
    if is_share and len(known) == len(values):
        return share_of(_hits, key, definition)
    return Metric(
        key,
        definition,
        lambda draw: ratio(draw.total("value"), draw.total("applies")),
        bounds,
        why=_not_finite,
        count=_applicable,
        no_interval=_too_few_apply,
        form=Form(
            shares=_hits_and_totals if is_share else None,
            losses=None if is_share else lambda rows: rows["value"],
            rests_on=_applicable,
        ),
    )


def _hits(rows: Rows) -> Array:
    return rows["value"] == 1


def _hits_and_totals(draw: Draw) -> tuple[Floats, Floats]:
    return draw.total("value")[:, None], draw.total("applies")[:, None]


def _applicable(rows: Rows) -> int:
    return int(rows["applies"].sum())


def _too_few_apply(rows: Rows) -> str | None:
    if rows["applies"].all():
        return None
    count = len(np.unique(rows.get("groups", rows["ids"])[rows["applies"]]))
    if count >= MIN_CLUSTERS:
        return None
    return f"it applies to {count} of the {units_of(rows)}, and {MIN_CLUSTERS} are needed"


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


def _prefix(panel: Panel) -> str:
    return "" if panel.source == TEST else f"{panel.source}/"


def without_displaced(panels: Sequence[Panel], lost: Sequence[str]) -> list[Panel]:
    """Without the later defaults whose keys users' metrics have, or had: those that are `lost`."""
    taken = {own.key for panel in panels for own in panel.metrics if not own.form.yields_key}
    taken |= {_prefix(panel) + name for panel in panels if panel.source for name in lost}

    def stays(metric: Metric) -> bool:
        return not (metric.form.yields_key and metric.key in taken)

    return [replace(panel, metrics=list(filter(stays, panel.metrics))) for panel in panels]


def with_custom_columns(table: Table, custom: Sequence[Panel]) -> Table:
    """A table with an `id` column, and then each metric that has a value for each of those."""
    if not len(table.get("id", ())):
        return table
    ids, columns = np.array(np.asarray(table["id"]).tolist()), {}
    for panel in custom:
        rows, (metric,) = panel.rows, panel.metrics
        is_taken = metric.key in (*table, *_OF_SAMPLES) or METADATA + metric.key in rows
        if not metric.form.is_opaque and np.isin(ids, rows["ids"]).all():
            values = np.where(rows["applies"], rows["value"], np.nan)
            name = f"metric/{metric.key}" if is_taken else metric.key
            columns[name] = values[np.searchsorted(rows["ids"], ids)]
    return {**table, **columns}


def custom_panels(
    metrics: Sequence[CustomMetric], panels: Sequence[Panel], saved: Predictions
) -> list[Panel]:
    """Each metric on the very units that the task scored, in the test set and the shifted ones."""
    made = []
    for panel in panels if metrics else ():
        if panel.source is not None:
            table = saved.table(panel.source)
            table = take(table, np.isin(table["ids"], panel.rows["ids"]))
            made += [_panel(metric, table, _prefix(panel)) for metric in metrics]
    return made

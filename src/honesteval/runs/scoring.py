"""From panels of rows to scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from honesteval._utils.progress import Advance, part_of, unshown
from honesteval.core.errors import InputError
from honesteval.core.metric import Metric, Panel
from honesteval.core.score import WEIGHTED, Definition, Score, Scores
from honesteval.core.weights import Rows
from honesteval.runs.plan import Plan
from honesteval.stats.estimate import Estimate
from honesteval.stats.intervals import intervals

_TURNED_OFF = "intervals were turned off"


class Measured(NamedTuple):
    score: Score
    estimate: Estimate | str  # its interval at any level, or why it has none


def score_panels(panels: Sequence[Panel], plan: Plan, advance: Advance = unshown) -> Scores:
    return {key: own.score for key, own in measure_panels(panels, plan, advance).items()}


def measure_panels(
    panels: Sequence[Panel], plan: Plan, advance: Advance, with_intervals: bool = True
) -> dict[str, Measured]:
    measured: dict[str, Measured] = {}
    ignored = tuple(plan.task.describe().get("ignored_labels", ()))
    for panel in panels:
        rows, each, estimates = panel.rows, part_of(advance, 1 / len(panels)), {}
        # What is undefined or infinite is reported as such, with its reason.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            values = {metric.key: value_of(metric, rows) for metric in panel.metrics}
            finite = [metric for metric in panel.metrics if np.isfinite(values[metric.key])]
            if plan.intervals and with_intervals:
                estimates = intervals(rows, finite, values, plan.seed, each)
                rows.forget()  # what the resamples shared is several times the size of the rows
            else:
                each(1)
        for metric in panel.metrics:
            if metric.key in measured:
                raise InputError(f"two metrics have the key {metric.key!r}.\nRename one.")
            estimate = estimates.get(metric.key, _TURNED_OFF)
            definition = _definition(metric, rows, ignored)
            score = _score(metric, rows, values[metric.key], estimate, definition)
            measured[metric.key] = Measured(score, estimate)
    return measured


def _why_weights_leave_no_value(metric: Metric, rows: Rows) -> str | None:
    if rows.sample_weights is None:
        return None
    if not rows.sample_weights.any():
        return "every one of these samples has weight 0"
    return None if metric.weighted else "it has no weighted form, and the samples are weighted"


def value_of(metric: Metric, rows: Rows) -> float:
    if _why_weights_leave_no_value(metric, rows):
        return np.nan
    values = np.asarray(metric.reduce(rows.observed))
    if values.shape != (1,):
        raise InputError(
            f"{metric.key} gives the shape {values.shape} for one draw.\nA metric gives one "
            "number for each draw; check that the columns which it reads have one number a unit."
        )
    return float(values[0])


def _definition(metric: Metric, rows: Rows, ignored: tuple[int, ...]) -> Definition:
    text = metric.definition.text
    if rows.sample_weights is not None:
        text = f"{text} {WEIGHTED}"
    return replace(metric.definition, text=text, ignored_labels=ignored)


def _score(
    metric: Metric, rows: Rows, value: float, interval: Estimate | str, definition: Definition
) -> Score:
    n = rows.n if metric.count is None else metric.count(rows)
    if not np.isfinite(value):
        why = _why_weights_leave_no_value(metric, rows) or metric.why(rows)
        reason = f"{'undefined' if np.isnan(value) else 'infinite'}: {why}"
        return Score(None, None, n, definition, reason=reason, ci_reason="there is no value")
    plain = Score(value, None, n, definition, noise_floor=metric.floor(rows))
    if isinstance(interval, str):
        return replace(plain, ci_reason=interval)
    return replace(plain, ci=interval.ci, ci_method=interval.method, caution=interval.caution)

"""From panels of rows to scores, of the whole set and of its slices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from honesteval.core.errors import InputError
from honesteval.core.metric import Metric, Panel
from honesteval.core.predictions.store import METADATA
from honesteval.core.score import WEIGHTED, Definition, Score, Scores
from honesteval.core.summary import ranking_key
from honesteval.core.weights import Rows
from honesteval.runs.plan import Plan
from honesteval.stats.intervals import Interval, intervals

_NO_INTERVAL = Interval(None, reason="intervals were turned off")


def score_panels(panels: Sequence[Panel], plan: Plan) -> Scores:
    scores: Scores = {}
    ignored = tuple(plan.task.describe().get("ignored_labels", ()))
    for panel in panels:
        rows = panel.rows
        # What is undefined or infinite is reported as such, with its reason.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            values = {metric.key: _value(metric, rows) for metric in panel.metrics}
            finite = [metric for metric in panel.metrics if np.isfinite(values[metric.key])]
            cis = intervals(rows, finite, values, plan.seed) if plan.intervals else {}
        if plan.intervals:
            rows.forget()  # what the resamples shared is several times the size of the rows
        for metric in panel.metrics:
            if metric.key in scores:
                raise InputError(f"two metrics have the key {metric.key!r}.\nRename one.")
            interval = cis.get(metric.key, _NO_INTERVAL)
            definition = _definition(metric, rows, ignored)
            scores[metric.key] = _score(metric, rows, values[metric.key], interval, definition)
    return scores


def _why_weights_leave_no_value(metric: Metric, rows: Rows) -> str | None:
    if rows.sample_weights is None:
        return None
    if not rows.sample_weights.any():
        return "every one of these samples has weight 0"
    return None if metric.weighted else "it has no weighted form, and the samples are weighted"


def _value(metric: Metric, rows: Rows) -> float:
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
    metric: Metric, rows: Rows, value: float, interval: Interval, definition: Definition
) -> Score:
    n = rows.n if metric.count is None else metric.count(rows)
    if not np.isfinite(value):
        why = _why_weights_leave_no_value(metric, rows) or metric.why(rows)
        reason = f"{'undefined' if np.isnan(value) else 'infinite'}: {why}"
        return Score(None, None, n, definition, reason=reason, ci_reason="there is no value")
    return Score(
        value=value,
        ci=interval.ci,
        n=n,
        definition=definition,
        ci_reason=interval.reason,
        ci_method=interval.method,
        noise_floor=metric.floor(rows),
    )


def slice_columns(rows: Rows) -> Iterator[tuple[str, str]]:
    """Each metadata column: its name for users, and its key in the rows."""
    for key in sorted(key for key in rows if key.startswith(METADATA)):
        yield key.removeprefix(METADATA), key


def score_slices(
    panels: Sequence[Panel], plan: Plan, lead: Sequence[str]
) -> dict[str, dict[str, Scores]]:
    """Each metadata column's values, worst first by the leading metric."""

    def scores_where(column: str, value: object) -> Scores:
        parts = [
            Panel(panel.rows.take(panel.rows[column] == value), panel.metrics)
            for panel in panels
            if column in panel.rows
        ]
        return score_panels([part for part in parts if part.rows.n], plan)

    rows, slices = panels[0].rows, {}
    for name, column in slice_columns(rows):
        scores = {str(value): scores_where(column, value) for value in np.unique(rows[column])}
        slices[name] = _worst_first(scores, ranking_key(scores, lead))
    return slices


def _worst_first(slices: dict[str, Scores], key: str) -> dict[str, Scores]:
    def merit(value: str) -> float:
        score = slices[value][key]
        if score.value is None:
            return np.inf
        return score.value if score.definition.higher_is_better else -score.value

    return {value: slices[value] for value in sorted(slices, key=merit)}

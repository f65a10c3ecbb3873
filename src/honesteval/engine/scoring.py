"""From saved predictions to a result: the one path of live runs, `score`, `rescore`, `verify`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from honesteval.core.errors import InputError, listed
from honesteval.core.files import FORMAT
from honesteval.core.hashing import fingerprint
from honesteval.core.metric import Metric, Panel
from honesteval.core.options import to_spec
from honesteval.core.plan import Plan
from honesteval.core.result import Check, Result, Score, Scores
from honesteval.core.store import METADATA, TEST, Predictions
from honesteval.core.task import Analysis
from honesteval.core.weights import Rows
from honesteval.engine.sample_checks import sample_checks
from honesteval.stats.intervals import Interval, intervals


def conclude(plan: Plan, saved: Predictions, provenance: dict[str, Any]) -> Result:
    """`provenance` holds what the caller knows; what the predictions show is added to it."""
    analysis = plan.analyse(saved)
    metrics = score_panels(analysis.panels, plan)
    measured = saved.facts.get("metrics", {})
    if taken := metrics.keys() & {*analysis.exact, *measured}:
        raise InputError(f"two metrics have the key {min(taken)!r}.\nRename one.")
    metrics |= analysis.exact | {key: Score.from_json(score) for key, score in measured.items()}
    checks = [Check(**check) for check in saved.facts.get("checks", [])]
    if plan.checks:
        checks += sample_checks(saved) + analysis.checks() + _slice_checks(analysis)
    result = Result(
        plan.task.name,
        metrics,
        [check for code in plan.checks for check in checks if check.code == code]
        + analysis.warnings,
        _slices(analysis.panels, plan),
        merged(provenance, _describe(plan, saved)),
    )
    vars(result).update(_saved=saved, _analysis=analysis)
    return result


def score_panels(panels: Sequence[Panel], plan: Plan) -> Scores:
    scores: Scores = {}
    ignored = tuple(plan.task.describe().get("ignored_labels", ()))
    for panel in panels:
        # What is undefined or infinite is reported as such, with its reason.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            values = {m.key: float(m.reduce(panel.rows.whole)[0]) for m in panel.metrics}
            finite = [metric for metric in panel.metrics if np.isfinite(values[metric.key])]
            cis = intervals(panel.rows, finite, values, plan.seed) if plan.intervals else {}
        if plan.intervals:
            panel.rows.forget()
        for metric in panel.metrics:
            if metric.key in scores:
                raise InputError(f"two metrics have the key {metric.key!r}.\nRename one.")
            interval = cis.get(metric.key, Interval(None, reason="intervals were turned off"))
            scores[metric.key] = _score(metric, panel.rows, values[metric.key], interval, ignored)
    return scores


def _score(
    metric: Metric, rows: Rows, value: float, interval: Interval, ignored: tuple[int, ...]
) -> Score:
    n = rows.n if metric.count is None else metric.count(rows)
    definition = replace(metric.definition, ignored_labels=ignored)
    if not np.isfinite(value):
        reason = f"{'undefined' if np.isnan(value) else 'infinite'}: {metric.why(rows)}"
        return Score(None, None, n, definition, reason, "there is no value")
    floor = None if metric.noise_floor is None else metric.noise_floor(rows)
    return Score(value, interval.ci, n, definition, None, interval.reason, interval.method, floor)


def _slices(panels: Sequence[Panel], plan: Plan) -> dict[str, dict[str, Scores]]:
    """Each metadata column's values, worst first by the task's first metric."""
    first = panels[0].metrics[0]
    sign = 1 if first.definition.higher_is_better else -1

    def merit(item: tuple[str, Scores]) -> float:
        value = item[1][first.key].value
        return np.inf if value is None else sign * value

    def scores_where(column: str, value: Any) -> Scores:
        parts = [
            Panel(panel.rows.take(panel.rows[column] == value), panel.metrics)
            for panel in panels
            if column in panel.rows
        ]
        return score_panels([part for part in parts if part.rows.n], plan)

    slices = {}
    for column in sorted(key for key in panels[0].rows if key.startswith(METADATA)):
        scores = {str(v): scores_where(column, v) for v in np.unique(panels[0].rows[column])}
        slices[column.removeprefix(METADATA)] = dict(sorted(scores.items(), key=merit))
    return slices


def _slice_checks(analysis: Analysis) -> list[Check]:
    """One check a metadata column, with the message of the first slice that fires."""
    rows, found = analysis.panels[0].rows, []
    for column in sorted(key for key in rows if key.startswith(METADATA)):
        slices = ((str(v), rows.take(rows[column] == v)) for v in np.unique(rows[column]))
        fired = {value: own for value, part in slices if (own := analysis.slice_checks(part))}
        if fired:
            value, (first, *_) = next(iter(fired.items()))
            name = column.removeprefix(METADATA)
            where = f"in the slices {listed(fired)} of {name}. In {value}"
            found.append(Check(first.code, f"{where}, {first.message}"))
    return found


def _describe(plan: Plan, saved: Predictions) -> dict[str, Any]:
    def samples(name: str) -> dict[str, Any]:
        identity = saved.identity(name)
        return {"n_samples": len(identity["ids"]), "fingerprint": fingerprint(identity)}

    test = saved.identity(TEST)
    data = {
        **samples(TEST),
        "fingerprint_of": "inputs and labels" if "input_hashes" in test else "ids and labels",
        "n_groups": len(np.unique(test["groups"])) if "groups" in test else None,
        **plan.task.describe(),
        "sets": {name: samples(name) for name in saved.sets if name != TEST},
    }
    return {"format": FORMAT, "data": data, "evaluation": plan.to_json(), "seed": plan.seed}


def base_provenance(split: str | None) -> dict[str, Any]:
    """The keys that every run has, whether or not anything is known of them."""
    data = dict.fromkeys(("classes", "transform", "selection", "revision"))
    return {
        "checkpoint": {"path": None, "sha256": None},
        "model": {"weights_sha256": None},
        "data": {"split": "unspecified" if split is None else str(split), **data},
    }


def users_provenance(given: Any) -> dict[str, Any]:
    record = to_spec(given or {})
    if not isinstance(record, dict):
        raise InputError(
            'provenance is not a dict.\nGive one such as {"data": {"revision": "v2"}}.'
        )
    for key in ("checkpoint", "model", "data", "evaluation", "files", "hardware", "versions"):
        if not isinstance(record.get(key, {}), dict):
            raise InputError(
                f"provenance[{key!r}] would replace a section of the record.\n"
                f'Give a dict to add to it, such as {{"{key}": {{"note": ...}}}}.'
            )
    return record


def merged(*records: dict[str, Any]) -> dict[str, Any]:
    """Nested dicts laid over each other; the later wins."""
    result: dict[str, Any] = {}
    for record in records:
        for key, value in record.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result

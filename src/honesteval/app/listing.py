"""Many runs at a glance: a row a run, as `runs` and `show` print them."""

import os
from collections.abc import Sequence
from typing import Any

from honesteval._utils.files import to_json
from honesteval._utils.nested import recorded
from honesteval._utils.tables import aligned, render
from honesteval._utils.text import interval, number
from honesteval.core.result import Result
from honesteval.runs.settings import data_name, model_name, overrides_of, varied_keys

_MOST_METRICS = 4
_HAVE_A_COLUMN = ("model", "model.name", "data", "data.name", "data.split")


def folder_of(run: Result) -> str:
    """As short as it can be typed from here."""
    return min(os.path.relpath(str(run.path)), str(run.path), key=len)


def warnings_of(run: Result, metrics: Sequence[str]) -> list[str]:
    cautioned = [key for key in metrics if key in run.metrics and run.metrics[key].caution]
    codes = dict.fromkeys(check.code for check in run.checks)
    return [*codes, *(f"caution on {key}" for key in cautioned)]


def score_cells(run: Result, metrics: Sequence[str]) -> list[str]:
    scores = [run.metrics.get(key) for key in metrics]
    return [f"{number(own.value)} {interval(own.ci)}".strip() if own else "" for own in scores]


def listing(runs: Sequence[Result], format: str | None, first: str | None = None) -> str:
    """With the overrides in which they differ. `first` is a metric to show before the leading."""
    if format == "json":
        return to_json([_record(run) for run in runs]).rstrip()
    leading = [first, *(run.lead[0] for run in runs), *(key for run in runs for key in run.lead)]
    metrics = [key for key in dict.fromkeys(leading) if key][:_MOST_METRICS]
    keys = [key for key in varied_keys(runs) if key not in _HAVE_A_COLUMN]
    rows = [["path", "model", "data", "overrides", *metrics, "warnings"]]
    for run in runs:
        own = overrides_of(run)
        overrides = " ".join(f"{key}={own[key]}" for key in keys if key in own)
        names = [folder_of(run), model_name(run) or "", data_name(run), overrides]
        rows.append([*names, *score_cells(run, metrics), ", ".join(warnings_of(run, metrics))])
    return aligned(rows) if format is None else render(rows, format)


def _record(run: Result) -> dict[str, Any]:
    return {
        "path": str(run.path),
        "id": run.provenance.get("id"),
        "time": run.provenance.get("time"),
        "task": run.task,
        "model": model_name(run),
        "data": recorded(run.provenance, "data.name"),
        "split": recorded(run.provenance, "data.split"),
        "overrides": overrides_of(run),
        "metrics": {
            key: {"value": score.value, "ci": score.ci, "caution": score.caution}
            for key, score in run.metrics.items()
        },
        "checks": [check.code for check in run.checks],
    }

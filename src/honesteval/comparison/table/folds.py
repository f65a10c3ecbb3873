"""The cells of a cross-validation: mean and spread over the folds, and the pooled value.

The folds' models share most of their training data, so nothing here tests or bounds their mean.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from honesteval.comparison.differences import Summary, summary_of, summary_of_one
from honesteval.comparison.measured import measured_metrics
from honesteval.comparison.methods import Named, spread_of, why_no_mean
from honesteval.core.arrays import join
from honesteval.core.folds import folds_of
from honesteval.core.metric import Panel
from honesteval.core.predictions.store import TEST
from honesteval.core.result import Result
from honesteval.core.weights import Rows
from honesteval.runs.run import Run
from honesteval.runs.scoring import score_panels, value_of

_NO_INTERVAL = "the folds are not independent"
# Data sets hold a few duplicates. Above this share, the folds were drawn more than once.
_MOST_SHARED = 0.05


def over_runs(folds: Sequence[Named], metric: str) -> Summary | str:
    """One method's runs on each fold. Several on one fold are averaged first."""
    if reason := why_no_mean({name: run for fold in folds for name, run in fold.items()}, metric):
        return reason
    spreads = [spread_of(list(fold.values()), metric) for fold in folds]
    summary = summary_of([own.mean for own in spreads], spreads[0].definition)
    return replace(summary, ci_reason=_NO_INTERVAL)


def over_slices(runs: Named, metric: str) -> Summary | str:
    """One method's runs that were each scored with `--fold`."""
    values = []
    for name, run in runs.items():
        folds = folds_of(run.slices, run.provenance)
        if folds is None or metric not in folds.spreads:
            return f"it has no value in some fold of {name}"
        values.append([scores[metric].value or 0 for scores in folds.scores.values()])
    if len(set(map(len, values))) > 1:
        return "its runs differ in their number of folds"
    definition = next(iter(runs.values())).metrics[metric].definition
    summary = summary_of([fmean(fold) for fold in zip(*values, strict=True)], definition)
    return replace(summary, ci_reason=_NO_INTERVAL)


def pooled(folds: Sequence[Named], metric: str) -> Summary | str:
    """The metric of all folds' samples together, which is not the mean of the folds' values."""
    if any(len(fold) > 1 for fold in folds):
        return "a fold has several runs, and nothing says which of them belong together"
    runs = [run for fold in folds for run in fold.values()]
    measured = [measured_metrics(run).get(metric) for run in runs]
    parts = [own for own in measured if own is not None]
    if len(parts) < len(runs):
        return "it is a pattern, users' code or no function of the samples"
    if (shared := _shared_samples(runs)) > _MOST_SHARED:
        return f"{shared:.0%} of the samples stand in an earlier fold too"
    first = parts[0].metric
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        by_first = [value_of(first, own.rows) for own in parts]
        values = [own.checked_value(run) for own, run in zip(parts, runs, strict=True)]
    layouts = {repr({key: own.rows[key].shape[1:] for key in own.rows}) for own in parts}
    if len(layouts) > 1 or not np.allclose(by_first, values, rtol=1e-6, atol=1e-6):
        return "each fold computes it in a way of its own"
    columns = join([own.rows for own in parts])
    rows = Rows({**columns, "ids": np.arange(len(columns["ids"]))})
    score = score_panels([Panel(rows, [first])], Run.of(runs[0]).plan)[metric]
    if score.value is None:
        return str(score.reason)
    return summary_of_one(score)


def n_samples(folds: Sequence[Result]) -> int:
    """Of a run on each fold. A test set that they share counts once."""
    total: int = sum(run.provenance["data"]["n_samples"] for run in folds)
    shared = _shared_samples(folds) if len(folds) > 1 else 0
    return round(total * (1 - shared)) if shared > _MOST_SHARED else total


def _shared_samples(runs: Sequence[Result]) -> float:
    """By their inputs, or else by their ids, where those are more than positions."""
    samples = [Run.of(run).predictions.identity(TEST) for run in runs]
    if all("input_hashes" in own for own in samples):
        marks = [own["input_hashes"] for own in samples]
    elif any(np.array_equal(own["ids"], np.arange(len(own["ids"]))) for own in samples[1:]):
        return 0.0
    else:
        marks = [own["ids"] for own in samples]
    distinct = [np.unique(own) for own in marks]
    return 1 - len(np.unique(np.concatenate(distinct))) / sum(map(len, distinct))

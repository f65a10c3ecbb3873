"""The runs of several methods on one set of samples: each method's mean, and their differences."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from honesteval._utils.progress import Advance, part_of, slow_progress, unshown
from honesteval.comparison import pairing
from honesteval.comparison.differences import Summary, summary_of, summary_of_one
from honesteval.comparison.measured import Measured, measured_metrics, why_untestable
from honesteval.comparison.metric_choice import matching_keys
from honesteval.comparison.repeats import distinct_runs
from honesteval.core.difference import Difference
from honesteval.core.errors import listed
from honesteval.core.result import Result
from honesteval.core.score import Definition, without_threshold
from honesteval.core.weights import Rows
from honesteval.stats.bootstrap import Resampled, moves_of
from honesteval.stats.estimate import Estimate
from honesteval.stats.methods import Runs, method_difference, method_interval
from honesteval.stats.paired import paired_tests
from honesteval.stats.resampling import dealt, too_few
from honesteval.stats.verdicts import Untested

Named = Mapping[str, Result]


class Methods:
    """Each run is resampled once, however many methods it is then set against.

    A metric is a key or a pattern. The names of the runs must differ across all methods.
    """

    def __init__(self, methods: Mapping[str, Named], metrics: Sequence[str], seed: int) -> None:
        self.runs: dict[str, Named] = {}
        self.notices: list[str] = []
        for method, runs in methods.items():
            self.runs[method], notices = distinct_runs(runs)
            self.notices += notices
        self._all = {name: run for runs in self.runs.values() for name, run in runs.items()}
        self._metrics, self._seed = metrics, seed
        self._measured = {name: measured_metrics(run) for name, run in self._all.items()}
        self._resampled: dict[str, dict[str, Resampled | str]] = {}
        first, *others = self._all.values()
        self.notices += dict.fromkeys(n for run in others for n in pairing.notices(first, run))
        repeated = [name for runs in self.runs.values() if len(runs) > 1 for name in runs]
        with slow_progress("resampling the runs") as advance:
            for name in repeated:
                self._resamples(name, part_of(advance, 1 / len(repeated)))

    def summary(self, method: str, metric: str) -> Summary | str:
        """Or why the method's runs have no mean."""
        runs = self.runs[method]
        if reason := why_no_mean(runs, metric):
            return reason
        first = next(iter(runs.values()))
        if len(runs) == 1 and metric in first.metrics:
            return summary_of_one(first.metrics[metric])
        summary = spread_of(list(runs.values()), metric)
        parts = self.other_samples(runs, metric) or self._parts(method, metric)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            found = parts if isinstance(parts, str) else method_interval(parts, self._seed)
        if isinstance(found, str):
            return replace(summary, ci_reason=found)
        return replace(summary, ci=found.ci, ci_method=found.method, caution=found.caution)

    def mismatch(self, methods: Sequence[str], metric: str) -> str | None:
        """Why these methods' means may not be set side by side."""
        runs = {name: run for method in methods for name, run in self.runs[method].items()}
        return why_no_mean(runs, metric) or self.other_samples(runs, metric)

    def other_samples(self, runs: Named, metric: str) -> str | None:
        """The test sets pair, but a further set may not, as under another seed's corruptions."""
        first, *others = runs
        for key in matching_keys(runs[first], metric):
            for name in others:
                if key in self._measured[first] and key in self._measured[name]:
                    rows = self._measured[first][key].rows, self._measured[name][key].rows
                    a, b = runs[first], runs[name]
                    if cause := pairing.other_set(a, b, *rows) or pairing.other_severity(a, b, key):
                        seeds = {run.provenance.get("seed") for run in (a, b)}
                        remedy = _KEEP_THE_SEED if len(seeds) > 1 else ""
                        return f"{first} and {name} have it on different samples: {cause}{remedy}"
        return None

    def difference(self, baseline: str, method: str, metric: str) -> Untested:
        """For two methods without a `mismatch`."""
        was, now = (spread_of(list(self.runs[m].values()), metric) for m in (baseline, method))
        plain = Difference(was.mean, now.mean, now.mean - was.mean, was.definition)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return plain, self._test(baseline, method, metric)

    def _test(self, baseline: str, method: str, metric: str) -> Estimate | str:
        names = [*self.runs[baseline], *self.runs[method]]
        if len(names) == 2 and all(metric in self._measured[name] for name in names):
            a, b = (self._measured[name][metric] for name in names)
            return paired_tests(a.rows, b.rows, [(a.metric, b.metric)], self._seed)[metric]
        before, after = self._parts(baseline, metric), self._parts(method, metric)
        if isinstance(before, str):
            return before
        return after if isinstance(after, str) else method_difference(before, after, self._seed)

    def _parts(self, method: str, metric: str) -> Runs | str:
        runs = []
        for name, run in self.runs[method].items():
            parts = []
            for key in matching_keys(run, metric):
                if isinstance(part := self._resamples(name)[key], str):
                    return part
                parts.append(part)
            runs.append(parts)
        return runs

    def _resamples(self, name: str, advance: Advance = unshown) -> dict[str, Resampled | str]:
        if name not in self._resampled:
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                self._resampled[name] = self._resample(name, advance)
        return self._resampled[name]

    def _resample(self, name: str, advance: Advance) -> dict[str, Resampled | str]:
        run, found = self._all[name], dict[str, Resampled | str]()
        panels: dict[int, list[Measured]] = defaultdict(list)
        for key in dict.fromkeys(k for metric in self._metrics for k in matching_keys(run, metric)):
            own = self._measured[name].get(key)
            if own is None or run.metrics[key].value is None:
                found[key] = why_untestable(run, key)
            elif reason := own.metric.no_interval(own.rows):
                found[key] = reason
            else:
                panels[own.panel].append(own)
        for panel in panels.values():
            rows = self._with_groups(panel[0])
            if reason := rows.once(too_few):
                found |= {own.metric.key: reason for own in panel}
                continue
            buckets, metrics = dealt(rows, self._seed), [own.metric for own in panel]
            moves = moves_of(buckets, metrics, self._seed, part_of(advance, 1 / len(panels)))
            for own in panel:
                key = own.metric.key
                found[key] = Resampled(own.metric, buckets, own.checked_value(run), moves[key])
            buckets.forget()
            rows.forget()
        return found

    def _with_groups(self, own: Measured) -> Rows:
        """Groups that any run was given hold for all, so that all get the same resamples."""
        for of_run in self._measured.values() if "groups" not in own.rows else ():
            other = of_run.get(own.metric.key)
            if other and "groups" in other.rows and not pairing.other_samples(own.rows, other.rows):
                return Rows({**own.rows, "groups": other.rows["groups"]})
        return own.rows


_KEEP_THE_SEED = " (`seed` draws the corruptions: keep it fixed, and pick checkpoints by vars.NAME)"


def why_no_mean(runs: Named, metric: str) -> str | None:
    """Why the runs' values of a metric may not be averaged, or set side by side."""
    keys = {name: matching_keys(run, metric) for name, run in runs.items()}
    if lacking := [name for name in runs if not keys[name]]:
        return f"it is not in {listed(lacking)}"
    first = next(iter(runs))
    for name, run in runs.items():
        if unshared := sorted({*keys[first]} ^ {*keys[name]}):
            return f"only one of {first} and {name} has {listed(unshared, 3)}"
        for key in keys[name]:
            if run.metrics[key].value is None:
                return f"it has no value in {name} ({run.metrics[key].reason})"
            if reason := pairing.incomparable(runs[first], run, key):
                return f"between {first} and {name}, {reason}"
    return None


def spread_of(runs: Sequence[Result], metric: str) -> Summary:
    """Without an interval. Each run counts alike, and so does each key of a pattern."""
    keys = matching_keys(runs[0], metric)
    values = [fmean(run.metrics[key].value or 0 for key in keys) for run in runs]
    return summary_of(values, _definition(runs[0], metric, keys))


def _definition(run: Result, metric: str, keys: Sequence[str]) -> Definition:
    first = without_threshold(run.metrics[keys[0]].definition)  # each run may have its own
    if metric in run.metrics:
        return first
    return replace(first, text=f"The mean of {', '.join(keys)}.")

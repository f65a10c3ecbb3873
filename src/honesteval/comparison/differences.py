"""What a comparison finds for a metric, for a run, and for a group of runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Any

from honesteval.core.difference import Difference as Difference  # pickles look for it here
from honesteval.core.difference import SliceDifferences
from honesteval.core.result import Result
from honesteval.core.score import Definition, Score


@dataclass(frozen=True)
class Pair:
    """One run against its baseline.

    Attributes:
        baseline: The baseline's name.
        run: The run's name.
        n: How many samples they share.
        metrics: The difference in each metric, the leading one first.
        left_out: The metrics that could not be compared, each with the reason.
        notices: What else, beside the models, may have moved the numbers.
        provenance: What differs in their records, as (baseline, run).
        slices: The difference in the leading metric, as `slices[column][value][key]`.
        lead: The few metrics that sum it up.
        checks: For each check that fired, the runs in which it did.
        flips: For multiple choice, how many answers `changed`, went `right_to_wrong` and went
            `wrong_to_right`.

    Example:
        >>> task, labels = he.Classification(2), [0, 1] * 50
        >>> old = he.score(task, targets=labels, predictions=labels[:70] + [1, 0] * 15)
        >>> new = he.score(task, targets=labels, predictions=labels[:90] + [1, 0] * 5)
        >>> pair = he.compare(old, new, names=["old", "new"]).pairs[0]
        >>> pair.baseline, pair.run, pair.n
        ('old', 'new', 100)
    """

    baseline: str
    run: str
    n: int
    metrics: dict[str, Difference]
    left_out: dict[str, str]
    notices: list[str]
    provenance: dict[str, tuple[Any, Any]]
    slices: SliceDifferences = field(default_factory=dict)
    lead: list[str] = field(default_factory=list)
    checks: dict[str, list[str]] = field(default_factory=dict)
    flips: dict[str, int] = field(default_factory=dict)


def fired_checks(runs: Mapping[str, Result]) -> dict[str, list[str]]:
    fired: dict[str, list[str]] = {}
    for name, run in runs.items():
        for code in dict.fromkeys(check.code for check in run.checks):
            fired.setdefault(code, []).append(name)
    return fired


@dataclass(frozen=True)
class Summary:
    """One metric of a method, over its runs. `Study.methods` holds one for each.

    Attributes:
        mean: Of the runs' values.
        std: Their standard deviation with ddof 1; None for a single run.
        min, max: The lowest and the highest of them.
        n_runs: How many runs count. Those with identical weights count once.
        values: Each run's value.
        definition: What the values mean.
        ci: The 95% interval of the mean, over both training seeds and test sets. For a single run
            it is that run's own, which covers no seeds.
        ci_reason: Why there is no interval.
        ci_method: The interval's method.
        caution: Why the interval may cover less than it says.

    Example:
        >>> task, labels = he.Classification(2), [0, 1] * 50
        >>> def run(right):
        ...     guesses = labels[:right] + labels[::-1][right:]
        ...     return he.score(task, targets=labels, predictions=guesses)
        >>> accuracy = he.compare_methods({"net": [run(70), run(74)]}).methods["net"]["cls/Acc"]
        >>> round(accuracy.mean, 2), round(accuracy.std, 3), accuracy.n_runs
        (0.72, 0.028, 2)
    """

    mean: float
    std: float | None
    min: float
    max: float
    n_runs: int
    values: list[float]
    definition: Definition
    ci: tuple[float, float] | None = None
    ci_reason: str | None = None
    ci_method: str | None = None
    caution: str | None = None


def summary_of(values: list[float], definition: Definition) -> Summary:
    """Without an interval."""
    std = stdev(values) if len(values) > 1 else None
    return Summary(fmean(values), std, min(values), max(values), len(values), values, definition)


def summary_of_one(score: Score) -> Summary:
    assert score.value is not None
    return replace(
        summary_of([score.value], score.definition),
        ci=score.ci,
        ci_reason=score.ci_reason,
        ci_method=score.ci_method,
        caution=score.caution,
    )


@dataclass(frozen=True)
class Group:
    """The runs on one set of samples in which `key` has one `value`."""

    key: str
    value: str
    split: str
    runs: list[str]
    metrics: dict[str, Summary]
    left_out: dict[str, str]

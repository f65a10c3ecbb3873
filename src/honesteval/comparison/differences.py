"""What a comparison finds for a metric, for a run, and for a group of runs."""

from dataclasses import dataclass
from typing import Any, Literal

from honesteval.core.score import Definition


@dataclass(frozen=True)
class Difference:
    """One metric of a run, less the baseline's.

    Attributes:
        baseline: The baseline's value.
        value: The run's value.
        difference: `value - baseline`.
        definition: What both values mean.
        ci: The 95% interval of the difference, widened to match `p_value`.
        p_value: Two-sided, and Holm-corrected over the runs that share the baseline.
        verdict: "better" or "worse" where the interval leaves out 0, else "cannot tell".
        detectable: Where it holds 0, the smallest difference that these samples could show.
        reason: Why there is no test or no verdict, where the interval is not the cause.
        method: How the interval and the test were made.
        uncorrected_p_value: Before Holm's correction.

    Example:
        >>> task, labels = he.Classification(2), [0, 1] * 50
        >>> old = he.score(task, targets=labels, predictions=labels[:70] + [1, 0] * 15)
        >>> new = he.score(task, targets=labels, predictions=labels[:90] + [1, 0] * 5)
        >>> gain = he.compare(old, new).metrics["cls/Acc"]
        >>> round(gain.difference, 2), gain.p_value < 0.001
        (0.2, True)
    """

    baseline: float
    value: float
    difference: float
    definition: Definition
    ci: tuple[float, float] | None = None
    p_value: float | None = None
    verdict: Literal["better", "worse", "cannot tell"] = "cannot tell"
    detectable: float | None = None
    reason: str | None = None
    method: str | None = None
    uncorrected_p_value: float | None = None


@dataclass(frozen=True)
class Pair:
    """One run against its baseline.

    Attributes:
        baseline: The baseline's name.
        run: The run's name.
        n: How many samples they share.
        metrics: The difference in each metric.
        left_out: The metrics that could not be compared, each with the reason.
        notices: What else, beside the models, may have moved the numbers.
        provenance: What differs in their records, as (baseline, run).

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


@dataclass(frozen=True)
class Summary:
    mean: float
    std: float | None  # with ddof 1, so None for a single run
    min: float
    max: float


@dataclass(frozen=True)
class Group:
    """The runs on one set of samples in which `key` has one `value`."""

    key: str
    value: str
    split: str
    runs: list[str]
    metrics: dict[str, Summary]
    left_out: dict[str, str]

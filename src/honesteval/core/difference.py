"""How one value differs from another: a run's from its baseline's, or a slice's from the rest's."""

from dataclasses import dataclass
from typing import Literal

from honesteval.core.score import Definition


@dataclass(frozen=True)
class Difference:
    """One metric of a run less the baseline's, or of a slice less that of the rest.

    Attributes:
        baseline: The baseline's value, or the rest's.
        value: The run's value, or the slice's.
        difference: `value - baseline`.
        definition: What both values mean.
        ci: The 95% interval of the difference, widened to match `p_value`.
        p_value: Two-sided, and Holm-corrected over the runs that share the baseline, or over
            the slices of a column. It is not corrected over the metrics.
        verdict: "better" or "worse" where the interval leaves out 0, else "cannot tell".
        detectable: Where it holds 0, the smallest difference that these samples could show.
        reason: Why there is no test or no verdict, where the interval is not the cause.
        method: How the interval and the test were made.
        uncorrected_p_value: Before Holm's correction.
        caution: Why the interval and the verdict may be wrong more often than they say.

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
    caution: str | None = None


# By metadata column, its value, and metric.
SliceDifferences = dict[str, dict[str, dict[str, Difference]]]

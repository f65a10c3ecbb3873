"""What a comparison finds for a metric, for a run, and for a group of runs."""

from dataclasses import dataclass, field
from typing import Any

from honesteval.core.difference import Difference as Difference  # pickles look for it here
from honesteval.core.difference import SliceDifferences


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

"""What an evaluation gives, and its form in results.json. This imports nothing heavy."""

from __future__ import annotations

from dataclasses import InitVar, asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from honesteval.core import summary
from honesteval.core.difference import SliceDifferences
from honesteval.core.errors import InputError
from honesteval.core.folds import folds_of, without_folds
from honesteval.core.format import FORMAT
from honesteval.core.score import Check, Scores
from honesteval.core.score import Definition as Definition  # tasks have imported it from here
from honesteval.core.score import Score as Score  # and pickles look for both here

if TYPE_CHECKING:
    import pandas as pd

    from honesteval.core.arrays import Array, Fields
    from honesteval.core.exhibits import Table

RESULTS = "results.json"
PROVENANCE = "provenance.json"


class RunData(Protocol):
    """What a result asks of the run behind it, which is a `runs.run.Run`."""

    def confusion_matrix(self) -> Array | None: ...

    def arrays(self, name: str) -> Fields: ...

    def samples(self) -> Table: ...

    def slice_gaps(self, result: Result) -> SliceDifferences: ...


@dataclass(repr=False, eq=False)
class Result:
    """The numbers of one evaluation, and what they were measured on. Print it to see them.

    `Evaluator.run`, `score`, `Accumulator.compute`, `rescore` and `load` each return one.

    Attributes:
        task: The name of the task, such as `classification`.
        metrics: A `Score` for each key, such as `cls/Acc`.
        checks: The reasons to doubt the numbers that were found.
        slices: For each metadata column and each of its values, all metrics; the worst first.
        provenance: What was measured, on what, and how, as provenance.json has it.
        path: The run folder, if one was written.

    Example:
        >>> result = he.score(he.Classification(2), targets=[0, 1, 1], probs=[0.2, 0.9, 0.4])
        >>> result.lead[0], round(result.metrics["cls/Acc"].value, 2)
        ('cls/Acc', 0.67)
        >>> result.confusion.tolist()
        [[1, 0], [1, 1]]
    """

    task: str
    metrics: Scores
    checks: list[Check]
    slices: dict[str, dict[str, Scores]] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    path: Path | None = None
    _run: InitVar[RunData | None] = None

    def __post_init__(self, _run: RunData | None) -> None:
        self.__dict__["_run"] = _run  # not a field, so that `asdict` leaves the predictions out

    @property
    def lead(self) -> list[str]:
        """The keys of the few metrics that sum the run up. The first ranks the slices."""
        recorded = [key for key in self.provenance.get("lead", ()) if key in self.metrics]
        return recorded or list(self.metrics)[:1]

    @property
    def confusion(self) -> Array | None:
        """Counts as int64, indexed [true, predicted]; None where the task has no such matrix."""
        return run_data(self).confusion_matrix()

    @cached_property
    def slice_gaps(self) -> SliceDifferences:
        """Each slice less the rest, as a `Difference`: `slice_gaps["sex"]["F"]["cls/Acc"]`.

        Its verdict is Holm-corrected over the column. A metric is left out where the slice or the
        rest has no value. They are worked out from the predictions when first asked for.
        """
        return run_data(self).slice_gaps(self) if self.slices else {}

    def predictions(self, name: str = "test") -> Fields:
        """The saved predictions, as named arrays in id order.

        Args:
            name: The set: `test`, `calibration`, `ood`, `shift/NAME` and so on.
        """
        return run_data(self).arrays(name)

    def samples(self) -> pd.DataFrame:
        """A row for each scored sample, in id order.

        It has the `id`, the `file` or `row` that the sample came from where that is known, what
        the task makes of it, such as `correct` and `loss`, and its group, weight and metadata.
        """
        import pandas as pd

        return pd.DataFrame(run_data(self).samples())

    def to_json(self) -> dict[str, Any]:
        """The content of results.json."""
        document = {
            "format": FORMAT,
            "task": self.task,
            "metrics": _scores_to_json(self.metrics),
            "checks": [asdict(check) for check in self.checks],
            "slices": {
                column: {value: _scores_to_json(scores) for value, scores in values.items()}
                for column, values in self.slices.items()
            },
        }
        if folds := folds_of(self.slices, self.provenance):
            document["folds"] = {
                "column": folds.column,
                "n_folds": len(folds.scores),
                "metrics": {key: spread._asdict() for key, spread in folds.spreads.items()},
                "left_out": folds.left_out,
            }
        return document

    def __repr__(self) -> str:
        return self._summary("text")

    def _repr_html_(self) -> str:
        return self._summary("html")

    def _summary(self, format: str) -> str:
        slices = without_folds(self.slices, self.provenance)
        tables = summary.score_tables(self.metrics, slices, self.lead)
        if folds := folds_of(self.slices, self.provenance):
            tables += summary.fold_tables(self.metrics, folds, self.lead)
        return summary.render(
            tables, summary.notes(self.checks, self.provenance, self.path), format
        )


def run_data(result: Result) -> RunData:
    run = vars(result).get("_run")
    if run is None:
        raise InputError(
            "this result was built by hand or pickled by an earlier release, and is not tied to "
            "its predictions.\nOpen its run folder with load, or call rescore on it."
        )
    return run


def _scores_to_json(scores: Scores) -> dict[str, Any]:
    return {key: asdict(score) for key, score in scores.items()}

"""All that a task makes of saved predictions, as the engine takes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from honesteval.core.exhibits import Confusion, Figure, Table
from honesteval.core.metric import Panel
from honesteval.core.result import Result
from honesteval.core.score import Check, Scores
from honesteval.core.weights import Rows


@dataclass
class Analysis:
    """All that a task makes of saved predictions.

    `Task.analyse` puts it together from the task's steps, so only a task that overrides that method
    builds one. Whatever only a run folder needs is a function, so that a light evaluation never
    pays for it.

    Args:
        panels: Each table of rows with its metrics; the test set's comes first.
        exact: Numbers that no resampling would move.
        fitted: What is saved as fitted.json.
        confusion: The confusion matrix, if the task has one.
        checks: Gives the reasons to doubt the numbers.
        slice_checks: Gives those of one slice of the first panel's rows.
        warnings: What is reported even where checks are off.
        files: Adds the task's own files to a run folder.
        tables: Gives the tables, each saved as NAME.csv.
        figures: Gives the figures, from the scores.
        mistakes: Gives the worst units first, with an `id` column.
        sample_table: Gives a row for each unit, with an `id` column.
        lead: The keys that head this run's reports, if not the task's `lead`.

    Example:
        >>> rows = he.extend.Rows({"ids": np.arange(2), "off": np.array([1, 4])})
        >>> mae = he.extend.mean_of("off", "count/MAE", he.Definition("Mean error.", "count"))
        >>> he.extend.Analysis([he.extend.Panel(rows, [mae], "test")]).metric_keys
        ['count/MAE']
    """

    panels: list[Panel]
    exact: Scores = field(default_factory=dict)
    fitted: dict[str, Any] = field(default_factory=dict)
    confusion: Confusion | None = None
    checks: Callable[[], list[Check]] = list
    slice_checks: Callable[[Rows], list[Check]] = lambda rows: []
    warnings: list[Check] = field(default_factory=list)
    files: Callable[[Result, Path], None] = lambda result, folder: None
    tables: Callable[[], dict[str, Table]] = dict
    figures: Callable[[Scores], list[Figure]] = lambda scores: []
    mistakes: Callable[[], Table] = dict
    sample_table: Callable[[], Table] = dict
    lead: Sequence[str] = ()

    @property
    def metric_keys(self) -> list[str]:
        return [*(metric.key for panel in self.panels for metric in panel.metrics), *self.exact]

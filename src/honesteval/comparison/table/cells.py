"""What a table holds, before it takes a format."""

from dataclasses import dataclass, field

from honesteval.comparison.differences import Summary
from honesteval.core.difference import Difference
from honesteval.core.score import Definition


@dataclass(frozen=True)
class Cell:
    summary: Summary
    runs: list[str]
    bold: bool = False
    against_best: Difference | None = None

    @property
    def caution(self) -> str | None:
        return self.summary.caution or (self.against_best and self.against_best.caution) or None


@dataclass(frozen=True)
class Column:
    """One metric on one set of samples. A row without runs has no cell."""

    data: str
    metric: str  # a key or a pattern
    label: str
    split: str
    n_samples: int
    cells: dict[str, Cell]
    averaged: list[str] = field(default_factory=list)  # the keys that a pattern matched
    best: str | None = None  # the row that the others were tested against
    n_folds: int = 0  # of a cross-validation
    over_folds: bool = False  # whether its means and spreads are over those

    @property
    def definition(self) -> Definition:
        return next(iter(self.cells.values())).summary.definition

    @property
    def title(self) -> str:
        return f"{self.label} on {self.data}" if self.data else self.label


@dataclass(frozen=True)
class Table:
    row_title: str
    rows: list[str]
    columns: list[Column]
    notes: list[str]  # for its author, where the caption is for its readers

    @property
    def by_data(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(column.data, []).append(column)
        return found

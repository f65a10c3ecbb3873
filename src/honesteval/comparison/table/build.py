"""From runs to a table: each cell's mean, and which cells cannot be told from the best."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from honesteval._utils.nested import recorded
from honesteval.comparison.differences import Summary, fired_checks
from honesteval.comparison.layout import check_lines
from honesteval.comparison.methods import Methods, Named, why_no_mean
from honesteval.comparison.metric_choice import (
    leading_metrics,
    matching_keys,
    refuse_unknown_metrics,
)
from honesteval.comparison.pairing import names_of
from honesteval.comparison.repeats import distinct_runs
from honesteval.comparison.table import folds as cross_validation
from honesteval.comparison.table.cells import Cell, Column, Table
from honesteval.comparison.table.grid import DataSet, Grid, arrange
from honesteval.comparison.table.verdicts import about_the_winner
from honesteval.core.errors import InputError, listed
from honesteval.core.folds import fold_column
from honesteval.core.result import Result
from honesteval.core.summary import CAUTION, by_reason
from honesteval.runs.settings import model_name
from honesteval.stats.verdicts import judged

POOLED = "pooled/"


def build_table(
    results: Sequence[Result],
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    metrics: Sequence[str] = (),
    folds: bool = False,
) -> Table:
    """Each of `metrics` is a key or a pattern, perhaps with a label before it: `Clean=cls/Acc`."""
    runs = _named(results)
    labels = dict(_labelled(word, results) for word in metrics)
    refuse_unknown_metrics(runs, list(labels))
    grid = arrange(runs, rows, columns, folds)
    builder = _Builder(grid)
    for data in grid.data_sets:
        leading = leading_metrics([run for part in data.parts for run in part.values()])
        builder.add(data, labels or dict(zip(leading, leading, strict=True)))
    if not builder.columns:
        raise InputError(
            f"no column can be made. {' '.join(builder.notes)}\n"
            "Evaluate the runs alike; where only definitions differ, honesteval rescore will do."
        )
    row_names = list(dict.fromkeys(grid.row_of.values()))
    cautions = {
        f"{row} ({column.title})": cell.caution
        for column in builder.columns
        for row, cell in column.cells.items()
    }
    notes = [
        *builder.notes,
        *by_reason(CAUTION, cautions),
        *check_lines(fired_checks(runs)),
        *about_the_winner(builder.columns),
        *grid.notes,
    ]
    return Table(", ".join(rows) or "model", row_names, builder.columns, list(dict.fromkeys(notes)))


def _named(runs: Sequence[Result]) -> dict[str, Result]:
    """For messages: by the model and the end of the folder, by which a run can be found."""
    folders = [run.path and "/".join(run.path.parts[-2:]) for run in runs]
    names = [f"{model_name(run) or 'run'} ({own})" for run, own in zip(runs, folders, strict=True)]
    is_clear = all(folders) and len(set(names)) == len(runs)
    return dict(zip(names if is_clear else names_of(runs), runs, strict=True))


def _labelled(word: str, runs: Sequence[Result]) -> tuple[str, str]:
    """The metric and its label. A key may itself hold an equals sign."""
    label, equals, metric = word.partition("=")
    if not equals or any(matching_keys(run, word) for run in runs):
        return word, word
    return metric.strip(), label.strip()


class _Builder:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.columns: list[Column] = []
        self.notes: list[str] = []

    def add(self, data: DataSet, labels: Mapping[str, str]) -> None:
        runs = {name: run for part in data.parts for name, run in part.items()}
        present = self._grid.methods(runs)
        if absent := [
            row for row in dict.fromkeys(self._grid.row_of.values()) if row not in present
        ]:
            self.notes.append(f"No run of {listed(absent)} is on {data.name or 'these samples'}.")
        firsts = [next(iter(part.values())) for part in data.parts]
        n_samples = cross_validation.n_samples(firsts)
        blank = [
            Column(
                data=data.name,
                metric=metric,
                label=label,
                split=recorded(firsts[0].provenance, "data.split"),
                n_samples=n_samples,
                cells={},
                averaged=_averaged(runs, metric),
            )
            for metric, label in labels.items()
        ]
        if len(data.parts) > 1:
            self._add_runs_on_folds(data, blank)
            return
        methods = Methods(present, list(labels), seed=0)
        self.notes += methods.notices
        for column in blank:
            self._add_on_one_set(methods, column)

    def _add_on_one_set(self, methods: Methods, blank: Column) -> None:
        summaries = {row: methods.summary(row, blank.metric) for row in methods.runs}
        column = self._filled(blank, summaries, methods.runs)
        if not column.cells:
            return
        if reason := methods.mismatch(list(column.cells), column.metric):
            self.notes.append(f"Left out {column.title}: {reason}.")
            return
        runs = [run for row in column.cells for run in methods.runs[row].values()]
        if not all(fold_column(run.provenance) for run in runs):
            self.columns.append(_with_bold(column, methods))
            return
        spreads = {
            row: cross_validation.over_slices(methods.runs[row], column.metric)
            for row in column.cells
        }
        self._add_folds(self._filled(blank, spreads, methods.runs), _as_pooled(column))

    def _add_runs_on_folds(self, data: DataSet, blank: Sequence[Column]) -> None:
        folds: dict[str, list[Named]] = {}
        for part in data.parts:
            for row, runs in self._grid.methods(part).items():
                distinct, notices = distinct_runs(runs)
                folds.setdefault(row, []).append(distinct)
                self.notes += notices
        runs_of = {
            row: {n: r for fold in own for n, r in fold.items()} for row, own in folds.items()
        }
        for row, runs in runs_of.items():
            if len(folds[row]) < len(data.parts):
                incomplete = folds.pop(row)
                self.notes.append(
                    f"{row} has runs on only {len(incomplete)} of {len(data.parts)} folds "
                    f"({listed(runs)}), so its cells are empty."
                )
            elif len(distinct_runs(runs)[0]) < len(runs):
                self.notes.append(
                    f"{row} has the same weights on several folds, so it was not cross-validated."
                )
        if not folds:
            self.notes.append("No method has all folds, as where each was split in its own way.")
        for column in blank:
            spreads = {
                row: cross_validation.over_runs(own, column.metric) for row, own in folds.items()
            }
            spread = self._filled(column, spreads, runs_of)
            runs = {name: run for row in spread.cells for name, run in runs_of[row].items()}
            if runs and (reason := why_no_mean(runs, column.metric)):
                self.notes.append(f"Left out {column.title}: {reason}.")
                continue
            pooled = {
                row: cross_validation.pooled(folds[row], column.metric) for row in spread.cells
            }
            self._add_folds(spread, self._filled(_as_pooled(column), pooled, runs_of))

    def _add_folds(self, spread: Column, pooled: Column) -> None:
        n_folds = max((cell.summary.n_runs for cell in spread.cells.values()), default=0)
        both = replace(spread, n_folds=n_folds, over_folds=True), replace(pooled, n_folds=n_folds)
        self.columns += [column for column in both if column.cells]

    def _filled(
        self, column: Column, summaries: Mapping[str, Summary | str], runs: Mapping[str, Named]
    ) -> Column:
        reasons = {row: own for row, own in summaries.items() if isinstance(own, str)}
        self.notes += by_reason(f"No {column.title} for", reasons)
        cells = {
            row: Cell(own, list(runs[row]))
            for row, own in summaries.items()
            if not isinstance(own, str)
        }
        return replace(column, cells=cells)


def _averaged(runs: Named, metric: str) -> list[str]:
    keys = dict.fromkeys(key for run in runs.values() for key in matching_keys(run, metric))
    return [] if metric in keys else list(keys)


def _as_pooled(column: Column) -> Column:
    label = POOLED + column.metric if column.label == column.metric else f"{column.label}, pooled"
    return replace(column, metric=POOLED + column.metric, label=label)


def _with_bold(column: Column, methods: Methods) -> Column:
    higher_is_better = column.definition.higher_is_better
    if higher_is_better is None or len(column.cells) < 2:
        return column
    pick = max if higher_is_better else min
    best = pick(column.cells, key=lambda row: column.cells[row].summary.mean)
    others = [row for row in column.cells if row != best]
    family = {row: methods.difference(best, row, column.metric) for row in others}
    # The best was picked after a look at the numbers, so every pair of rows counts as tested.
    differences = judged(family, passed_over=len(others) * (len(others) - 1) // 2)
    if all(own.ci is None for own in differences.values()):
        return column
    cells = {
        row: replace(
            cell,
            bold=row == best or differences[row].verdict != "worse",
            against_best=differences.get(row),
        )
        for row, cell in column.cells.items()
    }
    return replace(column, cells=cells, best=best)

"""What a table shows, in sentences."""

from collections.abc import Sequence

from honesteval._utils.text import interval, number
from honesteval.comparison.table.cells import Column
from honesteval.core.errors import listed

_VALIDATION = ("val", "valid", "validation", "dev")


def verdicts(column: Column) -> list[str]:
    """The best row against each other one."""
    sentences = []
    for row, cell in column.cells.items():
        found = cell.against_best
        if found is None or column.best is None:
            continue
        relation = "is worse than" if found.verdict == "worse" else "cannot be told from"
        sentence = (
            f"{column.title}: {row} {relation} {column.best}; the difference is "
            f"{number(found.difference)} {interval(found.ci) or f'(no test: {found.reason})'}."
        )
        if single := [own for own in (row, column.best) if column.cells[own].summary.n_runs == 1]:
            sentence += f" Training seeds are not covered for {listed(single)}."
        sentences.append(f"{sentence} Caution: {found.caution}." if found.caution else sentence)
    return sentences


def about_the_winner(columns: Sequence[Column]) -> list[str]:
    """The best of several has also had the best luck with the samples on which it was picked."""
    tested = [column for column in columns if column.best is not None]
    leading = [column for column in tested if column.metric == tested[0].metric]
    validation = [column for column in leading if column.split in _VALIDATION]
    others = [column for column in leading if column.split not in _VALIDATION]
    if validation and others:
        picks = listed(f"{column.best} on {column.data}" for column in validation)
        return [
            f"Pick the winner on validation data ({picks}), and report its value on "
            f"{listed(column.data for column in others)}, even where another row does better there."
        ]
    if not leading:
        return []
    picks = listed(f"{own.best} on {own.data}" if own.data else own.best for own in leading)
    return [
        f"The winner ({picks}) was picked on the samples that it is reported on, which flatters "
        "it, the more so among many close rows. To choose a model, sweep data.split=val,test."
    ]

"""A table's caption: what its marks mean, and on how many runs and samples it rests."""

from collections import Counter
from collections.abc import Sequence

from honesteval._utils.text import counted
from honesteval.comparison.table.cells import Column, Table
from honesteval.core.errors import listed

DAGGER, NO_RUNS = "†", "–"


def caption(table: Table, bold: str = "Bold", percent: bool = False) -> str:
    """`bold` is the name of that mark in the format at hand."""
    cells = [cell for column in table.columns for cell in column.cells.values()]
    sentences = [_samples(table), *_spreads(table.columns), *_patterns(table.columns)]
    scaled = [own.label for own in table.columns if percent and own.definition.unit == "fraction"]
    if len(scaled) == len(table.columns):
        sentences.append("Values are in percent.")
    elif scaled:
        sentences.append(f"In percent: {listed(dict.fromkeys(scaled), len(scaled))}.")
    if any(column.definition.higher_is_better is not None for column in table.columns):
        sentences.append("An arrow points to what is better.")
    if tested := [column for column in table.columns if column.best is not None]:
        sentences += _bold(tested, bold)
    if any(cell.caution for cell in cells):
        sentences.append(
            f"{DAGGER}: the data are too few or too uneven for a sure interval or test."
        )
    if any(len(column.cells) < len(table.rows) for column in table.columns):
        sentences.append("A dash stands where there is no value.")
    return " ".join(sentences)


def _samples(table: Table) -> str:
    sets = []
    for data, (first, *_) in table.by_data.items():
        size = counted(first.n_samples, "sample")
        size += f" in {first.n_folds} folds" if first.n_folds else ""
        sets.append(f"{data} ({size})" if data else size)
    return f"Results on {listed(sets, len(sets))}."


def _spreads(columns: Sequence[Column]) -> list[str]:
    counts = {
        (row, column.data): cell.summary.n_runs
        for column in columns
        if not column.over_folds
        for row, cell in column.cells.items()
    }
    repeated = {cell: count for cell, count in counts.items() if count > 1}
    sentences = []
    if repeated:
        ((usual, _),) = Counter(repeated.values()).most_common(1)
        several_sets = len({data for _, data in counts}) > 1
        others = [
            f"{row} on {data}: {count}" if several_sets else f"{row}: {count}"
            for (row, data), count in counts.items()
            if count != usual
        ]
        aside = f" ({listed(others, len(others))})" if others else ""
        sentences.append(f"Mean ± standard deviation over {usual} runs{aside}.")
    if any(column.over_folds for column in columns):
        sentences.append(
            "In a cross-validation, mean ± standard deviation are over the folds, and pooled "
            "values are of all samples together. Folds are not independent, so nothing is tested."
        )
    if any(own.summary.n_runs == 1 and own.summary.ci for c in columns for own in c.cells.values()):
        sentences.append(
            "A value in front of brackets has no repeats, and the brackets hold its 95% interval "
            "over test samples."
        )
    return sentences


def _patterns(columns: Sequence[Column]) -> list[str]:
    sentences = []
    for column in columns:
        if column.averaged:
            # What the keys share around the pattern's stars says nothing new.
            before, after = column.metric.partition("*")[0], column.metric.rpartition("*")[2]
            names = [key.removeprefix(before).removesuffix(after) for key in column.averaged]
            is_alike = all(
                c.averaged == column.averaged for c in columns if c.label == column.label
            )
            name = column.label if is_alike else column.title
            sentences.append(f"{name} is the mean over {listed(names, 12)}.")
    return list(dict.fromkeys(sentences))


def _bold(tested: Sequence[Column], mark: str) -> list[str]:
    counts = {cell.summary.n_runs for column in tested for cell in column.cells.values()}
    covered = "the test samples" if counts == {1} else "both the runs and the test samples"
    corrected = ", Holm-corrected" if any(len(column.cells) > 2 for column in tested) else ""
    sentences = [
        f"{mark} marks the best of a column and all that cannot be told from it at the 5% level, "
        f"by a paired test over {covered}{corrected}."
    ]
    if 1 in counts:
        sentences.append("Where there is one run, training seeds are not covered.")
    return sentences

"""Finding the table among rows of cells: past titles, empty rows and empty columns."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, warn
from honesteval.sources.cells import MISSING
from honesteval.sources.delimited import Grid, refuse_large

TITLE_ROWS = 50
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?")
Columns = list[tuple[str, Any]]


def columns_of(grid: Grid, path: Path, delimiter: str | None) -> tuple[Columns, Array, int | None]:
    """The named columns, the file's number of each row, and that of the header if there is one.

    With no `delimiter` the cells are a spreadsheet's, whose rows may end early.
    """
    cells, filled = grid.cells, grid.filled
    starts, widths, lines = grid.starts, grid.widths, grid.lines
    if not len(starts):
        raise InputError(f"{path} is empty.\nSave the table again.")
    refuse_large(path, len(starts), int(widths.max()), len(starts) * int(widths.max()))
    count = 2 * TITLE_ROWS if widths.max() < 1000 else 12
    top = [cells[s : s + w].to_pylist() for s, w in zip(starts[:count], widths, strict=False)]
    at = _header_row(top, lines)
    names = top[at]
    headed = not _is_data(names, top[at + 1 : at + 20])
    if (headed and names[0].startswith("# ")) or (names[0] == "#" and delimiter == " "):  # savetxt
        names = names[1:] if names[0] == "#" else [names[0][2:], *names[1:]]
    header = int(lines[at]) if headed else None
    starts, widths, lines = starts[at + headed :], widths[at + headed :], lines[at + headed :]
    if not len(starts):
        raise InputError(f"{path} has a header and no rows.\nSave the table again.")

    def column(index: int) -> Any:
        return cells.take(pa.array(starts + index, mask=widths <= index)).fill_null("")

    if not headed:
        names = [""] * len(names)
    elif delimiter not in (",", None) and (widths == len(names) + 1).all():
        rows_named = len(pc.unique(column(0))) == len(starts) and filled[starts + widths - 1].any()
        names = [""] * bool(rows_named) + names  # R writes no header cell above its row names
    if delimiter is not None:
        _refuse_uneven(names, filled, starts, widths, lines, path)
    names += [""] * (int(widths.max()) - len(names))
    columns = [
        (name, column(index))
        for index, name in enumerate(names)
        if name or filled[(starts + index)[widths > index]].any()
    ]
    if columns:
        _warn_of_total(columns[0][1], lines, path)
    return *_without_repeated_header(columns, lines, path), header


def _header_row(top: list[list[str]], lines: Array) -> int:
    counts = [sum(map(bool, row)) for row in top]
    usual = Counter(counts[::-1]).most_common(1)[0][0]
    sparse = [2 * count <= usual for count in counts]
    for at, row in enumerate(top[: min(TITLE_ROWS, len(top) - 1)]):
        following, below = top[at + 1], top[at + 2 :]
        if sparse[at] and not _is_last_of(row, following):
            continue
        if row[0].startswith("#") and following[0].startswith("#"):
            continue
        # A title with delimiters in it is told from a header by the header that follows it.
        if not (below and _could_name(following, below)):
            return at
        apart = lines[at + 1] > lines[at] + 1 and lines[at + 2] == lines[at + 1] + 1
        numbers = any(all(map(_NUMBER.fullmatch, cells)) for cells in zip(*below, strict=False))
        whole = counts[at + 1] >= usual and _spaces(following) <= max(_spaces(row), 1)
        unnamed_index = not row[0] and 1 < counts[at] == len(row) - 1
        if not (counts[at] + unnamed_index < counts[at + 1] or (whole and (apart or numbers))):
            return at
    return min(TITLE_ROWS, len(top) - 1) if len(top) > 2 else 0


def _spaces(row: list[str]) -> int:
    return max(cell.count(" ") for cell in row)


def _is_last_of(row: list[str], following: list[str]) -> bool:
    """As the one name beside an unnamed index is."""
    own, others = ([i for i, cell in enumerate(cells) if cell] for cells in (row, following))
    return len(others) == 2 and own == others[1:]


def _could_name(row: list[str], below: list[list[str]]) -> bool:
    return not any(
        _NUMBER.fullmatch(cell)
        or cell.lower() in (*MISSING, "inf", "-inf")
        or cell.endswith("!")  # as #DIV/0! does
        or len(cell) > 60
        or any(other[index : index + 1] == [cell] for other in below)
        for index, cell in enumerate(row)
        if cell
    )


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """A row of numbers is no header, unless it is 0, 1, 2 above fractions, as pandas writes."""
    cells = [cell for cell in row if cell]
    if not all(map(_NUMBER.fullmatch, cells)):
        return False
    counting = cells == [str(index) for index in range(len(cells))]
    fractions = any(re.search(r"[.,]", cell) for other in below for cell in other)
    return not (counting and (fractions or not row[0] or len(cells) > 2))


def _refuse_uneven(
    names: list[str], filled: Array, starts: Array, widths: Array, lines: Array, path: Path
) -> None:
    """A cell too many or too few shifts those after it into other columns."""
    named = max((index + 1 for index, name in enumerate(names) if name), default=len(names))
    uneven = widths < named
    for index in range(len(names), int(widths.max())):
        uneven[widths > index] |= filled[starts[widths > index] + index]
    if uneven.any():
        row = int(uneven.argmax())
        raise InputError(
            f"row {lines[row]:,} of {path} has {widths[row]:,} cell{'s' * int(widths[row] > 1)}, "
            f"and the table has {len(names):,} columns.\nComplete or delete the row; put quotes "
            "around any cell that holds the delimiter, such as a decimal comma."
        )


def _warn_of_total(first: Any, lines: Array, path: Path) -> None:
    word = first[-1].as_py()
    summary = re.fullmatch(r"(?i)(grand )?(totals?|sum|mean|average|avg):?", word)
    if summary and pc.sum(pc.equal(first, word)).as_py() == 1:
        warn(f"row {lines[-1]:,} of {path} starts with {word!r}; if it is no sample, delete it.")


def _without_repeated_header(columns: Columns, lines: Array, path: Path) -> tuple[Columns, Array]:
    """Files joined with `cat` repeat it, and its names would pass for classes."""
    repeats = np.full(len(lines), any(name for name, _ in columns))
    for name, cells in columns:
        if name and repeats.any():
            repeats &= np.asarray(pc.equal(cells, name))
    if not repeats.any() or repeats.all():
        return columns, lines
    warn(f"row {lines[repeats.argmax()]:,} of {path} repeats the header; such rows were skipped.")
    return [(name, cells.filter(~repeats)) for name, cells in columns], lines[~repeats]

"""Finding the table among rows of cells: past titles, empty rows and empty columns."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from honesteval._utils.text import counted
from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.files.cells import MISSING
from honesteval.sources.files.delimited import Grid, refuse_large

TITLE_ROWS = 50
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?%?")
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|mean|average|avg|overall):?")
_SUMMARY_ROWS = 3  # a mean may be followed by a deviation and a count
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
        return grid.content.take(pa.array(starts + index, mask=widths <= index)).fill_null("")

    if not headed:
        names = [""] * len(names)
    elif delimiter not in (",", None) and (widths == len(names) + 1).all():
        rows_named = len(pc.unique(column(0))) == len(starts) and filled[starts + widths - 1].any()
        if rows_named:
            names = ["", *names]  # R writes no header cell above its row names
    if delimiter is not None:
        _refuse_uneven(names, filled, starts, widths, lines, path)
    names += [""] * (int(widths.max()) - len(names))
    columns = [
        (name, column(index))
        for index, name in enumerate(names)
        if name or filled[(starts + index)[widths > index]].any()
    ]
    return *_without_repeated_header(columns, lines, path), header


def _header_row(top: list[list[str]], lines: Array) -> int:
    counts = [sum(map(bool, row)) for row in top]
    usual = Counter(counts[::-1]).most_common(1)[0][0]
    sparse = [2 * count <= usual for count in counts]
    for at, row in enumerate(top[: min(TITLE_ROWS, len(top) - 1)]):
        following, below = top[at + 1], top[at + 2 :]
        if sparse[at] and not _is_last_of(row, following) and not _names_some(row, top[at + 1 :]):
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


def _names_some(row: list[str], below: list[list[str]]) -> bool:
    """As R's `cbind` leaves it: blank names among others, with a sample right below."""
    if len(row) != len(below[0]) or any(map(_NUMBER.fullmatch, row)):
        return False
    first, later = below[0], below[1:]
    numbers = [cell for cell in first if _NUMBER.fullmatch(cell)]
    could_be_classes = len(numbers) > 1 and _is_counting(numbers)
    has_fraction = any("." in cell or "," in cell for cell in numbers)
    recurs = first not in later and any(
        other[index : index + 1] == [cell]
        for index, cell in enumerate(first)
        for other in later
        if cell
    )
    is_full = 2 * sum(map(bool, first)) > len(first)
    is_like_the_last = _number_places(first) == _number_places(below[-1])
    return is_full and is_like_the_last and not could_be_classes and (has_fraction or recurs)


def _number_places(row: list[str]) -> list[int]:
    return [index for index, cell in enumerate(row) if _NUMBER.fullmatch(cell)]


def _is_counting(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    return cells == [str(index) for index in range(len(cells))]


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
    fractions = any(re.search(r"[.,]", cell) for other in below for cell in other)
    return not (_is_counting(row) and (fractions or not row[0] or len(cells) > 2))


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
            f"row {lines[row]:,} of {path} has {counted(widths[row], 'cell')}, "
            f"and the table has {len(names):,} columns.\nComplete or delete the row; put quotes "
            "around any cell that holds the delimiter, such as a decimal comma."
        )


def total_row(columns: Columns, lines: Array) -> tuple[int, str] | None:
    """The number and the first word of a row at the end that seems to sum up the others."""
    texts = [cells for _, cells in columns[:3] if cells.type in (pa.string(), pa.large_string())]
    for row in range(max(len(lines) - _SUMMARY_ROWS, 0), len(lines)):
        for cells in texts:
            word = cells[row].as_py()
            if not word or _NUMBER.fullmatch(word):  # as a row's index is
                continue
            is_unique = _SUMMARY.fullmatch(word) and pc.sum(pc.equal(cells, word)).as_py() == 1
            if is_unique:
                return int(lines[row]), word
            break
    return None


def header_fits_a_row(columns: Columns) -> bool:
    """Whether a name is a fraction, or a word that its own column holds too."""
    return any(
        bool(re.fullmatch(r"-?\d*[.,]\d+", name)) or pc.any(pc.equal(cells, name)).as_py()
        for name, cells in columns[:100]
        if name and not name.isdigit()
    )


def _without_repeated_header(columns: Columns, lines: Array, path: Path) -> tuple[Columns, Array]:
    """Files joined with `cat` repeat it, and its names would pass for classes."""
    repeats = np.full(len(lines), any(name for name, _ in columns))
    for name, cells in columns:
        if name and repeats.any():
            repeats &= np.asarray(pc.equal(cells, name))
    if not repeats.any() or repeats.all():
        return columns, lines
    message = (
        f"row {lines[repeats.argmax()]:,} of {path} repeats the header; such rows were skipped. "
        "If the parts belong to one test set, delete those rows; else score each part alone."
    )
    doubt("ambiguous-rows", message)
    return [(name, cells.filter(~repeats)) for name, cells in columns], lines[~repeats]

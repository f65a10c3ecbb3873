"""Rows of cells as CSV, Markdown or LaTeX, in which users' text stays text. Imports no NumPy.

The first row is the header. A cell is text, a number, an interval as a pair, or None for nothing.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from honesteval.core.display import interval, number, printable
from honesteval.core.errors import unknown

Row = Sequence[Any]

_NUMERAL = re.compile(r"[+-]?(\d[\d,]*\.?\d*|\.\d+)([eE][+-]?\d+)?%?")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {
        **{char: "\\" + char for char in "&%$#_{}"},
        # In braces, or the \\ that ends the row above would take them for its own argument.
        **{char: "{" + char + "}" for char in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def render(rows: Iterable[Row], format: str) -> str:
    """One table, without a final newline. CSV keeps every digit; the others round."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    return FORMATS[format](list(rows))


def write_csv(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(line + "\n" for line in _csv_lines(rows))


def rows_of(table: Mapping[str, Any]) -> list[Row]:
    """A table that is given as its columns."""
    columns = [
        column.tolist() if hasattr(column, "tolist") else column for column in table.values()
    ]
    return [list(table), *zip(*columns, strict=True)]


def plain(cell: Any) -> Any:
    """NumPy's scalars as Python's, and NaN as None."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    return None if isinstance(cell, float) and cell != cell else cell


def shown(cell: Any) -> str:
    """A cell as people read it."""
    match cell := plain(cell):
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case int() | float():
            return number(cell)
        case (int() | float(), int() | float()):
            return interval(cell)
    return printable(cell)


def numeric_columns(rows: Sequence[Row]) -> list[bool]:
    """Which columns align right."""
    columns = [[shown(row[i]) for row in rows[1:]] for i in range(len(rows[0]))]
    return [
        any(cells) and all(_NUMERAL.fullmatch(cell) for cell in cells if cell not in ("", "null"))
        for cells in columns
    ]


def _csv_lines(rows: Iterable[Row]) -> Iterator[str]:
    # With its usual line ending the writer quotes both CR and LF, on every version of Python.
    writer = csv.writer(SimpleNamespace(write=lambda line: line.removesuffix("\r\n")))
    for row in rows:
        yield writer.writerow([cell if type(cell) is int else _csv_cell(cell) for cell in row])


def _csv_cell(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    cell = plain(cell)
    if isinstance(cell, bool):
        return str(cell).lower()
    if cell is None or isinstance(cell, int | float):
        return cell
    text = str(list(cell) if isinstance(cell, tuple) else cell)
    return "'" + text if _FORMULA.match(text) and not _NUMERAL.fullmatch(text) else text


def _lines(rows: Sequence[Row], escape: Callable[[str], str], between: str) -> list[str]:
    cells = [[escape(shown(cell).replace("\n", " ")) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    pads = [str.rjust if right else str.ljust for right in numeric_columns(rows)]
    return [
        between.join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
        for row in cells
    ]


def _is_interval(text: str) -> bool:
    return re.fullmatch(rf"\[{_NUMERAL.pattern}, {_NUMERAL.pattern}\]", text) is not None


def _markdown(rows: Sequence[Row]) -> str:
    def escape(text: str) -> str:
        return text if _is_interval(text) else _MARKDOWN.sub(r"\\\g<0>", text).translate(_ENTITIES)

    header, *body = _lines(rows, escape, " | ")
    rule = " | ".join("--:" if right else "---" for right in numeric_columns(rows))
    return "\n".join(f"| {line} |" for line in (header, rule, *body))


def _latex(rows: Sequence[Row]) -> str:
    """Plain `tabular`, so that it compiles without a package."""

    def escape(text: str) -> str:
        if _is_interval(text):
            return "{" + re.sub(r"(?<!e)-", "$-$", text).replace("%", r"\%") + "}"
        escaped = text.translate(_LATEX)
        return re.sub("^-", "$-$", escaped) if _NUMERAL.fullmatch(text) else escaped

    header, *body = (line + r" \\" for line in _lines(rows, escape, " & "))
    columns = "".join("r" if right else "l" for right in numeric_columns(rows))
    begin, end = rf"\begin{{tabular}}{{{columns}}}", r"\end{tabular}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", end])


FORMATS: dict[str, Callable[[Sequence[Row]], str]] = {
    "markdown": _markdown,
    "latex": _latex,
    "csv": lambda rows: "\n".join(_csv_lines(rows)),
}

"""Rows of cells as text, HTML, CSV, Markdown or LaTeX, in which users' text stays text.

The first row is the header. A cell is text, a number, an interval as a pair, or None for nothing.
Nothing here imports NumPy.
"""

import csv
import html
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from honesteval._utils.text import interval, number, printable

Row = Sequence[Any]

_NUMERAL = re.compile(r"[+-]?(\d[\d,]*\.?\d*|\.\d+)([eE][+-]?\d+)?%?")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# pdfLaTeX knows no Greek or mathematical sign in text.
_SIGNS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≈∞"
_SIGN_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega leq geq approx "
    "infty"
)
_LATEX = str.maketrans(
    {
        **{char: "\\" + char for char in "&%$#_{}"},
        # In braces, or the \\ that ends the row above would take them for its own argument.
        **{char: "{" + char + "}" for char in "[]*"},
        **{char: f"$\\{name}$" for char, name in zip(_SIGNS, _SIGN_NAMES.split(), strict=True)},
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


def one_line(cell: Any) -> str:
    return shown(cell).replace("\n", " ")


def _padded_lines(
    cells: Sequence[Sequence[str]], right: Sequence[int], between: str, widest: int = sys.maxsize
) -> list[str]:
    widths = [min(max(map(len, column)), widest) for column in zip(*cells, strict=True)]

    def padded(cell: str, column: int) -> str:
        return cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])

    return [between.join(padded(cell, column) for column, cell in enumerate(row)) for row in cells]


def _lines(rows: Sequence[Row], escape: Callable[[str], str], between: str) -> list[str]:
    cells = [[escape(one_line(cell)) for cell in row] for row in rows]
    right = [column for column, numeric in enumerate(numeric_columns(rows)) if numeric]
    return _padded_lines(cells, right, between, widest=40)


def _is_interval(text: str) -> bool:
    return re.fullmatch(rf"\[{_NUMERAL.pattern}, {_NUMERAL.pattern}\]", text) is not None


def escape_markdown(text: str) -> str:
    return text if _is_interval(text) else _MARKDOWN.sub(r"\\\g<0>", text).translate(_ENTITIES)


def escape_latex(text: str) -> str:
    if _is_interval(text):
        return "{" + re.sub(r"(?<!e)-", "$-$", text).replace("%", r"\%") + "}"
    escaped = text.translate(_LATEX)
    return re.sub("^-", "$-$", escaped) if _NUMERAL.fullmatch(text) else escaped


def _markdown(rows: Sequence[Row]) -> str:
    header, *body = _lines(rows, escape_markdown, " | ")
    rule = " | ".join("--:" if right else "---" for right in numeric_columns(rows))
    return "\n".join(f"| {line} |" for line in (header, rule, *body))


def _latex(rows: Sequence[Row]) -> str:
    """Plain `tabular`, so that it compiles without a package."""
    header, *body = (line + r" \\" for line in _lines(rows, escape_latex, " & "))
    columns = "".join("r" if right else "l" for right in numeric_columns(rows))
    begin, end = rf"\begin{{tabular}}{{{columns}}}", r"\end{tabular}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", end])


FORMATS: dict[str, Callable[[Sequence[Row]], str]] = {
    "markdown": _markdown,
    "latex": _latex,
    "csv": lambda rows: "\n".join(_csv_lines(rows)),
}


def aligned(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Cells as columns of plain text; the columns listed in `right` align right."""
    cells = [[printable(cell).replace("\n", r"\n") for cell in row] for row in rows]
    return "\n".join(line.rstrip() for line in _padded_lines(cells, right, "  "))


def html_table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row(rows[0], 'th')}{''.join(row(cells, 'td') for cells in rows[1:])}</table>"


class Block(NamedTuple):
    """A table of text, with a title above it and notes below."""

    title: str
    rows: Sequence[Sequence[str]]  # the first is the header
    notes: Sequence[str] = ()
    numbers: Sequence[int] = ()  # the columns that align right


def render_blocks(blocks: Sequence[Block], format: str) -> str:
    """As `text`, `html`, `markdown` or `latex`."""
    return "\n\n".join(_render_block(block, format) for block in blocks)


def _render_block(block: Block, format: str) -> str:
    if format == "text":
        title = [block.title] if block.title else []
        return printable("\n".join([*title, aligned(block.rows, block.numbers), *block.notes]))
    if format == "html":
        heading = f"<p><b>{html.escape(block.title)}</b></p>" if block.title else ""
        notes = f"<p>{'<br>'.join(map(html.escape, block.notes))}</p>" if block.notes else ""
        return heading + html_table(block.rows) + notes
    escape = escape_markdown if format == "markdown" else escape_latex
    words, *sentences = (escape(one_line(text)) for text in (block.title, *block.notes))
    heading = f"### {words}" if format == "markdown" else rf"\paragraph{{{words}}}"
    return "\n\n".join([heading, render(block.rows, format), *sentences])

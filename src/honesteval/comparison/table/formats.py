"""A table as text, Markdown, LaTeX, CSV, JSON or a figure."""

import textwrap
from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

from honesteval._utils.files import to_json
from honesteval._utils.tables import aligned, escape_latex, escape_markdown, one_line, render
from honesteval._utils.text import printable
from honesteval.comparison.plots import ARROWS, methods_figure, methods_plot
from honesteval.comparison.table.caption import DAGGER, NO_RUNS, caption
from honesteval.comparison.table.cells import Column, Table
from honesteval.comparison.table.digits import cell_texts
from honesteval.core.exhibits import Figure
from honesteval.core.format import FORMAT

_LINE = 100  # characters
_LATEX_SIGNS = str.maketrans(
    {"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", DAGGER: r"$^\dagger$", NO_RUNS: "--"}
)
# So that it compiles without booktabs too.
_LATEX_RULES = [rf"\providecommand{{\{name}rule}}{{\hline}}" for name in ("top", "mid", "bottom")]


class Shown(NamedTuple):
    text: str
    bold: bool = False


def shown_rows(table: Table, percent: bool = False) -> dict[str, list[Shown]]:
    rows: dict[str, list[Shown]] = {row: [] for row in table.rows}
    for column in table.columns:
        texts = cell_texts(column, percent)
        for row, shown in rows.items():
            cell = column.cells.get(row)
            mark = DAGGER if cell and cell.caution else ""
            shown.append(Shown(texts[row] + mark, cell.bold) if cell else Shown(NO_RUNS))
    return rows


def heading(column: Column) -> str:
    return f"{column.label} {ARROWS[column.definition.higher_is_better]}".strip()


def _text(table: Table, percent: bool) -> str:
    rows = [[table.row_title, *map(heading, table.columns)]]
    if len(table.by_data) > 1:
        spans = ([data, *[""] * (len(own) - 1)] for data, own in table.by_data.items())
        rows.insert(0, ["", *(text for span in spans for text in span)])
    for row, cells in shown_rows(table, percent).items():
        rows.append([row, *(f"{cell.text} *" if cell.bold else cell.text for cell in cells)])
    words = textwrap.fill(
        printable(caption(table, "A star", percent)), _LINE, break_on_hyphens=False
    )
    return f"{aligned(rows)}\n\n{words}"


def _markdown(table: Table, percent: bool) -> str:
    def escaped(text: str) -> str:
        return escape_markdown(one_line(text))

    several = len(table.by_data) > 1
    titles = [f"{own.data}: {heading(own)}" if several else heading(own) for own in table.columns]
    rows = [[*map(escaped, [table.row_title, *titles])], ["---", *["--:"] * len(titles)]]
    for row, cells in shown_rows(table, percent).items():
        rows.append([escaped(row), *(f"**{own.text}**" if own.bold else own.text for own in cells)])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", escaped(caption(table, percent=percent))])


def _latex(table: Table, percent: bool) -> str:
    def escaped(text: str) -> str:
        return escape_latex(one_line(text)).translate(_LATEX_SIGNS)

    def cell(own: Shown) -> str:
        text = own.text.replace("-", "$-$").translate(_LATEX_SIGNS)
        return rf"\textbf{{{text}}}" if own.bold else text

    def line(*cells: str) -> str:
        return " & ".join(cells) + r" \\"

    header = [line(*map(escaped, [table.row_title, *map(heading, table.columns)]))]
    if len(table.by_data) > 1:
        spans, rules, first = [], "", 2
        for data, own in table.by_data.items():
            spans.append(rf"\multicolumn{{{len(own)}}}{{c}}{{{escaped(data)}}}")
            rules += rf"\cmidrule(lr){{{first}-{first + len(own) - 1}}}"
            first += len(own)
        header[:0] = [line("", *spans), rf"\ifdefined\cmidrule{rules}\fi"]
    body = [line(escaped(row), *map(cell, own)) for row, own in shown_rows(table, percent).items()]
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            "".join(_LATEX_RULES),
            rf"\caption{{{escaped(caption(table, percent=percent))}}}",
            rf"\begin{{tabular}}{{l{'c' * len(table.columns)}}}",
            *(r"\toprule", *header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def _csv(table: Table, percent: bool) -> str:
    rows: list[list[object]] = [
        ["row", "column", "metric", "mean", "std", "ci_low", "ci_high", "n_runs"]
    ]
    for row in table.rows:
        for column in table.columns:
            numbers: list[object] = [None, None, None, None, 0]
            if row in column.cells:
                own = column.cells[row].summary
                numbers = [own.mean, own.std, *(own.ci or (None, None)), own.n_runs]
            rows.append([row, column.data, column.metric, *numbers])
    return render(rows, "csv")


def _json(table: Table, percent: bool) -> str:
    cells = [
        {
            "row": row,
            "column": column.data,
            "metric": column.metric,
            **asdict(cell.summary),
            "n_samples": column.n_samples,
            "runs": cell.runs,
            "bold": cell.bold,
            "against_best": cell.against_best and asdict(cell.against_best),
        }
        for column in table.columns
        for row, cell in column.cells.items()
    ]
    names = {"rows": table.rows, "columns": list(table.by_data)}
    words = {"caption": caption(table), "notes": table.notes}
    return to_json({"format": FORMAT, **names, "cells": cells, **words}).rstrip()


FORMATS: dict[str, Callable[[Table, bool], str]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": _latex,
    "csv": _csv,
    "json": _json,
}


def table_figure(table: Table) -> Figure | None:
    """A plot for each column, and a row of plots for each data set."""
    plots = [
        [
            methods_plot(own.label, data, {row: cell.summary for row, cell in own.cells.items()})
            for own in columns
        ]
        for data, columns in table.by_data.items()
    ]
    over_folds = any(column.over_folds for column in table.columns)
    return methods_figure(plots, "folds" if over_folds else "runs")

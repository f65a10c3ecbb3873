"""The files of a run folder that are made for people."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from honesteval._utils.tables import rows_of, write_csv
from honesteval.core.analysis import Analysis
from honesteval.core.difference import SliceDifferences
from honesteval.core.exhibits import Table
from honesteval.core.result import Result
from honesteval.core.task import Task
from honesteval.report.canvas import optional
from honesteval.report.confusion import draw_confusion, write_counts
from honesteval.report.figures import draw
from honesteval.report.page import report_page
from honesteval.report.scenes import with_inputs
from honesteval.report.scores import gap_rows, metric_rows, slice_rows


def write_exhibits(
    folder: Path,
    result: Result,
    task: Task,
    analysis: Analysis,
    mistakes: Table,
    inputs: Mapping[Any, Any],
    gaps: SliceDifferences,
) -> None:
    """`inputs` holds the model's input for some of the worst mistakes, by sample id."""
    write_csv(folder / "metrics.csv", metric_rows(result))
    if result.slices:
        write_csv(folder / "slices.csv", slice_rows(result))
    if gaps:
        write_csv(folder / "slice_gaps.csv", gap_rows(gaps))
    if mistakes and not (folder / "mistakes.csv").exists():  # a task may write its own
        write_csv(folder / "mistakes.csv", rows_of(mistakes))
    tables = {_file(name, "csv"): rows_of(table) for name, table in analysis.tables().items()}
    for name, rows in tables.items():
        write_csv(folder / name, rows)
    if analysis.confusion is not None:
        write_counts(analysis.confusion, folder)
    drawn = _draw_all(folder, result, analysis, inputs)
    figures = [(title, path.read_bytes()) for title, path in drawn]
    page = None
    with optional("report.html"):
        page = report_page(result, task, tables, figures, mistakes, inputs, gaps)
    if page is not None:
        (folder / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")


def _draw_all(
    folder: Path, result: Result, analysis: Analysis, inputs: Mapping[Any, Any]
) -> list[tuple[str, Path]]:
    """The title and the file of each picture that could be drawn."""
    drawn, figures = [], []
    path = folder / "confusion.png"
    if analysis.confusion is not None and draw_confusion(analysis.confusion, path):
        drawn.append((analysis.confusion.title, path))
    with optional("the figures"):
        figures = [with_inputs(figure, inputs) for figure in analysis.figures(result.metrics)]
    for figure in figures:
        if draw(figure, path := folder / _file(figure.name, "png")):
            drawn.append((figure.title, path))
    return drawn


def _file(name: str, suffix: str) -> str:
    """A name may hold a user's word for a layer or a set, and must stay in the folder."""
    return re.sub(r"[^\w.-]|^\.", "_", name)[:80] + "." + suffix

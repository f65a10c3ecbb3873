"""One page for a sweep: its table, the verdicts, the figure and the jobs."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from honesteval._utils.files import replacing
from honesteval._utils.tables import Block, escape_markdown, one_line
from honesteval.comparison.table.caption import caption
from honesteval.comparison.table.cells import Table
from honesteval.comparison.table.formats import FORMATS, heading, shown_rows, table_figure
from honesteval.comparison.table.verdicts import verdicts
from honesteval.report.figures import draw
from honesteval.report.html import embedded_figure, template


def write_page(path: Path, table: Table, title: str, blocks: Sequence[Block]) -> None:
    """A single file that loads nothing. `blocks` stand at its end."""
    figure, picture = table_figure(table), None
    with tempfile.TemporaryDirectory() as folder:
        if figure and draw(figure, png := Path(folder, "table.png")):
            picture = embedded_figure(figure.title, png.read_bytes())
    page = template("sweep.html").render(
        title=title,
        table=table,
        headings=[heading(column) for column in table.columns],
        rows=shown_rows(table),
        caption=caption(table),
        verdicts=_verdicts(table),
        figure=picture,
        blocks=blocks,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def page_as_markdown(table: Table) -> str:
    """Without the figure and the jobs, which MLflow shows in its own way."""
    lines = [f"- {escape_markdown(one_line(line))}" for line in (*_verdicts(table), *table.notes)]
    return "\n".join([FORMATS["markdown"](table, False), "", *lines])


def _verdicts(table: Table) -> list[str]:
    return [sentence for column in table.columns for sentence in verdicts(column)]

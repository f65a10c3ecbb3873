"""The one reader of tables: delimited text, Parquet, JSON Lines and xlsx, gzipped or not."""

import re
from pathlib import Path
from typing import Any

from honesteval._utils.files import PathLike
from honesteval.core.errors import InputError
from honesteval.sources.files import (
    delimited,
    layout,
    other_formats,
    table_formats,
    unpacking,
)
from honesteval.sources.files.column_table import Table

__all__ = ["Table", "read_lines", "read_table", "read_text"]

MAX_BYTES = 2 * unpacking.GIB


def read_table(
    path: PathLike, sheet: str | None = None, decimal: str | None = None, verbatim: bool = False
) -> Table:
    """The format is told from the content. `decimal` is "." or ",", where the file cannot tell.

    With `verbatim`, `Table.stored` gives texts with all their spaces and line ends.
    """
    file = unpacking.existing(path)
    with unpacking.unpacked(file, MAX_BYTES) as plain:
        unpacking.refuse_above(plain.stat().st_size, MAX_BYTES, file)
        head = unpacking.first_bytes(plain)
        if head.startswith(b"PAR1"):
            columns, rows = table_formats.parquet(plain, file, MAX_BYTES)
            return Table(file, columns, rows, {"format": "parquet"}, decimal)
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            members = [] if head[0] == 0xD0 else unpacking.members(plain)
            other_formats.refuse_saved_program(members, file)
            if "xl/workbook.xml" not in members:
                raise InputError(
                    f"{file} is an archive, or an old or protected workbook.\n"
                    "Unpack it, or save it as xlsx or CSV."
                )
            grid, sheet = table_formats.workbook(plain, file, sheet, MAX_BYTES, verbatim)
            return _laid_out(file, grid, {"format": "xlsx", "sheet": sheet}, decimal)
        other_formats.refuse_other_format(file)
        data = plain.read_bytes()
    text, encoding = delimited.decode(data, file, verbatim)
    del data
    if re.match(r'\s*(\[\s*)?\{\s*"', text) or unpacking.suffix(file) in (".jsonl", ".json"):
        with unpacking.readable(file):
            columns, rows = table_formats.json_lines(delimited.with_line_feeds(text), file)
        return Table(file, columns, rows, {"format": "json", "encoding": encoding}, decimal)
    other_formats.refuse_weka_listing(text, file)
    grid, delimiter = delimited.split(text, file, unpacking.suffix(file), verbatim)
    del text
    form = {"format": "text", "encoding": encoding, "delimiter": delimiter}
    return _laid_out(file, grid, form, decimal)


def read_lines(path: PathLike) -> list[str]:
    """The lines of a text file that are not blank."""
    file = unpacking.existing(path)
    with unpacking.unpacked(file, MAX_BYTES) as plain:
        text = delimited.decode(plain.read_bytes(), file)[0]
    return [line for line in text.split("\n") if line.strip()]


def read_text(path: PathLike) -> tuple[str, str]:
    """A whole text file, verbatim, and its encoding."""
    file = unpacking.existing(path)
    with unpacking.unpacked(file, MAX_BYTES) as plain:
        return delimited.decode(plain.read_bytes(), file, verbatim=True)


def _laid_out(path: Path, grid: delimited.Grid, form: dict[str, Any], decimal: str | None) -> Table:
    columns, rows, header = layout.columns_of(grid, path, form.get("delimiter"))
    return Table(path, columns, rows, {**form, "header_row": header}, decimal)

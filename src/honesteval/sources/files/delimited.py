"""Text as rows of cells: its encoding, its delimiter and its quotes."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from honesteval._utils.encodings import decoded
from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError

MAX_CELLS = 250_000_000
MAX_ROWS = 50_000_000
MAX_COLUMNS = 200_000
DELIMITERS = ("\t", ";", "|", ",")  # the rarer in ordinary text wins a tie


class Grid:
    """The rows that are not empty, as trimmed `cells` end to end; `lines` are their numbers.

    The columns are made of `content`, which with `verbatim` is the cells untrimmed.
    """

    def __init__(self, cells: Any, widths: Array, lines: Array, verbatim: bool = False) -> None:
        self.cells = pc.utf8_trim_whitespace(cells)
        self.content = cells if verbatim else self.cells
        self.filled = np.asarray(pc.binary_length(self.cells)) > 0
        starts, used = np.cumsum(widths) - widths, widths > 0
        if not (verbatim and widths.max(initial=0) == 1):  # there, "" is a text and no empty row
            used[used] = np.logical_or.reduceat(self.filled, starts[used]) if len(cells) else False
        self.starts, self.widths, self.lines = starts[used], widths[used], lines[used]
        self.rows_read = len(widths)

    @property
    def is_even(self) -> bool:
        """Whether every row below the titles has the usual width."""
        usual = Counter(self.widths[:-1000:-1].tolist()).most_common(1)
        even = self.widths == (usual[0][0] if usual else 0)
        return bool(usual and usual[0][0] > 1 and even[even.argmax() :].all())

    @classmethod
    def of(
        cls, rows: Iterable[tuple[int, list[str]]], path: Path, verbatim: bool = False
    ) -> "Grid":
        chunks, cells, widths, lines, size = [], [], [], [], 0
        for line, row in rows:
            lines.append(line)
            widths.append(len(row))
            cells += row
            if len(cells) > 2**18:
                chunks.append(pa.array(cells, pa.large_string()))
                refuse_large(path, len(lines), len(row), size := size + len(cells))
                cells = []
        chunks.append(pa.array(cells, pa.large_string()))
        return cls(pa.concat_arrays(chunks), np.array(widths, int), np.array(lines, int), verbatim)


def refuse_large(path: Path, rows: int, columns: int, cells: int) -> None:
    sizes = (rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns"), (cells, MAX_CELLS, "cells")
    for size, limit, what in sizes:
        if size > limit:
            raise InputError(
                f"{path} has more than {limit:,} {what}, the limit for a table.\n"
                "Split it, or save the scores as arrays (npz or npy)."
            )


def decode(data: bytes, path: Path, verbatim: bool = False) -> tuple[str, str]:
    """The text and its encoding. Unless `verbatim`, every line ends in a line feed."""
    found = decoded(data)
    if found is None or "\0" in found[0]:
        raise InputError(
            f"{path} is not Parquet, xlsx or text in a known encoding (UTF-8, UTF-16, "
            "Windows-1252).\nSave it as CSV in UTF-8."
        )
    text, encoding = found
    if verbatim:  # a byte order mark further on is a character of the text
        return data.decode(encoding, "replace").removeprefix("\ufeff"), encoding
    return with_line_feeds(text.removesuffix("\x1a")), encoding


def with_line_feeds(text: str) -> str:
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def split(text: str, path: Path, suffix: str, verbatim: bool = False) -> tuple[Grid, str]:
    """The cells and the delimiter, which outside .csv and .tsv files may be runs of spaces."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**26))
    spaces = suffix not in (".csv", ".tsv")
    delimiter = _header_delimiter(text, path, suffix) if verbatim else _delimiter(text, spaces)
    if verbatim:  # in a table of one column, any other blank line is an empty text
        text = text.rstrip("\r\n")
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +$", "", text if '"' in text else re.sub(" +", " ", text))
    rows = text.count("\n")
    refuse_large(path, rows, 0, rows + text.count(delimiter))
    if '"' not in text:
        return _plain(text, delimiter, verbatim), delimiter
    try:
        quoted = _quoted(text, delimiter, path, verbatim)
    except InputError:
        plain = _plain(text, delimiter, verbatim)
        if plain.is_even and (delimiter == "\t" or not (verbatim or text.lstrip().startswith('"'))):
            return plain, delimiter
        raise
    if quoted.rows_read < rows + (not text.endswith("\n")) or not quoted.is_even:
        # A quote that opens one sentence and a quote that ends a later one look like one cell.
        plain = _plain(text, delimiter, verbatim)
        # A text's first lines are no titles.
        fits = plain.is_even and not (verbatim and np.ptp(plain.widths))
        if fits and delimiter == "\t":
            if verbatim:
                message = (
                    f"the quotes in {path} were read as text, since each line has the cells of a "
                    "row. If they enclose texts of several lines, save it as JSON Lines."
                )
                doubt("ambiguous-rows", message)
            return plain, delimiter
        if fits and len(inside := np.setdiff1d(plain.lines, quoted.lines)):
            message = (
                f"row {inside[0]:,} of {path} looks like a row, but lies inside the quotes of a "
                "cell above and was read as part of it. If those are text, save the file with tabs."
            )
            doubt("ambiguous-rows", message)
    return quoted, delimiter


def _delimiter(text: str, spaces: bool) -> str:
    """The one that gives the longest run of rows of one width."""
    sample = [line[0][: 2**23] for line in itertools.islice(re.finditer(r".+\n?", text), 100)]
    sample = sample[: max(5, 2**20 // max(map(len, sample), default=1))]

    def run(delimiter: str, quoting: Any) -> int:
        rows = csv.reader(sample, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
        widths = [len(row) for row in rows if "".join(row).strip()]
        if 2 * sum(width > 1 for width in widths) < min(len(widths), 20):
            return 0
        return max((len(list(g)) for width, g in itertools.groupby(widths) if width > 1), default=0)

    runs = {delimiter: run(delimiter, csv.QUOTE_MINIMAL) for delimiter in DELIMITERS}
    runs["\t"] = max(runs["\t"], run("\t", csv.QUOTE_NONE))
    if any(runs.values()):
        return max(runs, key=runs.__getitem__)
    return " " if spaces and run(" ", csv.QUOTE_MINIMAL) else ","


def _header_delimiter(text: str, path: Path, suffix: str) -> str:
    """Long texts hold any delimiter, on any number of lines, so only the first line tells."""
    header = found[0] if (found := re.search(r"[^\r\n]*\S[^\r\n]*", text)) else ""
    usual = "\t" if suffix == ".tsv" else ","
    delimiter = max((usual, *DELIMITERS), key=header.count)
    if any(name.strip() not in ("", name) for name in header.split(delimiter)):
        message = (
            f"the header of {path} has spaces around its names. If they pad the cells too, they "
            "were read as part of the texts: save the table without them."
        )
        doubt("preprocessing", message)
    return delimiter


def _plain(text: str, delimiter: str, verbatim: bool) -> Grid:
    text = with_line_feeds(text)
    lines = pc.split_pattern(pa.array([text.removesuffix("\n")], pa.large_string()), "\n").values
    rows = pc.split_pattern(lines, delimiter)
    widths = np.diff(np.asarray(rows.offsets))
    return Grid(rows.values, widths, np.arange(1, len(rows) + 1), verbatim)


def _quoted(text: str, delimiter: str, path: Path, verbatim: bool) -> Grid:
    def rows(text: str) -> Iterator[tuple[int, list[str]]]:
        lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=not verbatim, strict=True)
        line = 1
        try:
            for row in reader:
                yield line, row or [""]
                line = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f"a quote in row {line:,} of {path} is not closed where its cell ends.\n"
                'Put the cell in quotes and double those inside it: "a ""quoted"" word".'
            ) from None

    try:
        return Grid.of(rows(text), path, verbatim)
    except InputError:  # the csv module takes no space after a closing quote
        if verbatim:  # and the repair would reach into the cells
            raise
        return Grid.of(rows(re.sub(rf'" +(?=[{delimiter}\n]|$)', '"', text)), path)

"""Parquet, JSON Lines and xlsx, as columns."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed, unknown
from honesteval.sources.files.delimited import Grid, refuse_large
from honesteval.sources.files.layout import Columns
from honesteval.sources.files.other_formats import refuse_coco
from honesteval.sources.files.unpacking import refuse_above


def parquet(plain: Path, path: Path, max_bytes: int) -> tuple[Columns, Array]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(plain) as file:
        about = file.metadata
        groups = [about.row_group(index) for index in range(about.num_row_groups)]
        cells = sum(g.column(i).num_values for g in groups for i in range(g.num_columns))
        refuse_large(path, about.num_rows, about.num_columns, cells)
        refuse_above(sum(group.total_byte_size for group in groups), max_bytes, path)
        texts = [column.path for column in file.schema if column.physical_type == "BYTE_ARRAY"]
    # One long text may stand for a million cells, so texts are measured before they are unfolded.
    with pyarrow.parquet.ParquetFile(plain, read_dictionary=texts) as file:
        table = file.read()
    table.validate(full=True)
    columns, size = _flat(table), 0
    for at, (name, column) in enumerate(columns):
        if pa.types.is_dictionary(column.type):
            size += pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
            refuse_above(size, max_bytes, path)
            columns[at] = name, column.dictionary_decode()
    return columns, np.arange(1, len(table) + 1)


def json_lines(text: str, path: Path) -> tuple[Columns, Array]:
    """An object a line, one array of objects, or one object of columns."""
    refuse_large(path, text.count("\n"), 0, 0)
    values: dict[str, list[Any]] = {}
    lines: list[int] = []
    for line, record in _records(text, path):
        if not isinstance(record, dict):
            raise InputError(
                f"row {line:,} of {path} is no JSON object.\n"
                'Write one a line, such as {"label": "cat", "pred": "dog"}.'
            )
        if not lines:
            refuse_coco(record, path)
        if record.keys() != values.keys():
            width = len(values.keys() | record.keys())
            refuse_large(path, 0, width, width * (len(lines) + 1))
            values.update({key: [None] * len(lines) for key in record if key not in values})
        for key, column in values.items():
            column.append(record.get(key))
        lines.append(line)
    refuse_large(path, len(lines), len(values), len(lines) * len(values))
    table = pa.table({key: _array(column) for key, column in values.items()})
    return _flat(table), np.array(lines, int)


def _records(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    line = 1
    try:
        if text.lstrip().startswith("["):
            yield from enumerate(json.loads(text), 1)
            return
        if (whole := _one_object(text)) is not None:
            yield from enumerate(_rows_in(whole, path), 1)
            return
        for line, row in enumerate(text.split("\n"), 1):
            if row.strip():
                yield line, json.loads(row)
    except json.JSONDecodeError as error:
        raise InputError(
            f"row {line + error.lineno - 1:,} of {path} is not valid JSON ({error.msg}).\n"
            "Write one whole object a line."
        ) from None


def _one_object(text: str) -> dict[str, Any] | None:
    try:
        whole = json.loads(text)
    except json.JSONDecodeError:
        return None
    return whole if isinstance(whole, dict) else None


def _rows_in(whole: dict[str, Any], path: Path) -> Iterator[dict[str, Any]]:
    """Lists of one length are columns, as `json.dump` of a dict of lists leaves them."""
    refuse_coco(whole, path)
    lengths = {len(value) if isinstance(value, list) else None for value in whole.values()}
    n_lists = sum(isinstance(value, list) for value in whole.values())
    if len(lengths) == 1 and None not in lengths:
        for row in zip(*whole.values(), strict=True):
            yield dict(zip(whole, row, strict=True))
    elif n_lists < 2 and not all(isinstance(value, dict) for value in whole.values()):
        yield whole  # a single sample
    else:
        raise InputError(
            f"{path} is one JSON object ({listed(map(repr, whole))}), and no table.\nWrite lists "
            'of one length, or an object for each sample, such as {"label": "cat", "pred": "dog"}.'
        )


def _array(values: list[Any]) -> Any:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # such as 1 in one row and "1" in the next
        return pa.array([None if value is None else str(value) for value in values])


def _flat(table: Any) -> Columns:
    """Objects in a column become columns, `probs.cat` and `probs.dog`."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return [
        ("" if name.startswith("__index_level_") else name, column.combine_chunks())
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]


def workbook(
    plain: Path, path: Path, sheet: str | None, max_bytes: int, verbatim: bool
) -> tuple[Grid, str]:
    """The cells of the sheet that is named, or of the only visible one that holds a table."""
    import openpyxl

    with plain.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and extensions that it does not know
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = {page.title: page for page in book.worksheets}
        if sheet is not None and sheet not in sheets:
            raise unknown(f"sheet of {path}", sheet, sheets)
        names = [sheet] if sheet else [n for n in sheets if sheets[n].sheet_state == "visible"]
        grids = {
            name: Grid.of(_sheet_rows(sheets[name], path, max_bytes, verbatim), path, verbatim)
            for name in names
        }
    tables = [name for name in names if (grids[name].widths > 1).sum() > 1]
    tables = tables or [name for name in names if len(grids[name].widths)] or names[:1]
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on {len(tables)} sheets: {listed(map(repr, tables))}.\n"
            "Name one (--sheet NAME, or data.sheet=NAME), or save it alone."
        )
    return grids[tables[0]], tables[0]


def _sheet_rows(
    sheet: Any, path: Path, max_bytes: int, verbatim: bool
) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some writers declare a wrong size
    size = 0
    for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if line > 2**20:
            raise ValueError("a row lies beyond the end of a sheet")
        if row.count(None) < len(row):
            cells = [_cell(value, verbatim) for value in row]
            refuse_above(size := size + sum(map(len, cells)), max_bytes, path)
            yield line, cells


def _cell(value: Any, verbatim: bool) -> str:
    text = "" if value is None else str(value)
    if verbatim:
        return text.replace("_x000D_", "\r")  # as Excel stores it, and openpyxl leaves it
    # A fourth decimal keeps the number 1.234 from looking like a thousand.
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." else text

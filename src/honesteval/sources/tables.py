"""The one reader of tables: delimited text, Parquet, JSON Lines and xlsx, gzipped or not."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from honesteval.core.arrays import Array, Floats
from honesteval.core.errors import InputError
from honesteval.core.files import PathLike
from honesteval.sources import cells, delimited, layout, table_formats, unpacking
from honesteval.sources.named import Named

MAX_BYTES = 2 * unpacking.GIB


def read_table(path: PathLike, sheet: str | None = None, decimal: str | None = None) -> "Table":
    """The format is told from the content. `decimal` is "." or ",", where the file cannot tell."""
    file = unpacking.existing(path)
    with unpacking.unpacked(file, MAX_BYTES) as plain:
        unpacking.refuse_above(plain.stat().st_size, MAX_BYTES, file)
        head = unpacking.first_bytes(plain)
        if head.startswith(b"PAR1"):
            columns, rows = table_formats.parquet(plain, file, MAX_BYTES)
            return Table(file, columns, rows, {"format": "parquet"}, decimal)
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            if head[0] == 0xD0 or "xl/workbook.xml" not in unpacking.members(plain):
                raise InputError(
                    f"{file} is an archive, or an old or protected workbook.\n"
                    "Unpack it, or save it as xlsx or CSV."
                )
            grid, sheet = table_formats.workbook(plain, file, sheet, MAX_BYTES)
            return _laid_out(file, grid, {"format": "xlsx", "sheet": sheet}, decimal)
        data = plain.read_bytes()
    text, encoding = delimited.decode(data, file)
    del data
    if re.match(r'\s*(\[\s*)?\{\s*"', text) or unpacking.suffix(file) in (".jsonl", ".json"):
        with unpacking.readable(file):
            columns, rows = table_formats.json_lines(text, file)
        return Table(file, columns, rows, {"format": "json", "encoding": encoding}, decimal)
    grid, delimiter = delimited.split(text, file, unpacking.suffix(file) not in (".csv", ".tsv"))
    del text
    form = {"format": "text", "encoding": encoding, "delimiter": delimiter}
    return _laid_out(file, grid, form, decimal)


def read_lines(path: PathLike) -> list[str]:
    """The lines of a text file that are not blank."""
    file = unpacking.existing(path)
    with unpacking.unpacked(file, MAX_BYTES) as plain:
        text = delimited.decode(plain.read_bytes(), file)[0]
    return [line for line in text.split("\n") if line.strip()]


def _laid_out(
    path: Path, grid: delimited.Grid, form: dict[str, Any], decimal: str | None
) -> "Table":
    columns, rows, header = layout.columns_of(grid, path, form.get("delimiter"))
    return Table(path, columns, rows, {**form, "header_row": header}, decimal)


class Table(Named):
    """No column is converted or checked until it is asked for.

    One without a name is called `column1`, `column2` by its place, and is listed in `unnamed`.
    """

    def __init__(
        self,
        path: Path,
        columns: layout.Columns,
        rows: Array,
        form: dict[str, Any],
        decimal: str | None = None,
    ) -> None:
        if not len(rows) or not columns:
            raise InputError(f"{path} has no rows.\nSave the table again.")
        given = [re.sub(r"^Unnamed: \d+$", "", name.strip()) for name, _ in columns]
        super().__init__(path, [name or f"column{at}" for at, name in enumerate(given, 1)], form)
        self.rows, self._decimal = rows, decimal
        self.unnamed = [name for name, own in zip(self.names, given, strict=True) if not own]
        self._columns = {name: data for name, (_, data) in zip(self.names, columns, strict=True)}

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, index: int) -> str:
        return f"row {self.rows[index]:,} of {self.path}"

    def refuse(self, bad: Array, name: str, fault: str) -> None:
        """Raise for the first `bad` row; `fault` goes on from "row 3 has 'x' in column 'y', "."""
        if bad.any():
            index = int(bad.reshape(len(bad), -1).any(axis=1).argmax())
            value = self._columns[self.name(name)][index].as_py()
            if value is None or value == "" or value != value:
                found, fault = "no value", ".\nFill it in, or delete the row."
            else:
                found, fault = f"{value!r:.60}", f", {fault}"
            raise InputError(f"{self.where(index)} has {found} in column {name!r}{fault}")

    def text(self, name: str, missing: bool = False) -> list[str]:
        """Without spaces at either end. With `missing`, an empty cell is "" and no error."""
        return self._text(name, missing).to_pylist()

    def numbers(self, name: str, missing: bool = False) -> Floats:
        """(N,), or (N, K) for a list in each cell. With `missing`, an empty cell or NA is NaN."""
        values = self.parsed(name)
        bad = np.isnan(values)
        if missing and bad.any() and values.ndim == 1:
            bad &= ~self._missing(name)
        self.refuse(bad, name, "where a number is needed.\nCorrect it, or delete the row.")
        return values

    def is_numeric(self, name: str) -> bool:
        """Whether most of its first values are numbers, so that any other is a fault."""
        column = self._columns[name]
        if _is_number(column.type) or _is_list(column.type):
            return True
        with contextlib.suppress(pa.ArrowException):
            if _is_text(column.type) and column[:200].cast(pa.float64()).null_count == 0:
                return True
        try:
            top = self._strings(name, column[:200])
        except InputError:
            return False
        numeric = ~np.isnan(cells.parse(top)) | ~np.isnan(cells.parse(top, ","))
        listed = np.asarray(pc.match_substring_regex(top, _LISTED))
        return bool(2 * (numeric | listed).sum() > (~_among(top, cells.MISSING)).sum())

    def labels(self, name: str, known: Sequence[str] = ()) -> Array:
        """int64 where all are whole numbers, `1.0` too; else text, in which `NA` is a class.

        Among numbers `NA` is a missing value, unless it is one of the `known` classes.
        """
        text = self._text(name, missing=False)
        coded = text.dictionary_encode()
        distinct, codes = coded.dictionary, np.asarray(coded.indices)
        values = self._parse(name, distinct) if self._any_digits(distinct) else np.array([np.nan])
        if not np.isnan(values).all():
            words = np.isnan(values)
            absent = _among(distinct, cells.MISSING) & ~_among(distinct, known)
            if (absent == words).all():
                fault = "which among numbers marks a missing label.\nFill it in, or delete the row."
                self.refuse(absent[codes], name, fault)
            if ((values == np.rint(values)) & (np.abs(values) < 2**53)).all():
                return values.astype(np.int64)[codes]
            distinct = pc.replace_substring_regex(distinct, r"^(-?\d+)[.,]0+$", r"\1")
        # Spellings that look the same are the same class.
        names = [
            unicodedata.normalize("NFC", n).replace("\u00a0", " ") for n in distinct.to_pylist()
        ]
        return self._as_array(name, pa.array(names))[codes]

    def keys(self, name: str, missing: str | None = None) -> Array:
        """Ids, groups or metadata: int64 where no two would become one by it, else text.

        `missing` stands in for empty cells, which are otherwise an error.
        """
        text = self._text(name, missing is not None)
        if pc.all(pc.match_substring_regex(text, r"^-?(0|[1-9]\d{0,17})([.,]0{1,2})?$")).as_py():
            return np.array(pc.replace_substring_regex(text, r"[.,].*", "").cast(pa.int64()))
        return self._as_array(name, pc.if_else(pc.equal(text, ""), missing or "", text))

    def values(self, name: str) -> Array:
        """As the type that fits all of it: int64, float64 with NaN for empty cells, or text."""
        values = self.parsed(name)
        absent = np.isnan(values)
        if values.ndim == 1 and absent.any() and not self._missing(name)[absent].all():
            return self._as_array(name, self._text(name, missing=True))
        whole = ((values == np.rint(values)) & (np.abs(values) < 2**53)).all()
        return values.astype(np.int64) if whole else values

    def _as_array(self, name: str, text: Any) -> Array:
        # NumPy gives every string the room of the longest.
        if (longest := pc.max(pc.utf8_length(text)).as_py()) * len(self) > MAX_BYTES // 4:
            raise InputError(
                f"column {name!r} of {self.path} holds {longest:,} characters in one cell, too "
                "many for a label or an id.\nCorrect it, or name another column."
            )
        return np.array(text.to_pylist(), dtype=str)

    def _text(self, name: str, missing: bool) -> Any:
        text = self._strings(name, self._columns[self.name(name)])
        if not missing:
            self.refuse(np.asarray(pc.equal(text, "")), name, "which is blank.\nFill it in.")
        return text

    def _strings(self, name: str, column: Any) -> Any:
        if pa.types.is_floating(column.type):
            column = pa.array(np.asarray(column), from_pandas=True)  # NaN is missing
        try:
            return pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
        except pa.ArrowException:
            raise InputError(
                f"column {name!r} of {self.path} holds {column.type}, not one value a row.\n"
                "Name another column; multi-label and one-hot targets are not supported."
            ) from None

    def _missing(self, name: str) -> Array:
        return _among(self._text(name, missing=True), cells.MISSING)

    @staticmethod
    def _any_digits(text: Any) -> bool:
        return pc.any(pc.match_substring_regex(text, r"^[-+−]?[.,]?\d")).as_py()

    def parsed(self, name: str) -> Floats:
        """As `numbers`, with NaN and no error where a cell holds none."""
        column = self._columns[self.name(name)]
        if _is_number(column.type):
            return np.array(column.cast(pa.float64(), safe=False))
        if _is_list(column.type):
            return self._matrix(name, column, lambda flat: np.array(flat.cast(pa.float64(), False)))
        text = column if column.type == pa.large_string() else self._strings(name, column)
        text = text.fill_null("") if text.null_count else text
        if re.match(_LISTED, text[0].as_py()):  # a list, as pandas writes it into a CSV file
            inner = pc.utf8_trim(pc.replace_substring(text, ",", " "), "[] \n")
            return self._matrix(name, pc.utf8_split_whitespace(inner), cells.parse)
        return self._parse(name, text)

    def _matrix(self, name: str, lists: Any, convert: Callable[[Any], Floats]) -> Floats:
        lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
        width = max(int(np.median(lengths)), 1)
        self.refuse(lengths != width, name, f"where {width:,} numbers are needed.\nCorrect it.")
        return convert(lists.flatten()).reshape(len(lists), width)

    def _parse(self, name: str, text: Any) -> Floats:
        if self._decimal or not _is_text(self._columns[self.name(name)].type):
            return cells.parse(text, self._decimal or ".")
        with contextlib.suppress(pa.ArrowInvalid):
            # Semicolons are usual where the point sets off thousands.
            if self._marks == ["."] or not (self._marks or self.form.get("delimiter") == ";"):
                return cells.floats(text)
        with contextlib.suppress(pa.ArrowInvalid):
            if self._marks == [","] and self.form.get("delimiter") != ",":
                values = cells.floats(cells.with_points(text))
                self.form["decimal"] = ","
                return values
        # Between commas, a `1,5` in some other column is too little to make thousands of 1.234.
        others = [mark for mark in self._marks if mark != self.form.get("delimiter")]
        marks = cells.decimal_marks(text) or (others if others == self._marks else [])
        if len(marks) != 1 and (index := cells.first_ambiguous(text)) is not None:
            self.refuse(
                np.asarray(pc.equal(self._text(name, missing=True), text[index])),
                name,
                "whose mark may set off decimals or thousands.\nSay which is the decimal mark "
                "(--decimal , or --decimal .), or save the numbers with a decimal point only.",
            )
        readings = {mark: cells.parse(text, mark) for mark in marks or "."}
        mark = min(readings, key=lambda mark: np.isnan(readings[mark]).sum())
        if mark == ",":
            self.form["decimal"] = mark
        return readings[mark]

    @functools.cached_property
    def _marks(self) -> list[str]:
        """The decimal marks that the top of the table shows beyond doubt."""
        top = [c[:200] for c in list(self._columns.values())[:100] if _is_text(c.type)]
        text = pa.chunked_array([c.cast(pa.large_string()) for c in top], pa.large_string())
        return cells.decimal_marks(text.fill_null(""))


_LISTED = r"^\[\s*[-+.\d]"


def _among(text: Any, words: Sequence[str]) -> Array:
    lower = pa.array([word.lower() for word in words], text.type)
    return np.asarray(pc.is_in(pc.utf8_lower(text), lower))


def _is_number(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _is_text(kind: Any) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _is_list(kind: Any) -> bool:
    return pa.types.is_nested(kind) and _is_number(getattr(kind, "value_type", pa.null()))

"""A table's columns, and their cells as numbers, labels, keys or text."""

import contextlib
import functools
import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from honesteval.core.arrays import Array, Floats
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.files import (
    cells,
    layout,
)
from honesteval.sources.files.label_lists import several_labels
from honesteval.sources.files.named import Named

_MAX_CHARACTERS = 2**29  # of a column of labels or ids


def doubt_garbled(cells: Sequence[Any], encoding: str | None, where: Callable[[int], str]) -> None:
    """Almost any bytes are valid Windows-1252, and a model would be scored on garbled text."""
    if encoding != "windows-1252":
        return
    index = next((at for at, own in enumerate(cells) if not str(own).isascii()), None)
    if index is not None:
        message = (
            f"{where(index)} is not Unicode, and was read as Windows-1252: {cells[index]!r:.60}. "
            "To settle its encoding, save the file as UTF-8."
        )
        doubt("preprocessing", message)


class Table(Named):
    """No column is converted or checked until it is asked for.

    Each is also found as `column1`, `column2` by its place. One without a name is called so, and
    is listed in `unnamed`.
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
        self._columns: dict[str, Any] = {}
        for at, (name, (_, data)) in enumerate(zip(self.names, columns, strict=True), 1):
            self._columns[name] = data
            if self._counts[name] > 1:
                self._columns.setdefault(f"column{at}", data)
        if total := layout.total_row(columns, rows):
            self.total = (
                f"row {total[0]:,} of {path} starts with {total[1]!r}; if it is no sample, "
                "delete it."
            )
            doubt("ambiguous-rows", self.total)

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, index: int) -> str:
        return f"row {self.rows[index]:,} of {self.path}"

    def keep(self, kept: Array) -> None:
        """Only these rows, by a mask."""
        self.rows = self.rows[kept]
        self._columns = {name: data.filter(kept) for name, data in self._columns.items()}

    def _by_place(self, name: str) -> str | None:
        found, header = super()._by_place(name), self.form.get("header_row")
        # Who counts columns may have a file without names, whose first sample was taken for them.
        if found and header and layout.header_fits_a_row(list(self._columns.items())):
            message = (
                f"row {header:,} of {self.path} was read as the header, and looks like a sample. "
                "If it is one, put a row of names above it."
            )
            doubt("ambiguous-rows", message)
        return found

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
        text = self._text(name, missing)
        return self._minding_encoding(text.to_pylist())

    def stored(self, name: str) -> list[Any]:
        """As the file has them: texts, numbers, lists or None."""
        return self._minding_encoding(self._columns[self.name(name)].to_pylist())

    def _minding_encoding(self, values: list[Any]) -> list[Any]:
        doubt_garbled(values, self.form.get("encoding"), self.where)
        return values

    def listed_text(self, name: str) -> list[str]:
        """As `text` with `missing`, and a cell that holds a list as JSON."""
        column = self._columns[self.name(name)]
        if not hasattr(column.type, "value_type") or pa.types.is_dictionary(column.type):
            return self.text(name, missing=True)
        if column.null_count:
            raise InputError(
                f"{self.where(int(np.argmax(column.is_null())))} has no list in column {name!r}.\n"
                "Give [] for a sample without labels; delete a row whose labels are not known."
            )
        return [json.dumps(cell, default=str) for cell in column.to_pylist()]

    def spellings(self, name: str) -> list[str]:
        """The distinct cells of a column, as they are written."""
        return pc.unique(self._text(name, missing=False)).to_pylist()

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

        Among numbers `NA` is a missing value, unless it is one of the `known` classes. Where two
        of those spell one number, as 042 and 42 do, all labels are text as they stand.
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
        if not np.isnan(values).all() and not cells.same_numbers(known):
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
        # The usual ids: each number has one spelling, so the slow test for merging is not needed.
        if pc.all(pc.match_substring_regex(text, r"^(0|-?[1-9]\d{0,17})$")).as_py():
            return np.array(text.cast(pa.int64()))
        if pc.all(pc.match_substring_regex(text, r"^-?(0|[1-9]\d{0,17})([.,]0{1,2})?$")).as_py():
            whole = pc.replace_substring_regex(text, r"[.,].*", "").cast(pa.int64())
            would_merge = len(pc.unique(whole)) < len(pc.unique(text))
            if not (would_merge and cells.codes_among(pc.unique(text).to_pylist())):
                return np.array(whole)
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
        if (longest := pc.max(pc.utf8_length(text)).as_py()) * len(self) > _MAX_CHARACTERS:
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
            holder = f"column {name!r} of {self.path}"
            if hasattr(column, "flatten"):
                raise several_labels(holder, column[:200].flatten().to_pylist()) from None
            raise InputError(
                f"{holder} holds {column.type}, not text or numbers.\nName another column."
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
        fault = (
            f"where {width:,} numbers are needed, as in other rows.\nCorrect it. If they are a "
            "sentence's tokens, save a row for each, and give the sentence as --group."
        )
        self.refuse(lengths != width, name, fault)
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

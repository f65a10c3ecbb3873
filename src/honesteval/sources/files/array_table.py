"""An array file with the methods of a table, so that one set of rules reads both."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from honesteval.core.arrays import Array, key_column
from honesteval.core.errors import InputError
from honesteval.sources.files.array_files import read_arrays
from honesteval.sources.files.label_lists import several_labels
from honesteval.sources.files.named import Named


class ArrayTable(Named):
    noun = "array"

    def __init__(self, path: Path, arrays: Mapping[str, Array] | None = None) -> None:
        """`arrays` are what another reader has made of the file."""
        arrays = read_arrays(path) if arrays is None else arrays
        self.arrays = {name: array for name, array in arrays.items() if array.ndim}
        super().__init__(path, list(self.arrays), {"format": "arrays"})
        self._kept: Array | None = None

    def where(self, index: int) -> str:
        return f"index {index if self._kept is None else self._kept[index]:,} of {self.path}"

    def keep(self, kept: Array) -> None:
        """Only these samples, by a mask, of each array that has a row for each."""
        self._kept = np.flatnonzero(kept)
        for name, array in self.arrays.items():
            self.arrays[name] = array[kept] if len(array) == len(kept) else array

    def refuse(self, bad: Array, name: str, fault: str) -> None:
        if bad.any():
            at = np.unravel_index(bad.argmax(), bad.shape)
            value = self._column(name)[at].tolist()
            raise InputError(f"{self.where(int(at[0]))} has {value!r:.60} in {name!r}, {fault}")

    def is_numeric(self, name: str) -> bool:
        return self.arrays[self.name(name)].dtype.kind in "biuf"

    def parsed(self, name: str) -> Array:
        values = self._column(name)
        if not self.is_numeric(self.name(name)):
            raise InputError(f"{name!r} in {self.path} holds no numbers.\nName another array.")
        return values if values.dtype.kind == "f" else values.astype(np.float64)

    def numbers(self, name: str) -> Array:
        values = self.parsed(name)
        if np.isnan(values.max()):
            self.refuse(np.isnan(values), name, "where a number is needed.\nCorrect it.")
        return values

    def labels(self, name: str, known: Sequence[str] = ()) -> Array:
        values = self._column(name)
        if values.ndim > 1:
            holder = f"{name!r} in {self.path}, of shape {values.shape},"
            raise several_labels(holder, values.flat[:10_000].tolist())
        if values.dtype.kind == "U":
            self.refuse(values == "", name, "which is no label.\nFill it in.")
            return values
        values = self.numbers(name)
        whole = (values == np.rint(values)) & (np.abs(values) < 2.0**53)
        return values.astype(np.int64 if whole.all() else str)

    def spellings(self, name: str) -> list[str]:
        """The distinct values of an array of text."""
        values = self._column(name)
        return np.unique(values).tolist() if values.dtype.kind == "U" else []

    def keys(self, name: str, missing: str | None = None) -> Array:
        return key_column(self._column(name), f"{name!r} in {self.path}")

    def _column(self, name: str) -> Array:
        values = self.arrays[self.name(name)]
        if not values.size:
            raise InputError(f"{name!r} in {self.path} is empty.\nSave at least one sample.")
        values = values.astype(np.float32) if values.dtype == np.float16 else values
        return values[:, 0] if values.shape[1:] == (1,) else values

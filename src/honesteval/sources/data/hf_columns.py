"""The columns of a Hugging Face dataset: finding them, their cells, and what their classes mean."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from honesteval.core.arrays import Array, key_column
from honesteval.core.errors import InputError, listed, unknown
from honesteval.sources.class_names import candidates, match_classes, whole_number
from honesteval.sources.data.masked_pictures import Picture
from honesteval.sources.data.text_columns import TextColumns
from honesteval.sources.files.named import Named


class Columns(Mapping[str, Array]):
    """As a mapping: those with one plain value a row, for groups, metadata and weights."""

    def __init__(self, dataset: Any, path: str) -> None:
        self.path, self.features, self.n_rows = path, dataset.features, len(dataset)
        # As Arrow, so that the library decodes no picture in its own way.
        self._rows = dataset.with_format("arrow")
        self._types = {field.name: field.type for field in dataset.features.arrow_schema}
        self._plain = [name for name, kind in self._types.items() if not pa.types.is_nested(kind)]

    def __getitem__(self, name: str) -> Array:
        if name not in self._plain:
            raise unknown(f"column of {self.path}", name, self._plain)
        values = self.cells(name)
        if names := class_names_of(self.features[name]):
            values = [names[own] if own in range(len(names)) else "(empty)" for own in values]
        if pa.types.is_floating(self._types[name]):
            return np.array(values, dtype=np.float64)
        return key_column(np.array(values, dtype=object), f"{name!r} in {self.path}")

    def __contains__(self, name: object) -> bool:
        return name in self._plain

    def __iter__(self) -> Iterator[str]:
        return iter(self._plain)

    def __len__(self) -> int:
        return len(self._plain)

    def where(self, row: int) -> str:
        return f"row {row:,} of {self.path}"

    @property
    def of_pictures(self) -> list[str]:
        def is_picture(kind: pa.DataType) -> bool:
            return pa.types.is_struct(kind) and {own.name for own in kind} == {"bytes", "path"}

        audio = [name for name, own in self.features.items() if type(own).__name__ == "Audio"]
        return [
            name for name, kind in self._types.items() if is_picture(kind) and name not in audio
        ]

    def named(self, usual: Sequence[str]) -> list[str]:
        return [name for name in self.features if name.lower() in usual]

    def choose(self, given: str | None, fitting: Sequence[str], option: str) -> str:
        if given is not None and given not in self.features:
            raise unknown(f"column of {self.path}", given, self.features)
        if given is None and len(fitting) != 1:
            found = "several columns that fit" if fitting else "no column that fits"
            raise InputError(
                f"{self.path} has {found} {option}; it has "
                f"{listed(map(repr, fitting or self.features), 12)}.\nSet data.{option}."
            )
        return fitting[0] if given is None else given

    def stored(self, name: str) -> list[Any]:
        return self._rows.select_columns([name])[:][name].to_pylist()

    def cells(self, name: str) -> list[Any]:
        """A whole column, which has no gap."""
        values = self.stored(name)
        if None in values:
            raise self._empty(values.index(None), name)
        return values

    def cell(self, row: int, name: str) -> Any:
        value = self._rows[int(row)][name][0].as_py()
        if value is None:
            raise self._empty(row, name)
        return value

    def picture(self, row: int, name: str) -> Picture:
        """A cell holds a picture's bytes, or the path of its file."""
        cell = self.cell(row, name)
        cell = (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell
        if isinstance(cell, bytes):
            return Picture(Path(f"{name!r} in {self.where(row)}"), cell)
        if isinstance(cell, str) and "://" not in cell:
            return Picture(Path(cell))
        raise InputError(
            f"{self.where(row)} has {cell!r:.60} in {name!r}, which is no picture.\n"
            "Name a column that holds the pictures, or their files' paths."
        )

    def _empty(self, row: int, name: str) -> InputError:
        return InputError(
            f"{self.where(row)} has nothing in {name!r}.\nFill it in, or set data.split to one "
            "that has labels."
        )


def text_columns(columns: Columns) -> TextColumns:
    header = Named(Path(columns.path), list(columns.features), {})
    named = {name: own for name in header.names if (own := class_names_of(columns.features[name]))}
    return TextColumns(header, columns.stored, columns.where, named)


def class_names_of(feature: Any) -> list[str] | None:
    """Of a `ClassLabel`, or of a list of them."""
    return getattr(getattr(feature, "feature", feature), "names", None)


def class_indices(
    values: Sequence[Any],
    own: Sequence[str] | None,
    known: Sequence[str] | None,
    what: str,
) -> tuple[Array, Sequence[str] | None]:
    """Labels as indices of the model's outputs, and the classes' names.

    `own` are the names that the column gives its numbers, and `known` those of the outputs.
    """
    found, codes = np.unique(np.array(values), return_inverse=True)
    if not len(found):
        return codes, known or own
    if found.dtype.kind in "iu" and found[0] < 0:
        raise InputError(
            f"{what} include {found[0]}, which marks a sample without a label.\n"
            "Set data.split to one that has labels, such as validation."
        )
    if own is None:
        names = [str(int(value) if isinstance(value, bool) else value) for value in found.tolist()]
        if known is None and None in map(whole_number, names):
            raise InputError(
                f"{what} are no indices ({listed(map(repr, names))}), and the model does not name "
                "its classes.\nSet data.class_names=[...] in the order of its outputs."
            )
        return np.array(match_classes(names, known, what))[codes], known
    if found[-1] >= len(own):
        raise InputError(f"{what} include {found[-1]}, and have {len(own):,} names.\nCorrect them.")
    if known is None or _are_in_order(own, known):
        return found[codes], known or own
    return np.array(match_classes([own[index] for index in found], known, what))[codes], known


def _are_in_order(own: Sequence[str], known: Sequence[str]) -> bool:
    """ImageNet has two classes called crane, and its synsets are numbered as they sort."""
    if len(own) != len(known):
        return False
    matches = candidates(own, known)
    if all(re.fullmatch(r"n\d{8}", name) for name in own) and not any(matches):
        return list(own) == sorted(own)
    return all(place in match for place, match in enumerate(matches))

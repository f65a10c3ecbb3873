"""Columns of texts and of lists, alike in a table and in a Hugging Face dataset."""

import ast
import contextlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from honesteval.core.errors import InputError, listed
from honesteval.sources.files.named import Named

TEXTS = ("text", "sentence", "review", "content", "tweet", "comment", "document", "message")


def one_column(table: Named, given: str | None, usual: Sequence[str], option: str) -> str:
    found = table.find(*usual) if given is None else [given]
    if len(found) != 1:
        raise InputError(
            f"{table.path} has {'several' if found else 'no'} columns with a usual name for "
            f"{option}; it has {listed(map(repr, found or table.names), 12)}.\nSet data.{option}."
        )
    return table.name(found[0])


@dataclass(frozen=True)
class TextColumns:
    """No text is trimmed or converted, since every character is a part of what is scored."""

    header: Named
    cells: Callable[[str], list[Any]]
    where: Callable[[int], str]
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of `ClassLabel`s

    def fault(self, row: int, name: str, cell: Any, fault: str) -> InputError:
        found = "nothing" if cell is None else f"{cell!r:.60}"
        return InputError(f"{self.where(row)} has {found} in column {name!r}, {fault}")

    def texts(self, name: str) -> list[str]:
        return [self._text(cell, row, name) for row, cell in enumerate(self.cells(name))]

    def lists(self, name: str) -> list[list[str]]:
        """Of texts. In a file without lists, a cell spells one."""
        lists = []
        for row, cell in enumerate(self.cells(name)):
            values = _spelt_list(cell) if isinstance(cell, str) else cell
            if not isinstance(values, list):
                remedy = 'Write it as JSON, such as ["a", "b"], or name another column.'
                raise self.fault(row, name, cell, f"where a list is needed.\n{remedy}")
            lists.append([self._text(value, row, name) for value in values])
        return lists

    def _text(self, cell: Any, row: int, name: str) -> str:
        # A whole number has one spelling; of 1.50 or true, the file's own is lost.
        if type(cell) not in (str, int):
            remedy = "Save a text there, delete the row, or name another column."
            raise self.fault(row, name, cell, f"where a text is needed.\n{remedy}")
        return str(cell)


def _spelt_list(cell: str) -> Any:
    """As JSON, or as pandas writes a list."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        values = ast.literal_eval(cell.strip())
        # Python would run the texts of NumPy's ['a' 'b'] together.
        return values if repr(values) == cell.strip() else None
    return None

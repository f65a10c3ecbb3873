"""Several labels a sample, as files hold them: a column for each, or a list in one cell."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.sources.class_names import candidates, whole_number
from honesteval.sources.files.cells import is_zero_padded
from honesteval.sources.files.column_names import class_spellings
from honesteval.sources.files.prediction_file import TARGETS, Source
from honesteval.sources.files.tables import Table

NAME_ARRAYS = ("label_names", "class_names", "classes")
_LISTS = (*TARGETS, "tags", "categories", "classes", "finding labels")
_TRUE = r"true|truth|targets?|labels?|gt|gold|actual"
_TARGET_WORD = re.compile(
    rf"(?i)^(?:y[ _.-]?)?(?:{_TRUE}|y|is|has)[ _.:-]+(?=.)|(?<=.)[ _.:-]+(?:{_TRUE})$"
)
_WORDS = {"true": 1, "false": 0, "yes": 1, "no": 0}
_QUOTED = re.compile(r"""(?:np\.str_\()?(['"])(.*?)\1\)?""")


@dataclass(frozen=True)
class LabelColumns:
    """Where a file has a value for each sample and label."""

    source: Source
    columns: list[str]
    names: list[str] = field(default_factory=list)  # of the labels, if the file gives them
    is_wide: bool = False  # a column for each label

    def beside(self, names: Sequence[str]) -> "LabelColumns":
        """Columns that are only numbered from 0 name none of these labels, but stand in order."""
        numbers = [whole_number(re.sub(r"(?i)^(label|class)[ _]?", "", own)) for own in self.names]
        is_numbered = self.is_wide and set(numbers) == set(range(len(self.columns)))
        if not (is_numbered and names) or any(candidates(self.names, names)):
            return self
        columns = [self.columns[numbers.index(at)] for at in range(len(numbers))]
        return replace(self, columns=columns, names=[])

    def order(self, names: Sequence[str], remedy: str) -> list[int] | slice:
        """Its place for each of `names`, which must be all of its labels."""
        shown = self.columns if self.is_wide else self.names
        if not self.names:
            return slice(None)
        return places(self.source.path, self.names, shown, names, remedy)

    def flags(self, names: Sequence[str], unknown: Sequence[int]) -> tuple[Array, bool]:
        """(N, L) of 0, 1 and `unknown`; and whether cells named the labels, in `names`' order."""
        source = self.source
        if self.is_wide:
            return np.stack([_flags(source, name, unknown) for name in self.columns], 1), False
        if isinstance(source, Table):
            return _from_lists(source, self.columns[0], names, unknown)
        values = _flags(source, self.columns[0], unknown)
        return values.reshape(len(values), -1), False


def places(
    path: Path, own: list[str], shown: list[str], names: Sequence[str], remedy: str
) -> list[int]:
    """Where each of `names` is among a file's `own` labels, which a message has as `shown`."""
    matches = candidates(names, own)
    lacking = [name for name, match in zip(names, matches, strict=True) if not match]
    used = [at for match in matches for at in match]
    faults = [f"has no column for {listed(map(repr, lacking))}"] if lacking else []
    if others := [repr(shown[at]) for at in sorted({*range(len(own))} - {*used})]:
        faults.append(f"has {listed(others)}, which is none of {listed(names, 6)}")
    if twice := next((match for match in matches if len(match) > 1), None):
        faults.append(f"has {listed(repr(shown[at]) for at in twice)} for one label")
    if faults or len(used) > len(own):
        fault = ", and ".join(faults) or "has one column for two labels"
        raise InputError(f"the label columns differ: {path} {fault}.\n{remedy}")
    return used


def holds_rows(source: Source, column: str) -> bool:
    """Whether it has several numbers for each sample, and as many for all."""
    with contextlib.suppress(InputError):
        return source.is_numeric(source.name(column)) and source.parsed(column).ndim > 1
    return False


def without_word(column: str) -> str:
    """`cat` of `true_cat` or `cat_label`."""
    return _TARGET_WORD.sub("", column, count=1)


def _cells(source: Source, column: str) -> Array:
    """As numbers, True and False too; NaN for anything else."""
    values = source.parsed(column)
    if isinstance(source, Table) and values.ndim == 1 and np.isnan(values).any():
        words = [_WORDS.get(word.lower(), np.nan) for word in source.text(column, missing=True)]
        return np.where(np.isnan(values), words, values)
    return values


def is_flag(source: Source, column: str) -> bool:
    """Whether nearly all of its numbers are 0, 1 or a mark for an unknown cell."""
    with contextlib.suppress(InputError):
        values = _cells(source, column)
        known = values[values >= 0]
        return values.ndim == 1 and np.isin(known, (0, 1)).sum() > 0.9 * len(known)
    return False


def list_columns(source: Source, free: list[str]) -> list[str]:
    return [column for column in source.find(*_LISTS) if column in free]


def usual_columns(source: Source, free: list[str], names: Sequence[str], alone: bool) -> list[str]:
    """Those of the `free` columns that hold targets. A file of labels `alone` holds no others."""
    bare = [without_word(column) for column in free]
    matches = zip(free, candidates(free, names), candidates(bare, names), strict=True)
    named = {column for column, as_it_is, stripped in matches if as_it_is or stripped}
    lists = [column for column in list_columns(source, free) if column not in named]
    if len(lists) == 1 and (not named or len(named) < len(names)):
        return lists
    words = {word[0] for column in named if (word := _TARGET_WORD.search(column))}

    def is_label(column: str) -> bool:
        """One without scores is not passed over, but refused by name."""
        word = _TARGET_WORD.search(column)
        if word is not None and (word[0] in words or not (names or alone)):
            return is_flag(source, column)
        return alone and (is_flag(source, column) or (not names and source.is_numeric(column)))

    found = [column for column in free if column in named or is_label(column)]
    return found or (free if alone and len(free) == 1 else [])


def targets_in(source: Source, columns: list[str], names: Sequence[str]) -> LabelColumns:
    """With the label of each column spelt to fit `names`, unless one column holds all labels."""
    for column in columns:
        source.name(column)  # refuses two of one name
    bare = list(map(without_word, columns))
    if len(columns) == 1 and not any(candidates(columns + bare, names)):
        # A lone column of 0 and 1, such as `smoker`, would pass for lists of one index.
        could_list = (
            len(names) == 1 or list_columns(source, columns) or not is_flag(source, *columns)
        )
        if could_list or np.isnan(_cells(source, *columns)).any():
            return LabelColumns(source, columns)
    if set(columns) <= set(source.unnamed):
        return LabelColumns(source, columns, is_wide=True)
    ways = [columns, bare, *(class_spellings(columns) if len(columns) > 1 else [])]
    own = max(ways, key=lambda way: sum(map(bool, candidates(way, names))))
    return LabelColumns(source, columns, own, is_wide=True)


def _neither(unknown: Sequence[int]) -> str:
    mark = f"; an unknown cell is {unknown[0]}, or the task's ignore_index" if unknown else ""
    return f"neither 0 nor 1.\nCorrect it{mark}."


def _flags(source: Source, column: str, unknown: Sequence[int]) -> Array:
    values = _cells(source, column)
    bad = ~np.isin(values, (0, 1, *unknown))
    if isinstance(source, Table) and values.ndim > 1:
        source.refuse(np.ones(len(values), bool), column, "a list.\nGive a label one value a row.")
    if isinstance(source, Table) and bad.any():
        row = int(bad.argmax())
        if not source.text(column, missing=True)[row]:
            raise InputError(
                f"{source.where(row)} has an empty cell in column {column!r}, which is "
                f"{_neither(unknown)}"
            )
    source.refuse(bad, column, f"which is {_neither(unknown)}")
    return values.astype(np.int32)


def _splits(cell: str) -> Iterator[list[str]]:
    """The ways to read a cell as a list, from the fewest cuts to the most."""
    is_enclosed = cell[:1] + cell[-1:] in ("[]", "()", "{}")
    with contextlib.suppress(ValueError, RecursionError):
        if is_enclosed and isinstance(items := json.loads(cell), list):
            yield list(map(str, items))
            return
    if cell:
        yield [cell]
    inner = cell[1:-1] if is_enclosed else cell
    if not _QUOTED.sub("", inner).strip(", \n"):  # as Python and NumPy print their lists
        yield [name for _, name in _QUOTED.findall(inner)]
        return
    marks: list[str | None] = [mark for mark in ";|,\n" if mark in inner]
    for mark in marks or [None]:
        yield [part.strip() for part in inner.split(mark) if part.strip()]


def words_in(table: Table, column: str) -> list[str]:
    """What may be the names of labels in a column of lists."""
    cells = dict.fromkeys(table.listed_text(column))
    return list(dict.fromkeys(word for cell in cells for way in _splits(cell) for word in way))


def _from_lists(
    table: Table, column: str, names: Sequence[str], unknown: Sequence[int]
) -> tuple[Array, bool]:
    """An empty cell is a sample without labels."""
    cells = table.listed_text(column)
    ways = {cell: list(_splits(cell)) for cell in dict.fromkeys(cells)}
    codes = dict(zip(ways, range(len(ways)), strict=True))
    rows = np.array([codes[cell] for cell in cells])
    words = list({word for own in ways.values() for way in own for word in way})
    flags = {word: _WORDS.get(word.lower(), whole_number(word)) for word in words}

    def refusal(cell: str, shown: str, fault: str) -> InputError:
        where = table.where(cells.index(cell))
        return InputError(f"{where} has {shown!r:.60} in column {column!r}, {fault}")

    hot = {cell: [flags[word] for word in own[-1]] for cell, own in ways.items()}
    if width := _multi_hot_width(list(hot.values()), len(names)):
        for cell, values in hot.items():
            if len(values) != width:
                fault = (
                    f"where a 0 or 1 is needed for each of {width:,} labels.\nCorrect it. If the "
                    "column lists indices, name each only once in a cell."
                )
                raise refusal(cell, cell, fault)
            if not set(values) <= {0, 1, *unknown}:
                raise refusal(cell, cell, f"with a value that is {_neither(unknown)}")
        return np.array(list(hot.values()), np.int32)[rows], False
    if not names:
        raise InputError(
            f"column {column!r} of {table.path} lists labels, and nothing names all of them.\n"
            "Give them in the order of the outputs: --classes A,B, or in Hydra data.class_names."
        )
    matches = zip(words, candidates(words, names), strict=True)
    index = {word: match[0] for word, match in matches if len(match) == 1}
    are_named = True
    if all(whole_number(name) is None for name in names):  # else a number is a name, no index
        numbers = {word: whole_number(word) for word in words if not is_zero_padded(word)}
        index |= {w: at for w, at in numbers.items() if at is not None and 0 <= at < len(names)}
    targets = np.zeros((len(ways), len(names)), dtype=np.int32)
    for row, (cell, own) in enumerate(ways.items()):
        lacking = [[word for word in way if word not in index] for way in own]
        if all(lacking):
            lost = max(zip(own, lacking, strict=True), key=lambda w: len(w[0]) - len(w[1]))[1][0]
            raise refusal(cell, lost, _none_of(names))
        found = own[lacking.index([])]
        are_named &= not any(whole_number(w) == index[w] and w != names[index[w]] for w in found)
        targets[row, [index[word] for word in found]] = 1
    return targets[rows], are_named


def _multi_hot_width(cells: list[list[int | None]], n_labels: int) -> int:
    """0 for lists of labels, which repeat none, and do not all hold every one."""
    numbers = [cell for cell in cells if None not in cell]
    repeating = [c for c in numbers if len(set(c)) < len(c) and not any(n and n > 1 for n in c)]
    if repeating:
        return n_labels or len(repeating[0])
    return n_labels if all(len(cell) == n_labels and None not in cell for cell in cells) else 0


def _none_of(names: Sequence[str]) -> str:
    remedy = "Correct it, or give it a score. A sample without labels has an empty cell."
    if list(names) == list(map(str, range(len(names)))):
        remedy = "Correct it, or name the labels in the order of the scores with --classes A,B."
    return f"which is none of the labels ({listed(names, 10)}).\n{remedy}"

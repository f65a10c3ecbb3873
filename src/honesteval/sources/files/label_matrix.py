"""Several labels a sample, as tables hold them: a column for each, or a list in one cell."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.sources.class_names import candidates, whole_number
from honesteval.sources.files.column_names import class_spellings
from honesteval.sources.files.prediction_file import TARGETS, Source
from honesteval.sources.files.tables import Table

_LISTS = (*TARGETS, "tags", "categories", "classes", "finding labels")
_TARGET_WORD = r"(?i)^(?:y[ _.-]?)?(?:true|truth|target|label|gt|gold|actual|y|is|has)[ _.:-]+(?=.)"
_WORDS = {"true": 1, "false": 0, "yes": 1, "no": 0}


def holds_rows(source: Source, column: str) -> bool:
    """Whether it has several numbers for each sample, and as many for all."""
    with contextlib.suppress(InputError):
        return source.is_numeric(source.name(column)) and source.parsed(column).ndim > 1
    return False


def _without_word(column: str) -> str:
    return re.sub(_TARGET_WORD, "", column)


def _cells(source: Source, column: str) -> Array:
    """As numbers, True and False too; NaN for anything else."""
    values = source.parsed(column)
    if isinstance(source, Table) and values.ndim == 1 and np.isnan(values).any():
        words = [_WORDS.get(word.lower(), np.nan) for word in source.text(column, missing=True)]
        return np.where(np.isnan(values), words, values)
    return values


def _is_flag(source: Source, column: str) -> bool:
    with contextlib.suppress(InputError):
        values = _cells(source, column)
        return values.ndim == 1 and bool(np.isin(values, (0, 1, -1)).mean() > 0.9)
    return False


def usual_columns(source: Source, free: list[str], names: Sequence[str], alone: bool) -> list[str]:
    """Those of the `free` columns that hold targets. A file of labels `alone` holds no others."""
    bare = [_without_word(column) for column in free]
    matches = zip(free, candidates(free, names), candidates(bare, names), strict=True)
    named = {column for column, as_it_is, stripped in matches if as_it_is or stripped}
    lists = [column for column in source.find(*_LISTS) if column in free and column not in named]
    if len(lists) == 1 and (not named or len(named) < len(names)):
        return lists
    # A label without scores is not passed over, but refused by name.
    found = [column for column in free if column in named or (alone and _is_flag(source, column))]
    return found or (free if alone and len(free) == 1 else [])


def labels_of(source: Source, columns: list[str], names: Sequence[str]) -> list[str]:
    """The label of each column, spelt to fit `names`; none if one column holds all labels."""
    if len(columns) == 1 and len(names) != 1 and not candidates(columns, names)[0]:
        return []
    for column in columns:
        source.name(column)  # refuses two of one name
    ways = [columns, list(map(_without_word, columns))]
    ways += class_spellings(columns) if len(columns) > 1 else []
    return max(ways, key=lambda way: sum(map(bool, candidates(way, names))))


def in_order(
    source: Source, columns: list[str], own: list[str], names: Sequence[str], remedy: str
) -> list[str]:
    """The column for each of `names`. `own` are the columns' labels, each of which must be one."""
    matches = candidates(names, own)
    lacking = [name for name, match in zip(names, matches, strict=True) if len(match) != 1]
    used = {match[0] for match in matches if len(match) == 1}
    others = [column for at, column in enumerate(columns) if at not in used]
    if lacking or others or len(used) < len(names):
        faults = [f"has no column for {listed(map(repr, lacking))}"] if lacking else []
        if others:
            faults.append(f"has {listed(map(repr, others))}, which is none of {listed(names, 6)}")
        fault = ", and ".join(faults) or "has one column for two labels"
        raise InputError(f"the label columns differ: {source.path} {fault}.\n{remedy}")
    return [columns[match[0]] for match in matches]


def read(
    source: Source, columns: list[str], names: Sequence[str], ignored: int | None, by_label: bool
) -> Array:
    """(N, L) of 0, 1 and `ignored`: from a column for each of `names`, or from one for all."""
    if by_label:
        return np.stack([_flags(source, column, ignored) for column in columns], axis=1)
    (column,) = columns
    if isinstance(source, Table) and not _is_multi_hot(source, column, len(names)):
        return _from_lists(source, column, names)
    return _flags(source, column, ignored)


def _flags(source: Source, column: str, ignored: int | None) -> Array:
    values = _cells(source, column)
    bad = ~((values == 0) | (values == 1) | (values == ignored))
    remedy = "Correct it." if ignored is None else f"Correct it; an unknown cell is {ignored}."
    if isinstance(source, Table) and values.ndim == 1 and bad.any():
        row = int(bad.argmax())
        if not source.text(column, missing=True)[row]:
            raise InputError(f"{source.where(row)} has no value in column {column!r}.\n{remedy}")
    source.refuse(bad, column, f"which is neither 0 nor 1.\n{remedy}")
    return values.astype(np.int32)


def _is_multi_hot(table: Table, column: str, n_labels: int) -> bool:
    """As against lists of indices, which seldom all have one length."""
    if not holds_rows(table, column):
        return False
    values = table.parsed(column)
    is_low = np.isin(values, (0, 1, -1)).mean() > 0.9
    return values.shape[1] == n_labels or (values.shape[1] > 2 and bool(is_low))


def _splits(cell: str) -> Iterator[list[str]]:
    """The ways to read a cell as a list, from the fewest cuts to the most."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(cell), list):
            yield list(map(str, items))
            return
    yield [cell]
    inner = cell[1:-1] if cell[0] + cell[-1] in ("[]", "()", "{}") else cell
    if inner is not cell and (quoted := re.findall(r"""(['"])(.*?)\1""", inner)):
        yield [name for _, name in quoted]  # as Python and NumPy print their lists
        return
    for mark in (";", "|", ",", None):
        if mark is None or mark in inner:
            yield [part.strip() for part in inner.split(mark) if part.strip()]


def _from_lists(table: Table, column: str, names: Sequence[str]) -> Array:
    """An empty cell is a sample without labels."""
    if not names:
        raise InputError(
            f"column {column!r} of {table.path} lists labels, and nothing names all of them.\n"
            "Give them in the order of the outputs: --classes A,B, or in Hydra data.class_names."
        )
    cells = table.listed_text(column)
    ways = {cell: list(_splits(cell or "[]")) for cell in dict.fromkeys(cells)}
    words = list({word for own in ways.values() for way in own for word in way})
    index = _indices(words, names)
    labels = {}
    for cell, own in ways.items():
        lacking = [[word for word in way if word not in index] for way in own]
        if all(lacking):
            lost = min(lacking, key=lambda words: len("".join(words)))
            raise InputError(
                f"{table.where(cells.index(cell))} has {lost[0]!r:.60} in column {column!r}, which "
                f"is none of the labels ({listed(names, 10)}).\nCorrect it, or give it a score. A "
                "sample without labels has an empty cell."
            )
        labels[cell] = [index[word] for word in own[lacking.index([])]]
    targets = np.zeros((len(cells), len(names)), dtype=np.int32)
    for row, cell in enumerate(cells):
        targets[row, labels[cell]] = 1
    return targets


def _indices(words: list[str], names: Sequence[str]) -> dict[str, int]:
    """Of those that name a label. A whole number is an index, unless labels have such names."""
    matches = zip(words, candidates(words, names), strict=True)
    index = {word: match[0] for word, match in matches if len(match) == 1}
    if all(whole_number(name) is None for name in names):
        numbers = {word: whole_number(word) for word in words}
        index |= {
            word: at for word, at in numbers.items() if at is not None and 0 <= at < len(names)
        }
    return index

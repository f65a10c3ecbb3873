"""Named arrays whose first axis is the unit: a sample, an image or an event."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from honesteval.core.errors import InputError, sample_name

Array = NDArray[Any]
Floats = NDArray[np.float64]
Fields = dict[str, Array]


def to_numpy(value: Any) -> Array:
    """A tensor or anything array-like as an array. It may share memory with `value`.

    Args:
        value: On any device, with or without a graph. Half precision is widened to float32.

    Example:
        >>> he.extend.to_numpy(torch.ones(2, dtype=torch.bfloat16))
        array([1., 1.], dtype=float32)
    """
    if type(value) is np.ndarray and value.itemsize > 2:
        return value
    if hasattr(value, "detach"):
        dtype = value.dtype
        narrow = dtype.is_floating_point and dtype.itemsize < 4
        if not narrow and value.is_cpu and not value.requires_grad:
            return value.numpy()
        return (value.cpu().float() if narrow else value).numpy(force=True)
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [to_numpy(item) for item in value]  # NumPy cannot read them off a GPU
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"a {type(value).__name__} could not be read as one array ({error}).\n"
            "Give an array or a tensor, with one row a sample."
        ) from error
    return array.astype(np.float32) if array.dtype == np.float16 else array


def ragged(items: Iterable[Any]) -> Array:
    """One array a unit, each of its own size; it indexes and joins like any other field."""
    return np.fromiter(items, dtype=object)


def rows_of_entries(column: Array) -> Array:
    """For a ragged column laid end to end: the row that each entry came from."""
    return np.repeat(np.arange(len(column)), [len(entries) for entries in column])


def cut_at(values: Any, ends: Array) -> list[Any]:
    """The reverse: an array or a list in pieces, each up to the next of `ends`."""
    return [values[start:end] for start, end in pairwise([0, *ends.tolist()])]


def key_column(values: Any, what: str) -> Array:
    """Ids, groups or a metadata column, as int64 or as text."""
    column = to_numpy(values)
    if column.dtype.kind == "U" and isinstance(values, list | tuple) and "nan" in column:
        column = np.array(values, dtype=object)  # beside text, NumPy spells a NaN out
    column = column[:, 0] if column.ndim == 2 and column.shape[1] == 1 else column
    if column.ndim != 1:
        raise InputError(f"{what} has shape {column.shape}.\nGive one value a sample.")
    if column.dtype.kind in "iu":
        return column.astype(np.int64)
    if column.dtype.kind in "fO":
        items = column.tolist()
        for position, item in enumerate(items):
            if item is None or (item != item) is not False:  # pandas' NA is not even unequal
                raise InputError(f"{what} has no value at position {position:,}.\nFill it in.")
        if all(isinstance(item, int | float) and item % 1 == 0 for item in items):
            return column.astype(np.int64)
    return column.astype(str)


def take(fields: Mapping[str, Array], index: Any) -> Fields:
    return {name: column[index] for name, column in fields.items()}


def join(parts: Sequence[Mapping[str, Array]]) -> Fields:
    if len(parts) == 1:
        return dict(parts[0])
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def holds_texts(column: Array) -> bool:
    """Whether it is ragged with a str a unit, where NumPy's text would pad each to the longest."""
    return column.dtype == object and len(column) > 0 and type(column[0]) is str


def copied(fields: Mapping[str, Array]) -> Fields:
    def copy(column: Array) -> Array:
        if column.dtype != object or holds_texts(column):
            return column.copy()
        return ragged(item.copy() for item in column)

    return {name: copy(column) for name, column in fields.items()}


def size_in_bytes(fields: Mapping[str, Array]) -> int:
    def size(column: Array) -> int:
        if column.dtype != object:
            return column.nbytes
        if holds_texts(column):
            return sum(map(sys.getsizeof, column))
        return sum(getattr(item, "nbytes", 8) for item in column)

    return sum(map(size, fields.values()))


def refuse(bad: Array, ids: Array, message: Callable[[int, str], str]) -> None:
    """Raise an `InputError` for the first unit that is bad, if any is.

    Args:
        bad: A mask with a row a unit. One true element makes the unit bad.
        ids: The id of each unit.
        message: From the unit's row and its name to the cause and the remedy.

    Example:
        >>> counts, ids = np.array([3, -1]), np.array([10, 11])
        >>> try:
        ...     he.extend.refuse(counts < 0, ids, lambda row, name: f"{name} is {counts[row]}.")
        ... except he.InputError as error:
        ...     print(error)
        sample 11 is -1.
    """
    if bad.any():
        row = int(bad.reshape(len(bad), -1).any(axis=1).argmax())
        raise InputError(message(row, sample_name(ids[row])))


def count_cells(cells: Array, size: int) -> tuple[Array, Array]:
    """Which of `size` cells occur, and how often. Sorts only if most of them must be empty."""
    if size > len(cells):
        return np.unique(cells, return_counts=True)
    counts = np.bincount(cells)
    return np.flatnonzero(counts), counts[counts > 0]


def ratio(numerator: ArrayLike, denominator: ArrayLike, empty: float = np.nan) -> Floats:
    """A quotient that is undefined, and raises no warning, where the denominator is 0.

    Args:
        numerator, denominator: Numbers, or arrays that broadcast.
        empty: The result where the denominator is 0. A metric that is NaN is reported as null.

    Example:
        >>> he.extend.ratio(np.array([1, 0]), np.array([2, 0])).tolist()
        [0.5, nan]
    """
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    result = np.full(shape, empty, dtype=np.float64)
    return np.divide(numerator, denominator, out=result, where=np.not_equal(denominator, 0))

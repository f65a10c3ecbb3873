"""Arrays, tensors, lists and dicts of them, as arrays with a row a sample."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, ragged, to_numpy
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed


def as_arrays(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """An array with a row a unit, or a dict of them; each is also entered in `arrays`."""
    if value is None and name != "targets":
        return None
    if isinstance(value, Mapping):
        return {key: as_arrays(item, f"{name}[{key!r}]", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple) and value and np.ndim(value[0]):
        items = [to_numpy(item) for item in value]
        value = items if len({item.shape for item in items}) == 1 else ragged(items)
    array = arrays[name] = to_numpy(value)
    if array.ndim == 0:
        raise InputError(f"{name} is a single value.\nGive one for each sample.")
    if array.dtype == object and len(array) and not hasattr(array[0], "shape"):
        array = arrays[name] = to_numpy(array.tolist())  # as pandas holds text and mixed columns
    return array


def as_sequences(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """The same for a task of text, with each sample as it was given.

    A vocabulary's logits are too large to copy off their device, and sentences are too many for
    each to become an array.
    """
    if isinstance(value, Mapping):
        return {key: as_sequences(item, f"{name}[{key!r}]", arrays) for key, item in value.items()}
    if isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        return as_arrays(value, name, arrays)  # which refuses a single value
    if hasattr(value, "to_numpy"):  # of pandas
        value = value.to_numpy()
    arrays[name] = value if hasattr(value, "shape") else ragged(value)
    return arrays[name]


def doubt_column_order(classes: Sequence[str] | None, *sets: Mapping[str, Any]) -> None:
    """A DataFrame's columns go by position, whatever they are called."""
    first = {frozenset(classes or ()): ("the task", list(classes or ()))}
    for key, frame in (item for arguments in sets for item in arguments.items()):
        if key == "metadata" or not (names := list(map(str, getattr(frame, "columns", ())))):
            continue
        other, order = first.setdefault(frozenset(names), (key, names))
        if names != order:
            doubt(
                "ambiguous-columns",
                f"the columns of {key} are {listed(names)}, and {other} has them as "
                f"{listed(order)}. They were paired by position. Put them in one order.",
            )


def rows_of(value: Any, rows: slice | Array) -> Any:
    if isinstance(value, dict):
        return {key: rows_of(item, rows) for key, item in value.items()}
    return None if value is None else value[rows]


def as_batch(value: Any, name: str, target: Any = None) -> Any:
    """A list with an entry a sample becomes an array. Tensors and the rest stay as they are."""
    if isinstance(value, Mapping):
        return {key: as_batch(item, f"{name}[{key!r}]") for key, item in value.items()}
    if hasattr(value, "to_numpy"):  # a column or a table of pandas
        return as_arrays(value, name, {})
    if not isinstance(value, list | tuple) or (target is not None and _are_heads(value, target)):
        return value
    if isinstance(value, tuple) and target is None and "[" in name:
        return value  # in a dict, a pair such as a loss and its count
    return as_arrays(value, name, {})


def _are_heads(output: Sequence[Any], target: Any) -> bool:
    """Whether these are a model's several outputs, and not one output for each sample."""
    n = count_targets(target)
    if not any(hasattr(item, "shape") or isinstance(item, Mapping) for item in output):
        return False
    if len(output) != n or isinstance(output, tuple):
        return True
    rank = np.ndim(target) if hasattr(target, "shape") else 0
    is_stacked = getattr(target, "dtype", None) != np.dtype(object)
    return is_stacked and all(getattr(item, "ndim", 0) > rank and len(item) == n for item in output)


def count_targets(target: Any) -> int:
    first: Any = next(iter(target.values()), None) if isinstance(target, Mapping) else target
    if isinstance(first, Mapping):
        return count_targets(first)
    if getattr(first, "ndim", 0) == 0:
        raise InputError("the target is a single value.\nGive one for each sample of the batch.")
    return len(first)

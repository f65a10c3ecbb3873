"""A hash of each sample's input, the same however it was batched."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import DataLoader, default_collate

from honesteval.core import batches
from honesteval.core.arrays import Array, to_numpy
from honesteval.core.doubts import collecting_doubts, take_doubts
from honesteval.core.predictions.hashing import UNREADABLE, content_hash, row_hashes
from honesteval.core.score import Check

InputOf = Callable[[Any], Any]  # the part of an item or of a batch that the model is given


class Collated(NamedTuple):
    raw: Any
    size: int | None
    input_hashes: Array | None = None
    reordered: bool = False
    doubts: Sequence[Check] = ()  # of the collate function, which may run in a worker


def input_of(item: Any, target_key: batches.Entry | None = None) -> Any:
    """A dict of one input is that input, so that it has one hash in a tuple and in a dict."""
    inputs = batches.split(item, target_key)[0]
    alone = not hasattr(inputs, "ndim") and isinstance(inputs, Mapping) and len(inputs) == 1
    return next(iter(inputs.values())) if alone else inputs


def input_of_several(item: Any) -> Any:
    """With a `step` of the user's, all but the last part of a tuple may be input."""
    return list(item[:-1]) if isinstance(item, tuple | list) and len(item) > 2 else input_of(item)


@dataclass
class HashingCollate:
    """Hashes items in the workers, before padding makes them depend on their batch."""

    collate: Callable[[Any], Any]
    input_of: InputOf | None

    def __call__(self, items: Any) -> Collated:
        with collecting_doubts():
            return self._collated(items)._replace(doubts=take_doubts())

    def _collated(self, items: Any) -> Collated:
        if not isinstance(items, list):
            return Collated(self.collate(items), None)
        if self.input_of is None:
            return Collated(self.collate(items), len(items))
        hashes = hashes_of_items(items, self.input_of)
        labels = [] if self.collate is default_collate else [batches.split(i)[1] for i in items]
        raw = self.collate(items)
        return Collated(raw, len(hashes), hashes, _reordered(labels, batches.split(raw)[1]))


def hashes_of_items(items: Sequence[Any], input_of: InputOf) -> Array:
    return np.array([content_hash(input_of(item)) for item in items], dtype=np.uint64)


def collate_reorders(loader: DataLoader[Any], positions: Array) -> bool:
    """Collates a batch once more, for a loader whose own batches cannot be looked into."""
    try:
        items = [loader.dataset[position] for position in positions.tolist()]
        labels = [batches.split(item)[1] for item in items]
        return _reordered(labels, batches.split(loader.collate_fn(items))[1])
    except Exception:  # it reads only whole batches
        return False


def _reordered(before: list[Any], after: Any) -> bool:
    """Whether a batch's labels are those of its items, in another order."""
    if not before or not all(isinstance(b, int | float) or hasattr(b, "shape") for b in before):
        return False
    shapes = {(len(before), *np.shape(label)) for label in before}
    if shapes != {tuple(getattr(after, "shape", ()))}:
        return False
    old, new = np.stack([to_numpy(label) for label in before]), to_numpy(after)
    if old.dtype.kind not in "biuf" or new.dtype.kind not in "biuf":
        return False
    old = old.astype(new.dtype, copy=False)
    if np.array_equal(old, new, equal_nan=True):
        return False
    return np.array_equal(np.sort(row_hashes(old)), np.sort(row_hashes(new)))


def hashes_of_batch(inputs: Any, size: int, ends: Array | None) -> Array:
    """The hashes that the items would have had, from a batch that is already collated."""
    inputs = batches.map_leaves(lambda v: to_numpy(v) if hasattr(v, "detach") else v, inputs)
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf" and len(inputs) == size:
        return row_hashes(inputs)

    def row(value: Any, index: int) -> Any:
        if isinstance(value, Mapping):
            item = {k: row(v, index) for k, v in value.items() if k not in batches.OFFSET_KEYS}
            return _unpadded(item) if "attention_mask" in item else item
        if isinstance(value, list | tuple) and all(np.shape(v)[:1] == (size,) for v in value):
            return [row(part, index) for part in value]
        if ends is not None and len(value) == ends[-1]:
            return value[ends[index - 1] if index else 0 : ends[index]]
        if len(value) != size:
            raise TypeError("not a row a sample")
        return value[index]

    try:
        return np.array([content_hash(row(inputs, i)) for i in range(size)], dtype=np.uint64)
    except (TypeError, IndexError, ValueError):
        return np.full(size, UNREADABLE, dtype=np.uint64)


def _unpadded(item: dict[str, Any]) -> dict[str, Any]:
    real = np.asarray(item["attention_mask"]) != 0
    return {k: v[real] if np.shape(v) == real.shape else v for k, v in item.items()}

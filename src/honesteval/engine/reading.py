"""One pass over a loader, knowing which samples each batch holds."""

import copy
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import BatchSampler, DataLoader, Dataset, IterableDataset, default_collate

from honesteval.core import batches
from honesteval.core.arrays import Array, key_column, to_numpy
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.hashing import UNREADABLE, content_hash, row_hashes
from honesteval.core.result import Check

InputOf = Callable[[Any], Any]  # the part of an item or of a batch that the model is given


class Loaded(NamedTuple):
    raw: Any
    ids: Array
    positions: Array  # in the dataset
    input_hashes: Array | None


class _Collated(NamedTuple):
    raw: Any
    size: int | None
    input_hashes: Array | None = None
    reordered: bool = False


def input_of(item: Any) -> Any:
    """A dict of one input is that input, so that it has one hash in a tuple and in a dict."""
    inputs = batches.split(item)[0]
    alone = not hasattr(inputs, "ndim") and isinstance(inputs, Mapping) and len(inputs) == 1
    return next(iter(inputs.values())) if alone else inputs


def input_of_several(item: Any) -> Any:
    """With a `step` of the user's, all but the last part of a tuple may be input."""
    return list(item[:-1]) if isinstance(item, tuple | list) and len(item) > 2 else input_of(item)


@dataclass
class _Collate:
    """Hashes items in the workers, before padding makes them depend on their batch."""

    collate: Callable[[Any], Any]
    input_of: InputOf | None

    def __call__(self, items: Any) -> _Collated:
        if not isinstance(items, list):
            return _Collated(self.collate(items), None)
        if self.input_of is None:
            return _Collated(self.collate(items), len(items))
        hashes = np.array([content_hash(self.input_of(item)) for item in items], dtype=np.uint64)
        labels = [] if self.collate is default_collate else [batches.split(i)[1] for i in items]
        raw = self.collate(items)
        return _Collated(raw, len(hashes), hashes, _reordered(labels, batches.split(raw)[1]))


def _reordered(before: list[Any], after: Any) -> bool:
    if getattr(after, "shape", None) != (len(before),) or any(np.ndim(b) for b in before):
        return False
    old, new = [b.item() if hasattr(b, "item") else b for b in before], after.tolist()
    return (
        old != new and all(isinstance(b, int | float) for b in old) and sorted(old) == sorted(new)
    )


@dataclass
class _Tap:
    """A batch sampler that notes what it hands out."""

    sampler: Any
    handed_out: deque[Any]

    def __iter__(self) -> Iterator[Any]:
        for indices in self.sampler:
            self.handed_out.append(list(indices))
            yield indices

    def __len__(self) -> int:
        return len(self.sampler)


class Reading:
    """Iterates over a copy of the loader, and keeps count of what it gave.

    With `input_of`, each sample's input is hashed.
    """

    def __init__(self, loader: Any, input_of: InputOf | None = None, pin: bool = False) -> None:
        self._bar = None
        if hasattr(loader, "set_postfix") and hasattr(loader, "iterable"):  # tqdm hides the sampler
            self._bar, loader = loader, loader.iterable
        indexed = isinstance(loader, Dataset) and not isinstance(loader, IterableDataset)
        if indexed or hasattr(loader, "shape") or not hasattr(loader, "__iter__"):
            raise InputError(
                f"a {type(loader).__name__} was given as a loader.\n"
                "Give a DataLoader over it, or an iterable of batches."
            )
        self.loader, self.input_of, self._pin = loader, input_of, pin
        self.dataset: Any = loader.dataset if isinstance(loader, DataLoader) else None
        self.streamed = self.dataset is None or isinstance(self.dataset, IterableDataset)
        self.batched = self.dataset is not None and loader.batch_sampler is not None
        by_item = self.batched or isinstance(getattr(loader, "sampler", None), BatchSampler)
        self.size = _length(self.dataset) if by_item else None
        self.first: Any = None
        self.reordered = False
        self.seen: list[tuple[Array, Array, Array | None]] = []  # ids, positions and hashes
        self.withheld = 0  # samples of a stream that drop_last held back
        self._handed_out: deque[Any] = deque()

    def start(self) -> None:
        """What ranks must do together before a pass."""

    def _default_ids(self, positions: Array) -> Array:
        return positions

    def __iter__(self) -> Iterator[Loaded]:
        handed_out, position, drops_last = self._handed_out, 0, self._drops_last
        for batch in _without_worker_tracebacks(self._tapped(handed_out)):
            collated = type(batch) is _Collated
            raw, size, hashes, reordered = batch if collated else (batch, None, None, False)
            indices = handed_out.popleft() if handed_out else None
            size = size or (batches.count_samples(raw) if indices is None else len(indices))
            if drops_last and size < self.loader.batch_size:
                self.withheld += size
                continue
            if size == 0:
                continue
            numbered = indices is not None and isinstance(indices[0], int | np.integer)
            positions = np.array(indices) if numbered else np.arange(position, position + size)
            position += size
            if hashes is None and self.input_of is not None:
                hashes = _row_hashes(self.input_of(raw), size, batches.point_ends(raw))
            self.reordered |= reordered
            self.first = raw if self.first is None else self.first
            self.seen.append((_ids(raw, self._default_ids(positions)), positions, hashes))
            yield Loaded(raw, *self.seen[-1])
            if self._bar is not None:
                self._bar.update()
        if self._bar is not None:
            self._bar.close()

    def order_in_doubt(self) -> bool:
        """After the pass: whether the order of a stream's samples may not be the dataset's."""
        if not self.streamed or not self.seen:
            return False
        plain = isinstance(self.loader, Sequence | DataLoader | IterableDataset)
        ids, positions = (np.concatenate([seen[part] for seen in self.seen]) for part in (0, 1))
        shuffled = np.array_equal(np.sort(ids), positions) and not np.array_equal(ids, positions)
        return shuffled or not plain or getattr(self.loader, "num_workers", 0) > 1

    @property
    def _drops_last(self) -> bool:
        return self.streamed and self.batched and self.loader.drop_last

    def _tapped(self, handed_out: deque[Any]) -> Any:
        if self.dataset is None:
            return self.loader
        loader = copy.copy(self.loader)
        settings = vars(loader)  # a DataLoader refuses these as attributes once it is built
        settings.update(_iterator=None, persistent_workers=False, in_order=True)
        settings["pin_memory"] |= self._pin
        if not self.streamed and (self.batched or isinstance(loader.sampler, BatchSampler)):
            name = "batch_sampler" if self.batched else "sampler"
            settings[name] = _Tap(settings[name], handed_out)
        # A subclass with its own __iter__ may work on the batches, so they must stay as they are.
        if self.batched and type(loader).__iter__ is DataLoader.__iter__:
            settings["collate_fn"] = _Collate(loader.collate_fn, self.input_of)
        if self._drops_last:  # dropped here instead, where they can be counted
            settings["drop_last"] = False
            settings["batch_sampler"] = BatchSampler(loader.sampler, loader.batch_size, False)
        return loader

    @cached_property
    def indexed(self) -> bool:
        """Whether a sample that was seen can be read again."""
        if self.streamed or not self.batched or not self.seen:
            return False
        try:
            return self.dataset[int(self.seen[0][1][0])] is not None
        except Exception:  # it reads only whole batches, or has keys of its own
            return False

    def item(self, sample_id: Any) -> Any:
        """A sample that was seen, read again; None where the dataset has no index."""
        if not self.indexed:
            return None
        for ids, positions, _ in self.seen:
            if (ids == sample_id).any():
                return self.dataset[int(positions[ids == sample_id][0])]
        return None

    def audit(self, name: str = "") -> list[Check]:
        """After the pass: whether it held every sample of the dataset, once."""
        repeated = self._repeated() if self.seen else np.zeros(0)
        distinct = sum(len(seen[0]) for seen in self.seen) - len(repeated)
        return self._findings(name, distinct, self.size or distinct + self.withheld, repeated)

    def _findings(self, name: str, distinct: int, size: int, repeated: Array) -> list[Check]:
        the_loader = f"the {name} loader" if name else "the loader"
        if not distinct:
            raise InputError(
                f"{the_loader} gave no samples.\nCheck that the dataset is not empty, that a "
                "generator is not used up, and that drop_last does not drop the only batch."
            )
        checks = []
        if distinct < size:
            message = (
                f"{the_loader} gave {distinct:,} of the {size:,} samples of its dataset. Set "
                "drop_last=False and use no sampler; for a part of a dataset, use a Subset."
            )
            checks.append(Check("dropped-samples", message))
        if len(repeated):
            message = (
                f"{the_loader} gave {len(repeated):,} samples again ({listed(repeated)}); each "
                "was counted once. Use a sampler that neither pads nor draws with replacement."
            )
            checks.append(Check("repeated-samples", message))
        elif distinct > size:
            message = (
                f"{the_loader} gave {distinct:,} samples from a dataset of {size:,}, and all were "
                "counted. Split an iterable dataset among its workers, or set num_workers=0."
            )
            checks.append(Check("repeated-samples", message))
        if self.reordered:
            warn(
                f"the collate function of {the_loader} reorders its batch, so the ids of the "
                "saved predictions are not those of their samples. Sort inside the model."
            )
        return checks

    def _repeated(self) -> Array:
        ids, positions = (np.concatenate([seen[part] for seen in self.seen]) for part in (0, 1))
        if (ids[1:] > ids[:-1]).all():
            return ids[:0]
        order = np.argsort(ids, kind="stable")
        again = ids[order][1:] == ids[order][:-1]
        marks = positions
        if self.streamed:
            marks = np.concatenate([0 * p if h is None else h for _, p, h in self.seen])
        clash = again & (marks[order][1:] != marks[order][:-1])
        if clash.any():
            raise InputError(
                f"the id {ids[order][clash.argmax()]} stands for several samples.\nGive each an "
                "id of its own, or rename the field; pass a patient or a document as groups=."
            )
        return ids[order][1:][again]


def _without_worker_tracebacks(loader: Any) -> Iterator[Any]:
    try:
        yield from loader
    except InputError as error:  # torch puts a worker's traceback into the message
        if "in DataLoader worker" not in str(error):
            raise
        raise InputError(str(error).rpartition("InputError: ")[2].strip()) from None


def _length(dataset: Any) -> int | None:
    try:
        return len(dataset) if isinstance(dataset, Sized) else None
    except (TypeError, NotImplementedError):
        return None


def _ids(raw: Any, positions: Array) -> Array:
    field = batches.find(raw, [batches.ID_KEY])
    ids = positions if field is None else key_column(field, "the batch's id field")
    if len(ids) != len(positions):
        raise InputError(
            f"a batch of {len(positions):,} samples has {len(ids):,} ids.\nGive one a sample."
        )
    return ids


def _row_hashes(inputs: Any, size: int, ends: Array | None) -> Array:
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

"""One pass over a loader, knowing which samples each batch holds."""

import copy
import multiprocessing
import operator
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    IterableDataset,
    SequentialSampler,
    default_collate,
)

from honesteval.core import batches
from honesteval.core.arrays import Array, key_column
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.core.predictions.ids import find_repeats, is_rising
from honesteval.core.score import Check
from honesteval.engine.loading import object_batches, wrappers
from honesteval.engine.loading.input_hashes import (
    Collated,
    HashingCollate,
    InputOf,
    collate_reorders,
    hashes_of_batch,
    hashes_of_items,
)

_UNKNOWN = Collated(None, None)[1:]  # of a batch that we did not collate
_TRIED_BATCHES = 3  # on which a collate function behind a wrapper is seen to keep the order


class Loaded(NamedTuple):
    raw: Any
    ids: Array
    positions: Array  # in the dataset
    input_hashes: Array | None


@dataclass
class _Tap:
    """A batch sampler that notes what it hands out."""

    tapped: Any
    handed_out: deque[Any]

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("tapped"), name)  # loaders ask it for its sampler

    def __iter__(self) -> Iterator[Any]:
        for indices in self.tapped:
            self.handed_out.append(list(indices))
            yield indices

    def __len__(self) -> int:
        return len(self.tapped)


class LoaderPass:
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
        inner, self._wrapper = wrappers.inner_loader(loader), None
        if inner is not None and inner is not loader and wrappers.passes_batches_on(loader, inner):
            self._wrapper, loader = loader, inner
        self.loader, self.input_of, self._pin = loader, input_of, pin
        self.dataset: Any = loader.dataset if wrappers.is_data_loader(loader) else None
        self.streamed = self.dataset is None or isinstance(self.dataset, IterableDataset)
        self.batched = self.dataset is not None and loader.batch_sampler is not None
        self._by_item = self.batched or isinstance(getattr(loader, "sampler", None), BatchSampler)
        self.size = wrappers.length(self.dataset) if self._by_item else None
        # Any other iterable may still show a dataset, of which it should then give every sample.
        self.at_least = wrappers.shown_size(loader, inner) if self.dataset is None else 0
        drops_unseen = self.dataset is None and getattr(inner, "drop_last", False)
        self._may_have_dropped = drops_unseen and not self.at_least
        self.batch_sampler: Any = loader.batch_sampler if self.batched else None
        self._lost_track = False  # of which samples of an indexed dataset the batches hold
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
            is_collated = type(batch) is Collated
            raw, size, hashes, reordered, doubts = batch if is_collated else (batch, *_UNKNOWN)
            for check in doubts:
                doubt(check.code, check.message)
            indices = handed_out.popleft() if handed_out else None
            if self._wrapper is not None and not self._keeps_track(raw, indices):
                indices = None
            size = size or (batches.count_samples(raw) if indices is None else len(indices))
            if drops_last and size < self.loader.batch_size:
                self.withheld += size
                continue
            if size == 0:
                continue
            positions = _as_positions(indices)
            if positions is None:
                self._lost_track |= self._by_item and not self.streamed
                positions = np.arange(position, position + size)
                position += size
            else:
                # Should a later batch not be placed, its numbers must be new ones.
                position = max(position, int(positions.max()) + 1)
                if hashes is None and len(self.seen) < _TRIED_BATCHES and self._has_own_collate:
                    reordered = collate_reorders(self.loader, positions)
            if hashes is None and self.input_of is not None:
                hashes = _input_hashes(raw, size, self.input_of)
            self.reordered |= reordered
            self.first = raw if self.first is None else self.first
            self.seen.append((_ids(raw, self._default_ids(positions)), positions, hashes))
            yield Loaded(raw, *self.seen[-1])
            if self._bar is not None:
                self._bar.update()
        if self._bar is not None:
            self._bar.close()

    def _keeps_track(self, raw: Any, indices: list[Any] | None) -> bool:
        """Once a wrapper has added or left out samples, they are numbered as they come."""
        self._lost_track |= indices is None or len(indices) != batches.count_samples(raw)
        return not self._lost_track

    def order_in_doubt(self) -> bool:
        """After the pass: whether the samples' positions may not be those in the dataset."""
        if not self.seen:
            return False
        if self._lost_track:
            return True
        if self._wrapper is not None:
            return not wrappers.keeps_order(self._wrapper)
        if not self.streamed:
            # With batch_size=None an item is a batch, so its index does not place its samples.
            return not self._by_item and not isinstance(self.loader.sampler, SequentialSampler)
        plain = isinstance(self.loader, Sequence | DataLoader | IterableDataset)
        ids = np.concatenate([own for own, _, _ in self.seen])
        return not is_rising(ids) or not plain or getattr(self.loader, "num_workers", 0) > 1

    @property
    def _has_own_collate(self) -> bool:
        hashes_inputs = self.input_of is not None  # `evaluate` saves no ids, and needs no order
        return hashes_inputs and self.batched and self.loader.collate_fn is not default_collate

    @property
    def _drops_last(self) -> bool:
        return self.streamed and self.batched and self.loader.drop_last

    def _tapped(self, handed_out: deque[Any]) -> Any:
        if self.dataset is None:
            return self.loader
        loader = self.loader
        settings: dict[str, Any] = {
            "_iterator": None,
            "persistent_workers": False,
            "in_order": True,
        }
        if self.batched and not self.streamed:
            settings["batch_sampler"] = _Tap(self.batch_sampler, handed_out)
        elif self._by_item and not self.streamed:
            settings["sampler"] = _Tap(loader.sampler, handed_out)
        if self._wrapper is not None:
            return wrappers.batches_through(self._wrapper, loader, settings)
        if self._pin and _has_forked_workers(loader):
            settings["pin_memory"] = True
        # A subclass with its own __iter__ may work on the batches, so they must stay as they are.
        if self.batched and type(loader).__iter__ is DataLoader.__iter__:
            settings["collate_fn"] = HashingCollate(loader.collate_fn, self.input_of)
        if self._drops_last:  # dropped here instead, where they can be counted
            settings["drop_last"] = False
            settings["batch_sampler"] = BatchSampler(loader.sampler, loader.batch_size, False)
        loader = copy.copy(loader)
        vars(loader).update(settings)  # a DataLoader refuses these as attributes once it is built
        return loader

    @cached_property
    def indexed(self) -> bool:
        """Whether a sample that was seen can be read again."""
        # A wrapper may change its batches, which the dataset's items would not show.
        if self.streamed or not self.batched or not self.seen or self._wrapper is not None:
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
        size = self.size or max(distinct + self.withheld, self.at_least)
        if self._lost_track:  # a wrapper may make several samples of one item
            size = max(size, distinct)
        return self._findings(name, distinct, size, repeated)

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
        if self._may_have_dropped:
            doubt(
                "unchecked",
                f"{the_loader} wraps a stream with drop_last=True, so the samples of a last, short "
                "batch may be missing unseen. Set drop_last=False.",
            )
        if self.reordered:
            doubt(
                "sample-order",
                f"the collate function of {the_loader} reorders its batch, so the ids of the "
                "saved predictions are not those of their samples. Sort inside the model.",
            )
        return checks

    def _repeated(self) -> Array:
        ids = np.concatenate([own for own, _, _ in self.seen])
        if is_rising(ids):
            return ids[:0]
        if self.streamed:  # a stream's positions never repeat, so its inputs must tell
            content = np.concatenate([0 * p if h is None else h for _, p, h in self.seen])
        else:
            content = np.concatenate([positions for _, positions, _ in self.seen])
        return np.sort(ids[find_repeats(ids, content)])


def _input_hashes(raw: Any, size: int, input_of: InputOf) -> Array:
    if object_batches.count_pictures(raw) == size:
        items = [object_batches.rows_of(raw, row) for row in range(size)]
        return hashes_of_items(items, input_of)
    return hashes_of_batch(input_of(raw), size, batches.point_ends(raw))


def _as_positions(indices: list[Any] | None) -> Array | None:
    """A sampler may give ints, NumPy's or tensors; or keys of its own, which place no sample."""
    try:
        return None if indices is None else np.array(list(map(operator.index, indices)))
    except TypeError:
        return None


def _has_forked_workers(loader: DataLoader[Any]) -> bool:
    """Only then is pinning both safe and a gain: such workers cannot give tensors on a GPU, which
    cannot be pinned, and a thread pins while the model runs.
    """
    if loader.num_workers == 0:
        return False
    return (loader.multiprocessing_context or multiprocessing).get_start_method() == "fork"


def _without_worker_tracebacks(loader: Any) -> Iterator[Any]:
    try:
        yield from loader
    except InputError as error:  # torch puts a worker's traceback into the message
        if "in DataLoader worker" not in str(error):
            raise
        raise InputError(str(error).rpartition("InputError: ")[2].strip()) from None


def _ids(raw: Any, positions: Array) -> Array:
    field = batches.find(raw, [batches.ID_KEY])
    field = object_batches.ids_of_pictures(raw) if field is None else field
    if field is None:
        return positions
    ids = key_column(field, "the batch's id field")
    if len(ids) != len(positions):
        raise InputError(
            f"a batch of {len(positions):,} samples has {len(ids):,} ids.\nGive one a sample."
        )
    return ids

"""Which samples of a loader are this rank's, and what they are called among all ranks."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils import data

from honesteval._utils.seeding import reseed
from honesteval.core.arrays import Array
from honesteval.core.errors import InputError
from honesteval.core.predictions.hashing import content_hash
from honesteval.core.score import Check
from honesteval.engine.distributed import Ranks
from honesteval.engine.loading.input_hashes import InputOf, input_of
from honesteval.engine.loading.loader_pass import Loaded, LoaderPass


def pass_over(ranks: Ranks, loader: Any, hashed: InputOf | None, pin: bool = False) -> LoaderPass:
    if ranks.many:
        return RankPass(ranks, loader, hashed or input_of, pin)
    return LoaderPass(loader, hashed, pin)


class RankPass(LoaderPass):
    """Data that every rank has whole is divided here; data that the user divided is left so."""

    def __init__(self, ranks: Ranks, loader: Any, hashed: InputOf, pin: bool) -> None:
        ranks.each(lambda: LoaderPass.__init__(self, loader, hashed, pin))
        self._ranks = ranks
        self._stream = 0  # a running hash of all that a stream gave
        self._parent: Array | None = None
        self._batches: Iterator[Any] | None = None
        self._whole = False

    def start(self) -> None:
        """Find out together whether all ranks have the same data."""
        reseed(0)  # so that random augmentation does not make the same data look different
        views = self._ranks.each(self._view)
        self._whole = len({view for view, _ in views}) == 1
        if self.streamed:
            self.size = self.size if self._whole else None
        elif self._whole and self.batched and _covers_all(self.loader):
            own = range(self._ranks.rank, len(self.dataset), self._ranks.size)
            self.batch_sampler = data.BatchSampler(
                own, self.loader.batch_size, self.loader.drop_last
            )
        elif not self._whole and len({parent for _, parent in views} | {None}) == 2:
            subset = all(parent is not None for _, parent in views)
            self._parent = np.asarray(self.dataset.indices, dtype=np.int64) if subset else None

    def _view(self) -> tuple[Any, Any]:
        """A mark of this rank's data, and of the dataset that it is a Subset of."""
        if isinstance(self.loader, Sequence):
            return content_hash(list(self.loader)), None
        if self.streamed:
            batches = iter(super()._tapped(self._handed_out))
            first = list(itertools.islice(batches, 1))
            self._batches = itertools.chain(first, batches)
            return content_hash(first), None
        if isinstance(self.loader.sampler, data.DistributedSampler):
            return len(self.dataset), None
        if isinstance(self.dataset, data.Subset):
            parent = _mark(self.dataset.dataset)
            return (parent, content_hash(np.asarray(self.dataset.indices))), parent
        return _mark(self.dataset), None

    def _tapped(self, handed_out: Any) -> Any:
        return super()._tapped(handed_out) if self._batches is None else self._batches

    def _default_ids(self, positions: Array) -> Array:
        if self._whole:
            return positions
        if self._parent is not None:
            return self._parent[positions]
        return positions * self._ranks.size + self._ranks.rank

    def __iter__(self) -> Iterator[Loaded]:
        for number, loaded in enumerate(super().__iter__()):
            if self._whole and self.streamed:
                self._stream = content_hash([np.uint64(self._stream), loaded.input_hashes])
                if number % self._ranks.size != self._ranks.rank:
                    continue
            yield loaded

    def audit(self, name: str = "") -> list[Check]:
        states = self._ranks.gather((self.seen, self.size, self.withheld, self._stream))
        if len({state[3] for state in states}) > 1:
            raise InputError(
                "the ranks' streams begin alike and then differ.\n"
                "Give every rank the same stream, or each a part of its own."
            )
        if self._whole and self.streamed:
            return super().audit(name)
        self._ranks.each(lambda: self._repeated() if self.seen else None)
        ids = [seen[0] for state in states for seen in state[0]]
        # Repeats between ranks are a sampler's padding, and need no warning.
        distinct = len(np.unique(np.concatenate(ids))) if ids else 0
        size = self.size if self._whole else None
        if size is None:
            given = sum(map(len, ids))
            wanted = sum(state[1] or sum(len(seen[0]) for seen in state[0]) for state in states)
            size = distinct + max(wanted - given, 0) + sum(state[2] for state in states)
        return self._findings(name, distinct, max(size, self.at_least), np.zeros(0))


def _mark(dataset: Any) -> tuple[int, int]:
    size = len(dataset)
    spread = np.unique(np.linspace(0, size - 1, min(size, 8)).astype(int)).tolist()
    return size, content_hash([dataset[position] for position in spread])


def _covers_all(loader: data.DataLoader[Any]) -> bool:
    sampler = loader.sampler
    drawn = isinstance(sampler, data.RandomSampler) and not sampler.replacement
    plain = drawn or isinstance(sampler, data.SequentialSampler | data.DistributedSampler)
    whole = isinstance(sampler, data.DistributedSampler) or len(sampler) == len(loader.dataset)  # type: ignore[arg-type]
    return loader.batch_size is not None and plain and whole

"""What an accumulator knows of its samples so far, by which it holds each batch to the others."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, key_column, to_numpy
from honesteval.core.errors import InputError, listed
from honesteval.core.predictions.ids import ID_REMEDY, refuse_repeats
from honesteval.core.predictions.store import METADATA, TEST, Predictions
from honesteval.core.weights import SAMPLE_WEIGHT
from honesteval.engine.loading.sample_columns import (
    batch_columns,
    refuse_many_slices,
    refuse_no_weight,
)


@dataclass
class SampleLedger:
    count: int = 0
    given: frozenset[str] = frozenset()  # the columns that each batch came with
    ids: set[str] = field(default_factory=set)  # as text, where they were given
    slices: dict[str, set[Any]] = field(default_factory=dict)  # of each metadata column

    @property
    def has_ids(self) -> bool:
        return "ids" in self.given

    def next_batch(
        self, n: int, ids: Any, groups: Any, metadata: Any, weights: Any
    ) -> tuple[Fields, "SampleLedger"]:
        """Its ids and columns, if they fit the earlier ones; and what to `absorb` once it is in."""
        columns = batch_columns(groups, metadata, weights)
        # Whether 1.0 is spelt "1" depends on the rest of its column, which is still to come.
        raw = {} if metadata is None else {METADATA + str(k): v for k, v in metadata.items()}
        for name, values in {**raw, "groups": groups}.items():
            if values is not None and (array := to_numpy(values)).dtype.kind == "f":
                columns[name] = array.reshape(-1)
        if ids is not None:
            columns = {"ids": key_column(ids, "ids"), **columns}
            refuse_repeats(columns["ids"])
        entry = _of_batch(n, columns)
        self.refuse_unlike(entry)
        if ids is None:
            columns = {"ids": self.count + np.arange(n), **columns}
        return columns, entry

    def refuse_unlike(self, other: "SampleLedger", repeats_allowed: bool = False) -> None:
        if self.count and other.count and (differ := self.given ^ other.given):
            raise InputError(
                f"some batches came with {listed(sorted(differ))}, and others without.\n"
                "Give every update the same arguments."
            )
        if not repeats_allowed and (again := other.ids & self.ids):
            raise InputError(
                f"the id {min(again)} was added before.\n{ID_REMEDY} Between epochs, call reset."
            )
        for name, values in other.slices.items():
            refuse_many_slices(name, len(values | self.slices.get(name, set())))

    def absorb(self, other: "SampleLedger") -> None:
        self.given = self.given if self.count else other.given
        self.count += other.count
        self.ids |= other.ids
        for name, values in other.slices.items():
            self.slices.setdefault(name, set()).update(values)


def _of_batch(n: int, columns: Fields) -> SampleLedger:
    ids = set(map(str, columns["ids"].tolist())) if "ids" in columns else set()
    slices = {name: set(columns[name].tolist()) for name in columns if name.startswith(METADATA)}
    return SampleLedger(n, frozenset(columns), ids, slices)


def with_whole_columns(saved: Predictions) -> Predictions:
    """Groups and metadata as `score` would read them, now that all their values are known."""
    shards: list[Fields] = saved.sets[TEST]
    ends = np.cumsum([len(shard["ids"]) for shard in shards])[:-1]

    def joined(name: str) -> Array:
        return np.concatenate([shard[name] for shard in shards])

    if SAMPLE_WEIGHT in shards[0]:
        refuse_no_weight(joined(SAMPLE_WEIGHT))
    names = [name for name in shards[0] if name == "groups" or name.startswith(METADATA)]
    parts = {name: np.split(key_column(joined(name), name), ends) for name in names}
    saved.sets[TEST] = [
        {**shard, **{name: parts[name][place] for name in names}}
        for place, shard in enumerate(shards)
    ]
    return saved

"""From batches to saved predictions, for `Evaluator`, the hooks, `score` and `Accumulator`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, copied, ragged, to_numpy
from honesteval.core.batches import Entry, copy_leaves, leaves
from honesteval.core.doubts import take_doubts
from honesteval.core.errors import InputError
from honesteval.core.options import to_spec
from honesteval.core.predictions.store import PREVIEW, TEST, Predictions
from honesteval.core.reading import Batch, Reading, Undecided
from honesteval.core.task import Task

_MOST_WAITING = 256 << 20  # bytes of batches that are put aside


@dataclass(slots=True)
class Unread:
    """A batch, and how to get its fields: `read(*arguments, batch)`."""

    batch: Batch
    columns: Fields  # what is known of its samples: ids, groups, weights, metadata
    read: Callable[..., Mapping[str, Any]]
    arguments: tuple[Any, ...] = ()
    mark: int = 0  # by which a resumed run knows it


def reading_for(
    task: Task | type[Task], output_key: Entry | None = None, target_key: Entry | None = None
) -> Reading:
    return Reading(output_key, target_key, task.target_keys, task.integer_targets)


class Collector:
    """Takes each batch through the task's `read` and `measure_on_device`, under one `Reading`."""

    def __init__(self, task: Task, reading: Reading, previews: bool = True) -> None:
        self.task, self.reading, self._previews = task, reading, previews
        self.waiting: list[Unread] = []
        self._waiting_bytes = 0
        self.save_to(Predictions())

    def save_to(self, saved: Predictions) -> None:
        """If they are those of a run that is resumed, what it had settled holds on."""
        self.saved = saved
        self.reading.absorb(saved.facts.get("reading", {}))
        saved.facts["task"] = to_spec(self.task)
        self.record_reading()

    def keep_doubts(self) -> None:
        """Those that were raised on the way here stay with the run."""
        for check in take_doubts():
            self.reading.doubt(check)

    def record_reading(self) -> None:
        self.keep_doubts()
        self.saved.facts["reading"] = self.reading.to_json()

    def add(self, unread: Unread) -> None:
        """Measure a batch, and save it in the set that its role names."""
        if (fields := self.measure(unread)) is not None:
            self.saved.add(unread.batch.role, fields)

    def add_waiting(self) -> None:
        for unread, fields in self.measure_waiting():
            self.saved.add(unread.batch.role, fields)

    def measure(self, unread: Unread) -> Fields | None:
        """The fields to save. None for a batch that fits two readings: it waits for the others."""
        self.reading.may_wait = self._waiting_bytes < _MOST_WAITING
        try:
            return self._fields(unread)
        except Undecided:
            self.put_aside(unread)
            return None

    def measure_again(self, batch: Batch, read: Callable[[Batch], Mapping[str, Any]]) -> Fields:
        """A batch that is saved already, to compare with what was saved."""
        self.reading.may_wait = False
        own = replace(batch, raw=copy_leaves(batch.raw))  # a model may change its input in place
        return copied(self._fields(Unread(own, {}, read)))

    def put_aside(self, unread: Unread) -> None:
        raw, arguments = copy_leaves((unread.batch.raw, unread.arguments))  # buffers are reused
        batch = replace(unread.batch, raw=raw, reading=self.reading)
        columns = copied(unread.columns)
        self.waiting.append(replace(unread, batch=batch, columns=columns, arguments=arguments))
        self._waiting_bytes += sum(getattr(leaf, "nbytes", 0) for leaf in leaves([raw, arguments]))

    def measure_waiting(self) -> Iterator[tuple[Unread, Fields]]:
        """The batches that waited. What no other has settled gets its default, and a check."""
        self.reading.may_wait, self._waiting_bytes = False, 0
        while self.waiting:
            unread = self.waiting.pop(0)
            yield unread, self._fields(unread)

    def finish(self) -> Predictions:
        """All that was added, whole."""
        self.add_waiting()
        self.record_reading()
        self.saved.close()
        return self.saved

    def copy(self) -> "Collector":
        """One that can go on by itself. They share their shards, which are never changed."""
        twin = Collector(self.task, reading_for(self.task), self._previews)
        twin.absorb(self)
        return twin

    def absorb(self, other: "Collector", offset: int = 0) -> None:
        """Add another's test set, held in memory, with `offset` added to its ids."""

        def renumbered(fields: Fields) -> Fields:
            return {**fields, "ids": fields["ids"] + offset} if offset else fields

        self.reading.absorb(other.reading.to_json())
        other.saved.flush()
        for shard in other.saved.sets.get(TEST, ()):
            self.saved.share(TEST, renumbered(shard))
        for unread in other.waiting:
            columns = renumbered(unread.columns)
            batch = replace(unread.batch, ids=columns["ids"])
            self.put_aside(replace(unread, batch=batch, columns=columns))

    def _fields(self, unread: Unread) -> Fields:
        batch = unread.batch
        measured = self.task.measure_on_device(unread.read(*unread.arguments, batch), batch)
        fields, n = dict(unread.columns), len(batch.ids)
        for name, column in measured.items():
            if self._previews or not name.startswith(PREVIEW):
                fields[name] = column = column if type(column) is np.ndarray else _on_host(column)
                if column.shape[:1] != (n,):
                    raise InputError(
                        f"{name} has shape {column.shape} in a batch of {n:,} samples.\nGive one "
                        f"row a sample; if you did, the {self.task.name} task misreads them."
                    )
        return fields


def _on_host(column: Any) -> Array:
    """A tensor, or a list with an array for each unit, which may differ in size."""
    if isinstance(column, list | tuple) and all(getattr(item, "ndim", 0) for item in column):
        return ragged(map(to_numpy, column))
    return to_numpy(column)

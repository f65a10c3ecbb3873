"""The model's one pass over a set, streamed into saved predictions."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from honesteval.core.arrays import Fields, copied, size_in_bytes, take
from honesteval.core.batches import Batch, Step, count_samples, split
from honesteval.core.errors import InputError, warn
from honesteval.core.hashing import batch_seed, content_hash
from honesteval.core.result import Check
from honesteval.core.seeding import reseed, torch_generators
from honesteval.core.store import SHARD_BYTES, TEST, Predictions, identity_columns
from honesteval.core.task import Task
from honesteval.engine.columns import refuse_other_length
from honesteval.engine.ranks import Ranks
from honesteval.engine.reading import Loaded, Reading
from honesteval.engine.resuming import Done

_ROUND_SECONDS = 1.0  # how long ranks work between exchanges
Piece = tuple[int, Fields]  # a batch's mark, and its fields


@dataclass
class Loop:
    task: Task
    model: Any
    step: Step
    saved: Predictions
    seed: int
    ranks: Ranks
    progress: bool = False
    ids_only: bool = False  # for ranks that leave the saving to the first
    checks: list[Check] = field(default_factory=list)

    def run(self, name: str, reading: Reading, columns: Fields) -> None:
        """Add a set. One that the task takes no predictions on leaves its ids and hashes."""
        reading.start()
        if reading.size is not None:
            self.ranks.each(lambda: refuse_other_length(columns, reading.size or 0))
        done = self.ranks.on_first(lambda: Done(self.saved, name))
        reseed(self.seed)
        with _progress_bar(name, reading.size, self.progress and self.ranks.is_first) as advance:
            for mark, fields in self._pooled(self._pieces(name, reading, columns, done)):
                self.saved.notes.setdefault("batches", {}).setdefault(name, []).append(mark)
                self.saved.add(name, identity_columns(fields) if self.ids_only else fields)
                advance(len(fields["ids"]))
        done.refuse_unmet(set().union(*self.ranks.gather(done.met)))
        self.checks += reading.audit("" if name == TEST else name)
        if reading.size is None:
            count = sum(len(seen[0]) for seen in reading.seen)
            self.ranks.each(lambda: refuse_other_length(columns, count))
        if columns and reading.order_in_doubt():
            warn(
                f"groups and metadata were matched to the {name} samples in the order that they "
                "came, which is wrong if they were shuffled or read by several workers. Give a "
                "DataLoader over a dataset with an index, without a wrapper."
            )
        self.ranks.each(self.saved.flush)

    def _pieces(self, name: str, reading: Reading, columns: Fields, done: Done) -> Iterator[Piece]:
        role = name.partition("/")[0]
        for loaded in reading:
            fields = {"ids": loaded.ids, **_columns_of(loaded, columns, reading)}
            if loaded.input_hashes is not None:
                fields["input_hashes"] = loaded.input_hashes
            resumable = self.saved.folder is not None or self.ids_only
            mark = content_hash([fields, split(loaded.raw)[1]]) if resumable else 0
            if not done.holds(mark, loaded.ids):
                if role == TEST or role in self.task.roles:
                    fields |= self._predict(Batch(loaded.raw, loaded.ids, role, self.seed))
                yield mark, fields

    def _pooled(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """All ranks' pieces, exchanged in rounds, so that no folder need be shared."""
        if not self.ranks.many:
            yield from pieces
            return

        def work_a_round() -> list[Piece]:
            made, size, deadline = [], 0, time.monotonic() + _ROUND_SECONDS
            for mark, fields in pieces:
                made.append((mark, copied(fields)))
                size += size_in_bytes(fields)
                if size > SHARD_BYTES / self.ranks.size or time.monotonic() > deadline:
                    break
            return made

        while any(rounds := self.ranks.each(work_a_round)):
            yield from (piece for made in rounds for piece in made)

    def _predict(self, batch: Batch) -> Fields:
        # By the batch and not by its turn, so that a resumed run draws the same dropout masks.
        for generator in torch_generators():
            generator.manual_seed(batch_seed(batch.ids, self.seed))
        try:
            return self.task.predict(self.model, batch, self.step)
        except InputError as error:
            if batch.role != TEST:
                raise InputError(f"in the {batch.role} set, {error}") from error
            if _size_or(batch.raw, len(batch.ids)) < len(batch.ids):
                raise InputError(
                    f"a batch of {len(batch.ids):,} samples holds {count_samples(batch.raw):,} "
                    "after collation.\nUse a collate function that drops none; leave bad "
                    "samples out with a Subset."
                ) from error
            raise


def _size_or(raw: Any, default: int) -> int:
    try:
        return count_samples(raw)
    except InputError:
        return default


def _columns_of(loaded: Loaded, columns: Fields, reading: Reading) -> Fields:
    if columns and reading.reordered:
        raise InputError(
            "the collate function reorders its batch, so groups and metadata cannot be matched "
            "to their samples.\nKeep the order, and sort inside the model."
        )
    needed = int(loaded.positions.max()) + 1 if columns else 0
    refuse_other_length({k: v for k, v in columns.items() if len(v) < needed}, needed, " or more")
    return take(columns, loaded.positions)


@contextmanager
def _progress_bar(name: str, total: int | None, shown: bool) -> Iterator[Any]:
    if not shown:
        yield lambda count: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=(console := Console(stderr=True)),
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        line = bar.add_task("evaluating" if name == TEST else name, total=total)
        yield lambda count: bar.advance(line, count)

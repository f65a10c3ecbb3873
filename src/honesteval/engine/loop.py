"""The model's one pass over a set, streamed into saved predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from honesteval.core.arrays import Fields, take
from honesteval.core.batches import Batch, Step, count_samples
from honesteval.core.errors import InputError
from honesteval.core.result import Check
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Task
from honesteval.engine.columns import refuse_other_length
from honesteval.engine.reading import Loaded, Reading
from honesteval.engine.state import reseed


@dataclass
class Loop:
    task: Task
    model: Any
    step: Step
    saved: Predictions
    seed: int
    progress: bool = False
    checks: list[Check] = field(default_factory=list)

    def run(self, name: str, reading: Reading, columns: Fields) -> None:
        """Add a set. One that the task takes no predictions on leaves its ids and hashes."""
        role = name.partition("/")[0]
        reseed(self.seed)
        if reading.size is not None:
            refuse_other_length(columns, reading.size)
        with _progress_bar(name, reading.size, self.progress) as advance:
            for loaded in reading:
                fields = {"ids": loaded.ids, **_columns_of(loaded, columns, reading)}
                if loaded.input_hashes is not None:
                    fields["input_hashes"] = loaded.input_hashes
                if role == TEST or role in self.task.roles:
                    fields |= self._predict(Batch(loaded.raw, loaded.ids, role, self.seed))
                self.saved.add(name, fields)
                advance(len(loaded.ids))
        self.saved.flush()
        self.checks += reading.audit("" if name == TEST else name)
        if reading.size is None:
            refuse_other_length(columns, sum(len(seen[0]) for seen in reading.seen))

    def _predict(self, batch: Batch) -> Fields:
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

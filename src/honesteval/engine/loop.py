"""The model's one pass over each set, streamed into saved predictions."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import torch

from honesteval._utils.progress import progress_bar
from honesteval._utils.seeding import reseed, torch_generators
from honesteval.core.arrays import Fields, copied, size_in_bytes, take
from honesteval.core.batches import Step, count_samples, find, split
from honesteval.core.doubts import collecting_doubts, doubt
from honesteval.core.errors import InputError
from honesteval.core.predictions.hashing import UNREADABLE, batch_seed, content_hash
from honesteval.core.predictions.overlap import refuse_fitting_on_scored
from honesteval.core.predictions.store import SHARD_BYTES, TEST, Predictions, identity_columns
from honesteval.core.reading import Batch
from honesteval.core.score import Check
from honesteval.core.task import TEXT_KINDS
from honesteval.core.weights import SAMPLE_WEIGHT
from honesteval.engine.collector import Collector, Unread, reading_for
from honesteval.engine.distributed import Ranks
from honesteval.engine.loading.further_sets import (
    differs_by_collation,
    doubt_inherited_groups,
    inherited_groups,
)
from honesteval.engine.loading.input_hashes import input_of, input_of_several
from honesteval.engine.loading.loader_pass import Loaded, LoaderPass
from honesteval.engine.loading.object_batches import doubt_lost_crowds
from honesteval.engine.loading.rank_split import pass_over
from honesteval.engine.loading.sample_columns import refuse_other_length
from honesteval.engine.loading.token_batches import padded_on_right
from honesteval.engine.model import forward
from honesteval.engine.model.eval_mode import eval_mode
from honesteval.engine.model.precision import is_narrow
from honesteval.engine.settings import Settings
from honesteval.runs.resume import SavedBatches

_ROUND_SECONDS = 1.0  # how long ranks work between exchanges
Piece = tuple[int, Fields]  # a batch's mark, and its fields


@contextmanager
def running(settings: Settings, model: Any, loaders: Mapping[str, Any]) -> Iterator["Loop"]:
    """A loop over the loaders, with the model in eval mode on its device until the block ends."""
    model, ranks = forward.unwrapped(model), Ranks(settings.distributed)
    option = settings.plan.task.ensemble_option
    gives_members = hasattr(model, "_gives_members") and settings.step is None
    if gives_members and option and not getattr(settings.plan.task, option):
        raise InputError(f"the model answers with several members.\nGive the task {option}=True.")
    with (
        collecting_doubts(),
        forward.moved_to(model, settings.device) as device,
        eval_mode(model, loaders.values()),
        ranks.same_buffers(model),
    ):
        yield Loop(settings, model, device, loaders, ranks)


class Loop:
    def __init__(
        self,
        settings: Settings,
        model: Any,
        device: torch.device | None,
        loaders: Mapping[str, Any],
        ranks: Ranks,
    ) -> None:
        self.settings, self.model, self.device, self.ranks = settings, model, device, ranks
        self.task, self._seed = settings.plan.task, settings.plan.seed
        reading = reading_for(self.task, settings.output_key, settings.target_key)
        self.collector = Collector(self.task, reading, settings.previews)
        hashed = input_of_several if settings.step is not None else input_of
        if settings.target_key is not None:
            hashed = partial(input_of, target_key=settings.target_key)
        pin = device is not None and device.type == "cuda"
        self.passes = {name: pass_over(ranks, own, hashed, pin) for name, own in loaders.items()}
        self.ids_only = False  # for ranks that leave the saving to the first

    @property
    def saved(self) -> Predictions:
        return self.collector.saved

    def step_for(self, name: str) -> Step:
        """What runs the model on a batch of this set."""
        settings, reading = self.settings, self.collector.reading
        return forward.make_step(
            self.model, self.device, settings.step, settings.precision, reading, name
        )

    def arranged(self, raw: Any) -> Any:
        """A batch as the model gets it. A user's `step` may count on its own padding."""
        is_text = self.task.target_kind in TEXT_KINDS
        return padded_on_right(raw) if is_text and self.settings.step is None else raw

    def predict(self, columns: Fields, further: Mapping[str, Fields] | None = None) -> None:
        """Run every set. `columns` are the test set's groups, weights and metadata, and `further`
        has those of other sets, by name.
        """
        checks: list[Check] = []
        given = {**(further or {}), TEST: columns}
        for name, loader_pass in self.passes.items():
            if name in given:
                checks += self._run(name, loader_pass, given[name])
            else:
                checks += self._run(name, loader_pass, inherited_groups(name, loader_pass, columns))
                if "groups" in columns and name.startswith("shift") and not self.ids_only:
                    doubt_inherited_groups(name, self.saved)
            if name.partition("/")[0] in (TEST, "shift") and "calibration" in self.passes:
                fitted, scored = self.saved.identity("calibration"), self.saved.identity(name)
                refuse_fitting_on_scored(fitted, scored, ("calibration", name))
        self.saved.facts["checks"] = [asdict(check) for check in checks]
        test = self.passes[TEST]
        changed = [name for name, own in self.passes.items() if differs_by_collation(own, test)]
        if changed:
            self.saved.facts["changed_by_collation"] = changed
        _doubt_test_set(test, columns)
        doubt_lost_crowds(test.dataset, test.first)
        self._agree_on_reading()

    def _run(self, name: str, loader_pass: LoaderPass, columns: Fields) -> list[Check]:
        """Add a set. One that the task takes no predictions on leaves its ids and hashes."""
        loader_pass.start()
        if loader_pass.size is not None:
            self.ranks.each(lambda: refuse_other_length(columns, loader_pass.size or 0))
        done = self.ranks.on_first(lambda: SavedBatches(self.saved, name))
        reseed(self._seed)
        shown = self.settings.progress and self.ranks.is_first
        with progress_bar(
            "evaluating" if name == TEST else name, loader_pass.size, shown
        ) as advance:
            self._save(name, self._pieces(name, loader_pass, columns, done), advance)
            self._agree_on_reading()
            waited = ((unread.mark, fields) for unread, fields in self.collector.measure_waiting())
            self._save(name, waited, advance)
            self._agree_on_reading()
        done.refuse_unmet(set().union(*self.ranks.gather(done.met)))
        checks = loader_pass.audit("" if name == TEST else name)
        if loader_pass.size is None:
            count = sum(len(ids) for ids, _, _ in loader_pass.seen)
            self.ranks.each(lambda: refuse_other_length(columns, count))
        if columns and loader_pass.order_in_doubt():
            doubt(
                "sample-order",
                f"groups, weights and metadata were matched to the {name} samples in the order "
                "that they came, which is wrong if they were shuffled or read by several workers. "
                "Give a DataLoader with a batch_size over a dataset with an index, and no wrapper.",
            )
        self.ranks.each(self.saved.flush)
        return checks

    def _save(self, name: str, pieces: Iterator[Piece], advance: Callable[[int], Any]) -> None:
        for mark, fields in self._pooled(pieces):
            if self.saved.notes:  # the run can be resumed, from what is on disk at any time
                self.saved.notes.setdefault("batches", {}).setdefault(name, []).append(mark)
                self.collector.record_reading()
            self.saved.add(name, identity_columns(fields) if self.ids_only else fields)
            advance(len(fields["ids"]))

    def _agree_on_reading(self) -> None:
        reading = self.collector.reading
        self.collector.keep_doubts()
        for theirs in self.ranks.gather(reading.to_json()):
            reading.absorb(theirs)
        self.collector.record_reading()

    def _pieces(
        self, name: str, loader_pass: LoaderPass, columns: Fields, done: SavedBatches
    ) -> Iterator[Piece]:
        role = name.partition("/")[0]
        predicts = role == TEST or role in self.task.roles
        predict = partial(self._predict, self.step_for(name))
        resumable = self.saved.folder is not None or self.ids_only
        for loaded in loader_pass:
            known = {"ids": loaded.ids}
            if columns:
                known |= _columns_of(loaded, columns, loader_pass)
            if loaded.input_hashes is not None:
                known["input_hashes"] = loaded.input_hashes
            batch = Batch(
                self.arranged(loaded.raw), loaded.ids, role, self._seed, self.collector.reading
            )
            mark = 0
            if resumable:
                mark = content_hash([known, split(loaded.raw, self.settings.target_key)[1]])
                if done.holds(mark, loaded.ids):
                    if predicts and done.can_compare(loaded.ids):
                        again = partial(self.collector.measure_again, batch, predict)
                        half = is_narrow(self.model, self.settings.precision)
                        done.refuse_other_answers(loaded.ids, again, half)
                    continue
            if not predicts:
                yield mark, known
                continue
            try:
                fields = self.collector.measure(Unread(batch, known, predict, mark=mark))
            except InputError as error:
                raise _explained(error, batch) from error.__cause__
            if fields is not None:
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

    def _predict(self, step: Step, batch: Batch) -> Mapping[str, Any]:
        # By the batch and not by its turn, so that a resumed run draws the same dropout masks.
        seed = batch_seed(batch.ids, self._seed)
        for generator in torch_generators():
            generator.manual_seed(seed)
        return self.task.predict(self.model, batch, step)


def _doubt_test_set(test: LoaderPass, columns: Fields) -> None:
    if SAMPLE_WEIGHT not in columns and find(test.first, [SAMPLE_WEIGHT]) is not None:
        doubt(
            "unweighted-samples",
            "the batches have a field 'sample_weight' that was not used, so every sample "
            "counts alike. To use the weights, give them as sample_weight, in dataset order.",
        )
    if any(np.any(hashes == UNREADABLE) for _, _, hashes in test.seen):
        doubt(
            "unchecked",
            "some inputs are objects whose content cannot be hashed, so the fingerprint "
            "covers only their labels, and no overlap can be found. Give arrays or text.",
        )


def _explained(error: InputError, batch: Batch) -> InputError:
    """A task's refusal, with what the loop knows of its cause."""
    if batch.role != TEST:
        return InputError(f"in the {batch.role} set, {error}")
    if _size_or(batch.raw, len(batch.ids)) < len(batch.ids):
        return InputError(
            f"a batch of {len(batch.ids):,} samples holds {count_samples(batch.raw):,} "
            "after collation.\nUse a collate function that drops none; leave bad "
            "samples out with a Subset."
        )
    return error


def _size_or(raw: Any, default: int) -> int:
    try:
        return count_samples(raw)
    except InputError:
        return default


def _columns_of(loaded: Loaded, columns: Fields, loader_pass: LoaderPass) -> Fields:
    if loader_pass.reordered:
        raise InputError(
            "the collate function reorders its batch, so groups, weights and metadata cannot be "
            "matched to their samples.\nKeep the order, and sort inside the model."
        )
    needed = int(loaded.positions.max()) + 1
    refuse_other_length({k: v for k, v in columns.items() if len(v) < needed}, needed, " or more")
    return take(columns, loaded.positions)

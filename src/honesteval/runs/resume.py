"""Continuing a killed evaluation. The data is read again, but the model skips what is saved."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from honesteval._utils.nested import recorded
from honesteval.core.arrays import Array, Fields, take
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed, sample_name
from honesteval.core.format import read_json
from honesteval.core.predictions.store import PROGRESS, Predictions
from honesteval.core.result import RESULTS
from honesteval.runs.plan import Plan

_MUST_MATCH = {
    "the weights": ("model.weights_sha256", "model.class"),
    "the code": ("snapshot",),
    "the data": (
        "data.split",
        "data.transform",
        "data.selection",
        "data.revision",
        "data.content",
        "data.sizes",
    ),
    "the options": ("hardware.precision", "model.step", "reading.declared", "previews"),
    "the model's options": ("model.layers", "config.model.net", "config.model.mc_dropout"),
}
_AFRESH = "Resume with all as it was, or start a new run."
# What another processor may change, as a share of the values' size.
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 2e-2


def unfinished_record(folder: Path) -> dict[str, Any]:
    """The provenance that a killed run had so far."""
    if (folder / RESULTS).exists():
        raise InputError(
            f"the run in {folder} has finished.\nSee it with: honesteval show {folder}. If "
            f"MLflow lacks it, upload it with: honesteval log {folder}"
        )
    if not (folder / PROGRESS).exists():
        raise InputError(f"{folder} holds no run that can be resumed.\nStart a new one.")
    return dict(read_json(folder, PROGRESS).get("notes", {}).get("record", {}))


def refused_for_a_change(error: InputError) -> bool:
    """Told by its remedy, since only the text of an error travels between ranks."""
    return _AFRESH in str(error)


def refuse_changes(old: dict[str, Any], new: dict[str, Any], plan: Plan) -> None:
    if not plan.is_as(old["evaluation"]):
        raise InputError(f"the options changed since the run was started (evaluation).\n{_AFRESH}")
    for what, keys in _MUST_MATCH.items():
        if changed := [key for key in keys if recorded(old, key) != recorded(new, key)]:
            raise InputError(
                f"{what} changed since the run was started ({listed(changed)}).\n{_AFRESH}"
            )


class SavedBatches:
    """The batches of one set that are saved already, by a mark of their ids, inputs and targets."""

    def __init__(self, saved: Predictions, name: str) -> None:
        self._marks = set(saved.notes.get("batches", {}).get(name, ()))
        self._ids: set[Any] = set()
        self._first_shard: Fields = {}  # until the model has been held to it
        for fields in saved.shards(name) if name in saved.sets else ():
            self._ids.update(fields["ids"].tolist())
            self._first_shard = self._first_shard or fields
        self.met: set[int] = set()

    def holds(self, mark: int, ids: Array) -> bool:
        if mark in self._marks:
            self.met.add(mark)
            return True
        if self._ids and (again := np.array([i in self._ids for i in ids.tolist()])).any():
            raise InputError(
                f"the data changed since the run was started: the batch of "
                f"{sample_name(ids[again.argmax()])} is not what it was (its content, the batch "
                f"size or the number of processes).\n{_AFRESH}"
            )
        return False

    def can_compare(self, ids: Array) -> bool:
        return bool(self._first_shard) and bool(np.isin(ids, self._first_shard["ids"]).all())

    def refuse_other_answers(self, ids: Array, predict: Callable[[], Fields], half: bool) -> None:
        """Run one saved batch again: no record shows a model's plain attributes, or its code."""
        shard, self._first_shard = self._first_shard, {}
        row_of = {sample_id: row for row, sample_id in enumerate(shard["ids"].tolist())}
        before = take(shard, np.array([row_of[sample_id] for sample_id in ids.tolist()]))
        tolerance = _HALF_TOLERANCE if half else _TOLERANCE
        now = predict()
        if _alike(before, now, tolerance):
            return
        if _alike(now, predict(), tolerance):
            raise InputError(
                f"the model changed since the run was started: for the batch of "
                f"{sample_name(ids[0])} it no longer gives what was saved.\n{_AFRESH}"
            )
        doubt(
            "unchecked",
            "the model gives another answer each time, so it is not known to be the one that "
            "began this resumed run. If it may have changed, start a new run.",
        )

    def refuse_unmet(self, met: set[int]) -> None:
        if self._marks - met:
            raise InputError(f"samples that were evaluated are no longer in the data.\n{_AFRESH}")


def _alike(first: Fields, second: Fields, tolerance: float) -> bool:
    return all(
        _close(first[name], second[name], tolerance) for name in first.keys() & second.keys()
    )


def _close(first: Array, second: Array, tolerance: float) -> bool:
    if first.shape != second.shape:
        return False
    if first.dtype == object:  # an array for each unit
        pairs = zip(first, second, strict=True)
        return all(_close(np.asarray(a), np.asarray(b), tolerance) for a, b in pairs)
    if first.dtype.kind not in "biuf" or second.dtype.kind not in "biuf":
        return bool(np.array_equal(first, second))
    finite = np.isfinite(first) & np.isfinite(second)
    if not np.array_equal(first[~finite], second[~finite], equal_nan=True):
        return False
    old, new = first[finite].astype(np.float64), second[finite].astype(np.float64)
    return bool(np.abs(old - new).sum() <= tolerance * np.abs(old).sum())

"""Continuing a killed evaluation. The data is read again, but the model skips what is saved."""

from pathlib import Path
from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.display import recorded
from honesteval.core.errors import InputError, listed, sample_name
from honesteval.core.files import read_json
from honesteval.core.result import RESULTS
from honesteval.core.store import PROGRESS, Predictions

_MUST_MATCH = {
    "the weights": ("model.weights_sha256", "model.class"),
    "the code": ("snapshot",),
    "the data": (
        *("data.split", "data.transform", "data.selection", "data.revision"),
        *("data.content", "data.sizes"),
    ),
    "the options": ("evaluation", "hardware.precision", "model.step"),
    "the model's options": ("model.layers", "config.model.net", "config.model.mc_dropout"),
}
_AFRESH = "Resume with all as it was, or start a new run."


def unfinished_record(folder: Path) -> dict[str, Any]:
    """The provenance that a killed run had so far."""
    if (folder / RESULTS).exists():
        raise InputError(
            f"the run in {folder} has finished.\nSee it with: honesteval show {folder}"
        )
    if not (folder / PROGRESS).exists():
        raise InputError(f"{folder} holds no run that can be resumed.\nStart a new one.")
    return dict(read_json(folder, PROGRESS).get("notes", {}).get("record", {}))


def refuse_changes(old: dict[str, Any], new: dict[str, Any]) -> None:
    for what, keys in _MUST_MATCH.items():
        if changed := [key for key in keys if recorded(old, key) != recorded(new, key)]:
            raise InputError(
                f"{what} changed since the run was started ({listed(changed)}).\n{_AFRESH}"
            )


class Done:
    """The batches of one set that are saved already, by a mark of their ids, inputs and targets."""

    def __init__(self, saved: Predictions, name: str) -> None:
        self._marks = set(saved.notes.get("batches", {}).get(name, ()))
        self._ids: set[Any] = set()
        for fields in saved.shards(name) if name in saved.sets else ():
            self._ids.update(fields["ids"].tolist())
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

    def refuse_unmet(self, met: set[int]) -> None:
        if self._marks - met:
            raise InputError(f"samples that were evaluated are no longer in the data.\n{_AFRESH}")

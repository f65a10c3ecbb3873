"""Saved predictions: named sets of shards, in memory or in a run folder."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from honesteval._utils.files import replacing, write_json
from honesteval.core.arrays import Array, Fields, copied, join, size_in_bytes, take
from honesteval.core.errors import InputError, sample_name
from honesteval.core.format import FORMAT, damaged, inside, read_json
from honesteval.core.predictions import shards
from honesteval.core.predictions.hashing import label_hashes
from honesteval.core.predictions.ids import find_repeats, is_rising
from honesteval.core.weights import SAMPLE_WEIGHT

FOLDER = "predictions"
MANIFEST = f"{FOLDER}/manifest.json"
PROGRESS = f"{FOLDER}/progress.json"  # the manifest so far, while the run is unfinished
TEST = "test"  # the set that is reported on, whatever the split is called
CALIBRATION = "calibration"
METADATA = "metadata/"
PREVIEW = "preview/"  # fields that only figures read
SHARD_BYTES = 16 << 20
Layout = dict[str, tuple[int, ...]]  # the shape of each field, for one unit
_IDENTITY = ("ids", "input_hashes", "label_hashes", "groups", SAMPLE_WEIGHT)


class Predictions:
    """What a run saved: named sets of shards, in memory or in a run folder.

    Sets are `test`, `calibration`, `train`, `ood`, `shift`, `ood/NAME` and `shift/NAME`. A task
    mostly reads them through `Sets`.

    Args:
        folder: The run folder. Without one, the shards stay in memory.

    Attributes:
        facts: What was learnt from the model and cannot be had from its predictions, and under
            `task` the options that they were saved with.

    Example:
        >>> saved = he.extend.Predictions()
        >>> saved.add("test", {"ids": np.array([1, 0]), "targets": np.array([7, 5])})
        >>> saved.close()
        >>> saved.table("test")["targets"].tolist()
        [5, 7]
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.facts: dict[str, Any] = {}
        self.notes: dict[str, Any] = {}  # what resuming needs
        self.sets: dict[str, list[Any]] = {}  # fields in memory; manifest entries on disk
        self._pending: dict[str, list[Fields]] = defaultdict(list)
        self._pending_bytes = 0
        self._started_at = self._flushed_at = time.monotonic()
        self._identities: dict[str, Fields] = {}
        self._layouts: dict[str, Layout] = {}

    @classmethod
    def open(cls, folder: Path, name: str = MANIFEST) -> "Predictions":
        manifest = read_json(folder, name)
        saved = cls(folder)
        try:
            saved.facts, saved.sets = dict(manifest["facts"]), dict(manifest["sets"])
            saved.notes = dict(manifest.get("notes", {}))
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(folder / name, repr(error)) from error
        return saved

    def add(self, name: str, fields: Fields) -> None:
        """Append units to a set. They are copied, since models and loaders reuse their buffers."""
        self.refuse_unlike(name, fields)
        self._pending[name].append(copied(fields))
        self._identities.pop(name, None)
        self._pending_bytes += size_in_bytes(fields)
        # A killed run loses a second, or a twentieth of its work so far.
        waited = time.monotonic() - self._flushed_at
        overdue = waited > max(1, (self._flushed_at - self._started_at) / 20)
        # In memory, joining large batches would only copy them once more.
        if overdue or self._pending_bytes >= SHARD_BYTES // (1 if self.folder else 20):
            self.flush()

    def share(self, name: str, shard: Fields) -> None:
        """Append a shard of other predictions in memory, without a copy."""
        self.refuse_unlike(name, shard)
        self.sets.setdefault(name, []).append(shard)
        self._identities.pop(name, None)

    def refuse_unlike(self, name: str, fields: Fields) -> None:
        """A set has the same fields, of the same shapes, throughout."""
        layout = _layout(fields)
        _refuse_other_layout(fields, layout, self._layouts.setdefault(name, layout))

    def flush(self) -> None:
        for name, parts in self._pending.items():
            fields = join(parts)
            shard = fields if self.folder is None else self._write(self.folder, name, fields)
            self.sets.setdefault(name, []).append(shard)
        self._pending.clear()
        if self.notes:
            self._write_manifest(PROGRESS, notes=self.notes)
        self._pending_bytes, self._flushed_at = 0, time.monotonic()

    def close(self) -> None:
        self.flush()
        self._write_manifest(MANIFEST)

    def _write_manifest(self, name: str, **more: Any) -> None:
        if self.folder is not None:
            manifest = {"format": FORMAT, "facts": self.facts, "sets": self.sets, **more}
            write_json(self.folder / name, manifest)

    def files(self) -> list[str]:
        return [f"{FOLDER}/{shard['file']}" for own in self.sets.values() for shard in own]

    def copy_to(self, other: "Predictions") -> None:
        other.facts = dict(self.facts)
        for name in self.sets:
            for fields in self.shards(name):
                other.add(name, fields)

    def _write(self, folder: Path, name: str, fields: Fields) -> dict[str, Any]:
        data = shards.encode(fields)
        # A set's name is the user's text, so only its role goes into the file's name.
        file = f"{name.partition('/')[0]}-{sum(map(len, self.sets.values())):05d}.safetensors"
        with replacing(folder / FOLDER / file) as scratch:
            scratch.write_bytes(data)
        return {"file": file, "n": len(fields["ids"]), "sha256": hashlib.sha256(data).hexdigest()}

    def named(self, role: str) -> list[str]:
        """The sets that play this role: `ood` gives `ood`, or `ood/photos` and `ood/noise`."""
        return [name for name in self.sets if name.partition("/")[0] == role]

    def shards(self, name: str) -> Iterator[Fields]:
        """The set in pieces, as they were written. One that has changed since is an error."""
        for shard in self.sets[name]:
            yield shard if self.folder is None else _read(self.folder, shard)

    def table(self, name: str, measure: Callable[[Fields], Fields] = dict) -> Fields:
        """`measure` of every shard, beside the samples' identity, in id order and each once."""
        parts = [{**_identity(fields), **measure(fields)} for fields in self.shards(name)]
        first = _layout(parts[0])
        for part in parts[1:]:
            _refuse_other_layout(part, _layout(part), first)
        # A column at a time, so that the set is never held twice.
        columns = {key: np.concatenate([part.pop(key) for part in parts]) for key in list(parts[0])}
        table = _each_once(columns)
        if name in self.named("shift"):
            table |= self._weights_of_test_set(table)
        self._identities[name] = identity_columns(table)
        return table

    def _weights_of_test_set(self, table: Fields) -> Fields:
        """A set with the test set's ids and labels is its copy, and is weighted as it is."""
        test = self.identity(TEST)
        inherits = SAMPLE_WEIGHT in test and is_copy(table, test)
        return {SAMPLE_WEIGHT: test[SAMPLE_WEIGHT]} if inherits else {}

    def identity(self, name: str) -> Fields:
        """Ids, content hashes, groups, weights and metadata of a set, in id order."""
        if name not in self._identities:
            self.table(name, lambda fields: {})
        return self._identities[name]


def is_copy(samples: Mapping[str, Array], test: Mapping[str, Array]) -> bool:
    """Whether a set has the test set's ids and labels, as a corrupted copy does."""
    return all(
        key in test and key in samples and np.array_equal(test[key], samples[key])
        for key in ("ids", "label_hashes")
    )


def identity_columns(table: Mapping[str, Array]) -> Fields:
    return {key: table[key] for key in table if key in _IDENTITY or key.startswith(METADATA)}


def _identity(fields: Fields) -> Fields:
    columns = identity_columns(fields)
    if "targets" in fields and "label_hashes" not in fields:
        columns["label_hashes"] = label_hashes(fields["targets"])
    return columns


def _read(folder: Path, shard: dict[str, Any]) -> Fields:
    path = folder / MANIFEST
    try:
        path = inside(folder, f"{FOLDER}/{shard['file']}")
        data, recorded = path.read_bytes(), shard["sha256"]
    except (OSError, KeyError, TypeError) as error:
        raise damaged(path, error) from error
    if hashlib.sha256(data).hexdigest() != recorded:
        raise damaged(path, "its SHA-256 is not the manifest's")
    return shards.decode(data, path)


def _layout(fields: Fields) -> Layout:
    return {key: column.shape[1:] for key, column in fields.items()}


def _refuse_other_layout(fields: Fields, layout: Layout, earlier: Layout) -> None:
    if layout != earlier:
        raise InputError(
            f"the batch of {sample_name(fields['ids'][0])} gives {layout} a sample, "
            f"and earlier ones {earlier}.\n"
            "Make the model and the loader give the same fields and shapes throughout."
        )


def _each_once(table: Fields) -> Fields:
    ids = table["ids"]
    if is_rising(ids):
        return table
    firsts = np.flatnonzero(~find_repeats(ids, table.get("label_hashes")))
    return take(table, firsts[np.argsort(ids[firsts])])

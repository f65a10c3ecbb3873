"""What the user said of a file, and what has been made of it so far."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from honesteval._utils.memo import Memo
from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.sources.files import unpacking
from honesteval.sources.files.array_files import holds_arrays
from honesteval.sources.files.array_table import ArrayTable
from honesteval.sources.files.tables import Table, read_table

Source = Table | ArrayTable

# Usual names, in any letter case and with or without `_`, `-`, `.` or a space between words.
VAGUE_TARGETS = ("label", "labels", "class", "y")  # some tools call their prediction so
TARGETS = (
    *VAGUE_TARGETS,
    "target",
    "targets",
    "truth",
    "true",
    "actual",
    "obs",
    "observed",
    "gt",
    "gold",
    "ground truth",
    "reference",
    "references",
    "y true",
    "y test",
    "true y",
    "label ids",
    "true label",
    "true labels",
    "true class",
    "true value",
    "gold label",
    "gt label",
    "actual label",
    "actual class",
    "actual value",
    "label true",
    "target label",
)
PREDICTIONS = (
    "pred",
    "preds",
    "prediction",
    "predictions",
    "predicted",
    "predict",
    "estimate",
    "y pred",
    "y hat",
    "pred y",
    "y predicted",
    "pred label",
    "pred labels",
    "pred class",
    "predicted label",
    "predicted labels",
    "predicted class",
    "predicted value",
    "prediction label",
    "label pred",
    "pred mean",
    "y mean",
)
MEANS = ("mean", "mu", "loc")
DEVIATIONS = (
    "std",
    "sd",
    "stddev",
    "stdev",
    "sigma",
    "uncertainty",
    "standard deviation",
    "y std",
    "pred std",
    "y pred std",
    "prediction std",
    "predicted std",
)
CONFIDENCES = ("confidence", "confidences", "conf", "max prob", "top prob", "pred confidence")
IDS = ("id", "ids", "uid", "sample id", "image id", "filename", "file", "image", "path")
COUNTERS = ("index", "idx", "rownames", "row", "row id")  # these join files, but name no sample
WEIGHTS = ("sample weight", "sample weights", "sampling weight", "survey weight", "ipw")
VAGUE_WEIGHTS = ("weight", "weights")  # of a patient, as likely as of a sample
# Those that only some tasks take; each lists its own in `file_flags`.
TASK_FLAGS = ("probs", "logits", "confidence", "positive", "classes", "std", "params")


@dataclass
class FileFlags:
    """The flags of `honesteval score` that say what is in the file."""

    task: str | None = None
    target: str | None = None
    probs: str | None = None
    logits: str | None = None
    pred: str | None = None
    confidence: str | None = None
    std: str | None = None
    params: str | None = None
    positive: str | None = None
    classes: Sequence[str] | None = None
    labels: str | None = None
    id: str | None = None
    same_order: bool = False
    group: str | None = None
    metadata: str | None = None
    sample_weight: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    subset: bool = False
    fold: str | None = None


class PredictionFile(Memo):
    """What `honesteval score` was given, and what a task's `read_file` has made of it so far.

    A reader fills in `arguments`, and may add to `options` and `notes`.

    Attributes:
        path: The file of predictions.
        flags: The command's flags, such as `flags.labels` for a second file with the labels.
        source: `path` as named columns, with `numbers(name)`, `labels(name)` and `keys(name)`. It
            is opened only when asked for, so a reader may parse `path` in a way of its own.
        truth: The same for the file with the labels; `order` is its row for each row of `source`.
        arguments: For `score`: `targets`, `logits`, `probs` or `predictions`, and perhaps `ids`.
        options: For the task: those of the command, and what the file shows.
        notes: What to tell the user of how the file was read.

    Example:
        >>> def read_file(file):
        ...     he.extend.read_columns(file)
        ...     file.options.setdefault("slack", int(file.source.numbers("slack")[0]))
    """

    def __init__(self, path: str, flags: FileFlags, options: Mapping[str, Any]) -> None:
        super().__init__()
        self.path, self.flags, self.options = Path(path).expanduser(), flags, dict(options)
        self.task = ""
        self.order: Array | slice = slice(None)
        self.arguments: dict[str, Any] = {}
        self.roles: dict[str, list[str]] = {}
        self.notes: list[str] = []
        # For --group, --metadata and the like, from a reader that opens no table: a row a sample.
        self.columns: ArrayTable | None = None
        # From such a reader too: where each sample came from, and what to add to the provenance.
        self.origins: dict[str, Array] = {}
        self.provenance: dict[str, dict[str, Any]] = {}
        self.n_unpredicted: int | None = None  # the labels that --subset left out
        self.classes: list[str] | None = None  # in index order, for a calibration file to follow
        self.test_flags: FileFlags | None = None  # of a calibration file: those that were typed
        self._taken: set[str] = set()

    @cached_property
    def source(self) -> Source:
        source = _open(self.path, self.flags.decimal, self.flags.sheet)
        # The weights are no score, however much they look like one.
        with contextlib.suppress(InputError):  # they may be in the file of labels
            self._taken.add(source.name(self.flags.sample_weight or ""))
        return source

    @cached_property
    def truth(self) -> Source:
        labels = self.flags.labels
        return self.source if labels is None else _open(Path(labels), self.flags.decimal)

    @property
    def is_opened(self) -> bool:
        """Whether it was read as named columns."""
        return "source" in vars(self)

    @property
    def totals(self) -> list[str]:
        """What to say of rows that seem to sum up the others, in the files opened so far."""
        opened = [vars(self)[name] for name in ("source", "truth") if name in vars(self)]
        return list(dict.fromkeys(source.total for source in opened if source.total))

    def leave_out_labels(self, count: int, among: int) -> None:
        """For --subset: record that `count` of the labelled samples have no prediction."""
        self.n_unpredicted = count
        self.notes.append(f"{count:,} of {among:,} labels have no prediction, and were left out")

    def use(self, role: str, names: Sequence[str], source: Source | None = None) -> None:
        self.roles[role] = list(names)
        if source is None or source is self.source:
            self._taken.update(names)

    @property
    def unused(self) -> list[str]:
        return [name for name in self.source.names if name not in self._taken]

    def usual(self, names: Sequence[str], flag: str) -> str | None:
        """The one unused column that has such a name, if there is any."""
        found = [name for name in self.source.find(*names) if name not in self._taken]
        if len(found) > 1:
            self.source.name(found[0])  # the same name twice has a message of its own
            raise self.unclear(f"{listed(map(repr, found))} could each be meant", f"Give {flag}")
        return found[0] if found else None

    def chosen(self, choice: str) -> list[str]:
        names = self.source.select(choice)
        if both := set(names) & set(self.roles.get("target", ()) if self.is_one_file else ()):
            raise InputError(
                f"{listed(map(repr, both))} would be both the target and the prediction.\n"
                "Give --target, or --labels FILE."
            )
        return names

    @property
    def is_one_file(self) -> bool:
        return self.flags.labels is None

    def unclear(self, cause: str, remedy: str, source: Source | None = None) -> InputError:
        source = self.source if source is None else source
        return InputError(
            f"in {source.path}, {cause}; its {source.noun}s are "
            f"{listed(map(repr, source.names), 20)}.\n{remedy}."
        )


def _open(path: Path, decimal: str | None, sheet: str | None = None) -> Source:
    if holds_arrays(path):
        return ArrayTable(unpacking.existing(path))
    return read_table(path, sheet, decimal)


def stacked(source: Source, names: list[str]) -> Array:
    columns = [source.numbers(name) for name in names]
    if len(columns) > 1 and any(column.shape != (len(columns[0]),) for column in columns):
        raise InputError(
            f"{listed(map(repr, names))} in {source.path} do not each hold one number a sample.\n"
            "Name such columns, or one that holds them all."
        )
    return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)

"""What the user said of a file, and what has been made of it so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.sources.array_table import ArrayTable
from honesteval.sources.tables import Table

Source = Table | ArrayTable

# Usual names, in any letter case and with or without `_`, `-`, `.` or a space between words.
VAGUE_TARGETS = ("label", "labels", "class", "y")  # some tools call their prediction so
TARGETS = (
    *VAGUE_TARGETS,
    *("target", "targets", "truth", "true", "actual", "obs", "observed", "gt", "gold"),
    *("ground truth", "reference", "references", "y true", "y test", "true y", "label ids"),
    *("true label", "true labels", "true class", "true value", "gold label", "gt label"),
    *("actual label", "actual class", "actual value", "label true", "target label"),
)
PREDICTIONS = (
    *("pred", "preds", "prediction", "predictions", "predicted", "predict", "estimate"),
    *("y pred", "y hat", "pred y", "y predicted", "pred label", "pred labels", "pred class"),
    *("predicted label", "predicted labels", "predicted class", "predicted value"),
    *("prediction label", "label pred", "pred mean", "y mean"),
)
MEANS = ("mean", "mu", "loc")
DEVIATIONS = (
    *("std", "sd", "stddev", "stdev", "sigma", "uncertainty", "standard deviation"),
    *("y std", "pred std", "y pred std", "prediction std", "predicted std"),
)
CONFIDENCES = ("confidence", "confidences", "conf", "max prob", "top prob", "pred confidence")
IDS = ("id", "ids", "uid", "sample id", "image id", "filename", "file", "image", "path")
COUNTERS = ("index", "idx", "rownames", "row", "row id")  # these join files, but name no sample


@dataclass
class Request:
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
    sheet: str | None = None
    decimal: str | None = None


@dataclass
class Reading:
    """`truth` is the file with the labels, and `order` its row for each row of `source`."""

    request: Request
    source: Source
    truth: Source
    options: dict[str, Any]  # of the task
    order: Array | slice = field(default_factory=lambda: slice(None))
    arguments: dict[str, Any] = field(default_factory=dict)  # of `score`
    roles: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    task: str = ""
    _taken: set[str] = field(default_factory=set)

    def use(self, role: str, names: Sequence[str], source: Source | None = None) -> None:
        self.roles[role] = list(names)
        if source in (None, self.source):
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
        return self.truth is self.source

    def unclear(self, cause: str, remedy: str, source: Source | None = None) -> InputError:
        source = self.source if source is None else source
        return InputError(
            f"in {source.path}, {cause}; its {source.noun}s are "
            f"{listed(map(repr, source.names), 20)}.\n{remedy}."
        )

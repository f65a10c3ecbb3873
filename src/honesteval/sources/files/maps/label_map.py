"""`label_map`: from the numbers in a data set's masks to the classes that a model predicts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.core.options import conform
from honesteval.sources.files.maps.map_file import distinct

Choice = Literal["reduce_zero", "cityscapes"] | dict[int, int]
VOID = 255
# The classes of the benchmark in the order of their train ids, each with its label id.
CITYSCAPES = {
    "road": 7,
    "sidewalk": 8,
    "building": 11,
    "wall": 12,
    "fence": 13,
    "pole": 17,
    "traffic light": 19,
    "traffic sign": 20,
    "vegetation": 21,
    "terrain": 22,
    "sky": 23,
    "person": 24,
    "rider": 25,
    "car": 26,
    "truck": 27,
    "bus": 28,
    "train": 31,
    "motorcycle": 32,
    "bicycle": 33,
}
_TRAIN_IDS = {label_id: train_id for train_id, label_id in enumerate(CITYSCAPES.values())}
_LABEL_IDS = range(-1, 35)  # GTA5 writes the licence plates' -1 as 34
WHITES = (255, 65535)


@dataclass(frozen=True)
class LabelMap:
    """`key` is what the user calls it, and `void` the label of the pixels that count nowhere."""

    choice: Choice
    key: str
    void: int = VOID

    @classmethod
    def for_task(cls, choice: Choice, key: str, options: Mapping[str, Any]) -> "LabelMap":
        """Its void is the `ignore_index` among the task's options."""
        void = conform(options.get("ignore_index", VOID), int | None, "ignore_index")
        if isinstance(choice, str) and (void is None or 0 <= void < VOID):
            raise InputError(
                f"{key}={choice} marks pixels without a class, and ignore_index is to name them.\n"
                "Leave ignore_index out, or set it to a number that is no class, such as -1."
            )
        return cls(choice, key, VOID if void is None else void)

    def __call__(self, labels: Array, path: Path) -> Array:
        if self.choice == "cityscapes" and "labeltrainids" in path.name.lower():
            return labels if self.void == VOID else _replaced(labels, {VOID: self.void})
        return _replaced(labels, self._table(labels, path))

    def _table(self, labels: Array, path: Path) -> Mapping[int, int]:
        if isinstance(self.choice, dict):
            return self.choice
        found = distinct(labels)
        if self.choice == "reduce_zero":
            voids = (0, self.void, VOID) if labels.dtype == np.uint8 else (0, self.void)
            return {old: self.void if old in voids else old - 1 for old in found}
        labelled = [old for old in found if old != VOID]
        if VOID in found and labelled and max(labelled) < len(CITYSCAPES):
            raise InputError(
                f"{path} holds 255 and labels under 19, as Cityscapes' train ids are, and "
                f"{self.key}=cityscapes takes label ids.\nLeave that out."
            )
        if foreign := [old for old in labelled if old not in _LABEL_IDS]:
            raise InputError(
                f"{path} holds {foreign[0]}, which is no label id of Cityscapes.\n"
                f"Give the _labelIds files, or another {self.key}."
            )
        return {old: _TRAIN_IDS.get(old, self.void) for old in found}

    @property
    def settles_void(self) -> bool:
        """Whether it says which pixels have no class."""
        return isinstance(self.choice, str) or self.void in self.choice.values()

    @property
    def record(self) -> str:
        """As it would be typed."""
        return str(self.choice).replace(" ", "")


def _replaced(labels: Array, table: Mapping[int, int]) -> Array:
    """Labels that are not in the table stay as they are."""
    if labels.dtype == np.uint8:
        new = np.array([table.get(old, old) for old in range(256)])
        return new.astype(np.uint8 if 0 <= new.min() <= new.max() <= 255 else np.int64)[labels]
    found = np.array(distinct(labels), dtype=labels.dtype)
    new = np.array([table.get(old, old) for old in found.tolist()], dtype=np.int64)
    return new[np.searchsorted(found, labels)]


def white_of(values: Iterable[int]) -> int | None:
    """The value of white, if these are the values of masks in black and white."""
    others = set(values) - {0}
    return next((white for white in WHITES if others == {white}), None)


def doubt_label_ids(mask: Path, key: str) -> None:
    """For masks that are read without a label map."""
    if mask.name.lower().endswith(("gtfine_labelids.png", "gtcoarse_labelids.png")):
        doubt(
            "ambiguous-classes",
            "the masks are Cityscapes' label ids, and each was scored as a class. For the 19 "
            f"classes of its benchmark, set {key}=cityscapes.",
        )

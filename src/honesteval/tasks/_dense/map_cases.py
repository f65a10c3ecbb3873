"""Cases whose maps have a file each: two folders, or two files. They are read one at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.arrays import Array, ragged
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.files.array_table import ArrayTable
from honesteval.sources.files.maps import pairing
from honesteval.sources.files.maps.map_file import MapFile, distinct, sides
from honesteval.sources.files.maps.nifti import refuse_other_grid
from honesteval.sources.files.maps.opening import is_one_map, open_map
from honesteval.sources.files.maps.pairing import Pair, Side
from honesteval.sources.files.prediction_file import PredictionFile

Read = Callable[[MapFile], Array]
_OF_TABLES = ("id", "same_order", "sheet", "decimal", "std")
# Folders whose name does not tell one model, or one data set, from another.
_PLAIN_NAMES = (
    *("pred", "preds", "prediction", "predictions", "out", "output", "outputs", "results"),
    *("gt", "truth", "labels", "labelsts", "labelstr", "masks", "annotations"),
    *("test", "val", "validation"),
)


@dataclass(frozen=True)
class Case:
    target: MapFile
    prediction: MapFile


@dataclass(frozen=True)
class LazyMap:
    """Stands for an array, and reads its file each time that it is asked for the values."""

    file: MapFile
    read: Read

    @property
    def shape(self) -> tuple[int, ...]:
        return self.file.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.file.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        # NIfTI is in Fortran's order, which would slow down every later step.
        return np.asarray(self.read(self.file), dtype=dtype, order="C")


def holds_cases(file: PredictionFile) -> bool:
    paths = [file.path, Path(file.flags.labels or file.path).expanduser()]
    return any(path.is_dir() for path in paths) or any(map(is_one_map, paths))


def kind_of(file: PredictionFile) -> str:
    """The argument of `score` that the predictions are."""
    for kind in ("logits", "probs"):
        if getattr(file.flags, kind) or kind in file.arguments:
            return kind
    return "predictions"


def open_cases(
    file: PredictionFile, cityscapes: str | None = None, any_size: bool = False
) -> list[Case]:
    """Pair the files, hold their headers to each other, and record all but the maps themselves.

    `cityscapes` is as for `pair_files`. With `any_size`, the task fits predictions to its targets.
    """
    flags, kind = file.flags, kind_of(file)
    if flags.labels is None:
        raise InputError(f"{file.path} holds no labels.\nGive their folder or file as --labels.")
    if given := [flag for flag in _OF_TABLES if getattr(flags, flag)]:
        flag = given[0].replace("_", "-")
        raise InputError(f"--{flag} does not go with maps that have a file each.\nLeave it out.")
    flag = "pred" if kind == "predictions" else kind
    labels = Side(Path(flags.labels).expanduser(), "mask", "--target", _suffix(flags.target))
    predictions = Side(file.path, "prediction", f"--{flag}", _suffix(getattr(flags, flag)))
    pairs = _pairs(file, labels, predictions, cityscapes)
    cases = [Case(open_map(pair.mask), open_map(pair.partner)) for pair in pairs]
    for case in cases:
        if kind == "predictions" and not any_size:
            _refuse_other_shape(case)
        refuse_other_grid(case.target, case.prediction)
    _doubt_one_sided_grid(cases)
    _record(file, pairs, labels.root)
    return cases


def hand_over(file: PredictionFile, cases: Sequence[Case], target: Read, prediction: Read) -> None:
    targets: list[Any] = [LazyMap(case.target, target) for case in cases]
    predictions: list[Any] = [LazyMap(case.prediction, prediction) for case in cases]
    file.arguments |= {"targets": ragged(targets), kind_of(file): ragged(predictions)}


def doubt_other_palette(case: Case, labels: Array, predicted: Array) -> bool:
    """Programs that pick a palette by themselves number the colours as they come."""
    ours, theirs = case.target.palette, case.prediction.palette
    if ours is None or theirs is None or ours == theirs:
        return False
    colours = {ours[3 * index : 3 * index + 3]: index for index in distinct(labels)}
    for index in distinct(predicted):
        colour = theirs[3 * index : 3 * index + 3]
        if colours.get(colour, index) != index and colour != ours[3 * index : 3 * index + 3]:
            doubt(
                "ambiguous-classes",
                f"the colour #{colour.hex()} has the index {index} in {case.prediction.path}, and "
                f"{colours[colour]} in {case.target.path}. Indices were scored, and not colours. "
                "If a colour means one class in both, save them with one palette.",
            )
            return True
    return False


def _suffix(flag: str | None) -> str | None:
    return (flag or "").lstrip("*") or None


def _pairs(
    file: PredictionFile, labels: Side, predictions: Side, cityscapes: str | None
) -> list[Pair]:
    found = pairing.pair_files(labels, predictions, cityscapes)
    if found.lone_partners:
        raise pairing.no_partner(
            found.lone_partners, predictions, labels, "Add its mask, or move it out."
        )
    unpredicted = [pair.mask for pair in found.lone_masks]
    if file.flags.subset:
        file.leave_out_labels(len(unpredicted), len(unpredicted) + len(found.pairs))
    elif unpredicted:
        remedy = "Add its prediction; or, if it is a mask, --subset scores only the predicted ones."
        raise pairing.no_partner(unpredicted, labels, predictions, remedy)
    return found.pairs


def _refuse_other_shape(case: Case) -> None:
    target, prediction = case.target, case.prediction
    if target.shape == prediction.shape:
        return
    remedy = "Save each prediction at the size of its mask."
    if sorted(target.shape) == sorted(prediction.shape):
        remedy = "Save both with their axes in one order."
    elif target.shape in (prediction.shape[1:], prediction.shape[:-1]):
        remedy = "Save one value a pixel. For class scores, give --logits or --probs '*'."
    raise InputError(
        f"{prediction.path} has the shape {sides(prediction.shape)}, and {target.path} "
        f"{sides(target.shape)}.\n{remedy}"
    )


def _doubt_one_sided_grid(cases: Sequence[Case]) -> None:
    for case in cases:
        if (case.target.grid is None) != (case.prediction.grid is None):
            doubt(
                "unchecked",
                f"only one of {case.target.path} and {case.prediction.path} says how it lies in "
                "space, so their axes were taken to be in one order and direction. SimpleITK "
                "gives arrays with the axes reversed. Save both as NIfTI to have that checked.",
            )
            return


def _record(file: PredictionFile, pairs: Sequence[Pair], labels: Path) -> None:
    flags, first = file.flags, pairs[0]
    file.arguments["ids"] = np.array([pair.name for pair in pairs])
    file.origins = {"file": np.array([str(pair.partner) for pair in pairs], dtype=object)}
    file.provenance["model"] = {"name": _name(file.path)}
    file.provenance["data"] = {"name": _name(labels) if labels.is_dir() else labels.name}
    for key, root, paths in (
        ("file", file.path, [pair.partner for pair in pairs]),
        ("labels_file", labels, [pair.mask for pair in pairs]),
    ):
        file.provenance[key] = {
            "sha256": pairing.content_sha256(root, paths),
            "n_files": len(paths),
        }
    if len(pairs) == 1:
        file.notes.append(f"1 case: {first.partner} against {first.mask}")
    else:
        example = f"such as {first.partner} against {first.mask}"
        file.notes.append(f"{counted(len(pairs), 'case')}, paired by name, {example}")
    folders = np.array([pair.folder or "." for pair in pairs])
    file.columns = ArrayTable(labels, {"folder": folders})
    n_folders, is_used = len(set(folders)), flags.group or flags.metadata or flags.fold
    if n_folders == 1 and is_used:
        raise InputError(
            f"the cases of {labels} do not lie in several subfolders, and `folder` is their only "
            "column.\nPut the masks of each patient, video or site into a subfolder."
        )
    if n_folders > 1 and not is_used:
        file.notes.append(
            f"{n_folders:,} subfolders: if each is a patient or a video, give --group folder; "
            "--metadata folder scores each"
        )
    if flags.classes:
        file.options["class_names"] = flags.classes


def _name(path: Path) -> str:
    if path.is_file():
        return pairing.stem(path)
    if path.name in ("", ".."):
        return path.resolve().name
    is_plain = path.name.lower() in _PLAIN_NAMES and path.parent.name not in ("", "..")
    return f"{path.parent.name}/{path.name}" if is_plain else path.name

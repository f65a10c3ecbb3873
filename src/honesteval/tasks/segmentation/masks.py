"""Masks with a file each: what their labels mean, and what their voxels measure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.core.labels import MAX_CLASSES
from honesteval.sources.files.maps import label_map as known
from honesteval.sources.files.maps.label_map import LabelMap, white_of
from honesteval.sources.files.maps.map_file import MapFile, distinct, sides
from honesteval.sources.files.maps.nifti import SAME_SPACING
from honesteval.sources.files.maps.pairing import is_named
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.tasks._dense import map_cases
from honesteval.tasks._dense.map_cases import Case

_AS_PREDICTED = "prediction_map"


@dataclass
class _Seen:
    """What one pass over the cases shows. Each value comes with the first file that holds it."""

    labels: dict[int, Path] = field(default_factory=dict)
    predicted: dict[int, Path] = field(default_factory=dict)
    unanswered: Path | None = None  # a prediction that is void where its mask has a class
    hits: int = 0
    hits_unmapped: int = 0  # against the labels as they are in the files


def read_cases(
    file: PredictionFile,
    cases: Sequence[Case],
    label_map: LabelMap | None,
    prediction_map: LabelMap | None,
) -> None:
    """Fills in the maps, and the options that they show."""
    options, has_scores = file.options, map_cases.kind_of(file) != "predictions"
    if label_map is not None and label_map.choice == "cityscapes" and "n_classes" not in options:
        options.setdefault("class_names", list(known.CITYSCAPES))
    _doubt_colour_array(cases[0].target)
    seen = _survey(file, cases, label_map, prediction_map)
    if _may_be_binary(file):
        if label_map is None:
            label_map = _white_as_object(file, seen.labels, "label_map")
        if prediction_map is None and seen.labels.keys() <= {0, 1}:
            prediction_map = _white_as_object(file, seen.predicted, _AS_PREDICTED)
            _refuse_shades(seen, label_map)
    _refuse_unanswered(file, seen)
    _hold_to_one_numbering(file, cases[0], seen, label_map, prediction_map)
    if "ignore_index" not in options and not (label_map and label_map.settles_void):
        _doubt_void(seen, is_volume=cases[0].target.grid is not None)
    if not has_scores and "n_classes" not in options:
        options["n_classes"] = _declared_classes(file) or _count_classes(file, seen)
        if options["n_classes"] > known.VOID and known.VOID not in seen.labels:
            options.setdefault("ignore_index", None)  # 255 is just a class that does not occur
    map_cases.hand_over(
        file,
        cases,
        lambda own: _labels(own, label_map),
        MapFile.values if has_scores else lambda own: _labels(own, prediction_map),
    )


def _labels(own: MapFile, label_map: LabelMap | None) -> Array:
    return own.labels() if label_map is None else label_map(own.labels(), own.path)


def _doubt_colour_array(mask: MapFile) -> None:
    """Unlike a picture, an array does not say whether it has channels."""
    has_channels = len(mask.shape) == 3 and mask.shape[2] in (3, 4) and min(mask.shape[:2]) > 16
    if has_channels and mask.path.suffix.lower() == ".npy":
        doubt(
            "ambiguous-target",
            f"{mask.path} has the shape {sides(mask.shape)}, and was scored as a volume. If its "
            "last axis holds colours or one-hot classes, save one class index a pixel.",
        )


def _survey(
    file: PredictionFile,
    cases: Sequence[Case],
    label_map: LabelMap | None,
    prediction_map: LabelMap | None,
) -> _Seen:
    seen, void = _Seen(), file.options.get("ignore_index", known.VOID)
    palettes_differ = False
    for case in cases:
        stored = case.target.labels()
        labels = stored if label_map is None else label_map(stored, case.target.path)
        seen.labels = dict.fromkeys(distinct(labels), case.target.path) | seen.labels
        if map_cases.kind_of(file) != "predictions":
            _refuse_labels_as_scores(case.prediction)
            continue
        predicted = _labels(case.prediction, prediction_map)
        found = distinct(predicted)
        seen.predicted = dict.fromkeys(found, case.prediction.path) | seen.predicted
        if predicted.size != labels.size:  # only in an array file; the task has the message
            continue
        predicted = predicted.reshape(labels.shape)
        if seen.unanswered is None and void in found and (labels[predicted == void] != void).any():
            seen.unanswered = case.prediction.path
        if label_map is not None and prediction_map is None:
            counts = labels != void
            seen.hits += int(np.count_nonzero((predicted == labels) & counts))
            seen.hits_unmapped += int(np.count_nonzero((predicted == stored) & counts))
        if label_map is None and prediction_map is None and not palettes_differ:
            palettes_differ = map_cases.doubt_other_palette(case, labels, predicted)
    return seen


def _refuse_labels_as_scores(scores: MapFile) -> None:
    if scores.values().dtype.kind != "f":
        raise InputError(
            f"{scores.path} holds integers, which are no logits or probabilities.\n"
            "Save scores as floats, or leave --logits and --probs out."
        )


def _may_be_binary(file: PredictionFile) -> bool:
    is_ignored = file.options.get("ignore_index") in known.WHITES
    return _declared_classes(file) in (0, 1, 2) and not is_ignored


def _white_as_object(file: PredictionFile, values: dict[int, Path], key: str) -> LabelMap | None:
    """Were white ignored, a single class would be left. Changes `values` to match."""
    if (white := white_of(values)) is None:
        return None
    values[1] = values.pop(white)
    noun = "predictions" if key == _AS_PREDICTED else "masks"
    file.notes.append(f"the {noun} hold only 0 and {white}, which was read as class 1")
    return LabelMap({white: 1}, key)


def _refuse_shades(seen: _Seen, label_map: LabelMap | None) -> None:
    shades = sorted(seen.predicted.keys() - {0, 1})
    if shades and label_map is not None and label_map.choice in ({255: 1}, {65535: 1}):
        raise InputError(
            f"the masks are black and white, and {seen.predicted[shades[0]]} holds {shades[0]}.\n"
            "Threshold the predictions. If white marks pixels without a label, set ignore_index "
            "to it."
        )


def _refuse_unanswered(file: PredictionFile, seen: _Seen) -> None:
    void = file.options.get("ignore_index", known.VOID)
    # An ignored label that is one of the classes may be predicted, which is a miss.
    if seen.unanswered is None or void != known.VOID or void not in seen.predicted:
        return
    if max(seen.labels) > void or _declared_classes(file) not in range(void + 1):
        return
    raise InputError(
        f"{seen.unanswered} predicts no class (255, the ignore_index) where its mask has one.\n"
        "If 255 is a class, set ignore_index=null, or renumber it: 'prediction_map={255:1}', and "
        "label_map for the masks. Else predict a class for every labelled pixel."
    )


def _declared_classes(file: PredictionFile) -> int:
    """0 if the labels are left to tell."""
    return file.options.get("n_classes") or len(file.options.get("class_names") or ())


def _hold_to_one_numbering(
    file: PredictionFile,
    first: Case,
    seen: _Seen,
    label_map: LabelMap | None,
    prediction_map: LabelMap | None,
) -> None:
    """Benchmarks ask for predictions in the data set's own numbers, and models give classes."""
    label_ids = [value for value in seen.predicted if len(known.CITYSCAPES) <= value < known.VOID]
    if label_map is not None and label_map.choice == "cityscapes" and label_ids:
        raise InputError(
            f"{seen.predicted[label_ids[0]]} holds {label_ids[0]}, which is none of Cityscapes' 19 "
            "train ids.\nFor predictions that are saved as label ids, as the benchmark takes them, "
            "add prediction_map=cityscapes."
        )
    if label_map is not None and prediction_map is None and seen.hits_unmapped > seen.hits:
        doubt(
            "ambiguous-classes",
            "the predictions agree better with the masks before label_map than after it "
            f"({seen.hits_unmapped:,} pixels against {seen.hits:,}). If they are numbered as the "
            f"masks are, add 'prediction_map={label_map.record}'.",
        )
    if label_map is None and not _declared_classes(file):
        known.doubt_label_ids(first.target.path, "label_map")
        has_train_ids = is_named(first.target.path, "labelTrainIds")
        if has_train_ids and prediction_map is None and set(label_ids) - seen.labels.keys():
            doubt(
                "ambiguous-classes",
                f"the masks are train ids, and the predictions hold {listed(sorted(label_ids))}. "
                "If those are Cityscapes' label ids, add prediction_map=cityscapes.",
            )


def _doubt_void(seen: _Seen, is_volume: bool) -> None:
    """255 is the void label of VOC and Cityscapes, but also white, and any label in a scan."""
    if known.VOID not in seen.labels:
        return
    others = sorted(seen.labels.keys() - {known.VOID})
    largest = max(others, default=0)
    are_shades = largest >= 250 or (largest >= 64 and len(others) <= 8)
    if is_volume or are_shades or known.VOID in seen.predicted or others == [0]:
        doubt(
            "ambiguous-classes",
            f"{seen.labels[known.VOID]} holds the label 255, which was ignored; the other labels "
            f"are {listed(others, 8) or 'none'}. If it is a class, set ignore_index=null or "
            "renumber it with label_map and prediction_map. If it marks no label, give "
            "ignore_index=255.",
        )


def _count_classes(file: PredictionFile, seen: _Seen) -> int:
    values = seen.predicted | seen.labels
    values.pop(file.options.get("ignore_index", known.VOID), None)
    largest = max([1, *values])
    if largest >= MAX_CLASSES:
        raise InputError(
            f"{values[largest]} holds the label {largest}, and the limit is {MAX_CLASSES:,} "
            "classes.\nRenumber it with label_map, or set ignore_index to it."
        )
    occurring = f", of which {len(values):,} occur" if len(values) <= largest else ""
    file.notes.append(f"{largest + 1:,} classes by the largest label{occurring}")
    return largest + 1


def add_spacing(file: PredictionFile, cases: Sequence[Case]) -> None:
    """NIfTI files bring the size of their voxels, and so turn `surface` on."""
    grids = [case.target.grid or case.prediction.grid for case in cases]
    if not any(grids):
        return
    if not file.options.setdefault("surface", True):
        return
    if (declared := file.options.get("spacing")) is not None:
        _doubt_other_spacing(declared, cases)
        return
    rows: list[tuple[float, ...]] = []
    for case, grid in zip(cases, grids, strict=True):
        if grid is None:
            raise InputError(
                f"{case.target.path} has no spacing, and other cases have one.\n"
                "Save all as NIfTI, or set spacing for all."
            )
        if rows and len(grid.spacing) != len(rows[0]):
            raise InputError(
                f"{case.target.path} has {len(grid.spacing)} axes, and {cases[0].target.path} "
                f"{len(rows[0])}.\nScore images and volumes apart, or set surface=false."
            )
        rows.append(grid.spacing)
    if fault := next((grid.fault for grid in grids if grid and grid.fault), None):
        doubt("ambiguous-target", f"{fault}. Correct the file, or set spacing.")
    file.arguments["targets"] = {"labels": file.arguments["targets"], "spacing": np.array(rows)}
    units = {grid.unit for grid in grids if grid} - {"mm"}
    told = "".join(
        "; no unit is given, so mm was assumed"
        if unit == "unknown"
        else f"; converted from {unit}s"
        for unit in sorted(units)
    )
    first = sides(rows[0]) if len(set(rows)) == 1 else f"each case's own, such as {sides(rows[0])}"
    file.notes.append(f"spacing: {first} mm{told}")


def _doubt_other_spacing(declared: object, cases: Sequence[Case]) -> None:
    if not isinstance(declared, list) or not all(isinstance(n, int | float) for n in declared):
        return  # the task refuses it
    for own in (own for case in cases for own in (case.target, case.prediction)):
        if own.grid is None or len(declared) != len(own.grid.spacing):
            continue
        if not np.allclose(declared, own.grid.spacing, rtol=SAME_SPACING, atol=0):
            doubt(
                "ambiguous-target",
                f"distances were measured with spacing={declared}, and {own.path} has voxels of "
                f"{sides(own.grid.spacing)} mm. Unless the files are wrong, leave spacing out.",
            )
            return

"""Label maps or class scores from files, and the number of classes that they show."""

from pathlib import Path

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.core.labels import MAX_CLASSES
from honesteval.core.options import conform
from honesteval.sources.files.maps.label_map import Choice, LabelMap
from honesteval.sources.files.maps.map_file import MapFile
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.tasks._dense import map_cases
from honesteval.tasks._dense.files import Maps, read_maps
from honesteval.tasks.segmentation import masks


def read(file: PredictionFile) -> None:
    label_map, prediction_map = _label_map(file, "label_map"), _label_map(file, "prediction_map")
    if file.options.keys() & {"tolerance", "spacing", "missed_distance"}:
        file.options.setdefault("surface", True)  # without which they would mean nothing
    if map_cases.holds_cases(file):
        is_benchmark = label_map is not None and label_map.choice == "cityscapes"
        cases = map_cases.open_cases(file, "benchmark" if is_benchmark else "classes")
    elif label_map or prediction_map:
        cases = _cases_of_arrays(file)
    else:
        _read_arrays(file)
        return
    kind = map_cases.kind_of(file)
    if prediction_map is not None and kind != "predictions":
        raise InputError(f"prediction_map renumbers labels, and not {kind}.\nLeave it out.")
    masks.read_cases(file, cases, label_map, prediction_map)
    if kind != "predictions" and "n_classes" not in file.options:
        file.options["n_classes"] = _count_classes(file, kind, {}, {})
    masks.add_spacing(file, cases)


def _label_map(file: PredictionFile, key: str) -> LabelMap | None:
    """These two options belong to the files, and not to the task."""
    choice = conform(file.options.pop(key, None), Choice | None, key)
    if choice is None:
        return None
    label_map = LabelMap.for_task(choice, key, file.options)
    file.notes.append(f"{key}={label_map.record}")
    return label_map


def _cases_of_arrays(file: PredictionFile) -> list[map_cases.Case]:
    def held(path: Path, values: Array) -> MapFile:
        return MapFile(path, values.shape, values.dtype, lambda: values)

    read_maps(file)
    targets, values = file.arguments["targets"], file.arguments[map_cases.kind_of(file)]
    if len(targets) != len(values):
        raise InputError(
            f"{file.truth.path} has {len(targets):,} masks for {len(values):,} predictions.\n"
            "Give one mask a prediction."
        )
    return [
        map_cases.Case(held(file.truth.path, target), held(file.path, own))
        for target, own in zip(targets, values, strict=True)
    ]


def _read_arrays(file: PredictionFile) -> None:
    kind, targets, values = read_maps(file)
    if "ignore_index" not in file.options and _are_black_and_white(targets):
        message = (
            "the label maps hold only 0 and 255, and pixels of 255 are ignored. If 255 is the "
            "object, give 'label_map={255:1}'; if it marks no label, give ignore_index=255."
        )
        doubt("ambiguous-classes", message)
    if "n_classes" not in file.options and len(file.arguments["targets"]):
        file.options["n_classes"] = _count_classes(file, kind, targets, values)


def _are_black_and_white(targets: Maps) -> bool:
    maps = targets.values()
    if not all(((labels == 0) | (labels == 255)).all() for labels in maps):
        return False
    return any(labels.any() for labels in maps)


def _count_classes(file: PredictionFile, kind: str, targets: Maps, values: Maps) -> int:
    options = file.options
    if options.get("class_names"):
        return len(options["class_names"])
    if kind != "pred":
        first = file.arguments[kind][0]
        axis = -1 if options.get("class_axis") == -1 else int(bool(options.get("ensemble")))
        return max(first.shape[axis], 2) if first.ndim > file.arguments["targets"][0].ndim else 2
    ignored, largest = options.get("ignore_index", 255), 1
    for key, labels in (*targets.items(), *values.items()):
        most = np.nan_to_num(labels.max(initial=0, where=labels != ignored))
        if most >= MAX_CLASSES:
            raise InputError(
                f"the map {key!r} holds the label {most:.0f}, and the limit is {MAX_CLASSES:,} "
                "classes.\nCorrect it, or set ignore_index to it."
            )
        largest = max(largest, int(most))
    file.notes.append(f"{largest + 1:,} classes, by the largest label; n_classes=N sets more")
    return largest + 1

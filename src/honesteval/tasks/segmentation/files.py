"""Label maps or class scores from an array file, and the number of classes that they show."""

import numpy as np

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.core.labels import MAX_CLASSES
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.tasks._dense.files import Maps, read_maps


def read(file: PredictionFile) -> None:
    kind, targets, values = read_maps(file)
    if "ignore_index" not in file.options and _are_black_and_white(targets):
        message = (
            "the label maps hold only 0 and 255, and pixels of 255 are ignored. If 255 is the "
            "object, save the maps with 1 for it; if it marks no label, give ignore_index=255."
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

"""Depth maps from an array file, or with a file each, where PNG holds them as scaled integers."""

import math
from typing import Annotated

from annotated_types import Interval

from honesteval.core.doubts import doubt
from honesteval.core.options import conform
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.tasks._dense import map_cases
from honesteval.tasks._dense.files import read_maps

_SCALES = ("label_scale", "prediction_scale")


def read(file: PredictionFile) -> None:
    if not map_cases.holds_cases(file):
        read_maps(file)
        return
    cases = map_cases.open_cases(file, any_size=bool(file.options.get("resize")))
    has_scale = any(key in file.options for key in _SCALES)
    for case in cases:
        for own in (case.target, case.prediction):
            own.measurements()  # so that a damaged file fails now, and by its name
    mixed = [case for case in cases if case.target.dtype != case.prediction.dtype]
    mixed = [
        case for case in mixed if {case.target.dtype.kind, case.prediction.dtype.kind} != {"f"}
    ]
    if mixed and not has_scale:
        target, prediction = mixed[0].target, mixed[0].prediction
        doubt(
            "ambiguous-target",
            f"{target.path} holds {target.dtype} and {prediction.path} {prediction.dtype}, and "
            "both were taken to be in one unit. Set label_scale or prediction_scale to what one "
            "step of the integers is: 0.001 for millimetres, 0.00390625 for KITTI, or 1.",
        )
    map_cases.hand_over(file, cases, *(_scaled(file, key) for key in _SCALES))


def _scaled(file: PredictionFile, key: str) -> map_cases.Read:
    if key not in file.options:
        return lambda own: own.values()
    scale = conform(file.options.pop(key), Annotated[float, Interval(gt=0, lt=math.inf)], key)
    file.notes.append(f"{key}={scale:g}")
    return lambda own: own.values() * scale

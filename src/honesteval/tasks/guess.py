"""Without --task, a table is taken for classification or for regression, by what it holds."""

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError
from honesteval.sources.files import prediction_file as usual
from honesteval.sources.files.prediction_file import PredictionFile, Source
from honesteval.sources.files.roles import find_predicted, find_target
from honesteval.tasks.classification.files.score_columns import find_scores
from honesteval.tasks.classification.task import Classification
from honesteval.tasks.regression.task import Regression


def guess_task(file: PredictionFile) -> str:
    """Only a clear case is decided."""
    if file.path.is_dir():
        raise InputError(
            f"{file.path} is a folder, and no task is named.\nName a file. For a folder of maps, "
            "give --labels FOLDER and --task segmentation, instance_segmentation or "
            "pixel_regression."
        )
    for kind in (Classification, Regression):
        if any(getattr(file.flags, flag) is not None for flag in kind.file_flags):
            return kind.name
    file.once(find_target)
    if _has_real_targets(file):
        return Regression.name
    if file.once(find_scores):
        return Classification.name
    return _task_by_values(file, find_predicted(file, lone=True))


def _lenient(source: Source, name: str) -> Array:
    return source.parsed(name) if source.is_numeric(name) else source.labels(name)


def _whole_share(values: Array) -> float:
    return float(np.mean(np.isnan(values) | (values == np.rint(values))))


def _has_real_targets(file: PredictionFile) -> bool:
    names = file.roles["target"]
    values = _lenient(file.truth, names[0])
    if values.ndim > 2:
        raise file.unclear(
            f"the targets have shape {values.shape}",
            "Give --task: segmentation, instance_segmentation, pixel_regression or regression",
        )
    return values.dtype.kind == "f" and _whole_share(values) < 0.5


def _task_by_values(file: PredictionFile, predicted: list[str]) -> str:
    """Whole numbers may be classes or quantities; only a clear case is decided."""
    target = file.roles["target"][0]
    targets = _lenient(file.truth, target)[file.order]
    if not predicted:
        return "regression" if file.source.find(*usual.DEVIATIONS) else "classification"
    values = _lenient(file.source, predicted[0])
    if targets.dtype.kind != "f" or values.dtype.kind != "f":
        return "classification"
    says_class = any(word in (target + predicted[0]).lower() for word in ("label", "class"))
    if targets.ndim == 1 and targets.shape == values.shape:
        distinct = len(np.unique(targets[~np.isnan(targets)]))
        if _whole_share(values) == _whole_share(targets) == 1:
            small = np.median(np.abs(np.nan_to_num(values))) <= 20 and distinct <= 20
            if says_class or small or np.mean(values == targets) > 0.3:
                return "classification"
        elif distinct <= 2 and not ((values < 0) | (values > 1)).any():
            return "classification"
        elif _whole_share(values) < 0.5 and distinct > (20 if says_class else 2):
            return "regression"
    raise file.unclear(
        f"{target!r} and {predicted[0]!r} could be classes or quantities",
        "Give --task classification or --task regression; for label maps, --task segmentation",
    )

"""Evaluate PyTorch models: every number with its definition, uncertainty and provenance."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from honesteval.core.custom import CustomMetric as CustomMetric
    from honesteval.core.errors import CheckFailed as CheckFailed
    from honesteval.core.errors import EvaluationWarning as EvaluationWarning
    from honesteval.core.errors import InputError as InputError
    from honesteval.core.result import Result as Result
    from honesteval.core.result import load as load
    from honesteval.engine.evaluate import evaluate as evaluate
    from honesteval.engine.evaluator import Evaluator as Evaluator
    from honesteval.engine.rescoring import rescore as rescore
    from honesteval.engine.score import score as score
    from honesteval.ensembles import Ensemble as Ensemble
    from honesteval.ensembles import MCDropout as MCDropout
    from honesteval.sources.corruptions import corrupted as corrupted
    from honesteval.stats.comparison import compare as compare
    from honesteval.tasks.classification import Classification as Classification
    from honesteval.tasks.instance_segmentation import InstanceSegmentation as InstanceSegmentation
    from honesteval.tasks.pixel_regression import PixelRegression as PixelRegression
    from honesteval.tasks.probe import Probe as Probe
    from honesteval.tasks.reconstruction import Reconstruction as Reconstruction
    from honesteval.tasks.regression import Regression as Regression
    from honesteval.tasks.segmentation import Segmentation as Segmentation
    from honesteval.tasks.temporal import Temporal as Temporal

__version__ = "0.1.0"

# Imported on first use, so that reading a run never pays for torch.
_HOMES = {
    "CheckFailed": "core.errors",
    "Classification": "tasks.classification",
    "CustomMetric": "core.custom",
    "Ensemble": "ensembles",
    "EvaluationWarning": "core.errors",
    "Evaluator": "engine.evaluator",
    "InputError": "core.errors",
    "InstanceSegmentation": "tasks.instance_segmentation",
    "MCDropout": "ensembles",
    "PixelRegression": "tasks.pixel_regression",
    "Probe": "tasks.probe",
    "Reconstruction": "tasks.reconstruction",
    "Regression": "tasks.regression",
    "Result": "core.result",
    "Segmentation": "tasks.segmentation",
    "Temporal": "tasks.temporal",
    "compare": "stats.comparison",
    "corrupted": "sources.corruptions",
    "evaluate": "engine.evaluate",
    "load": "core.result",
    "rescore": "engine.rescoring",
    "score": "engine.score",
}
_SUBPACKAGES = ("posthoc", "temporal", "training")
__all__ = list(_HOMES)


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBPACKAGES:
        return _importlib.import_module(f"honesteval.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'honesteval' has no attribute {name!r}")
    globals()[name] = getattr(_importlib.import_module(f"honesteval.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

"""Evaluate PyTorch models: every number with its definition, uncertainty and provenance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from honesteval.core.custom import CustomMetric as CustomMetric
    from honesteval.core.errors import CheckFailed as CheckFailed
    from honesteval.core.errors import EvaluationWarning as EvaluationWarning
    from honesteval.core.errors import InputError as InputError
    from honesteval.core.result import Result as Result
    from honesteval.core.result import load as load
    from honesteval.engine.evaluate import evaluate as evaluate
    from honesteval.engine.evaluator import Evaluator as Evaluator
    from honesteval.engine.score import score as score
    from honesteval.tasks.classification import Classification as Classification

__version__ = "0.1.0"

# Imported on first use, so that reading a run never pays for torch.
_HOMES = {
    "CheckFailed": "core.errors",
    "Classification": "tasks.classification",
    "CustomMetric": "core.custom",
    "EvaluationWarning": "core.errors",
    "Evaluator": "engine.evaluator",
    "InputError": "core.errors",
    "Ensemble": "ensembles",
    "MCDropout": "ensembles",
    "compare": "stats.comparison",
    "Segmentation": "tasks.segmentation",
    "Regression": "tasks.regression",
    "PixelRegression": "tasks.pixel_regression",
    "InstanceSegmentation": "tasks.instance_segmentation",
    "Temporal": "tasks.temporal",
    "Probe": "tasks.probe",
    "Reconstruction": "tasks.reconstruction",
    "Result": "core.result",
    "corrupted": "sources.corruptions",
    "rescore": "engine.rescoring",
    "evaluate": "engine.evaluate",
    "load": "core.result",
    "score": "engine.score",
}
_SUBPACKAGES = ("posthoc", "temporal", "training")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"honesteval.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'honesteval' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"honesteval.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

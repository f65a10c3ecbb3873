"""Evaluate PyTorch models: every number with its definition, uncertainty and provenance."""

import importlib as _importlib
import typing as _typing

from honesteval._utils.version import VERSION as _VERSION

if _typing.TYPE_CHECKING:
    from honesteval import extend as extend
    from honesteval import posthoc as posthoc
    from honesteval import temporal as temporal
    from honesteval import training as training
    from honesteval.comparison.compare import Comparison as Comparison
    from honesteval.comparison.compare import compare as compare
    from honesteval.comparison.differences import Pair as Pair
    from honesteval.comparison.differences import Summary as Summary
    from honesteval.comparison.study import Study as Study
    from honesteval.comparison.study import compare_methods as compare_methods
    from honesteval.core.custom import CustomMetric as CustomMetric
    from honesteval.core.difference import Difference as Difference
    from honesteval.core.errors import CheckFailed as CheckFailed
    from honesteval.core.errors import EvaluationWarning as EvaluationWarning
    from honesteval.core.errors import InputError as InputError
    from honesteval.core.result import Result as Result
    from honesteval.core.score import Check as Check
    from honesteval.core.score import Definition as Definition
    from honesteval.core.score import Score as Score
    from honesteval.engine.accumulator import Accumulator as Accumulator
    from honesteval.engine.evaluate import evaluate as evaluate
    from honesteval.engine.evaluator import Evaluator as Evaluator
    from honesteval.engine.score import score as score
    from honesteval.ensembles import Ensemble as Ensemble
    from honesteval.ensembles import MCDropout as MCDropout
    from honesteval.runs.rescore import rescore as rescore
    from honesteval.runs.run import load as load
    from honesteval.sources.data.corruptions import corrupted as corrupted
    from honesteval.tasks.classification.task import Classification as Classification
    from honesteval.tasks.detection.task import Detection as Detection
    from honesteval.tasks.instance_segmentation.task import (
        InstanceSegmentation as InstanceSegmentation,
    )
    from honesteval.tasks.language_model.task import LanguageModel as LanguageModel
    from honesteval.tasks.multilabel.task import MultiLabel as MultiLabel
    from honesteval.tasks.multiple_choice.task import MultipleChoice as MultipleChoice
    from honesteval.tasks.pixel_regression.task import PixelRegression as PixelRegression
    from honesteval.tasks.probe.task import Probe as Probe
    from honesteval.tasks.reconstruction.task import Reconstruction as Reconstruction
    from honesteval.tasks.regression.task import Regression as Regression
    from honesteval.tasks.segmentation.task import Segmentation as Segmentation
    from honesteval.tasks.token_classification.task import (
        TokenClassification as TokenClassification,
    )
    from honesteval.temporal.task import Temporal as Temporal

__version__ = _VERSION

# Imported on first use, so that reading a run never pays for torch.
_HOMES = {
    "Accumulator": "engine.accumulator",
    "Check": "core.score",
    "CheckFailed": "core.errors",
    "Classification": "tasks.classification.task",
    "Comparison": "comparison.compare",
    "CustomMetric": "core.custom",
    "Definition": "core.score",
    "Detection": "tasks.detection.task",
    "Difference": "core.difference",
    "Ensemble": "ensembles",
    "EvaluationWarning": "core.errors",
    "Evaluator": "engine.evaluator",
    "InputError": "core.errors",
    "InstanceSegmentation": "tasks.instance_segmentation.task",
    "LanguageModel": "tasks.language_model.task",
    "MCDropout": "ensembles",
    "MultiLabel": "tasks.multilabel.task",
    "MultipleChoice": "tasks.multiple_choice.task",
    "Pair": "comparison.differences",
    "PixelRegression": "tasks.pixel_regression.task",
    "Probe": "tasks.probe.task",
    "Reconstruction": "tasks.reconstruction.task",
    "Regression": "tasks.regression.task",
    "Result": "core.result",
    "Score": "core.score",
    "Segmentation": "tasks.segmentation.task",
    "Study": "comparison.study",
    "Summary": "comparison.differences",
    "Temporal": "temporal.task",
    "TokenClassification": "tasks.token_classification.task",
    "compare": "comparison.compare",
    "compare_methods": "comparison.study",
    "corrupted": "sources.data.corruptions",
    "evaluate": "engine.evaluate",
    "load": "runs.run",
    "rescore": "runs.rescore",
    "score": "engine.score",
}
_SUBPACKAGES = ("extend", "posthoc", "temporal", "training")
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

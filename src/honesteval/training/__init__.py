"""Evaluation inside a training loop: curves, the best checkpoint, and a final run."""

from typing import Any

from honesteval.training.final import FinalEvaluator
from honesteval.training.hf_trainer import compute_metrics
from honesteval.training.hooks import Hooks
from honesteval.training.saver import CheckpointSaver
from honesteval.training.validation import EvaluatorHook

__all__ = ["CheckpointSaver", "EvaluatorHook", "FinalEvaluator", "Hooks", "compute_metrics"]


def __getattr__(name: str) -> Any:
    # Not in __all__: it needs an extra, without which `import *` would fail.
    if name != "LightningCallback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from honesteval.training.lightning import LightningCallback

    return LightningCallback

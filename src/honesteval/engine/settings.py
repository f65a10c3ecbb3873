"""The options of an `Evaluator`, once they are checked."""

from dataclasses import dataclass

import torch

from honesteval.core.batches import Entry, Step
from honesteval.engine.model.forward import Precision
from honesteval.runs.folder import TrackingChoice
from honesteval.runs.plan import Plan


@dataclass(frozen=True)
class Settings:
    plan: Plan
    step: Step | None
    output_key: Entry | None
    target_key: Entry | None
    device: torch.device | None
    precision: Precision
    tracking: TrackingChoice
    distributed: bool
    progress: bool
    previews: bool

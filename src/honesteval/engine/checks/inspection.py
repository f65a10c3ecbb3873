"""What is learnt from the model itself once its predictions are saved."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from honesteval._utils.seeding import reseed
from honesteval.core.doubts import doubt
from honesteval.core.predictions.store import TEST
from honesteval.core.score import Check, Scores
from honesteval.core.task import TEXT_KINDS
from honesteval.engine.checks.model import (
    random_test_data,
    repeatability,
    sees_ahead,
    weights_changed,
)
from honesteval.engine.loading.trial_batches import TrialBatches
from honesteval.engine.loop import Loop
from honesteval.engine.model.complexity import complexity
from honesteval.engine.model.digests import Digests, scratch_copy, tensor_digests
from honesteval.engine.model.precision import observed_precision

_UNTRAINED = Check(
    "untrained-weights",
    "the model has parameters, but no checkpoint or repo was named, so they may be as they were "
    "initialised. Set model.checkpoint; if the network loads its own weights, set "
    "model.pretrained=true.",
)


class Inspection(NamedTuple):
    checks: list[Check]
    scores: Scores
    precision: str


def inspect_model(loop: Loop, digests: Digests, record: Mapping[str, Any]) -> Inspection | None:
    """`digests` are those of the weights before. A rank that had no samples learns nothing."""
    plan, loader_pass, step = loop.settings.plan, loop.passes[TEST], loop.step_for(TEST)
    if not loader_pass.seen:
        return None
    checks = [_UNTRAINED] if record["model"].get("untrained") else []
    changed = weights_changed(digests, tensor_digests(loop.model))
    checks += changed
    if "random-test-data" in plan.checks:
        checks += random_test_data(loader_pass)
    reseed(plan.seed)
    trials = TrialBatches(loader_pass, loop.arranged, is_cut=loop.task.target_kind == "tokens")
    with scratch_copy(loop.model, share=not changed) as model:
        precision = record["hardware"]["precision"]
        if precision == "fp32" and isinstance(model, torch.nn.Module):
            with suppress(Exception):  # a model that cannot run on one sample alone
                precision = observed_precision(lambda: step(model, trials.batch(0, 1))) or precision
        wanted = {"nondeterministic-model", "batch-dependent-model"} & set(plan.checks)
        if wanted and not _random_by_design(loop):
            try:
                by_token = loop.task.target_kind in TEXT_KINDS
                checks += repeatability(model, step, trials, precision, by_token)
            except Exception as error:  # the evaluation is done, and is not lost over this
                doubt(
                    "unchecked",
                    f"{' and '.join(sorted(wanted))} could not be checked: {error!r:.200}. "
                    "To do without them, leave them out of checks.",
                )
        if "non-causal-model" in plan.checks:
            with suppress(Exception):  # a model that cannot run on one sample alone
                checks += sees_ahead(model, step, trials, precision)
        return Inspection(checks, complexity(model, step, trials), precision)


def _random_by_design(loop: Loop) -> bool:
    parts = loop.model.modules() if isinstance(loop.model, torch.nn.Module) else [loop.model]
    return any(getattr(part, "random_by_design", False) for part in (loop.task, *parts))

"""What is learnt from the model itself once its predictions are saved."""

from collections.abc import Mapping
from typing import Any

import torch

from honesteval.core.errors import warn
from honesteval.core.plan import Plan
from honesteval.core.result import Check, Scores
from honesteval.core.seeding import reseed
from honesteval.engine import model_checks
from honesteval.engine.complexity import complexity
from honesteval.engine.loop import Loop
from honesteval.engine.reading import Reading
from honesteval.engine.specimens import Specimens
from honesteval.engine.weights import stand_in, tensor_digests

_UNTRAINED = Check(
    "untrained-weights",
    "the model has parameters, but no checkpoint or repo was named, so they may be as they were "
    "initialised. Set model.checkpoint; if the network loads its own weights, set "
    "model.pretrained=true.",
)


def inspect_model(
    loop: Loop, reading: Reading, digests: dict[str, str], plan: Plan, record: Mapping[str, Any]
) -> tuple[list[Check], Scores] | None:
    """`digests` are those of the weights before. A rank that had no samples learns nothing."""
    if not reading.seen:
        return None
    checks = [_UNTRAINED] if record["model"].get("untrained") else []
    changed = model_checks.weights_changed(digests, tensor_digests(loop.model))
    checks += changed
    if "random-test-data" in plan.checks:
        checks += model_checks.random_test_data(reading)
    reseed(plan.seed)
    specimens = Specimens(reading)
    with stand_in(loop.model, share=not changed) as model:
        wanted = {"nondeterministic-model", "batch-dependent-model"} & set(plan.checks)
        if wanted and not _random_by_design(loop):
            precision = record["hardware"]["precision"]
            try:
                checks += model_checks.repeatability(model, loop.step, specimens, precision)
            except Exception as error:  # the evaluation is done, and is not lost over this
                warn(f"{' and '.join(sorted(wanted))} could not be checked: {error!r:.200}")
        return checks, complexity(model, loop.step, specimens)


def _random_by_design(loop: Loop) -> bool:
    parts = loop.model.modules() if isinstance(loop.model, torch.nn.Module) else [loop.model]
    return any(getattr(part, "random_by_design", False) for part in (loop.task, *parts))

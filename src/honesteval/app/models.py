"""From the `model` group to a network with its weights."""

import copy
from dataclasses import replace
from pathlib import Path

import torch

from honesteval.app.config import ModelConfig, call_source
from honesteval.app.targets import built, source_named
from honesteval.core.errors import InputError, listed, warn
from honesteval.engine.describing import describe_checkpoint
from honesteval.engine.scoring import merged
from honesteval.ensembles import Ensemble, MCDropout
from honesteval.sources.checkpoints import load_weights
from honesteval.sources.parts import ModelParts


def build_model(config: ModelConfig) -> ModelParts:
    """The parts' `checkpoint` is the file that was loaded, if there was just one."""
    if "_target_" in config.options:  # the network's own config, as a training project has it
        config = replace(config, options={"net": config.options})
    named = [config.checkpoint] if isinstance(config.checkpoint, str) else config.checkpoint or []
    options = {key: built(value, f"model.{key}") for key, value in config.options.items()}
    parts: ModelParts = call_source(
        source_named("model", config.source),
        replace(config, options=options),
        "model",
        {"has_checkpoint": bool(named)},
    )
    paths = [Path(name).expanduser() for name in named] or [p for p in [parts.checkpoint] if p]
    is_module = isinstance(parts.net, torch.nn.Module)
    if paths and not is_module:
        raise InputError("model.checkpoint needs a network to load into.\nReturn an nn.Module.")
    nets = [parts.net, *(copy.deepcopy(parts.net) for _ in paths[1:])]
    loads = [_load(net, path, config) for net, path in zip(nets, paths, strict=False)]
    has_parameters = is_module and next(parts.net.parameters(), None) is not None
    untrained = has_parameters and not (paths or parts.pretrained or config.pretrained)
    record = {"model": {"untrained": untrained}, "checkpoint": loads[0] if len(loads) == 1 else {}}
    parts.checkpoint = paths[0] if len(paths) == 1 else None
    if len(paths) > 1:
        if config.mc_dropout:
            raise InputError("model.mc_dropout takes one checkpoint.\nLeave one of the two out.")
        parts.net = Ensemble(nets)
        record["checkpoint"] = {"members": [describe_checkpoint(p)["checkpoint"] for p in paths]}
    elif config.mc_dropout:
        parts.net = MCDropout(parts.net, config.mc_dropout)
    parts.record = merged(parts.record, record)
    return parts


def _load(net: torch.nn.Module, path: Path, config: ModelConfig) -> dict[str, object]:
    record = load_weights(net, path, config.checkpoint_key, config.trust_checkpoint)
    if unused := record["unused_keys"]:
        warn(
            f"the network was loaded from {record['prefix']}* in {path.name}; "
            f"{len(unused):,} other tensors were not used ({listed(unused, 3)})."
        )
    return record

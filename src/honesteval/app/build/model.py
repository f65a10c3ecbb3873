"""From the `model` group to a network with its weights."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from honesteval._utils.nested import merged
from honesteval.app.build.config import ModelConfig, call_source
from honesteval.app.build.targets import built, source_named
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.engine.model.description import describe_checkpoint
from honesteval.engine.model.forward import tensors_of
from honesteval.ensembles import Ensemble, MCDropout
from honesteval.sources.models.checkpoints import load_weights
from honesteval.sources.models.mlflow_models import Fetch
from honesteval.sources.parts import ANY_TASK, ForTask, ModelParts


def build_model(config: ModelConfig, fetch: Fetch | None, task: ForTask = ANY_TASK) -> ModelParts:
    """The parts' `checkpoint` is the file of weights that was loaded, if there was just one.

    `fetch` copies a model from MLflow, and is None for any other source.
    """
    if "_target_" in config.options:  # the network's own config, as a training project has it
        config = replace(config, options={"net": config.options})
    named = [config.checkpoint] if isinstance(config.checkpoint, str) else config.checkpoint or []
    if config.is_whole:
        files = [Path(name).expanduser() for name in named]
        return _whole_networks(config, files, fetch)
    parts = _built(config, bool(named), task)
    paths = [Path(name).expanduser() for name in named] or [p for p in [parts.checkpoint] if p]
    is_module = isinstance(parts.net, torch.nn.Module)
    if paths and not is_module:
        raise InputError("model.checkpoint needs a network to load into.\nReturn an nn.Module.")
    # Built again and not copied: a network under weight_norm or pruning cannot be.
    nets = [parts.net, *(_built(config, True, task).net for _ in paths[1:])]
    if len(nets) > 1 and _share_weights(nets[0], nets[1]):  # such as a cached backbone
        nets = [copy.deepcopy(net) for net in nets]
    if not paths:
        _doubt_keys_of_a_checkpoint(config)
    loads = [_load(net, path, config) for net, path in zip(nets, paths, strict=False)]
    has_parameters = is_module and next(parts.net.parameters(), None) is not None
    untrained = has_parameters and not (paths or parts.pretrained or config.pretrained)
    entries = [load.pop("entry") for load in loads]
    record = {
        "model": {"untrained": untrained},
        "checkpoint": loads[0] if len(loads) == 1 else {},
        "reading": {"checkpoint_entry": entries[0] if len(entries) == 1 else entries or None},
    }
    parts.checkpoint = paths[0] if len(paths) == 1 else None
    parts.net = _joined(list(map(parts.wrap, nets)) if parts.wrap else nets, config)
    if len(paths) > 1:
        record["checkpoint"] = {"members": [describe_checkpoint(p)["checkpoint"] for p in paths]}
    parts.record = merged(parts.record, record)
    return parts


def _whole_networks(config: ModelConfig, files: list[Path], fetch: Fetch | None) -> ModelParts:
    """Those of `exported` and `mlflow`, into which nothing is loaded."""
    unfit = ["checkpoint_key", "ignore_tensors"]
    if config.source == "mlflow":
        unfit.append("checkpoint")
    for key in unfit:
        if getattr(config, key):
            raise InputError(
                f"model={config.source} evaluates a network with the weights that it was saved "
                f"with, so model.{key} cannot apply.\nLeave it out, or use model=custom."
            )
    source = source_named("model", config.source)
    offered = {"trusted": config.trust_checkpoint, "fetch": fetch}
    each_file: list[Path | None] = [*files] or [None]
    members = [call_source(source, config, "model", {**offered, "file": f}) for f in each_file]
    record = members[0].record if len(members) == 1 else _record_of_ensemble(members)
    return ModelParts(
        _joined([member.net for member in members], config),
        pretrained=True,
        record=merged(record, {"model": {"untrained": False}}),
    )


def _record_of_ensemble(members: list[ModelParts]) -> dict[str, Any]:
    records = [member.record for member in members]
    formats = sorted({record["model"]["format"] for record in records})
    return {
        **merged(*records),
        "model": {"format": ", ".join(formats)},
        "checkpoint": {"members": [record["checkpoint"] for record in records]},
    }


def _joined(nets: list[Any], config: ModelConfig) -> Any:
    if len(nets) == 1:
        return MCDropout(nets[0], config.mc_dropout) if config.mc_dropout else nets[0]
    if config.mc_dropout:
        raise InputError("model.mc_dropout takes one checkpoint.\nLeave one of the two out.")
    return Ensemble(nets)


def _built(config: ModelConfig, has_checkpoint: bool, task: ForTask) -> ModelParts:
    options = {key: built(value, f"model.{key}") for key, value in config.options.items()}
    source = source_named("model", config.source)
    offered = {"has_checkpoint": has_checkpoint, "task": task}
    return call_source(source, replace(config, options=options), "model", offered)


def _share_weights(first: torch.nn.Module, second: torch.nn.Module) -> bool:
    return not set(map(id, tensors_of(first))).isdisjoint(map(id, tensors_of(second)))


def _load(net: torch.nn.Module, path: Path, config: ModelConfig) -> dict[str, Any]:
    patterns = config.ignore_tensors
    try:
        return load_weights(
            net,
            path,
            key=config.checkpoint_key,
            trusted=config.trust_checkpoint,
            ignored=[patterns] if isinstance(patterns, str) else patterns or [],
            pretrained=config.pretrained,
        )
    except InputError as error:
        if not (config.source.startswith("hf_") and path.with_name("config.json").is_file()):
            raise
        raise InputError(
            f"{error} transformers renames some tensors as it saves: to load what it saved, set "
            f"model.repo={path.parent} and no checkpoint."
        ) from error


def _doubt_keys_of_a_checkpoint(config: ModelConfig) -> None:
    for key in ("checkpoint_key", "ignore_tensors"):
        if getattr(config, key):
            doubt(
                "ambiguous-weights",
                f"model.{key} chooses among a checkpoint's tensors, and none is named, so the "
                "network's own weights ran. Set model.checkpoint, or leave the key out.",
            )

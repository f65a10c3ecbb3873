"""The check `other-network`, for a checkpoint that says its network was built otherwise.

An activation or a temperature has no tensor, so the weights load into the wrong network as well.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from honesteval.core.doubts import doubt
from honesteval.core.errors import listed
from honesteval.sources.models.weight_sets import ChosenWeights, children_of, plain_name

_ONLY_FOR_TRAINING = re.compile(
    r"(?i)^_|(^|_)(lr|wd|training|inplace)(_|$)|learning_rate|decay|momentum|epoch|warmup|optimi|"
    r"schedul|drop|batch_size|smoothing|loss|seed|workers|pretrained"
)


def doubt_other_build(
    content: Any, chosen: ChosenWeights, model: torch.nn.Module, path: Path
) -> None:
    differences = [*_hyperparameters(content, model), *_pickled_layers(content, chosen, model)]
    if differences:
        doubt(
            "other-network",
            f"{path.name} was saved from a network that was built otherwise: "
            f"{listed(differences, 3)}. Give model.net the arguments that it was trained with.",
        )


def _hyperparameters(content: Any, model: torch.nn.Module) -> Iterator[str]:
    """What Lightning's `save_hyperparameters` put in the file, against the module's own."""
    saved = content.get("hyper_parameters") if isinstance(content, Mapping) else None
    own = getattr(model, "hparams", None)
    if isinstance(saved, Mapping) and isinstance(own, Mapping):
        yield from _differences(saved, own, "")


def _pickled_layers(content: Any, chosen: ChosenWeights, model: torch.nn.Module) -> Iterator[str]:
    """The layers of a pickled or scripted network, against those that took its weights."""
    entries = list(chosen.entries)
    while entries and not isinstance(content, torch.nn.Module):
        content = dict(children_of(content)).get(entries.pop(0))
    if not isinstance(content, torch.nn.Module):
        return
    pickled = {plain_name(name): layer for name, layer in content.named_modules()}
    for name, own in model.named_modules():
        parts = [*entries, chosen.prefix, plain_name(name)]
        saved = pickled.get(".".join(part.strip(".") for part in parts if part))
        if saved is None or "Dropout" in _kind(own) + _kind(saved):
            continue
        # A container's class may be renamed or wrapped; a layer's class is what it computes.
        if next(own.children(), None) is None and _kind(saved) != _kind(own):
            yield f"{name or 'it'} is {_kind(saved)} there and {_kind(own)} here"
        else:
            settings = {key: getattr(saved, key) for key in vars(own) if hasattr(saved, key)}
            yield from _differences(settings, vars(own), f"{name}." if name else "")


def _kind(layer: torch.nn.Module) -> str:
    return getattr(layer, "original_name", type(layer).__name__)  # TorchScript keeps it there


def _differences(saved: Mapping[Any, Any], own: Mapping[Any, Any], prefix: str) -> Iterator[str]:
    for key, value in saved.items():
        if key not in own or _ONLY_FOR_TRAINING.search(str(key)):
            continue
        if isinstance(value, Mapping) and isinstance(own[key], Mapping):
            yield from _differences(value, own[key], f"{prefix}{key}.")
        elif _is_plain(value) and _is_plain(own[key]) and _as_list(value) != _as_list(own[key]):
            yield f"{prefix}{key} is {value!r} there and {own[key]!r} here"


def _is_plain(value: Any) -> bool:
    return all(item is None or isinstance(item, str | int | float) for item in _as_list(value))


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]

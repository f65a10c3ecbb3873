"""The check `ambiguous-weights`, for weights that a checkpoint holds and that were not loaded."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from honesteval.core.doubts import doubt
from honesteval.core.errors import listed, warn
from honesteval.sources.models.tensors import has_values, same_values
from honesteval.sources.models.weight_sets import TOP_LEVEL, ChosenWeights, children_of, plain_name

_AVERAGE = re.compile(r"(?<![a-z])(?i:ema|swa|shadow|averaged?|slow)(?![a-z])|Ema|EMA")
_MOMENT = re.compile(r"exp_avg|square_avg|momentum_buffer")
_ONLY_FOR_TRAINING = re.compile(r"(?i)loss|criterion|metric|n_averaged")


def doubt_other_weights(
    content: Any, chosen: ChosenWeights, model: torch.nn.Module, path: Path, declared: bool
) -> None:
    """`declared` says that the user has chosen among the file's sets."""
    key = ".".join([*chosen.entries, chosen.prefix]).strip(".") or TOP_LEVEL
    second = [] if declared else _second_set(content, chosen, model)
    if second:
        doubt(
            "ambiguous-weights",
            f"{path.name} holds a second set of weights for this network, such as an average "
            f"({listed(second, 3)}), which was not evaluated. Set model.checkpoint_key={key} if "
            "the loaded set is meant; else set it to the other's entry, or save that as a "
            "state_dict.",
        )
    elif layers := [name for name in chosen.outside if not _ONLY_FOR_TRAINING.search(name)]:
        doubt(
            "ambiguous-weights",
            f"the network was loaded from {chosen.prefix}* in {path.name}; {len(layers):,} other "
            f"tensors were not used ({listed(layers, 3)}). If they are a head, an adapter or a "
            f"normalisation, build the module that holds them too. If not, set "
            f"model.checkpoint_key={key}.",
        )
    elif chosen.outside:
        warn(
            f"the network was loaded from {chosen.prefix}* in {path.name}; "
            f"{len(chosen.outside):,} other tensors were not used ({listed(chosen.outside, 3)})."
        )


def _second_set(content: Any, chosen: ChosenWeights, model: torch.nn.Module) -> list[str]:
    """Tensors with the parameters' shapes and other values. Lists and objects have no key names."""
    parameters = [p for p in model.parameters() if has_values(p)]
    counts = Counter(p.shape for p in parameters)
    loaded = defaultdict(list)
    for tensor in filter(has_values, chosen.state.values()):
        loaded[tensor.shape].append(tensor)
    passed_over = {".".join([*chosen.entries, name]) for name in chosen.ignored}
    others = {
        name: tensor
        for name, tensor in _tensors_in(content)
        if tensor.shape in counts
        and tensor.is_floating_point()
        and plain_name(name) not in passed_over
        and not any(tensor is own for own in loaded[tensor.shape])
        and not any(same_values(tensor, own) for own in loaded[tensor.shape])
    }
    # An average may cover only the few layers that were trained.
    if averages := [name for name, t in others.items() if _AVERAGE.search(name) and t.numel() > 1]:
        return averages
    covered = counts & Counter(tensor.shape for tensor in others.values())
    size = sum(shape.numel() * count for shape, count in covered.items())
    return list(others) if 2 * size > sum(p.numel() for p in parameters) else []


def _tensors_in(content: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """At any depth, by their dotted paths, without an optimiser's moments."""
    waiting, seen = [("", content, False)], set()
    for name, value, in_optimiser in waiting:
        if has_values(value):
            # In an optimiser, all but the last name may be a layer's, such as SlowFast's `slow`.
            is_average = _AVERAGE.search(name.rpartition(".")[2])
            if is_average or not (in_optimiser or _MOMENT.search(name)):
                yield name, value
        elif id(value) not in seen:  # a pickle may hold itself
            seen.add(id(value))
            children: Mapping[str, Any] = dict(children_of(value))
            is_optimiser = "param_groups" in children
            for key, child in children.items():
                if not isinstance(child, str | int | float):
                    is_moments = in_optimiser or (is_optimiser and key == "state")
                    waiting.append((f"{name}.{key}".lstrip("."), child, is_moments))

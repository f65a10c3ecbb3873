"""Loading a state dict as torch does, and then comparing the network with it.

A strict load can succeed and still leave other numbers in the network: through a load hook,
tied layers, a narrower dtype, or tensors on the meta device.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.models.tensors import has_values, is_wrapper, memory_of, same_values
from honesteval.sources.models.weight_sets import plain_name

_AS_TRAINED = "Build the network with the class and the arguments that it was trained with"


def load_and_verify(
    model: torch.nn.Module,
    given: Mapping[str, Any],
    versions: Mapping[str, Any],
    path: Path,
    pretrained: bool,
) -> None:
    """`given` and the layers' `versions` are under plain names."""
    own = model.state_dict()
    names = {plain_name(name): name for name in own}
    state: Any = OrderedDict((names.get(name, name), value) for name, value in given.items())
    for tied in _tied_names(own):
        # safetensors keeps one name for tensors that are tied.
        if stored := [name for name in tied if name in state]:
            state.update({name: state[stored[0]] for name in tied if name not in state})
    counters = [name for name in own if name.endswith("num_batches_tracked")]
    if own.keys() - state.keys() <= set(counters):
        state.update({name: own[name] for name in counters if name not in state})
    own_versions = getattr(own, "_metadata", {})
    if versions:
        state._metadata = {k: versions.get(plain_name(k), v) for k, v in own_versions.items()}
    elif own.keys() <= state.keys():  # quantised layers are read by their version
        state._metadata = own_versions
    before = {k: v.detach().clone() for k, v in _not_named_in(state, model).items()}
    try:
        model.load_state_dict(state)
    except (RuntimeError, KeyError) as error:
        raise _mismatch(model, own, state, path, error) from error
    _compare(model, state, path)
    if not pretrained:
        _refuse_unfilled(model, before, state, path)


def _tied_names(own: Mapping[str, Any]) -> list[list[str]]:
    by_memory = defaultdict(list)
    for name, tensor in own.items():
        if has_values(tensor):
            by_memory[memory_of(tensor)].append(name)
    return [names for names in by_memory.values() if len(names) > 1]


def _not_named_in(state: Mapping[str, Any], model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The float tensors that only a load hook can fill, with parameters that are never saved."""
    tensors = {**dict(model.named_parameters()), **model.state_dict()}
    tensors = {k: v for k, v in tensors.items() if has_values(v) and v.is_floating_point()}
    named = {memory_of(tensor) for name, tensor in tensors.items() if name in state}
    return {k: v for k, v in tensors.items() if v.numel() and memory_of(v) not in named}


def _mismatch(
    model: torch.nn.Module,
    own: Mapping[str, Any],
    state: Mapping[str, Any],
    path: Path,
    error: Exception,
) -> InputError:
    faults = {
        "missing": sorted(k for k in own.keys() - state.keys() if "num_batches_tracked" not in k),
        "unexpected": sorted(state.keys() - own.keys()),
        "of another shape": [
            f"{name} is {tuple(state[name].shape)}, not {tuple(tensor.shape)}"
            for name, tensor in own.items()
            if has_values(tensor)
            and getattr(state.get(name), "shape", tensor.shape) != tensor.shape
        ],
    }
    found = "; ".join(f"{len(v):,} {k} ({listed(v, 3)})" for k, v in faults.items() if v)
    remedy = _AS_TRAINED
    if faults["unexpected"] and not faults["missing"]:
        remedy += ", or name tensors that play no part in model.ignore_tensors=[PATTERN]"
    cause = found or " ".join(str(error).split())[:300]
    return InputError(
        f"the tensors in {path} do not match {type(model).__name__}: {cause}.\n{remedy}."
    )


def _compare(model: torch.nn.Module, state: Mapping[str, Any], path: Path) -> None:
    now = model.state_dict()
    if empty := [name for name, value in now.items() if getattr(value, "is_meta", False)]:
        raise InputError(
            f"{len(empty):,} tensors of the network are on the meta device ({listed(empty, 3)}), "
            f"so nothing of {path} was loaded into them.\nBuild it on the CPU, without offloading."
        )
    for tied in _tied_names(now):
        stored = [state[name] for name in tied if has_values(state.get(name))]
        if not all(same_values(stored[0], other) for other in stored[1:]):
            raise InputError(
                f"the network ties {listed(tied)} together, and in {path} they differ.\n"
                f"{_AS_TRAINED}."
            )
    rounded, changed = {}, []
    for name, tensor in now.items():
        saved: Any = state.get(name)
        if not (has_values(tensor) and has_values(saved)) or same_values(tensor, saved):
            continue
        is_packed = is_wrapper(tensor) or is_wrapper(saved) or saved.is_quantized
        if is_packed or not same_values(tensor, saved.to(tensor.dtype)):
            changed.append(name)
        elif (saved.dtype, tensor.dtype) != (torch.float64, torch.float32):  # as inputs are
            rounded[name] = f"{saved.dtype} to {tensor.dtype}".replace("torch.", "")
    if rounded:
        doubt(
            "ambiguous-weights",
            f"{len(rounded):,} tensors of {path.name} were rounded from "
            f"{listed(sorted(set(rounded.values())))} as they were loaded ({listed(rounded, 3)}). "
            "Build the network in the file's dtype; evaluator.precision runs it in a narrower one.",
        )
    if changed:
        doubt(
            "ambiguous-weights",
            f"after loading, {len(changed):,} tensors of the network differ from those in "
            f"{path.name} ({listed(changed, 3)}): a load hook changed or skipped them. If that is "
            "meant, load the file in the network's own code and set model.pretrained=true.",
        )


def _refuse_unfilled(
    model: torch.nn.Module, before: Mapping[str, torch.Tensor], state: Mapping[str, Any], path: Path
) -> None:
    """A hook, or a `load_state_dict` of the network's own, may let missing tensors pass."""
    now = _not_named_in(state, model)
    saved = model.state_dict()
    renamed = [value for name, value in state.items() if name not in saved and has_values(value)]
    unfilled = [
        name
        for name, tensor in before.items()
        if name in now
        and same_values(tensor, now[name])
        and not any(same_values(tensor, value) for value in renamed)
    ]
    parameters = dict(model.named_parameters())
    # A buffer or a constant may be right as it was built, and so may what is never saved.
    random = [
        name
        for name in unfilled
        if name in parameters and name in saved and before[name].min() != before[name].max()
    ]
    remedy = "If the network loads them itself, set model.pretrained=true."
    if random:
        raise InputError(
            f"{path} has no weights for {listed(random, 3)}, which would stay random.\n"
            f"Name a checkpoint that has them. {remedy}"
        )
    if unfilled:
        doubt(
            "ambiguous-weights",
            f"{path.name} has nothing for {listed(unfilled, 3)}, which stayed as the network was "
            f"built. {remedy}",
        )

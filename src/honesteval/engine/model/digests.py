"""What a model's weights are, and a stand-in on which to experiment without touching them."""

import contextlib
import copy
import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from honesteval.core.errors import InputError, listed
from honesteval.engine.model.forward import accelerate_hooks, tensors_of
from honesteval.sources.models.exported.network import exported_parts
from honesteval.sources.models.tensors import dense_parts, has_values, is_wrapper, memory_of

Digests = dict[str, str | None]  # None for a tensor whose values cannot be read


def tensor_digests(model: Any) -> Digests:
    """SHA-256 of each entry of the state dict, under the name it has without any wrapper."""
    if not isinstance(model, torch.nn.Module):
        return {}
    model = model.module if isinstance(model, torch.nn.DataParallel) else model
    digests: Digests = {}
    for name, value in _weights(model).items():
        if getattr(value, "is_meta", False):
            value = _offloaded(model, name, value)
        digest = hashlib.sha256()
        readable = has_values(value) or not isinstance(value, torch.Tensor)
        if readable:
            _feed(digest, value)
        digests[name.replace("_orig_mod.", "")] = digest.hexdigest() if readable else None
    return digests


def _weights(model: torch.nn.Module) -> dict[str, Any]:
    """The state dict, and the parameters that it leaves out, as one for adapters may."""
    state = dict(model.state_dict())
    if any(type(value).__name__ in ("DTensor", "ShardedTensor") for value in state.values()):
        raise InputError(
            "the model's weights are sharded (FSDP2 or tensor parallelism), and each process needs "
            "the whole model.\nLoad the full state dict into a plain copy of the network, and "
            "evaluate that: see get_model_state_dict of torch.distributed.checkpoint.state_dict."
        )
    saved = {memory_of(value) for value in state.values() if has_values(value)}
    for name, parameter in model.named_parameters():
        if name not in state and has_values(parameter) and memory_of(parameter) not in saved:
            state[name] = parameter
    return state


def _offloaded(model: torch.nn.Module, name: str, placeholder: torch.Tensor) -> torch.Tensor:
    """Accelerate keeps an offloaded tensor in a hook of its layer, or of one around that."""
    steps = name.split(".")
    module: Any = model
    for depth, step in enumerate(steps):
        for hook in accelerate_hooks(module):
            if getattr(hook, "offload", False) and hook.weights_map is not None:
                with contextlib.suppress(KeyError):
                    return hook.weights_map[".".join(steps[depth:])]
        module = getattr(module, step, None)
    return placeholder


def _feed(digest: Any, value: Any) -> None:
    if isinstance(value, tuple | list | dict):  # packed quantised weights, or extra state
        for item in value.values() if isinstance(value, dict) else value:
            _feed(digest, item)
    elif has_values(value):
        digest.update(f"{value.dtype}{tuple(value.shape)}".encode())
        for part in dense_parts(value):
            digest.update(part.contiguous().reshape(-1).view(torch.uint8).numpy())
    elif isinstance(value, torch.ScriptObject):  # a quantised LSTM's weights
        packed: Any = value
        _feed(digest, packed.__getstate__() if packed._has_method("__getstate__") else ())
    elif isinstance(value, np.ndarray) and value.dtype != object:
        digest.update(value.tobytes())
    elif isinstance(value, str | int | float | torch.dtype):
        digest.update(repr(value).encode())


def weights_sha256(digests: Digests) -> str | None:
    if not digests or None in digests.values():
        return None
    lines = "".join(f"{name} {digests[name]}\n" for name in sorted(digests))
    return hashlib.sha256(lines.encode()).hexdigest()


def describe_weights(digests: Digests) -> dict[str, str | None]:
    """The hash, or why there is none."""
    if sha256 := weights_sha256(digests):
        return {"weights_sha256": sha256}
    reason = "the model is no module with a state dict, or that is empty"
    if unread := [name for name, digest in digests.items() if digest is None]:
        reason = f"some tensors are lazy or on the meta device ({listed(unread, 3)})"
    return {"weights_sha256": None, "weights_sha256_reason": reason}


def is_quantised(model: Any) -> bool:
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    homes = {type(module).__module__ for module in modules}
    packed = any(".quantized" in home or home.startswith("bitsandbytes") for home in homes)
    packed = packed or any(part.facts.is_quantised for part in exported_parts(model))
    return packed or any(map(is_wrapper, tensors_of(model)))


@contextlib.contextmanager
def scratch_copy(model: Any, share: bool = True) -> Iterator[Any]:
    """A copy that may share the parameters' memory, wants no gradients, and has its own state."""
    model = getattr(model, "_orig_mod", model)  # a copy would be compiled all over again
    if not isinstance(model, torch.nn.Module):
        yield model
        return
    try:
        shared = {
            id(p): torch.nn.Parameter(p.detach() if share else p.detach().clone(), False)
            for p in model.parameters()
        }
        twin = copy.deepcopy(model, shared)
    except Exception:  # any attribute may refuse to be copied
        twin = model
    buffers = [(b, b.clone()) for b in tensors_of(twin) if twin is model and not b.requires_grad]
    try:
        yield twin
    finally:
        for buffer, before in buffers:
            buffer.copy_(before)

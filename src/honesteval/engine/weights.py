"""What a model's weights are, and a stand-in on which to experiment without touching them."""

import contextlib
import copy
import hashlib
from collections.abc import Iterator
from typing import Any

import torch

from honesteval.engine.calling import tensors_of


def tensor_digests(model: Any) -> dict[str, str]:
    """SHA-256 of each entry of the state dict, under the name it has without any wrapper."""
    if not isinstance(model, torch.nn.Module):
        return {}
    model = model.module if isinstance(model, torch.nn.DataParallel) else model
    digests = {}
    for name, value in model.state_dict().items():
        digest = hashlib.sha256()
        _feed(digest, value)
        digests[name.replace("_orig_mod.", "")] = digest.hexdigest()
    return digests


def _feed(digest: Any, value: Any) -> None:
    if isinstance(value, tuple | list | dict):  # packed quantised weights, or extra state
        for item in value.values() if isinstance(value, dict) else value:
            _feed(digest, item)
    elif isinstance(value, torch.Tensor):
        if torch.nn.parameter.is_lazy(value) or value.is_meta:
            return
        digest.update(f"{value.dtype}{tuple(value.shape)}".encode())
        plain = value.dequantize() if value.is_quantized else value.detach().to_dense()
        digest.update(plain.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    elif isinstance(value, str | int | float | torch.dtype):
        digest.update(repr(value).encode())


def weights_sha256(digests: dict[str, str]) -> str | None:
    lines = "".join(f"{name} {digests[name]}\n" for name in sorted(digests))
    return hashlib.sha256(lines.encode()).hexdigest() if digests else None


def is_quantised(model: Any) -> bool:
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    homes = {type(module).__module__ for module in modules}
    return any(".quantized" in home or home.startswith("bitsandbytes") for home in homes)


@contextlib.contextmanager
def stand_in(model: Any, share: bool = True) -> Iterator[Any]:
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

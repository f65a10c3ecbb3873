"""Copies between the host and a device, a batch at a time.

The host waits for the device at every copy, and the device then idles until it is given more. So
a task sends all that a batch needs at once, queues the work for every unit without looking at a
value, and fetches all results at once.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from honesteval.core.arrays import Array, Fields, cut_at, to_numpy

if TYPE_CHECKING:
    import torch


def is_on_device(value: Any) -> bool:
    return hasattr(value, "detach") and not value.is_cpu


def as_tensor(values: Any) -> "torch.Tensor":
    """Where it is, without a graph, and sharing its memory if it can."""
    import torch

    if isinstance(values, torch.Tensor):
        return values.detach()
    # Torch takes no array that is read-only, reversed, in another byte order or wider than float64.
    values = np.asarray(values)
    native = np.float64 if values.dtype == np.longdouble else values.dtype.newbyteorder("=")
    return torch.from_numpy(np.require(values, native, requirements=["C", "W"]))


def widest_float(device: "torch.device") -> "torch.dtype":
    import torch

    return torch.float32 if device.type == "mps" else torch.float64


def send(arrays: Sequence[Array], device: "torch.device") -> list["torch.Tensor"]:
    """Flat arrays of one kind, in one copy."""
    if device.type == "cpu" or not arrays:
        return [as_tensor(array) for array in arrays]
    joined = as_tensor(np.concatenate(arrays))
    if joined.is_floating_point():
        joined = joined.to(widest_float(device))
    # Only CUDA promises to have read the host's memory when a copy without blocking returns.
    joined = joined.to(device, non_blocking=device.type == "cuda")
    return list(joined.split([len(array) for array in arrays]))


def fetch(units: Sequence[Mapping[str, Any]]) -> list[Fields]:
    """Each unit's tensors as arrays, in one copy for each dtype."""
    fetched: list[Fields] = [dict(unit) for unit in units]
    waiting = defaultdict(list)
    for unit in fetched:
        for name, value in unit.items():
            if is_on_device(value):
                waiting[value.device, value.dtype].append((unit, name))
            else:
                unit[name] = to_numpy(value)
    for places in waiting.values():
        tensors: list[Any] = [unit[name] for unit, name in places]
        for (unit, name), array in zip(places, _in_one_copy(tensors), strict=True):
            unit[name] = array
    return fetched


def _in_one_copy(tensors: list["torch.Tensor"]) -> list[Array]:
    import torch

    joined = to_numpy(torch.cat([tensor.reshape(-1) for tensor in tensors]))
    pieces = cut_at(joined, np.cumsum([tensor.numel() for tensor in tensors]))
    return [piece.reshape(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]


def fetch_maps(maps: Sequence[Any]) -> list[Any]:
    """Those that are on a device as arrays, and the others as they are.

    Integers travel in the narrowest type that holds them, which is mostly an eighth of theirs.
    """
    away = {str(row): own for row, own in enumerate(maps) if is_on_device(own)}
    if not away:
        return list(maps)
    import torch

    if all(own.dtype in (torch.int32, torch.int64) and own.numel() for own in away.values()):
        (ranges,) = fetch([{row: torch.stack(own.aminmax()) for row, own in away.items()}])
        low, high = np.min(list(ranges.values())), np.max(list(ranges.values()))
        for dtype in (torch.uint8, torch.int8, torch.int16):
            if torch.iinfo(dtype).min <= low and high <= torch.iinfo(dtype).max:
                away = {row: own.to(dtype) for row, own in away.items()}
                break
    (arrays,) = fetch([away])
    return [arrays.get(str(row), own) for row, own in enumerate(maps)]

"""Calling a model on a batch: on its device, at the chosen precision."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import torch

from honesteval.core.batches import OUTPUT_KEYS, OneByOne, Step, main_output, map_leaves, split
from honesteval.core.errors import InputError, listed

Precision = Literal["fp32", "bf16", "fp16"]
_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_INPUT_KEYS = ("x", "input", "inputs", "image", "images", "pixel_values", "features")


def unwrapped(model: Any) -> Any:
    """Without DDP's wrapper, whose forward would wait for ranks that may have no batch left."""
    if not callable(model):
        raise InputError(
            f"the model is a {type(model).__name__}, which cannot be called.\n"
            "Build the network, load its weights into it, and pass that."
        )
    inner = getattr(model, "_orig_mod", model)
    return inner.module if isinstance(inner, torch.nn.parallel.DistributedDataParallel) else model


def tensors_of(model: Any) -> Iterator[torch.Tensor]:
    if isinstance(model, torch.nn.Module):
        yield from itertools.chain(model.parameters(), model.buffers())


def device_of(model: Any) -> torch.device | None:
    """None for a model without weights, whose batches stay where they are."""
    return next((t.device for t in tensors_of(model) if t.device.type != "meta"), None)


def usable_device(name: Any) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise InputError(f"device {name!r} cannot be used ({cause}).\nUse cpu.") from error


@contextlib.contextmanager
def placed(model: Any, device: torch.device | None) -> Iterator[torch.device | None]:
    """The model on `device` for a while, and then back."""
    home = device_of(model)
    if device is None or home in (None, device):
        yield device or home
        return
    try:
        model.to(device)
        yield device
    finally:
        model.to(home)


def to_device(batch: Any, device: torch.device | None) -> Any:
    def move(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = torch.tensor(np.ascontiguousarray(value))
        if isinstance(value, torch.Tensor):
            if device is None or value.device == device:
                return value
            if device.type == "mps" and value.dtype == torch.float64:
                return value  # MPS has no float64, and narrowing a target would change the result
            return value.to(device, non_blocking=device.type == "cuda")
        return value.to(device) if device is not None and hasattr(value, "to") else value

    return map_leaves(move, batch)


def make_step(
    model: Any, device: torch.device | None, step: Step | None, precision: Precision | None
) -> Step:
    """`step`, or the default one, on the device. Without a precision, autocast is left as it is."""
    floats = {tensor.dtype for tensor in tensors_of(model) if tensor.is_floating_point()}
    half = floats.pop() if len(floats) == 1 and floats <= set(_HALVES.values()) else None

    def narrow(value: Any) -> Any:
        floating = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.to(half) if floating else value

    def default(model: Any, batch: Any) -> tuple[Any, Any]:
        inputs, target = split(batch)
        if type(inputs) is torch.Tensor and half is None and device in (None, inputs.device):
            return model(inputs), target
        inputs = to_device(inputs, device)
        inputs = inputs if half is None else map_leaves(narrow, inputs)
        if isinstance(inputs, OneByOne):
            return _rejoined([model(one[None]) for one in inputs]), target
        return call(model, inputs), target

    def users(model: Any, batch: Any) -> tuple[Any, Any]:
        assert step is not None
        answer = step(model, to_device(batch, device))
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise InputError(f"step returned a {type(answer).__name__}.\nReturn (output, target).")
        return answer[0], answer[1]

    plain = default if step is None else users
    if precision is None:
        return plain

    def at_precision(model: Any, batch: Any) -> tuple[Any, Any]:
        kind = "cpu" if device is None else device.type
        with torch.autocast(kind, _HALVES.get(precision), enabled=precision in _HALVES):
            return plain(model, batch)

    return at_precision


def _rejoined(outputs: list[Any]) -> Any:
    """Outputs for single samples as one batch, or as a list where their sizes differ."""
    if isinstance(outputs[0], torch.distributions.Distribution):
        return outputs  # each keeps its batch axis of one
    if isinstance(outputs[0], Mapping) and not outputs[0].keys() & set(OUTPUT_KEYS):
        return {key: _rejoined([output[key] for output in outputs]) for key in outputs[0]}
    parts = [main_output(output)[0] for output in outputs]
    return torch.stack(parts) if len({part.shape for part in parts}) == 1 else parts


def call(model: Any, inputs: Any) -> Any:
    """A dict goes in by keyword where its keys are the model's arguments."""
    if isinstance(inputs, torch.Tensor) or not isinstance(inputs, Mapping):
        return model(inputs)
    inner = getattr(model, "_orig_mod", model)
    inner = inner.module if isinstance(inner, torch.nn.DataParallel) else inner
    names, required, open_ended = _arguments(getattr(inner, "forward", inner))
    tensors = [key for key, value in inputs.items() if isinstance(value, torch.Tensor)]
    keywords = {k: v for k, v in inputs.items() if k in names or (open_ended and k in tensors)}
    if keywords and required <= keywords.keys() and (not names or keywords.keys() & names):
        return model(**keywords)
    if len(required) > 1:
        raise InputError(
            f"the model needs {listed(sorted(required))}, and the batch has {listed(inputs)}.\n"
            "Rename the batch's keys, or pass step=."
        )
    main = [key for key in _INPUT_KEYS if key in inputs] or tensors
    # Several arrays, none of them plainly the input: the model takes the dict itself.
    return model(inputs[main[0]] if len(main) == 1 and "offset" not in inputs else inputs)


def _arguments(forward: Any) -> tuple[frozenset[str], frozenset[str], bool]:
    function = getattr(forward, "__func__", None)
    return _signature(forward) if function is None else _method_signature(function)


@functools.lru_cache(maxsize=32)
def _method_signature(function: Any) -> tuple[frozenset[str], frozenset[str], bool]:
    return _signature(functools.partial(function, None))


def _signature(function: Any) -> tuple[frozenset[str], frozenset[str], bool]:
    """The names that it takes, those that it needs, and whether it takes any other."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return frozenset(), frozenset(), False
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return (
        frozenset(p.name for p in named),
        frozenset(p.name for p in named if p.default is p.empty),
        any(p.kind is p.VAR_KEYWORD for p in parameters),
    )

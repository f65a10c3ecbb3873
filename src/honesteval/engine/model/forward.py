"""Calling a model on a batch: on its device, at the chosen precision."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.optim.swa_utils import AveragedModel

from honesteval.core.batches import OUTPUT_KEYS, Step, is_one_by_one, map_leaves, single_inputs
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.predictions.store import TEST
from honesteval.core.reading import Reading
from honesteval.engine.model.members import output_picker
from honesteval.sources.parts import INPUT_KEYS

Model = torch.nn.Module | Callable[..., Any]
Precision = Literal["fp32", "bf16", "fp16"]
_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_CAST_TO = {torch.bfloat16, torch.float16, torch.float64}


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
    holding_weights = (t.device for t in tensors_of(model) if t.device.type != "meta")
    return _dispatch_device(model) or next(holding_weights, None)


def _dispatch_device(model: Any) -> torch.device | None:
    """Where accelerate runs the first layer, under `cpu_offload` or a `device_map`."""
    for part in model.modules() if isinstance(model, torch.nn.Module) else ():
        for hook in accelerate_hooks(part):
            if (device := getattr(hook, "execution_device", None)) is not None:
                return torch.device(device)
    return None


def accelerate_hooks(module: Any) -> list[Any]:
    """Those that accelerate has put on this module itself; several come wrapped as one."""
    hook = getattr(module, "__dict__", {}).get("_hf_hook")
    return [] if hook is None else list(getattr(hook, "hooks", [hook]))


def best_device(model: Any) -> str | None:
    """What `auto` means. None leaves a model alone whose weights are not ours to move."""
    if device_of(model) is None or _dispatch_device(model) is not None:
        return None
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def usable_device(name: Any) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise InputError(f"device {name!r} cannot be used ({cause}).\nUse cpu.") from error


@contextlib.contextmanager
def moved_to(model: Any, device: torch.device | None) -> Iterator[torch.device | None]:
    """The model on `device` for a while, and then back."""
    home = device_of(model)
    if device is None or home in (None, device):
        yield device or home
        return
    if _dispatch_device(model) is not None:
        warn(f"accelerate has placed the model, so it runs on {home} and not on device {device}.")
        yield home
        return
    try:
        model.to(device)
        yield device
    finally:
        model.to(home)


def to_device(batch: Any, device: torch.device | None) -> Any:
    # Torch wants these on the CPU, wherever the data is.
    staying = [id(packed.batch_sizes) for packed in _packed_sequences(batch)]

    def move(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = torch.tensor(np.ascontiguousarray(value))
        if isinstance(value, torch.Tensor):
            if device is None or value.device == device or id(value) in staying:
                return value
            if device.type == "mps" and value.dtype == torch.float64:
                return value  # MPS has no float64, and narrowing a target would change the result
            return value.to(device, non_blocking=device.type == "cuda")
        return value.to(device) if device is not None and hasattr(value, "to") else value

    return map_leaves(move, batch)


def _packed_sequences(value: Any) -> Iterator[PackedSequence]:
    if isinstance(value, PackedSequence):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _packed_sequences(item)


def make_step(
    model: Model,
    device: torch.device | None,
    step: Step | None,
    precision: Precision | None,
    reading: Reading,
    set_name: str = TEST,
) -> Step:
    """`step`, or the default one, on the device. Without a precision, autocast is left as it is."""
    floats = {tensor.dtype for tensor in tensors_of(model) if tensor.is_floating_point()}
    # Data mostly comes in float32, which a model that is wholly in another dtype would refuse.
    dtype = floats.pop() if len(floats) == 1 and floats <= _CAST_TO else None
    picked = output_picker(model, reading)

    def cast(value: Any) -> Any:
        floating = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.to(dtype) if floating else value

    def default(model: Any, batch: Any) -> tuple[Any, Any]:
        inputs, target = reading.split(batch, set_name)
        if type(inputs) is torch.Tensor and dtype is None and device in (None, inputs.device):
            return picked(lambda: model(inputs)), target
        inputs = to_device(inputs, device)
        inputs = inputs if dtype is None else map_leaves(cast, inputs)
        if is_one_by_one(inputs):
            outputs = [picked(functools.partial(call, model, one)) for one in single_inputs(inputs)]
            return _rejoined(outputs, reading), target
        return picked(lambda: call(model, inputs)), target

    def users(model: Any, batch: Any) -> tuple[Any, Any]:
        target = None

        def output() -> Any:
            nonlocal target
            assert step is not None
            answer = step(model, to_device(batch, device))
            if not isinstance(answer, tuple | list) or len(answer) != 2:
                kind = type(answer).__name__
                raise InputError(f"step returned a {kind}.\nReturn (output, target).")
            target = answer[1]
            return answer[0]

        return picked(output), target

    plain: Step = default if step is None else users
    if precision is None:
        return plain

    def at_precision(model: Any, batch: Any) -> tuple[Any, Any]:
        kind = "cpu" if device is None else device.type
        with torch.autocast(kind, _HALVES.get(precision), enabled=precision in _HALVES):
            return plain(model, batch)

    return at_precision


def _rejoined(outputs: list[Any], reading: Reading) -> Any:
    """Outputs for single samples as one batch, or as a list where their sizes differ."""
    if isinstance(outputs[0], torch.distributions.Distribution):
        return outputs  # each keeps its batch axis of one
    if isinstance(outputs[0], Mapping) and not outputs[0].keys() & set(OUTPUT_KEYS):
        return {key: _rejoined([output[key] for output in outputs], reading) for key in outputs[0]}
    parts = [reading.prediction(output)[0] for output in outputs]
    return torch.stack(parts) if len({part.shape for part in parts}) == 1 else parts


def call(model: Any, inputs: Any) -> Any:
    """A dict goes in by keyword where its keys are the model's arguments."""
    if isinstance(inputs, torch.Tensor) or not isinstance(inputs, Mapping):
        return model(inputs)
    inner = getattr(model, "_orig_mod", model)
    inner = inner.module if isinstance(inner, torch.nn.DataParallel | AveragedModel) else inner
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
    main = [key for key in INPUT_KEYS if key in inputs] or tensors
    # Several arrays, none of them plainly the input: the model takes the dict itself.
    return model(inputs[main[0]] if len(main) == 1 and "offset" not in inputs else inputs)


def _arguments(forward: Any) -> tuple[frozenset[str], frozenset[str], bool]:
    if isinstance(forward, torch.ScriptMethod):  # a traced one shows no Python signature
        _, *arguments = forward.schema.arguments
        required = frozenset(a.name for a in arguments if not a.has_default_value())
        return frozenset(a.name for a in arguments), required, False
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

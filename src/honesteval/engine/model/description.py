"""What can be told of a model and a checkpoint by looking at them."""

from pathlib import Path
from typing import Any

import torch

from honesteval._utils.files import PathLike
from honesteval.core.errors import InputError
from honesteval.core.options import stable_repr
from honesteval.core.predictions.hashing import content_hash
from honesteval.engine.model.forward import tensors_of
from honesteval.engine.model.precision import precision_of, tf32_flags
from honesteval.sources.models.shards import describe_weights_file


def describe_checkpoint(checkpoint: PathLike | None) -> dict[str, Any]:
    if checkpoint is None:
        return {}
    path = Path(checkpoint).expanduser().absolute()
    try:
        return {"checkpoint": describe_weights_file(path)}
    except OSError as error:
        raise InputError(
            f"the checkpoint {path} cannot be read: {error.strerror}.\nName the weights' file."
        ) from error


def describe_model(model: Any, device: torch.device | None, precision: str) -> dict[str, Any]:
    inner = getattr(model, "_orig_mod", model)
    named = inner if hasattr(inner, "__qualname__") else type(inner)
    floats = {str(t.dtype) for t in tensors_of(model) if t.is_floating_point()}
    # What the weights do not show, such as a dropout's rate.
    printed = stable_repr(inner) if isinstance(inner, torch.nn.Module) else ""
    layers = f"{content_hash(printed):016x}" if printed else None
    device = device or torch.device("cpu")
    return {
        "model": {
            "name": named.__name__,
            "class": f"{named.__module__}.{named.__qualname__}",
            "layers": layers,
            "dtypes": sorted(name.removeprefix("torch.") for name in floats),
        },
        "hardware": {
            "device": str(device),
            "accelerator": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
            "precision": precision_of(model, precision),
            "tf32": tf32_flags(),
            "threads": torch.get_num_threads(),
        },
    }

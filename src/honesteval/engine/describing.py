"""What can be told of a model, a checkpoint and a dataset by looking at them."""

from pathlib import Path
from typing import Any

import torch
from torch.utils.data import Subset

from honesteval.core.errors import InputError
from honesteval.core.files import PathLike, file_sha256
from honesteval.core.hashing import content_hash
from honesteval.core.options import stable_repr
from honesteval.engine.calling import tensors_of


def describe_checkpoint(checkpoint: PathLike | None) -> dict[str, Any]:
    if checkpoint is None:
        return {}
    path = Path(checkpoint).expanduser().absolute()
    try:
        return {"checkpoint": {"path": str(path), "sha256": file_sha256(path)}}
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
            "precision": precision,
            "threads": torch.get_num_threads(),
        },
    }


def describe_dataset(dataset: Any) -> dict[str, Any]:
    if dataset is None:
        return {}
    data: dict[str, Any] = {}
    size = None
    while isinstance(dataset, Subset):
        size, dataset = size or len(dataset), dataset.dataset
        data["selection"] = {"subset": size, "of": len(dataset)}
    transform = getattr(dataset, "transform", None) or getattr(dataset, "transforms", None)
    if transform is not None:
        data["transform"] = stable_repr(transform)
    if isinstance(stimulus := getattr(dataset, "stimulus", None), dict):
        data["stimulus"] = stimulus
    return {"data": {"name": type(dataset).__name__, **data}}

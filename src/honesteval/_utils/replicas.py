"""`DataParallel` on one of its GPUs, for code that must see a batch whole and in this thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def without_replicas(model: Any) -> Iterator[None]:
    """Replicas share their hooks, which then fire once for each part of a batch, in any order."""
    import torch

    parts = model.modules() if isinstance(model, torch.nn.Module) else ()
    wrappers = {part: part.device_ids for part in parts if isinstance(part, torch.nn.DataParallel)}
    try:
        for wrapper, device_ids in wrappers.items():
            wrapper.device_ids = device_ids[:1]
        yield
    finally:
        for wrapper, device_ids in wrappers.items():
            wrapper.device_ids = device_ids

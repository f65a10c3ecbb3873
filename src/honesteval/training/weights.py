"""Taking a model's weights out, and putting others in for a while.

Both happen in training mode, that of a new model. A layer such as LoRA's folds its update into
its weight in `eval()`, and weights that were saved so would be folded twice once they are loaded.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from honesteval.core.errors import InputError
from honesteval.engine.model.eval_mode import in_mode
from honesteval.engine.model.forward import Model, unwrapped
from honesteval.sources.models.checkpoints import read_checkpoint


def network_of(model: Model) -> torch.nn.Module:
    """Without the wrappers of DDP, DataParallel and compile."""
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"a {type(model).__name__} has no weights.\nPass the torch.nn.Module.")
    model = unwrapped(model)
    model = getattr(model, "_orig_mod", model)
    return model.module if isinstance(model, torch.nn.DataParallel) else model


@contextmanager
def weights_of(model: Model) -> Iterator[dict[str, Any]]:
    """The state dict on the CPU. It may share memory with the model: use it within the block."""
    network = network_of(model)
    with in_mode(network, training=True):
        state = network.state_dict()
        state.update({k: v.cpu() for k, v in state.items() if isinstance(v, torch.Tensor)})
        yield state


@contextmanager
def checkpoint_loaded(model: Model, checkpoint: Path) -> Iterator[None]:
    """The model with a saver's checkpoint, and afterwards with its own weights again."""
    with weights_of(model) as state:
        own = copy.deepcopy(state)
    try:
        _load(model, read_checkpoint(checkpoint)["state_dict"])
        yield
    finally:
        _load(model, own)


def _load(model: Model, state: dict[str, Any]) -> None:
    network = network_of(model)
    with in_mode(network, training=True):
        # Pruning may have been made permanent since the checkpoint was saved.
        for name in network.state_dict().keys() - state.keys():
            if f"{name}_orig" in state and f"{name}_mask" in state:
                state[name] = state.pop(f"{name}_orig") * state.pop(f"{name}_mask")
        network.load_state_dict(state)

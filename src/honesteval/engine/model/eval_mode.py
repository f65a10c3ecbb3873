"""Borrowing the caller's model and random state, and handing both back as they were."""

import contextlib
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from honesteval._utils.seeding import torch_generators
from honesteval.engine.model.hidden_layers import watching_hidden_layers


@contextlib.contextmanager
def eval_mode(model: Any, loaders: Iterable[Any] = ()) -> Iterator[None]:
    """Eval mode and no graph; afterwards every mode and random generator is as before."""
    # Not inference mode: tensors that a model caches under it would break later training.
    with (
        random_state_kept(loaders),
        in_mode(getattr(model, "__self__", model), training=False),  # for `net.predict` too
        watching_hidden_layers(model),
        torch.no_grad(),
    ):
        yield


@contextlib.contextmanager
def in_mode(model: Any, training: bool) -> Iterator[None]:
    is_module = isinstance(model, torch.nn.Module)
    modules = [m for _, m in model.named_modules(remove_duplicate=False)] if is_module else []
    modes = [(module, module.training) for module in modules if hasattr(module, "training")]
    try:
        with torch.no_grad():  # an override may write to its weights
            for module, _ in modes[:1]:
                _set_mode(module, training)
        yield
    finally:
        # Parents come first, and through train(), so that overrides run and frozen layers stay so.
        with torch.no_grad():
            for module, was_training in modes:
                _set_mode(module, was_training)


def _set_mode(module: torch.nn.Module, training: bool) -> None:
    with contextlib.suppress(NotImplementedError):  # an exported program has no modes
        if training:
            module.train(True)
        else:
            module.eval()


@contextlib.contextmanager
def random_state_kept(loaders: Iterable[Any] = ()) -> Iterator[None]:
    generators = list(torch_generators())
    for given in loaders:
        loader = getattr(given, "iterable", given)  # inside tqdm
        inner = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
        for owner in (loader, getattr(loader, "sampler", None), inner):
            if isinstance(generator := getattr(owner, "generator", None), torch.Generator):
                generators.append(generator)
    states = [generator.get_state() for generator in generators]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)

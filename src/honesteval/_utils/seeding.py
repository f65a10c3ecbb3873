"""The global random generators that models and datasets draw from."""

import random
from types import SimpleNamespace
from typing import Any

import numpy as np


def reseed(seed: int) -> None:
    """Seed just the generators that the engine restores after an evaluation."""
    for generator in torch_generators():
        generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def torch_generators() -> list[Any]:
    import torch

    generators: list[Any] = [torch.default_generator]
    if torch.cuda.is_initialized():
        generators += torch.cuda.default_generators
    if torch.backends.mps.is_available():  # its generator is public only through these functions
        generators.append(
            SimpleNamespace(
                manual_seed=torch.mps.manual_seed,
                get_state=torch.mps.get_rng_state,
                set_state=torch.mps.set_rng_state,
            )
        )
    return generators

"""The global random generators that models and datasets draw from."""

import random
from typing import Any

import numpy as np


def reseed(seed: int) -> None:
    """Seed just the generators that the engine restores after an evaluation."""
    import torch

    for generator in torch_generators():
        generator.manual_seed(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def torch_generators() -> list[Any]:
    import torch

    on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    return [torch.default_generator, *on_gpus]

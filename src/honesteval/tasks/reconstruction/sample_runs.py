"""Running a model on one sample of a batch, with random numbers that belong to that sample."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from honesteval._utils.seeding import reseed
from honesteval.core import batches
from honesteval.core.errors import InputError


def one_sample(raw: Any, row: int, n: int) -> Any:
    """The batch that holds only this row: of stacks, of lists, or of points with offsets."""
    ends = batches.point_ends(raw)
    start, stop = (0, 0) if ends is None else (int(ends[row - 1]) if row else 0, int(ends[row]))

    def cut(value: Any, key: Any = None, top: bool = False) -> Any:
        if isinstance(value, Mapping):
            return {name: cut(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            if not top and len(value) == n and any(_rows(item) != n for item in value):
                return value[row : row + 1]
            return getattr(type(value), "_make", type(value))([cut(item) for item in value])
        if ends is not None and key in batches.OFFSET_KEYS:
            return value[row : row + 1 + len(value) - n] - start
        if ends is not None and key != batches.ID_KEY and _rows(value) == ends[-1]:
            return value[start:stop] - row if key == "batch" else value[start:stop]
        return value[row : row + 1] if _rows(value) == n else value

    sample = cut(raw, top=True)
    inputs = [list(batches.leaves(batches.split(batch)[0])) for batch in (raw, sample)]
    if n > 1 and [leaf.shape for leaf in inputs[0]] == [leaf.shape for leaf in inputs[1]]:
        raise InputError(
            f"a batch ({type(raw).__name__}) cannot be cut into its samples, each of which gets a "
            "mask of its own.\nGive tensors with a row a sample, or use a batch size of 1."
        )
    return sample


def _rows(value: Any) -> int | None:
    return len(value) if getattr(value, "ndim", 0) else None


@contextmanager
def seeding(model: Any) -> Iterator[Callable[[int], None]]:
    """Yields what seeds the global generators, and stand-ins for those that the model owns."""
    import torch

    makers: dict[type, Callable[[Any, int], Any]] = {
        torch.Generator: lambda old, seed: torch.Generator(old.device).manual_seed(seed),
        np.random.Generator: lambda old, seed: np.random.default_rng(seed),
        np.random.RandomState: lambda old, seed: np.random.RandomState(seed % 2**32),
        random.Random: lambda old, seed: random.Random(seed),
    }
    parts = model.modules() if isinstance(model, torch.nn.Module) else ()
    owned = [(vars(p), k, v) for p in parts for k, v in vars(p).items() if type(v) in makers]

    def seed_all(seed: int) -> None:
        reseed(seed)
        for place, (attributes, name, old) in enumerate(owned, start=1):
            attributes[name] = makers[type(old)](old, seed ^ place)

    try:
        yield seed_all
    finally:
        for attributes, name, old in owned:
            attributes[name] = old

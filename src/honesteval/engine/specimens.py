"""A few samples, batched as the loader would batch them, for experiments on the model."""

import copy
from typing import Any

import numpy as np

from honesteval.core.batches import count_samples, map_leaves, point_ends
from honesteval.engine.reading import Reading

COUNT = 4


class Specimens:
    """Spread over the dataset from its first sample; without an index, from the first batch."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.items: list[Any] = []
        if reading.indexed:
            seen = np.sort(np.concatenate([positions for _, positions, _ in reading.seen]))
            spread = np.unique(seen[np.linspace(0, len(seen) - 1, COUNT).astype(int)])
            self.items = [reading.dataset[position] for position in spread.tolist()]
        self.count = len(self.items) or min(COUNT, count_samples(reading.first))

    def batch(self, start: int, stop: int) -> Any:
        """A fresh copy each time, since a model may work on its input in place."""
        if self.items:
            return self._reading.loader.collate_fn(map_leaves(_fresh, self.items[start:stop]))
        first = self._reading.first
        if point_ends(first) is not None:
            raise ValueError("a ragged batch cannot be cut")
        size = count_samples(first)

        def cut(value: Any) -> Any:
            return (
                _fresh(value[start:stop]) if getattr(value, "shape", ())[:1] == (size,) else value
            )

        return map_leaves(cut, first)


def _fresh(value: Any) -> Any:
    # Not deepcopy: of a tensor that is a row of the dataset, it would copy the whole dataset.
    return value.clone() if hasattr(value, "clone") else copy.copy(value)

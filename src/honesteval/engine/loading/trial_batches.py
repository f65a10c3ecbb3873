"""A few samples, batched as the loader would batch them, for experiments on the model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from honesteval.core.arrays import to_numpy
from honesteval.core.batches import copy_leaves, count_samples, find, map_leaves, point_ends
from honesteval.engine.loading.loader_pass import LoaderPass
from honesteval.engine.loading.object_batches import count_pictures, rows_of
from honesteval.engine.loading.token_batches import first_tokens, first_words

COUNT = 4
MOST_PADDED = 32


class TrialBatches:
    """Spread over the dataset from its first sample; without an index, from the first batch.

    `arranged` is what the loop does to a batch. With `is_cut`, only the start of each text is
    tried: one document may be the whole test set, and its logits most of the memory.
    """

    def __init__(
        self, loader_pass: LoaderPass, arranged: Callable[[Any], Any], is_cut: bool
    ) -> None:
        self._pass, self._arranged, self.is_cut = loader_pass, arranged, is_cut
        self.items: list[Any] = []
        most = COUNT
        # To keep a detector from padding its pictures, people give it one at a time.
        is_one_by_one = all(len(ids) == 1 for ids, _, _ in loader_pass.seen)
        if is_one_by_one and count_pictures(loader_pass.first):
            most = 1
        if is_cut:
            most = min(most, len(loader_pass.seen[0][0]))
        if loader_pass.indexed:
            seen = np.sort(np.concatenate([positions for _, positions, _ in loader_pass.seen]))
            spread = np.unique(seen[np.linspace(0, len(seen) - 1, most).astype(int)])
            self.items = [loader_pass.dataset[position] for position in spread.tolist()]
        if is_cut:
            self.items = list(map(first_words, self.items))
        self.count = len(self.items) or min(most, count_samples(loader_pass.first))

    def padded_samples(self) -> tuple[Any, list[Any]] | None:
        """The first batch, if it was padded under an attention mask, and its samples alone."""
        mask = find(self._pass.first, ["attention_mask"])
        if self.is_cut or not self.items or mask is None or to_numpy(mask).all():
            return None
        positions = self._pass.seen[0][1][:MOST_PADDED].tolist()
        items = [self._pass.dataset[position] for position in positions]
        collate = self._pass.loader.collate_fn
        singles = [collate(copy_leaves([item])) for item in items]
        return self._arranged(collate(copy_leaves(items))), list(map(self._arranged, singles))

    def batch(self, start: int, stop: int) -> Any:
        """A fresh copy each time, since a model may work on its input in place."""
        batch = self._arranged(self._collated(start, stop))
        return first_tokens(batch) if self.is_cut else batch

    def _collated(self, start: int, stop: int) -> Any:
        if self.items:
            return self._pass.loader.collate_fn(copy_leaves(self.items[start:stop]))
        first = self._pass.first
        if point_ends(first) is not None:
            raise ValueError("a ragged batch cannot be cut")
        if count_pictures(first):
            return copy_leaves(rows_of(first, slice(start, stop)))
        size = count_samples(first)

        def cut(value: Any) -> Any:
            return (
                copy_leaves(value[start:stop])
                if getattr(value, "shape", ())[:1] == (size,)
                else value
            )

        return map_leaves(cut, first)

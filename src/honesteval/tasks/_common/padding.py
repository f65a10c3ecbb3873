"""Which positions of a batch of tokens are padding."""

from honesteval.core.arrays import Array, to_numpy
from honesteval.core.batches import find
from honesteval.core.reading import Batch


def attention_mask(batch: Batch, shape: tuple[int, ...]) -> Array | None:
    """True at real tokens. None unless the batch has such a mask, of the labels' `shape`."""
    mask = find(batch.raw, ["attention_mask"])
    if tuple(getattr(mask, "shape", ())) != shape:
        return None
    mask = to_numpy(mask)
    # One that is added to the attention's logits has 0 at real tokens.
    return None if (mask < 0).any() or not mask.any() else mask != 0

"""Small copies of maps, saved so that any run can draw its worst images."""

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.predictions.store import PREVIEW, TEST, Predictions


def preview(values: Array, side: int = 64) -> Array:
    """Every k-th pixel of a map or of a volume's middle slice, at most `side` across.

    Saved under `PREVIEW`, it lets any run draw its worst images. Points give an empty one.
    """
    if values.ndim < 2 or values.size == 0:
        return np.empty((0, 0), dtype=values.dtype)
    while values.ndim > 2:
        values = values[len(values) // 2]
    step = -(-max(values.shape) // side)
    return values[::step, ::step].copy()


def previews_of(saved: Predictions, ids: Array, name: str = TEST) -> list[dict[str, Array]]:
    """The previews of these units, in this order and without their prefix; a shard at a time.

    Each is an empty dict in a run that was made with `previews=False`.
    """
    found = {}
    for fields in saved.shards(name):
        names = [key for key in fields if key.startswith(PREVIEW)]
        for row in np.flatnonzero(np.isin(fields["ids"], ids)):
            views = {key.removeprefix(PREVIEW): fields[key][row].copy() for key in names}
            found[fields["ids"][row]] = views
    return [found[sample_id] for sample_id in ids]

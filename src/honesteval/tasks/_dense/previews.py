"""Small copies of maps, saved so that any run can draw its worst images."""

from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.predictions.store import PREVIEW, TEST, Predictions


def preview(values: Any, side: int = 64) -> Any:
    """Every k-th pixel of a map or of a volume's middle slice, at most `side` across.

    Saved under `PREVIEW`, it lets any run draw its worst images. Points give an empty one.
    That of a tensor stays on its device.
    """
    if values.ndim < 2 or 0 in values.shape:
        return values.reshape(-1)[:0].reshape(0, 0)
    while values.ndim > 2:
        values = values[len(values) // 2]
    step = -(-max(values.shape) // side)
    view = values[::step, ::step]
    return view.copy() if isinstance(view, np.ndarray) else view.clone()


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

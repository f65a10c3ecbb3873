"""The checks of depth maps."""

from typing import Any

import numpy as np

from honesteval.core import batches
from honesteval.core.arrays import to_numpy
from honesteval.core.reading import Batch
from honesteval.core.score import Check
from honesteval.core.weights import Rows
from honesteval.metrics.depth import pooled_mean, pooled_variance
from honesteval.tasks._regression.checks import no_better_than_mean


def baseline_check(rows: Rows) -> list[Check]:
    squared = pooled_mean(rows.observed, "squared")[0]
    variance = pooled_variance(rows.observed, "target")[0]
    if variance <= (1e-12 * rows["target_mean"].max()) ** 2:
        return []
    return no_better_than_mean(1 - squared / variance, squared, variance, "valid pixels")


def doubt_unused_mask(batch: Batch, target: Any) -> None:
    """A batch's own mask is never applied, since its sense is not known."""
    mask = batches.find(batch.raw, ("valid", "valid_mask", "depth_mask", "mask"))
    if mask is target or not (hasattr(mask, "shape") and hasattr(target, "shape")):
        return
    marked, values = (to_numpy(part).ravel() for part in (mask, target))
    if len(marked) == len(values) and 0 < np.count_nonzero(own := marked[values > 0]) < len(own):
        message = (
            "the batch has a mask, which was not applied: pixels on both sides of it were scored. "
            "If it marks the valid pixels, set the other targets to 0."
        )
        batch.reading.doubt(Check("ambiguous-target", message))

"""From class scores to a few numbers a pixel, in float64.

Maps have the class as their first axis, and a few classes for very many pixels. Working along
that layout takes less than half the time of `probability.measure_scores`, which it must equal.
"""

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats
from honesteval.metrics import probability
from honesteval.metrics.ensemble import mean_scores, measure_members

_BLOCK = 1 << 15  # elements worked on at once: they stay in the processor's cache
_MANY = 1 << 19  # from this many elements, torch's vectorised exp is worth its import


def _top_class(scores: Array) -> tuple[Array, Array]:
    """The argmax and the maximum of (C, pixels); NumPy's own argmax would transpose them first."""
    largest, last = scores.max(axis=0), len(scores) - 1
    precedence = np.arange(last, -1, -1, dtype=np.min_scalar_type(last))[:, None]
    return last - ((scores == largest) * precedence).max(axis=0).astype(np.intp), largest


def log_odds(confidence: Array) -> Floats:
    """Rounded probabilities of 1 and above keep their order, beyond all that are below 1."""
    rest = 1 - confidence.astype(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(rest > 0, np.log(confidence / rest), 40 - 1e6 * rest)


def measure_pixels(scores: Array, kind: str, labels: Array) -> Fields:
    """As `measure_scores`, for (C, pixels) or (members, C, pixels); `certainty` is log-odds."""
    if scores.ndim == 2:
        return _measure(scores, kind, labels)
    members = np.moveaxis(scores, -1, 0)
    rows = _measure(mean_scores(members, kind).T, kind, labels)
    return rows | measure_members(members, kind, rows["entropy"])


def predicted_classes(scores: Array, kind: str) -> Array:
    """The `top` of `measure_pixels` alone."""
    mean = scores if scores.ndim == 2 else mean_scores(np.moveaxis(scores, -1, 0), kind).T
    return _top_class(mean)[0]


def _measure(scores: Array, kind: str, labels: Array) -> Fields:
    if kind == "logits":
        return _from_logits(scores, labels)
    rows = probability.measure_scores(scores.T, kind, labels)
    return rows | {"certainty": log_odds(rows["confidence"])}


def _from_logits(logits: Array, labels: Array) -> Fields:
    top, largest = _top_class(logits)
    rest, squares, spread = np.empty((3, len(labels)))
    exp = _torch_exp if logits.size >= _MANY else np.exp
    step = max(64, _BLOCK // len(logits))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for start in range(0, len(labels), step):
            part = slice(start, start + step)
            shifted = logits[:, part].astype(np.float64, order="C")
            shifted -= largest[part].astype(np.float64)
            odds = exp(shifted)
            # Leaving the top class out of the sums keeps their digits where the softmax saturates.
            odds.ravel()[top[part] * odds.shape[1] + np.arange(odds.shape[1])] = 0
            odds.sum(axis=0, out=rest[part])
            np.einsum("ij,ij->j", odds, odds, out=squares[part])
            np.einsum("ij,ij->j", odds, shifted, out=spread[part])
            if np.isnan(spread[part]).any():  # 0 times a logit of -inf
                spread[part] = np.nansum(odds * shifted, axis=0)
        own = np.take_along_axis(logits, labels[None], axis=0)[0].astype(np.float64) - largest
        confidence, certainty = 1 / (1 + rest), -np.log(rest)
        log_total = np.log1p(rest)
        if (far := np.flatnonzero(rest < 1e-290)).size:
            beyond_exp = probability.measure_scores(logits.T[far], "logits", top[far])
            certainty[far] = beyond_exp["certainty"]
    return {
        "top": top,
        "confidence": confidence,
        "certainty": certainty,
        "nll": log_total - own,
        "brier": np.maximum(((1 + squares) * confidence - 2 * exp(own)) * confidence + 1, 0),
        "entropy": log_total - spread * confidence,
    }


def _torch_exp(values: Floats) -> Floats:
    import torch

    return torch.from_numpy(values).exp().numpy()

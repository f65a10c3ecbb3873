"""From class scores to a few numbers a sample, in float64, and the proper scores made of them."""

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats, join
from honesteval.core.metric import NON_NEGATIVE, Metric, mean_of
from honesteval.core.result import Definition
from honesteval.core.weights import Rows

_BLOCK = 1 << 16  # elements worked on at once: they stay in the processor's cache
_WIDE = 100  # from this many classes, torch's vectorised exp is worth its import


def two_columns(scores: Array, kind: str) -> Array:
    """A single logit or probability, which is class 1's, as a score for each class."""
    if scores.shape[-1] != 1:
        return scores
    scores = scores.astype(np.float64)
    if kind == "probs":
        return np.concatenate([np.maximum(1 - scores, 0), scores], axis=-1)
    certain = scores == np.inf
    return np.concatenate([np.where(certain, -np.inf, 0), np.where(certain, 0, scores)], axis=-1)


def logsumexp(values: Array, axis: int = -1) -> Floats:
    values = values.astype(np.float64, copy=False)
    top = values.max(axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def log_probs(scores: Array, kind: str) -> Floats:
    """The log of the predicted distribution, from `logits` or `probs` along the last axis."""
    scores = two_columns(scores, kind).astype(np.float64, copy=False)
    if kind == "logits":
        return scores - logsumexp(scores)[..., None]
    with np.errstate(divide="ignore"):
        return np.log(scores)


def entropy(log_p: Floats) -> Floats:
    return -(np.exp(log_p) * np.where(np.isfinite(log_p), log_p, 0)).sum(axis=-1)


def measure_scores(scores: Array, kind: str, labels: Array) -> Fields:
    """For (N, C) `logits` or `probs`: `top`, `rank`, `confidence`, `certainty` and three scores.

    `certainty` orders the samples as `confidence` does, but does not saturate. `rank` is how many
    classes come before the label.
    """
    scores = two_columns(scores, kind)
    measure = _from_logits if kind == "logits" else _from_probs
    step = max(1, _BLOCK // scores.shape[1])
    parts = []
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for start in range(0, len(scores), step):
            block, block_labels = scores[start : start + step], labels[start : start + step]
            top = block.argmax(axis=1)
            rank = _rank(block, block_labels, top)
            parts.append({"top": top, "rank": rank, **measure(block, block_labels, top)})
    return join(parts)


def _rank(scores: Array, labels: Array, top: Array) -> Array:
    rank = np.zeros(len(scores), dtype=np.int32)
    wrong = np.flatnonzero(top != labels)
    scores, labels = scores[wrong], labels[wrong, None]
    own = np.take_along_axis(scores, labels, axis=1)
    ahead = scores > own
    if np.count_nonzero(scores == own) > len(wrong):
        ahead |= (scores == own) & (np.arange(scores.shape[1]) < labels)
    rank[wrong] = ahead.sum(axis=1, dtype=np.int32)
    return rank


def _from_logits(logits: Array, labels: Array, top: Array) -> Fields:
    row = np.arange(len(logits))
    shifted = logits.astype(np.float64)
    shifted -= shifted[row, top, None]
    odds = _exp(shifted)
    # Leaving the top class out of the sums keeps their digits where the softmax saturates.
    odds[row, top] = 0
    rest = _rounded(np.einsum("ij->i", odds))
    total, log_total = 1 + rest, np.log1p(rest)
    spread = np.vecdot(odds, shifted)
    if (masked := np.isnan(spread)).any():  # 0 times a logit of -inf
        spread[masked] = np.nansum(odds[masked] * shifted[masked], axis=1)
    nll = log_total - shifted[row, labels]
    certainty = -np.log(rest)
    if (underflow := rest < 1e-290).any():
        shifted[row, top] = -np.inf
        certainty[underflow] = -logsumexp(shifted[underflow])
    return {
        "confidence": 1 / total,
        "certainty": certainty,
        "nll": nll,
        "brier": np.maximum((1 + np.vecdot(odds, odds)) / total**2 - 2 * np.exp(-nll) + 1, 0),
        "entropy": log_total - spread / total,
    }


def _from_probs(probs: Array, labels: Array, top: Array) -> Fields:
    row = np.arange(len(probs))
    probs = probs.astype(np.float64)
    confidence, own = probs[row, top], probs[row, labels]
    return {
        "confidence": confidence,
        "certainty": confidence,
        "nll": -np.log(own),
        "brier": np.maximum(np.vecdot(probs, probs) - 2 * own + 1, 0),
        "entropy": -np.vecdot(probs, np.log(np.where(probs > 0, probs, 1))),
    }


def _exp(values: Floats) -> Floats:
    if values.shape[1] < _WIDE:
        return np.exp(values)
    import torch

    return torch.from_numpy(values).exp().numpy()


def _rounded(sums: Floats) -> Floats:
    """To 40 bits, so that rows with the same logits in another order tie, as they should."""
    return ((sums.view(np.int64) + (1 << 11)) & -(1 << 12)).view(np.float64)


def _why_infinite(rows: Rows) -> str:
    count = int(np.isinf(rows["nll"]).sum())
    return f"the true class has probability 0 in {count:,} of {rows.n:,} rows"


NLL = mean_of(
    "nll",
    "cls/NLL",
    Definition("Mean of -ln p of the true class.", "nats", False),
    bounds=NON_NEGATIVE,
    why=_why_infinite,
)
BRIER = mean_of(
    "brier",
    "cls/Brier",
    Definition("Mean squared distance from p to the one-hot label, 0 to 2.", "score", False),
    bounds=(0, 2),
)
BINARY_BRIER = Metric(
    "cls/BinaryBrier",
    Definition("Half of cls/Brier: the positive class's mean squared error.", "score", False),
    lambda draw: draw.mean("brier") / 2,
    bounds=(0, 1),
)


def mean_entropy(key: str) -> Metric:
    definition = Definition("Mean entropy of the predicted distribution.", "nats")
    return mean_of("entropy", key, definition, bounds=NON_NEGATIVE)

"""From class scores to a few numbers a sample, in float64, and the proper scores made of them."""

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats, join
from honesteval.core.metric import NON_NEGATIVE, Metric, mean_of
from honesteval.core.score import Definition
from honesteval.core.weights import Rows

_BLOCK = 1 << 17  # elements worked on at once: they stay in the processor's cache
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


def sigmoid(logits: Array) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits.astype(np.float64)))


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


def measure_scores(scores: Array, kind: str, labels: Array) -> Fields:
    """For (N, C) `logits` or `probs`: `top`, `rank`, `confidence`, `certainty` and three scores.

    `certainty` orders the samples as `confidence` does, but does not saturate. `rank` is how many
    classes come before the label.
    """
    scores = two_columns(scores, kind)
    sums, finish = (_odds_sums, _from_logits) if kind == "logits" else (_prob_sums, _from_probs)
    step = max(1, _BLOCK // scores.shape[1])
    parts, scratch = [], np.empty((2, min(step, len(scores)), scores.shape[1]))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for start in range(0, len(scores), step):
            block, block_labels = scores[start : start + step], labels[start : start + step]
            top = block.argmax(axis=1)
            rank = _rank(block, block_labels, top)
            parts.append({"top": top, "rank": rank, **sums(block, top, scratch)})
        rows = join(parts)
        row = np.arange(len(scores))
        best, own = (scores[row, column].astype(np.float64) for column in (rows["top"], labels))
        return {"top": rows["top"], "rank": rows["rank"], **finish(scores, rows, best, own)}


def _rank(scores: Array, labels: Array, top: Array) -> Array:
    rank = np.zeros(len(scores), dtype=np.int32)
    wrong = np.flatnonzero(top != labels)
    scores, labels = scores[wrong], labels[wrong]
    own = scores[np.arange(len(wrong)), labels, None]
    ahead = scores > own
    if np.count_nonzero(scores == own) > len(wrong):
        ahead |= (scores == own) & (np.arange(scores.shape[1]) < labels[:, None])
    rank[wrong] = ahead.sum(axis=1, dtype=np.int32)
    return rank


def _odds_sums(logits: Array, top: Array, scratch: Floats) -> Fields:
    """Sums over each class's odds against the top one. Without that one, they cannot saturate."""
    row = np.arange(len(logits))
    shifted, odds = scratch[:, : len(logits)]
    shifted[...] = logits
    if logits.shape[1] < _WIDE:
        shifted -= shifted[row, top, None]
        np.exp(shifted, out=odds)
    else:
        import torch

        largest = torch.from_numpy(shifted[row, top, None])
        torch.exp(torch.from_numpy(shifted).sub_(largest), out=torch.from_numpy(odds))
    odds[row, top] = 0
    spread = np.vecdot(odds, shifted)
    if (masked := np.isnan(spread)).any():  # 0 times a logit of -inf
        spread[masked] = np.nansum(odds[masked] * shifted[masked], axis=1)
    return {"rest": np.einsum("ij->i", odds), "squares": np.vecdot(odds, odds), "spread": spread}


def _from_logits(logits: Array, sums: Fields, best: Floats, own: Floats) -> Fields:
    rest = _rounded(sums["rest"])
    total, log_total = 1 + rest, np.log1p(rest)
    nll = log_total + (best - own)
    certainty = -np.log(rest)
    if len(far := np.flatnonzero(rest < 1e-290)):  # beyond the reach of exp
        others = logits[far] - best[far, None]
        others[np.arange(len(far)), sums["top"][far]] = -np.inf
        certainty[far] = -logsumexp(others)
    return {
        "confidence": 1 / total,
        "certainty": certainty,
        "nll": nll,
        "brier": np.maximum((1 + sums["squares"]) / total**2 - 2 * np.exp(-nll) + 1, 0),
        "entropy": log_total - sums["spread"] / total,
    }


def _prob_sums(probs: Array, top: Array, scratch: Floats) -> Fields:
    exact, logs = scratch[:, : len(probs)]
    exact[...] = probs
    np.log(np.where(exact > 0, exact, 1), out=logs)
    return {"squares": np.vecdot(exact, exact), "entropy": -np.vecdot(exact, logs)}


def _from_probs(probs: Array, sums: Fields, best: Floats, own: Floats) -> Fields:
    return {
        "confidence": best,
        "certainty": best,
        "nll": -np.log(own),
        "brier": np.maximum(sums["squares"] - 2 * own + 1, 0),
        "entropy": sums["entropy"],
    }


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

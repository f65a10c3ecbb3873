"""From class scores to a few numbers a pixel, on the device where the scores are.

Maps have the class as their first axis, and a few classes for very many pixels. Working along that
layout takes a fraction of the time of `probability.measure_scores`, which it must equal. The work
is in float64, or in float32 on MPS, which has nothing wider. (On a CPU float32 would save a quarter
of the time, and move the metrics of ranks by up to 1e-5.)

Nothing here looks at a value, so the host never waits for the device. Bad scores are not refused:
they leave a pixel's `largest` NaN or infinite, and its other numbers meaningless.
"""

import functools
import math

import torch
from torch import Tensor

from honesteval.core.transfers import widest_float

Pixels = dict[str, Tensor]  # an entry for each pixel, by name

_BLOCK_A_THREAD = 1 << 17  # scores that are worked on at once: they stay in a CPU's cache
_NEGLIGIBLE = -60.0  # log-odds: exp(-60) is lost in a float64 sum of 1 or more


def two_classes(scores: Tensor, kind: str) -> Tensor:
    """A single logit or probability, which is class 1's, as a score for each class."""
    if scores.shape[-2] != 1:
        return scores
    scores = _widened(scores)
    if kind == "probs":
        return torch.cat([(1 - scores).clamp(min=0), scores], dim=-2)
    certain = scores == torch.inf
    other = torch.zeros_like(scores).masked_fill(certain, -torch.inf)
    return torch.cat([other, scores.masked_fill(certain, 0)], dim=-2)


def measure_pixels(scores: Tensor, kind: str, labels: Tensor) -> Pixels:
    """As `measure_scores`, for (C, pixels) or (members, C, pixels); `certainty` is log-odds."""
    measure = _from_logits if kind == "logits" else _from_probs
    if scores.ndim == 2:
        return measure(scores, labels)
    rows = measure(_mean_of_members(scores, kind), labels)
    return rows | _diversity([measure(member, labels) for member in scores], rows["entropy"])


def predict_pixels(scores: Tensor, kind: str) -> Pixels:
    """The `top` and the `largest` of `measure_pixels` alone."""
    top, largest = _top_class(scores if scores.ndim == 2 else _mean_of_members(scores, kind))
    return {"top": top, "largest": largest}


def log_odds(confidence: Tensor) -> Tensor:
    """Rounded probabilities of 1 and above keep their order, beyond all that are below 1."""
    rest = 1 - confidence
    return torch.where(rest > 0, (confidence / rest).log(), 40 - 1e6 * rest)


def bin_of(confidence: Tensor, n_bins: int) -> Tensor:
    """As `calibration.bin_of`, in a fifth of the time that a search of the edges takes."""
    # The product is rounded, so it may name the bin above, whose lower edge then tells.
    above = (confidence * n_bins).clamp_(0, n_bins - 1).nan_to_num_().long()
    is_too_high = confidence <= _lower_edges(n_bins, confidence.device).index_select(0, above)
    return above - is_too_high.long()


@functools.cache
def _lower_edges(n_bins: int, device: torch.device) -> Tensor:
    edges = [-math.inf, *(edge / n_bins for edge in range(1, n_bins))]
    return torch.tensor(edges, dtype=widest_float(device), device=device)


def logit_score(logits: Tensor, criterion: str) -> Tensor:
    """The OOD criterion `logit` or `energy`, of an ensemble's mean logits."""
    logits = _widened(logits).mean(dim=0) if logits.ndim == 3 else _widened(logits)
    return -(logits.amax(dim=0) if criterion == "logit" else logits.logsumexp(dim=0))


def _widened(values: Tensor) -> Tensor:
    return values.to(widest_float(values.device))


def _top_class(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The first class with the largest score, and that score. For float32 or wider."""
    largest = scores.amax(dim=0)
    # On a CPU, argmax along this axis takes six times as long as these three passes.
    is_largest = torch.eq(scores, largest, out=torch.empty_like(scores))
    last = len(scores) - 1
    precedence = torch.arange(last, -1, -1, dtype=scores.dtype, device=scores.device)
    return last - is_largest.mul_(precedence[:, None]).amax(dim=0).long(), largest


def _odds_sums(logits: Tensor) -> Pixels:
    """Sums over the odds of each class but the top one, against the best of them.

    They keep their digits however far the top class leads, where a softmax would saturate.
    """
    others = logits.clone(memory_format=torch.contiguous_format)
    top, largest = _top_class(others)
    others.scatter_(0, top[None], -torch.inf)
    second = _widened(others.amax(dim=0).clamp_(min=torch.finfo(others.dtype).min))
    # exp is slow for -inf. What stands in for it adds nothing beside the second class's odds of 1.
    shifted = _widened(others).sub_(second).clamp_(min=_NEGLIGIBLE)
    odds = shifted.exp()
    return {
        "top": top,
        "largest": largest,
        "second": second,
        "total": odds.sum(dim=0),
        "spread": shifted.mul_(odds).sum(dim=0),
        "squares": odds.mul_(odds).sum(dim=0),
    }


def _from_logits(logits: Tensor, labels: Tensor) -> Pixels:
    block = _BLOCK_A_THREAD * torch.get_num_threads() if logits.is_cpu else logits.numel()
    parts = [_odds_sums(own) for own in logits.split(max(64, block // len(logits)), dim=1)]
    sums = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    largest = _widened(sums["largest"])
    gap = (sums["second"] - largest).clamp_(min=torch.finfo(largest.dtype).min)
    scale = gap.exp()  # from odds against the second class to odds against the top one
    rest = sums["total"] * scale
    confidence, log_total = 1 / (1 + rest), rest.log1p()
    own = _widened(logits.gather(0, labels[None])[0]) - largest
    squares = (1 + sums["squares"] * scale * scale) * confidence
    spread = sums["spread"] * scale + gap * rest
    return {
        "top": sums["top"],
        "largest": sums["largest"],
        "confidence": confidence,
        "certainty": -gap - sums["total"].log(),
        "nll": log_total - own,
        "brier": ((squares - 2 * own.exp()) * confidence + 1).clamp_(min=0),
        "entropy": log_total - spread * confidence,
    }


def _from_probs(probs: Tensor, labels: Tensor) -> Pixels:
    probs = _widened(probs)
    top, confidence = _top_class(probs)
    own = probs.gather(0, labels[None])[0]
    return {
        "top": top,
        "largest": confidence,
        "confidence": confidence,
        "certainty": log_odds(confidence),
        "nll": -own.log(),
        "brier": ((probs * probs).sum(dim=0) - 2 * own + 1).clamp_(min=0),
        "entropy": -(probs * probs.log()).nansum(dim=0),  # NaN is 0 times the log of 0
    }


def _mean_of_members(scores: Tensor, kind: str) -> Tensor:
    """As `ensemble.mean_scores`."""
    scores = _widened(scores)
    # Sorted, so that classes whose members agree up to their order tie exactly.
    if kind == "probs":
        return _sum_in_order(scores.sort(dim=0).values) / len(scores)
    logs = (scores - _logsumexp_in_order(scores.transpose(0, 1))[:, None]).sort(dim=0).values
    return _logsumexp_in_order(logs) - math.log(len(scores))


def _sum_in_order(terms: Tensor) -> Tensor:
    """Along the first axis. The order in which torch adds depends on where an element lies."""
    return sum(terms[1:], start=terms[0])


def _logsumexp_in_order(terms: Tensor) -> Tensor:
    largest = terms.amax(dim=0).clamp(min=torch.finfo(terms.dtype).min)
    return _sum_in_order((terms - largest).exp()).log() + largest


def _diversity(members: list[Pixels], entropy: Tensor) -> Pixels:
    """As `ensemble.measure_members`."""
    n, votes = len(members), torch.stack([member["top"] for member in members])
    allies = torch.stack([(votes == own).sum(dim=0) for own in votes]).to(entropy.dtype)
    member_entropy = torch.stack([member["entropy"] for member in members]).mean(dim=0)
    information = entropy - member_entropy
    # What is left where the members agree is rounding, which must not rank the pixels.
    rounding = 1e-10 * entropy.abs()
    return {
        "disagreement": (n - allies).sum(dim=0) / (n * (n - 1)),
        "variation_ratio": 1 - allies.amax(dim=0) / n,
        "member_entropy": member_entropy,
        "mutual_information": torch.where(information > rounding, information, 0),
    }

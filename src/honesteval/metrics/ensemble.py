"""How far the members of an ensemble of classifiers differ."""

import numpy as np

from honesteval.core.arrays import Array, Fields, ratio
from honesteval.core.metric import FRACTION, NON_NEGATIVE, mean_of
from honesteval.core.score import Definition
from honesteval.metrics.probability import log_probs, logsumexp, measure_scores, two_columns


def mean_scores(scores: Array, kind: str) -> Array:
    """The members' mean distribution, (N, members, C) to (N, C), still as `logits` or `probs`."""
    # Sorted, so that classes whose members agree up to their order tie exactly.
    if kind == "probs":
        return np.sort(two_columns(scores, kind), axis=1).mean(axis=1, dtype=np.float64)
    return logsumexp(np.sort(log_probs(scores, kind), axis=1), axis=1) - np.log(scores.shape[1])


def measure_members(scores: Array, kind: str, total_entropy: Array) -> Fields:
    votes = two_columns(scores, kind).argmax(axis=-1)
    members = votes.shape[1]
    allies = sum((votes == votes[:, [member]] for member in range(members)), np.zeros_like(votes))
    each = scores.reshape(-1, scores.shape[-1])
    entropies = measure_scores(each, kind, votes.ravel())["entropy"]
    member_entropy = entropies.reshape(votes.shape).mean(axis=1)
    information = total_entropy - member_entropy
    return {
        "disagreement": ratio((members - allies).sum(axis=1), members * (members - 1)),
        "variation_ratio": 1 - allies.max(axis=1) / members,
        "member_entropy": member_entropy,
        # What is left where the members agree is rounding, which must not rank the samples.
        "mutual_information": np.where(information > 1e-10 * abs(total_entropy), information, 0),
    }


ENSEMBLE_METRICS = (
    mean_of(
        "disagreement",
        "ens_Disagreement",
        Definition("Mean share of member pairs that predict different classes."),
        bounds=FRACTION,
        why=lambda rows: "a single member makes no pair",
    ),
    mean_of(
        "member_entropy",
        "ens_Entropy",
        Definition("Mean entropy of the members' own distributions.", "nats"),
        bounds=NON_NEGATIVE,
    ),
    mean_of(
        "mutual_information",
        "ens_MI",
        Definition("Mean mutual information: the ensemble's entropy less its members'.", "nats"),
        bounds=NON_NEGATIVE,
    ),
)

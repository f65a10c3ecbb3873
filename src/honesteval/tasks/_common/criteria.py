"""Scores that say how far outside the training distribution a classifier finds an input."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from honesteval.core.arrays import Array, Fields, refuse, to_numpy
from honesteval.core.errors import InputError
from honesteval.core.options import UserCode, to_spec
from honesteval.core.score import Check
from honesteval.metrics.probability import logsumexp, two_columns

Criterion = (
    Literal[
        "msp",
        "logit",
        "energy",
        "entropy",
        "mutual_information",
        "variation_ratio",
        "post_processing",
    ]
    | Callable[[Any], Any]
)


def criterion_name(criterion: Criterion) -> str:
    return criterion if isinstance(criterion, str) else to_spec(criterion)["user_code"]


def refuse_unfit(criterion: Criterion, kind: str, ensemble: bool, fitted: bool = False) -> None:
    if criterion == "post_processing" and not fitted:
        raise InputError(
            "ood_criterion=post_processing needs a method.\nSet post_processing, or use msp."
        )
    if criterion in ("logit", "energy") and kind != "logits":
        raise InputError(
            f"ood_criterion={criterion} needs logits, and the outputs are probabilities.\n"
            "Have the model return logits, or use msp or entropy."
        )
    if criterion in ("mutual_information", "variation_ratio") and not ensemble:
        raise InputError(
            f"ood_criterion={criterion} needs an ensemble.\nSet ensemble=True, or use msp."
        )


def void_energy(criterion: Criterion, scores: Array | None) -> list[Check]:
    # The tolerance allows for a log-softmax in bfloat16.
    if criterion != "energy" or scores is None or (np.abs(scores) > 0.02).any():
        return []
    message = (
        "the outputs are log-probabilities, whose energy is always 0, so the OOD metrics rank "
        "rounding errors. Have the model return its logits, or use msp or entropy."
    )
    return [Check("ood-criterion", message)]


def users_score(criterion: Callable[[Any], Any], scores: Array, ids: Array) -> Array:
    try:
        answer = criterion(scores.copy())
    except (TypeError, AttributeError):  # it may be written for tensors
        import torch

        answer = criterion(torch.from_numpy(scores.copy()))
    values = to_numpy(answer)
    if values.shape != (len(scores),) or values.dtype.kind not in "biuf":
        raise InputError(
            f"ood_criterion returned {values.dtype} of shape {values.shape} for "
            f"{len(scores):,} samples.\nReturn one number a sample; it is given a NumPy array."
        )
    refuse(
        np.isnan(values),
        ids,
        lambda row, sample: f"ood_criterion returned NaN for {sample}.\nReturn a number.",
    )
    return values.astype(np.float64)


def ood_score(criterion: Criterion, fields: Fields, measured: Mapping[str, Array]) -> Array:
    """Higher means outside. `fields` are as saved, and `measured` their rows."""
    scores = fields["logits" if "logits" in fields else "probs"]
    if isinstance(criterion, UserCode) and "ood_score" in fields:
        return fields["ood_score"]  # a run folder holds the function's values, and not its code
    if callable(criterion):
        return users_score(criterion, scores, fields["ids"])
    if criterion in ("logit", "energy"):
        logits = two_columns(scores, "logits").astype(np.float64)
        logits = logits.mean(axis=1) if logits.ndim == 3 else logits
        return -(logits.max(axis=1) if criterion == "logit" else logsumexp(logits))
    return -measured["certainty"] if criterion == "msp" else measured[criterion]

"""Class labels and class scores, held to their shapes and ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, refuse, to_numpy
from honesteval.core.errors import InputError

MAX_CLASSES = 100_000


def class_names(names: Sequence[str] | None, n_classes: int) -> Sequence[str]:
    if names is not None and len(names) != n_classes:
        raise InputError(
            f"there are {len(names):,} class_names for {n_classes:,} classes.\n"
            "Give one name a class, in the order of the model's outputs."
        )
    return names or [str(index) for index in range(n_classes)]


def class_labels(
    values: Any, ids: Array, n_classes: int, ignore_index: int | None = None, what: str = "label"
) -> Array:
    """One int64 label a sample."""
    labels = to_numpy(values)
    if labels.size != len(ids) and labels.ndim > 1 and len(labels) == len(ids):
        raise InputError(
            f"the {what}s have shape {labels.shape}: multi-label, one-hot and soft {what}s are "
            "not one class a sample.\nGive class indices; for one-hot rows, their argmax. Several "
            "labels a sample are the task MultiLabel. For the tokens of texts, give a row a token, "
            "and its text as its group."
        )
    if labels.size != len(ids):
        raise InputError(
            f"there are {labels.size:,} {what}s for {len(ids):,} samples.\nGive one a sample."
        )
    labels = labels.reshape(-1)
    if labels.dtype.kind not in "biuf":
        raise InputError(
            f"the {what}s are not numbers (the first is {labels.tolist()[0]!r}).\n"
            "Give class indices, or give the task the class_names that they stand for."
        )
    if labels.dtype.kind == "f":
        refuse(
            ~np.isfinite(labels) | (labels != np.rint(labels)),
            ids,
            lambda row, sample: (
                f"{what} {labels[row]} at {sample} is not a whole number.\nGive class indices."
            ),
        )
    # Seen as unsigned, a negative label is huge, so one pass finds both faults.
    if labels.dtype != np.int64 or labels.view(np.uint64).max() >= n_classes:
        kept = labels != ignore_index
        refuse(
            kept & ((labels < 0) | (labels >= n_classes)),
            ids,
            lambda row, sample: (
                f"{what} {int(labels[row])} at {sample} is outside 0..{n_classes - 1}.\n"
                + _range_remedy(labels[kept], n_classes)
            ),
        )
    return labels.astype(np.int64, copy=False)


def _range_remedy(labels: Array, n_classes: int) -> str:
    low, high = int(labels.min()), int(labels.max())
    if low < 0:
        return f"If {low} marks samples without a label, set ignore_index={low}."
    if low >= 1 and high == n_classes:
        return f"If the labels run from 1 to {high}, subtract 1; else set n_classes={high + 1}."
    return f"Correct it, raise n_classes, or set ignore_index={high} to leave such samples out."


def class_scores(values: Any, n: int, n_classes: int, ensemble: bool = False) -> Array:
    """Scores as (N, C), or (N, members, C); for two classes C may be 1."""
    scores = to_numpy(values)
    if scores.shape == (n, n_classes) and scores.dtype.kind == "f" and not ensemble:
        return scores
    given, rank = scores.shape, 3 if ensemble else 2
    if scores.dtype.kind not in "biuf":
        raise InputError(f"the outputs are not numbers but {scores.dtype}.\nGive class scores.")
    if n == 1 and scores.ndim < rank and given[:1] != (1,):
        scores = scores[None]  # the model squeezed a batch of one
    if n_classes == 2 and scores.ndim == rank - 1:
        scores = scores[..., None]
    widths = (1, 2) if n_classes == 2 else (n_classes,)
    if scores.ndim != rank or len(scores) != n or scores.shape[-1] not in widths:
        wanted = f"({n}, members, {n_classes})" if ensemble else f"({n}, {n_classes})"
        remedy = "Give one score a class for each sample, or correct n_classes."
        if scores.ndim == 3 and not ensemble:
            remedy = "If axis 1 holds the members of an ensemble, set ensemble=True."
        raise InputError(f"the outputs have shape {given}, where {wanted} is needed.\n{remedy}")
    return scores if scores.dtype.kind == "f" else scores.astype(np.float64)


def refuse_bad_logits(largest: Array, ids: Array, single: bool) -> None:
    """`largest` is each row's maximum, which a NaN poisons. Only a single logit may be infinite."""
    refuse(
        np.isnan(largest) if single else ~np.isfinite(largest),
        ids,
        lambda row, sample: (
            f"the output for {sample} "
            + ("holds NaN" if np.isnan(largest[row]).any() else "holds +inf, or only -inf")
            + ".\nCheck that input and the weights; in half precision, try precision=fp32."
        ),
    )


def probability_slack(width: int) -> float:
    """Two printed decimals lose up to 0.005 a class, and bfloat16 about 0.004 in all."""
    return min(0.005 * width + 1e-3, 0.05)


def refuse_bad_probs(probs: Array, ids: Array) -> None:
    """Rounded files pass; rows that are clearly no distribution do not."""
    refuse_bad_logits(probs.max(axis=-1), ids, single=True)
    width = probs.shape[-1]
    slack = probability_slack(width)
    sums = probs.sum(axis=-1, dtype=np.float64, keepdims=True)
    bad = (probs < 0) | (probs > 1.001) | ((width > 1) & (np.abs(sums - 1) > slack))
    refuse(
        bad,
        ids,
        lambda row, sample: (
            f"the probabilities of {sample} are no distribution: they run from "
            f"{probs[row].min():.4g} to {probs[row].max():.4g} and add up to "
            f"{sums[row].flat[0]:.4g}.\nIf they are logits or log-probabilities, give them as "
            "logits; if they are percentages, divide by 100."
        ),
    )

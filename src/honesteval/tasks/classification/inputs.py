"""A batch's labels and class scores, as the fields that are saved."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from honesteval.core import labels
from honesteval.core.arrays import Array, refuse, to_numpy
from honesteval.core.errors import InputError, listed


def class_indices(values: Any, ids: Array, names: Sequence[str] | None, what: str) -> Array:
    """Labels that are given by name, as indices. Anything else stays as it is."""
    values = to_numpy(values)
    if values.dtype.kind not in "UO" or names is None or values.shape != ids.shape:
        return values
    known = {name: index for index, name in enumerate(names)}
    indices = np.array([known.get(str(value), -1) for value in values])
    refuse(
        indices < 0,
        ids,
        lambda row, sample: (
            f"{what} {str(values[row])!r} at {sample} is not a class.\n"
            f"Correct it, or add it to class_names ({listed(known)})."
        ),
    )
    return indices


def are_labels(output: Any) -> bool:
    """A whole number or a name for each sample, as against scores."""
    return output.ndim == 1 and to_numpy(output).dtype.kind in "biuUO"


def checked_scores(values: Any, kind: str, ids: Array, n_classes: int, ensemble: bool) -> Array:
    scores = labels.class_scores(values, len(ids), n_classes, ensemble)
    if kind == "probs":
        labels.refuse_bad_probs(scores, ids)
    elif not (np.isfinite(scores.max()) and np.isfinite(scores[..., 0].min())):
        labels.refuse_bad_logits(scores.max(axis=-1), ids, single=scores.shape[-1] == 1)
    return scores


def checked_confidence(values: Any, ids: Array) -> Array:
    confidence = labels.class_scores(values, len(ids), n_classes=2)
    if confidence.shape[1] != 1:
        raise InputError("confidence has two columns.\nGive one number a sample.")
    labels.refuse_bad_probs(confidence, ids)
    return confidence[:, 0]

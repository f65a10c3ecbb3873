"""From a batch's questions and log-likelihoods to the fields that are saved."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, ragged, to_numpy
from honesteval.core.errors import InputError, sample_name


def questions_of(target: Any) -> list[Mapping[str, Any]]:
    """From labels alone, from a dict for each question, or from a dict of their columns."""
    if isinstance(target, Mapping):
        columns = {key: target[key] for key in ("label", "choices") if key in target}
        _refuse_transposed(columns.get("label"), columns.get("choices"))
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    rows = to_numpy(target) if hasattr(target, "detach") else target
    return [row if isinstance(row, Mapping) else {"label": row} for row in rows]


def _refuse_transposed(labels: Any, choices: Any) -> None:
    """torch's default collation makes a tuple for each choice, with a text for each question."""
    if labels is None or choices is None:
        return
    is_collated = hasattr(labels, "detach") and all(
        isinstance(own, tuple) and len(own) == len(labels) for own in choices
    )
    if is_collated or len(choices) != len(labels):
        raise InputError(
            f"the choices are not a list for each of {len(labels):,} questions; a DataLoader's "
            "default collation regroups them.\nGive it a collate_fn that keeps their lists."
        )


def saved_fields(output: Any, questions: list[Mapping[str, Any]], ids: Array) -> Fields:
    output = to_numpy(output) if hasattr(output, "detach") else output
    if not len(output) == len(questions) == len(ids):
        raise InputError(
            f"there are log-likelihoods for {len(output):,} questions and labels for "
            f"{len(questions):,}.\nGive each question a `label`, and a number for each choice."
        )
    with_choices = "choices" in questions[0]
    scores, labels, lengths = [], [], []
    for own, question, sample_id in zip(output, questions, ids.tolist(), strict=True):
        try:
            count = None
            if with_choices:
                lengths.append(_lengths(question.get("choices")))
                count = len(lengths[-1])
            scores.append(_log_likelihoods(own, count))
            labels.append(_label(question.get("label"), len(scores[-1])))
        except InputError as error:
            raise InputError(f"{sample_name(sample_id)} {error}") from None
    fields = {"targets": np.array(labels, dtype=np.int64), "log_likelihoods": ragged(scores)}
    return fields | {"lengths": ragged(lengths)} if with_choices else fields


def _lengths(choices: Any) -> Array:
    is_list = hasattr(choices, "__len__") and not isinstance(choices, str | Mapping)
    if not is_list or not all(isinstance(choice, str) and choice for choice in choices):
        raise InputError(f"has the choices {choices!r:.80}.\nGive a list of texts, none empty.")
    return np.array(list(map(len, choices)), dtype=np.int64)


def _log_likelihoods(given: Any, count: int | None) -> Array:
    scores = to_numpy(given)
    if scores.ndim != 1 or scores.dtype.kind not in "iuf" or len(scores) < 2:
        raise InputError(
            f"has the prediction {given!r:.60}.\n"
            "Give a log-likelihood for each of its choices, which are two or more."
        )
    if count is not None:
        if len(scores) < count or np.isfinite(scores[count:]).any():
            raise InputError(
                f"has {count:,} choices and {len(scores):,} log-likelihoods.\n"
                "Give one for each, and pad with -inf."
            )
        scores = scores[:count]
    if not np.isfinite(scores.max()):
        raise InputError(
            f"has {scores.max()} as its highest log-likelihood.\n"
            "Look for diverged weights, or for an overflow in fp16; pad with -inf."
        )
    return scores.astype(np.float64)


def _label(given: Any, count: int) -> int:
    label = np.asarray(given)
    if label.ndim or label.dtype.kind not in "iuf" or label not in np.arange(count):
        raise InputError(
            f"has the label {label.tolist()!r:.60}, and {count:,} choices.\n"
            f"Give the index of the right one, from 0 to {count - 1:,}."
        )
    return int(label)

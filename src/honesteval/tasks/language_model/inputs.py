"""From a batch's logits and labels to the scores of the tokens that are predicted."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from honesteval.core.arrays import Array, Floats, cut_at, refuse, to_numpy
from honesteval.core.batches import input_ids
from honesteval.core.errors import InputError
from honesteval.core.reading import Batch
from honesteval.core.score import Check
from honesteval.core.transfers import as_tensor
from honesteval.metrics.token_scores import TokenScores, score_tokens
from honesteval.tasks._common.class_checks import look_like_probabilities
from honesteval.tasks._common.padding import attention_mask
from honesteval.tasks.language_model import label_shift
from honesteval.tasks.language_model.checks import LONG_LEAD_IN, NO_LEAD_IN

_PROBABILITIES = Check(
    "probabilities-as-logits",
    "the outputs lie between 0 and 1 and add up to 1, and were read as logits. Leave out the "
    "model's softmax, or return the logarithm.",
)


class Document(NamedTuple):
    tokens: Array  # the ids of those that are predicted
    scores: TokenScores
    shift_evidence: Floats = label_shift.NO_EVIDENCE
    lead_in: int = NO_LEAD_IN  # the label of the one token that is not predicted


def labels_of(target: Any, batch: Batch, shift: bool) -> Any:
    if isinstance(target, Mapping):
        target = target.get("labels")
    if target is None and shift and input_ids(batch.raw) is not None:
        batch.settle("labels", "input_ids")
        return input_ids(batch.raw)
    if target is None:
        raise InputError("the batch has no labels.\nGive the ids of the tokens as `labels`.")
    return target


def scored_documents(
    logits: Any, labels: Any, batch: Batch, shift: bool, ignore_index: int
) -> list[Document]:
    """Both are padded to one length, or have an entry of its own length for each document."""
    if _is_padded(logits) and _is_padded(labels):
        return _of_padded(as_tensor(logits), to_numpy(labels), batch, shift, ignore_index)
    if not len(logits) == len(labels) == len(batch.ids):
        raise InputError(
            f"there are logits for {len(logits):,} documents and labels for {len(labels):,}, in a "
            f"batch of {len(batch.ids):,}.\nGive both for each."
        )
    documents = []
    for row, (own, wanted) in enumerate(zip(logits, labels, strict=True)):
        alone = Batch(None, batch.ids[row : row + 1], reading=batch.reading)
        documents += _of_padded(
            as_tensor(own)[None], to_numpy(wanted)[None], alone, shift, ignore_index
        )
    return documents


def _is_padded(values: Any) -> bool:
    return hasattr(values, "shape") and values.dtype != object


def _of_padded(
    logits: torch.Tensor, labels: Array, batch: Batch, shift: bool, ignore_index: int
) -> list[Document]:
    labels = _checked_labels(labels, logits, batch, ignore_index)
    is_labelled = labels != ignore_index
    mask = attention_mask(batch, labels.shape)
    if mask is not None:
        is_labelled &= mask
    # What stands at a position's output: its own label, or the next one's.
    is_predicted = is_labelled[:, 1:] if shift else is_labelled
    if shift and mask is not None:
        is_predicted = is_predicted & mask[:, :-1]  # padding predicts nothing
    rows, places = np.nonzero(is_predicted)
    tokens = labels[rows, places + shift]
    scores = score_tokens(logits, rows, places, tokens)
    if len(rows) and look_like_probabilities(to_numpy(logits[int(rows[0]), int(places[0])])):
        batch.reading.doubt(_PROBABILITIES)
    inputs = input_ids(batch.raw)
    evidence = np.zeros((len(labels), len(label_shift.NO_EVIDENCE)))
    if inputs is None or not label_shift.is_settled_by(inputs, labels, is_labelled, batch, shift):
        evidence = label_shift.evidence(logits, labels, is_labelled, rows, places, scores, shift)
    counts = is_predicted.sum(axis=1)
    ends, lead_ins = counts.cumsum(), _lead_ins(labels, is_labelled, mask, counts)
    each = zip(*(cut_at(own, ends) for own in (tokens, *scores)), evidence, lead_ins, strict=True)
    return [Document(own, TokenScores(nll, hits), *rest) for own, nll, hits, *rest in each]


def _lead_ins(labels: Array, is_labelled: Array, mask: Array | None, predicted: Array) -> Array:
    """Without a mask, a document ends with its last label."""
    if not labels.size:
        return np.full(len(labels), NO_LEAD_IN)
    is_real = is_labelled[:, ::-1].cumsum(axis=1)[:, ::-1] > 0 if mask is None else mask
    first = labels[np.arange(len(labels)), is_real.argmax(axis=1)]
    unpredicted = is_real.sum(axis=1) - predicted
    return np.select([unpredicted == 0, unpredicted == 1], [NO_LEAD_IN, first], LONG_LEAD_IN)


def _checked_labels(labels: Array, logits: torch.Tensor, batch: Batch, ignore_index: int) -> Array:
    if logits.ndim != 3 or logits.shape[:2] != labels.shape or len(labels) != len(batch.ids):
        raise InputError(
            f"the logits have shape {tuple(logits.shape)} and the labels {labels.shape}, for "
            f"{len(batch.ids):,} documents.\nGive (N, T, V) logits and (N, T) labels. If you have "
            "shifted the labels yourself, cut both to one length and set shift_labels=False."
        )
    if labels.size and labels.dtype.kind not in "iu":
        raise InputError(f"the labels are {labels.dtype}.\nGive the tokens' ids, as integers.")
    labels, size = labels.astype(np.int64), logits.shape[2]
    is_stray = (labels != ignore_index) & ((labels < 0) | (labels >= size))
    refuse(
        is_stray,
        batch.ids,
        lambda row, name: (
            f"{name} has the label {labels[row, is_stray[row].argmax()]} at position "
            f"{is_stray[row].argmax():,}, and the vocabulary has {size:,} tokens.\nUse the "
            f"model's own tokeniser, and mark padding with ignore_index ({ignore_index})."
        ),
    )
    return labels

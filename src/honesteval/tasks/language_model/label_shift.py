"""Whether the labels were shifted once: twice, or not at all, gives a plausible wrong number.

The inputs tell for certain. Where they are not seen, the model tells: it predicts the labels far
better under the other alignment.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from honesteval.core.arrays import Array, Floats, to_numpy
from honesteval.core.reading import Batch
from honesteval.core.score import Check
from honesteval.core.transfers import send

if TYPE_CHECKING:
    from honesteval.metrics.token_scores import TokenScores

# Of a document's positions that have a label under both alignments: their number, their loss, and
# the sum and the sum of squares of what the other alignment gains.
NO_EVIDENCE = np.zeros(4)
_NEARLY_ALL = 0.9
_LARGEST_LOSS = 30.0  # nats; so that one impossible token decides nothing
_LEAST_GAIN = 0.15  # of the loss. An untrained model with tied embeddings gains a little.
_LEAST_ERRORS = 4  # standard errors

_OTHER_LABELS = Check(
    "label-shift",
    "the labels are not the input's own ids, as shift_labels expects. If each is the token that "
    "comes next, set shift_labels=False; if they are a mask, give the batch as a dict.",
)


def _remedy(shift: bool) -> str:
    if shift:
        return (
            "the labels are already shifted, and shift_labels shifts them again. Set "
            "shift_labels=False, or give the input's own ids as labels."
        )
    return (
        "the labels are not shifted, and shift_labels is off, so each position is scored on its "
        "own token. Set shift_labels=True."
    )


def is_settled_by(
    inputs: Any, labels: Array, is_labelled: Array, batch: Batch, shift: bool
) -> bool:
    """Whether the inputs show how the labels are aligned. The wrong way raises the check."""
    if tuple(inputs.shape) != labels.shape or not is_labelled.any():
        return False
    inputs, both = to_numpy(inputs), is_labelled[:, :-1] & is_labelled[:, 1:]
    own = labels[:, :-1][both]
    are_inputs = np.sum(own == inputs[:, :-1][both]) > _NEARLY_ALL * len(own)
    are_next = np.sum(own == inputs[:, 1:][both]) > _NEARLY_ALL * len(own)
    if are_inputs != are_next:
        if are_next == shift:
            batch.reading.doubt(Check("label-shift", f"the inputs show that {_remedy(shift)}"))
        return True
    if shift and np.mean(labels[is_labelled] == inputs[is_labelled]) < 0.5:
        batch.reading.doubt(_OTHER_LABELS)
        return True
    return False


def evidence(
    logits: Any,
    labels: Array,
    is_labelled: Array,
    rows: Array,
    places: Array,
    scores: "TokenScores",
    shift: bool,
) -> Floats:
    """A row like `NO_EVIDENCE` for each document, from the outputs at `rows` and `places`."""
    other_places = places if shift else places + 1
    has_both = np.pad(is_labelled, ((0, 0), (0, 1)))[rows, other_places]
    rows, places, other_places = rows[has_both], places[has_both], other_places[has_both]
    tokens = [labels[rows, at] for at in (places + shift, other_places)]
    row, place, *both = send([rows, places, *tokens], logits.device)
    own, other = (to_numpy(logits[row, place, token]).astype(np.float64) for token in both)
    with np.errstate(invalid="ignore"):
        # Of a logit of -inf, only that it is the worst is known.
        losses = np.stack([scores.nll[has_both], scores.nll[has_both] + own - other])
    loss, other_loss = np.nan_to_num(losses, nan=_LARGEST_LOSS).clip(max=_LARGEST_LOSS)
    gain = loss - other_loss
    sums = [np.bincount(rows, each, len(labels)) for each in (None, loss, gain, gain**2)]
    return np.stack(sums, axis=1, dtype=np.float64)


def checks(of_documents: Floats, shift: bool) -> list[Check]:
    count, loss, gain, squares = of_documents.sum(axis=0)
    if gain <= _LEAST_GAIN * loss or gain <= _LEAST_ERRORS * np.sqrt(squares):
        return []
    message = (
        f"the loss would be {(loss - gain) / count:.3g} nats and not {loss / count:.3g} with the "
        f"labels one position aside. Unless the model has learnt nothing yet, {_remedy(shift)}"
    )
    return [Check("label-shift", message)]

"""A batch's targets and scores, as the fields that are saved."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, refuse, to_numpy
from honesteval.core.errors import InputError
from honesteval.core.predictions.hashing import mix
from honesteval.core.reading import Batch
from honesteval.core.score import Check
from honesteval.metrics.label_ranking import UNKNOWN

_LISTS = "target_lists"
_EITHER_WAY = Check(
    "ambiguous-target",
    "the target is a list of as many tensors as there are both samples and labels, and was read "
    "as torch collates lists: a tensor for each label. Give each sample's labels as one tensor.",
)


def stacked_target(target: Any, batch: Batch, n_labels: int) -> Any:
    """Of a Python list for each sample, a DataLoader makes a tensor for each label."""
    if not (isinstance(target, list | tuple) and target and hasattr(target[0], "detach")):
        return target
    values, n = to_numpy(target), len(batch.ids)
    if values.shape == (n, n) == (n_labels, n_labels) and n > 1:
        layout = batch.choose(_LISTS, "by label", _EITHER_WAY)
    elif values.shape in ((n_labels, n), (n, n_labels)) and n != n_labels:
        layout = "by label" if values.shape == (n_labels, n) else "by sample"
        batch.settle(_LISTS, layout)
    else:
        return values
    return values.T if layout == "by label" else values


def _matrix(values: Any, ids: Array, n_labels: int, what: str) -> Array:
    matrix = to_numpy(values)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"the {what} are not numbers.\nGive a number for each sample and label.")
    if matrix.ndim == 1 and 1 in (len(ids), n_labels) and matrix.size == len(ids) * n_labels:
        return matrix.reshape(len(ids), n_labels)  # the model squeezed it
    if matrix.shape != (len(ids), n_labels):
        remedy = "Give a column for each label, or correct n_labels."
        if matrix.shape == (len(ids),):
            remedy = "Give a column for each label. One class a sample is Classification."
        raise InputError(
            f"the {what} have shape {matrix.shape}, where ({len(ids)}, {n_labels}) is needed."
            f"\n{remedy}"
        )
    return matrix


def _refuse_cells(bad: Array, values: Array, ids: Array, names: Sequence[str], form: str) -> None:
    """`form` is the message, with places for the value, the sample and the label."""

    def message(row: int, sample: str) -> str:
        label = int(bad[row].argmax())
        return form.format(value=values[row, label].item(), sample=sample, label=names[label])

    refuse(bad, ids, message)


def checked_targets(values: Any, ids: Array, names: Sequence[str], ignored: int | None) -> Array:
    targets = _matrix(values, ids, len(names), "targets")
    unknown = targets == ignored
    mark = "Set ignore_index to" if ignored is None else f"Give {ignored}, the ignore_index, as"
    _refuse_cells(
        ~(unknown | (targets == 0) | (targets == 1)),
        targets,
        ids,
        names,
        "the target {value:g} of {sample}, label {label!r}, is neither 0 nor 1.\n"
        f"Correct it. {mark} the mark of an unknown cell.",
    )
    return np.where(unknown, np.int8(UNKNOWN), (targets == 1).view(np.int8))


def target_hashes(targets: Array) -> Array:
    """Of all rows at once, which the engine would hash one by one. They are part of the format."""
    bits = np.packbits(np.concatenate([targets == 1, targets == UNKNOWN], axis=1), axis=1)
    words = np.ascontiguousarray(np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))).view("<u8")
    hashes: Array = np.zeros(len(targets), dtype=np.uint64)
    for word in words.T:
        hashes = mix(hashes ^ word)
    return hashes


def checked_outputs(values: Any, kind: str, ids: Array, names: Sequence[str]) -> Array:
    """`kind` is logits, probs, or predictions of 0 and 1."""
    outputs = _matrix(values, ids, len(names), "outputs")
    if kind == "predictions":
        bad = (outputs != 0) & (outputs != 1)
        fault = "neither 0 nor 1.\nGive scores as probs or as logits."
    elif kind == "probs":
        bad = ~((outputs >= 0) & (outputs <= 1.001))
        fault = "no probability.\nGive logits as logits, and divide percentages by 100."
    else:
        bad = np.isnan(outputs)
        fault = "no number.\nCheck that input and the weights; in half precision, try fp32."
    _refuse_cells(
        bad, outputs, ids, names, "the output {value:g} for {sample}, label {label!r}, is " + fault
    )
    if kind == "predictions":
        return outputs.astype(bool)
    return outputs if outputs.dtype.kind == "f" else outputs.astype(np.float64)

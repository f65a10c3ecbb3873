"""`evaluate`: accuracy, macro F1 and the confusion matrix, as fast as the logits can be read."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval

from honesteval.core import labels as checked
from honesteval.core.arrays import Array, to_numpy
from honesteval.core.batches import main_output, required_target
from honesteval.core.errors import warn
from honesteval.core.options import conform
from honesteval.engine.calling import device_of, make_step, unwrapped
from honesteval.engine.ranks import Ranks
from honesteval.engine.sharing import reading_for
from honesteval.engine.state import borrowed

Stretch = tuple[Array, Array, Array]  # ids, logits and labels
_SMALL, _JOINED = 8192, 32  # numbers in a batch, and such batches at once


def evaluate(
    model: Any, loader: Any, n_classes: int, *, distributed: bool = False
) -> dict[str, Any]:
    """`accuracy` and `macro_f1` as floats, and `confusion` as int64 [true, predicted].

    Macro F1 is the mean over all classes; one that is neither labelled nor predicted scores 0.
    The model's modes and every random generator are left as they were. With `distributed`, every
    rank must call it, and all get the numbers of the whole set.
    """
    if type(n_classes) is not int or not 1 <= n_classes <= checked.MAX_CLASSES:
        n_classes = conform(
            n_classes, Annotated[int, Interval(ge=1, le=checked.MAX_CLASSES)], "n_classes"
        )
    n_classes = max(n_classes, 2)
    model, ranks = unwrapped(model), Ranks(distributed)
    reading, step = reading_for(ranks, loader, None), make_step(model, device_of(model), None, None)

    def outputs() -> Iterator[Stretch]:
        for batch in reading:
            output, target = step(model, batch.raw)
            logits = checked.class_scores(main_output(output), len(batch.ids), n_classes)
            labels = to_numpy(required_target(target))
            if labels.shape != batch.ids.shape:
                labels = checked.class_labels(labels, batch.ids, n_classes)
            yield batch.ids, logits, labels

    def count() -> list[tuple[Array, Array]]:
        """Ids, and their cells of the matrix."""
        parts, sigmoid = [], True
        for ids, logits, labels in _gathered(outputs()):
            true = checked.class_labels(labels, ids, n_classes)
            parts.append((ids, true * n_classes + _argmax(logits, ids)))
            sigmoid = sigmoid and logits.shape[1] == 1 and 0 <= logits.min() <= logits.max() <= 1
        if sigmoid and parts:
            warn(
                "[probabilities-as-logits] the model's single output is always between 0 and 1, "
                "but it is read as a logit, so all above 0 is class 1. Remove the sigmoid, or use "
                'Evaluator with Classification(2, output="probs").'
            )
        return parts

    with borrowed(model, [loader]), ranks.same_buffers(model):
        reading.start()
        parts = [part for own in ranks.each(count) for part in own]
    checks = reading.audit()
    cells = np.concatenate([cells for _, cells in parts])
    for check in checks:
        warn(f"[{check.code}] {check.message}")
    if checks or ranks.many:
        ids = np.concatenate([ids for ids, _ in parts])
        cells = cells[np.unique(ids, return_index=True)[1]]
    return _summary(cells, n_classes)


def _gathered(batches: Iterator[Stretch]) -> Iterator[Stretch]:
    """Small batches joined, since on them NumPy's calls cost more than their work."""
    waiting: list[Stretch] = []

    def joined() -> Iterator[Stretch]:
        if waiting:
            ids, logits, labels = map(np.concatenate, zip(*waiting, strict=True))
            waiting.clear()
            yield ids, logits, labels

    for ids, logits, labels in batches:
        if waiting and waiting[0][1].shape[1] != logits.shape[1]:
            yield from joined()
        if logits.size > _SMALL:
            yield from joined()
            yield ids, logits, labels
        else:
            waiting.append((ids, logits.copy(), labels.copy()))  # their buffers may be reused
            if len(waiting) == _JOINED:
                yield from joined()
    yield from joined()


def _argmax(logits: Array, ids: Array) -> Array:
    if logits.shape[1] == 1:
        checked.refuse_bad_logits(logits[:, 0], ids, single=True)
        return logits[:, 0] > 0
    # NumPy's argmax is several times as fast as torch's on a CPU, and stops at the first NaN.
    predicted = logits.argmax(axis=1)
    checked.refuse_bad_logits(logits[np.arange(len(ids)), predicted], ids, single=False)
    return predicted


def _summary(cells: Array, n_classes: int) -> dict[str, Any]:
    confusion = np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)
    hits = confusion.diagonal()
    involved = sum(np.bincount(side, minlength=n_classes) for side in np.divmod(cells, n_classes))
    return {
        "accuracy": float(hits.sum() / len(cells)),
        "macro_f1": float(np.mean(2 * hits / np.maximum(involved, 1))),
        "confusion": torch.from_numpy(confusion.astype(np.int64, copy=False)),
    }

"""`evaluate`: accuracy, macro F1 and the confusion matrix, as fast as the logits can be read."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, TypedDict

import numpy as np
import torch
from annotated_types import Interval

from honesteval.core import labels as checked
from honesteval.core.arrays import Array, to_numpy
from honesteval.core.batches import required_target
from honesteval.core.errors import warn
from honesteval.core.options import conform
from honesteval.core.reading import Reading
from honesteval.engine.distributed import Ranks
from honesteval.engine.loading.rank_split import pass_over
from honesteval.engine.model.eval_mode import eval_mode
from honesteval.engine.model.forward import Model, device_of, make_step, unwrapped
from honesteval.metrics.confusion import ClassCounts, f1, mean_over

Stretch = tuple[Array, Array, Array]  # ids, logits and labels
_SMALL, _JOINED = 8192, 32  # numbers in a batch, and such batches at once


class Evaluation(TypedDict):
    """What `evaluate` returns."""

    accuracy: float
    macro_f1: float
    confusion: torch.Tensor


def evaluate(
    model: Model, loader: Iterable[Any], n_classes: int, *, distributed: bool = False
) -> Evaluation:
    """Accuracy, macro F1 and the confusion matrix of a classifier, and nothing else.

    The model's modes and every random generator are left as they were.

    Args:
        model: A module or a function that gives logits.
        loader: A DataLoader, or any iterable of (inputs, labels).
        n_classes: Macro F1 is the mean over all of them; one that is neither labelled nor
            predicted scores 0. One logit means two classes.
        distributed: Every rank must then call it, and all get the numbers of the whole set.

    Returns:
        A dict: `accuracy` and `macro_f1` as floats, and `confusion` as int64 [true, predicted].

    Example:
        >>> loader = [(torch.tensor([[2.0, 0.0], [0.0, 1.0], [3.0, 1.0]]), torch.tensor([0, 1, 1]))]
        >>> found = he.evaluate(torch.nn.Identity(), loader, n_classes=2)
        >>> round(found["accuracy"], 2), found["confusion"].tolist()
        (0.67, [[1, 0], [1, 1]])
    """
    if type(n_classes) is not int or not 1 <= n_classes <= checked.MAX_CLASSES:
        n_classes = conform(
            n_classes, Annotated[int, Interval(ge=1, le=checked.MAX_CLASSES)], "n_classes"
        )
    n_classes = max(n_classes, 2)
    model, ranks = unwrapped(model), Ranks(distributed)
    loader_pass, reading = pass_over(ranks, loader, None), Reading(integer_targets=True)
    step = make_step(model, device_of(model), None, None, reading)

    def outputs() -> Iterator[Stretch]:
        for batch in loader_pass:
            output, target = step(model, batch.raw)
            logits = checked.class_scores(reading.prediction(output), len(batch.ids), n_classes)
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

    with eval_mode(model, [loader]), ranks.same_buffers(model):
        loader_pass.start()
        parts = [part for own in ranks.each(count) for part in own]
    checks = loader_pass.audit()
    cells = np.concatenate([cells for _, cells in parts])
    for check in checks + reading.doubts:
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


def _summary(cells: Array, n_classes: int) -> Evaluation:
    confusion = np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)
    true, predicted = (
        np.bincount(side, minlength=n_classes) for side in np.divmod(cells, n_classes)
    )
    counts = ClassCounts(*np.array([confusion.diagonal(), true, predicted], dtype=np.float64))
    return {
        "accuracy": float(counts.hits.sum() / len(cells)),
        "macro_f1": float(mean_over(f1(counts), np.ones(n_classes))),
        "confusion": torch.from_numpy(confusion.astype(np.int64, copy=False)),
    }

"""Checks on what a classifier predicted, whether of samples or of pixels."""

from collections.abc import Callable, Sequence

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.errors import listed
from honesteval.core.exhibits import Confusion
from honesteval.core.predictions.store import CALIBRATION, TEST, Predictions
from honesteval.core.score import Check
from honesteval.metrics.confusion import ClassCounts, ClassMeans, f1, mean_over, recall


def absent_classes(
    means: ClassMeans,
    counts: ClassCounts,
    names: Sequence[str],
    what: str = "macro F1",
    of_class: Callable[[ClassCounts], Floats] = f1,
) -> list[Check]:
    scores = of_class(counts)
    used, labelled = means.members(counts, means.absent), means.members(counts, "labelled")
    value, without = (float(mean_over(scores, members)[0]) for members in (used, labelled))
    if not value < without:
        return []
    absent = np.flatnonzero(used[0] & ~labelled[0])
    remedy = "Add samples of them, or report the mean over labelled classes as such."
    if (means.members(counts, "skip") != used).any():
        skipping = float(mean_over(scores, means.members(counts, "skip"))[0])
        remedy = f'absent_classes="skip" leaves out those never predicted, for {skipping:.4f}.'
    message = (
        f"{len(absent):,} of {int(used.sum()):,} classes have no labels "
        f"({listed(names[c] for c in absent.tolist())}) and score 0 in the macro means: {what} is "
        f"{value:.4f} with them and {without:.4f} without. {remedy}"
    )
    return [Check("absent-classes", message)]


def beats_chance(value: float, chance: float, error: float) -> bool:
    """By more than luck, and by a fifth of the way to 1. `error` is that of a model at chance."""
    return value - chance > max(3 * error, 0.2 * (1 - chance))


def _balanced_accuracy_beats_chance(counts: ClassCounts) -> bool:
    present = counts.labelled[0] > 0
    labelled, n_classes = counts.labelled[0, present], int(present.sum())
    # By chance, a class's recall is the share of all samples that are given its name.
    share = np.minimum(counts.predicted[0, present] / labelled.sum(), 1)
    error = np.sqrt(np.sum(share * (1 - share) / labelled)) / n_classes
    return beats_chance(recall(counts)[0, present].mean(), 1 / n_classes, error)


def no_better_than_majority(counts: ClassCounts, names: Sequence[str]) -> list[Check]:
    hits, labelled = counts.hits[0].sum(), counts.labelled[0]
    if hits > labelled.max() or np.count_nonzero(labelled) < 2:
        return []
    # Where one class is nearly all, a useful model can still trail it in accuracy.
    if _balanced_accuracy_beats_chance(counts):
        return []
    message = (
        f"accuracy is {hits / labelled.sum():.4f}, and always answering "
        f"{names[labelled.argmax()]!r} would give {labelled.max() / labelled.sum():.4f}. "
        "Check the checkpoint, the preprocessing and the labels."
    )
    return [Check("no-better-than-baseline", message)]


def class_order(
    fit: Confusion,
    rest: Confusion,
    units: int,
    what: str = "accuracy",
    outputs: Array | None = None,
) -> list[Check]:
    """Whether a relabelling found on one half clearly helps on the other half's `units`.

    `outputs` are the model's numbers for the classes, where those are not their places.
    """
    if fit.count[fit.true != fit.predicted].sum() < 0.05 * fit.count.sum() or not units:
        return []
    meaning = _best_relabelling(fit)
    before, after = rest.true == rest.predicted, rest.true == meaning[rest.predicted]
    total = rest.count.sum()
    won, lost = rest.count[after & ~before].sum() / total, rest.count[before & ~after].sum() / total
    if won - lost < 0.02 or (won - lost) * np.sqrt(units) < 4 * np.sqrt(won + lost):
        return []
    moved = np.unique(rest.predicted[after & ~before])
    outputs = np.arange(len(fit.names)) if outputs is None else outputs
    moves = (f"output {outputs[c]} behaves as {fit.names[int(meaning[c])]!r}" for c in moved)
    message = (
        f"relabelling the model's classes raises {what} from "
        f"{rest.count[before].sum() / total:.4f} to {rest.count[after].sum() / total:.4f} on "
        f"samples that it was not fitted on ({listed(moves)}). "
        "Check that the labels are numbered as they were in training."
    )
    # A model that always answers one class gains from any move to the commonest: not an order.
    majority = np.bincount(rest.true, rest.count).max()
    beyond_majority = rest.count[after].sum() > min(1.05 * majority, (majority + total) / 2)
    return [Check("class-order", message)] if beyond_majority else []


def _best_relabelling(confusion: Confusion) -> Array:
    from scipy.sparse import csr_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    size = len(confusion.names)
    cells = (confusion.predicted.astype(np.int32), confusion.true.astype(np.int32))
    # The diagonal wins ties, and further columns let an output mean no class at all.
    gains = csr_array((confusion.count, cells), (size, size)) + 0.5 * eye_array(size)
    gains = hstack([gains, 0.25 * eye_array(size)], format="csr")
    return min_weight_full_bipartite_matching(gains, maximize=True)[1]


def look_like_probabilities(logits: Array) -> bool:
    """For (..., C) scores. Exact one-hot rows count too: their softmax is as wrong."""
    if not 0 <= logits.flat[0] <= 1.001 or logits.min() < 0 or logits.max() > 1.001:
        return False
    return logits.shape[-1] == 1 or bool((np.abs(logits.sum(axis=-1) - 1) < 0.01).all())


def misdeclared(saved: Predictions, looks_so: Callable[[Array], bool], check: Check) -> list[Check]:
    """The check, if all logits of the test set look so, or all of the calibration set."""
    for name in (name for name in (TEST, CALIBRATION) if name in saved.sets):
        if all("logits" in own and looks_so(own["logits"]) for own in saved.shards(name)):
            where = "" if name == TEST else f"in the {name} set, "
            return [Check(check.code, where + check.message)]
    return []


PROBABILITIES_AS_LOGITS = Check(
    "probabilities-as-logits",
    "every output is a probability vector, but they were declared as logits, so the softmax was "
    'taken twice and all metrics of confidence are wrong. Set output="probs", or pass them as '
    "probs=.",
)

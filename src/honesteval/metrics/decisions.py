"""Metrics of decisions: the four shares of two classes, and agreement beyond chance."""

from collections.abc import Callable

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows
from honesteval.metrics.confusion import ClassCounts

Counts = Callable[[Draw], ClassCounts]
_SIGNED = (-1.0, 1.0)
_ONE_CLASS = "all labels, or all predictions, are of one class"


def two_class_shares(counts: Counts, positive: int) -> list[Metric]:
    """`cls/Sensitivity`, `cls/Specificity`, `cls/PPV` and `cls/NPV`."""

    def share(name: str, text: str, side: str, among: str) -> Metric:
        own = positive if side == "positive" else 1 - positive

        def hits_and_totals(draw: Draw) -> tuple[Floats, Floats]:
            found = counts(draw)
            return found.hits[:, [own]], getattr(found, among)[:, [own]]

        def denominator(rows: Rows) -> int:
            return int(hits_and_totals(rows.unweighted)[1][0, 0])

        return Metric(
            f"cls/{name}",
            Definition(f"{text} Positive: class {positive}.", "fraction", True, "binary"),
            lambda draw: ratio(*hits_and_totals(draw))[:, 0],
            FRACTION,
            why=lambda rows: f"no sample is {among} {side}",
            count=denominator,
            form=Form(shares=hits_and_totals, rests_on=denominator, yields_key=True),
        )

    return [
        share("Sensitivity", "Share of the positives that are found.", "positive", "labelled"),
        share("Specificity", "Share of the negatives that are cleared.", "negative", "labelled"),
        share("PPV", "Share of the positive predictions that are right.", "positive", "predicted"),
        share("NPV", "Share of the negative predictions that are right.", "negative", "predicted"),
    ]


def agreement_metric(key: str, counts: Counts) -> Metric | None:
    """`cls/MCC`, `cls/Kappa` or `cls/QuadraticKappa`; None for another key."""
    kinds: dict[str, tuple[Callable[[Draw, ClassCounts], Floats], str]] = {
        "cls/MCC": (_matthews, "Matthews' correlation between labels and predictions."),
        "cls/Kappa": (_kappa, "Cohen's kappa: agreement with the labels beyond chance."),
        "cls/QuadraticKappa": (
            _quadratic_kappa,
            "Cohen's kappa, with each mistake weighted by the squared distance between the "
            "indices of the two classes.",
        ),
    }
    if key not in kinds:
        return None
    function, text = kinds[key]

    def outside_the_commonest(rows: Rows) -> int:
        _, labelled, predicted = counts(rows.unweighted)
        return int(rows.n - max(labelled.max(), predicted.max()))

    return Metric(
        key,
        Definition(text, "score", True, "none"),
        lambda draw: function(draw, counts(draw)).clip(*_SIGNED),
        _SIGNED,
        why=lambda rows: _ONE_CLASS,
        form=Form(rests_on=outside_the_commonest, yields_key=key == "cls/MCC"),
    )


def _shares(counts: ClassCounts) -> ClassCounts:
    """Each over its own total, so that a class that is all of them has a share of exactly 1."""
    hits, labelled, predicted = counts
    size = labelled.sum(axis=1, keepdims=True)
    of_predictions = ratio(predicted, predicted.sum(axis=1, keepdims=True))
    return ClassCounts(ratio(hits, size), ratio(labelled, size), of_predictions)


def _matthews(draw: Draw, counts: ClassCounts) -> Floats:
    hits, labelled, predicted = _shares(counts)
    spreads = np.vecdot(labelled, 1 - labelled) * np.vecdot(predicted, 1 - predicted)
    return ratio(hits.sum(axis=1) - np.vecdot(labelled, predicted), np.sqrt(spreads))


def _kappa(draw: Draw, counts: ClassCounts) -> Floats:
    hits, labelled, predicted = _shares(counts)
    chance = np.vecdot(labelled, predicted)
    return ratio(hits.sum(axis=1) - chance, 1 - chance)


def _quadratic_kappa(draw: Draw, counts: ClassCounts) -> Floats:
    _, labelled, predicted = _shares(counts)
    index = np.arange(labelled.shape[1], dtype=np.float64)
    # The mean of (i - j)² where the label i and the prediction j are independent.
    by_chance = (labelled + predicted) @ index**2 - 2 * (labelled @ index) * (predicted @ index)
    return 1 - ratio(draw.sum(_squared_distances) / draw.size, by_chance)


def _squared_distances(rows: Rows) -> Array:
    return (rows["targets"] - rows["predicted"]) ** 2

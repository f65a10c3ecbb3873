"""Telling positives from negatives by a score: binary classes, and out-of-distribution inputs."""

from collections.abc import Callable
from functools import partial

import numpy as np

from honesteval.core.arrays import Floats, ratio
from honesteval.core.form import Form, Placements
from honesteval.core.metric import FRACTION, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows
from honesteval.metrics.ranking import SLACK, Cumulative, Ranked, at
from honesteval.metrics.selective import percent

Positives = Callable[[Draw], Cumulative]  # positives, from the highest score down
DEFAULTS = ("AUROC", "AUPR", "FPR95")
_TINY = 1e-300  # where nothing is ranked yet, there is no event either


def auroc(ranks: Cumulative) -> Floats:
    positives = ranks.events_so_far[:, -1]
    pairs_won = np.vecdot(ranks.units - ranks.events, ranks.events_so_far - ranks.events / 2)
    return ratio(pairs_won, positives * (ranks.units_so_far[:, -1] - positives))


def average_precision(ranks: Cumulative) -> Floats:
    precision = ranks.events_so_far / np.maximum(ranks.units_so_far, _TINY)
    return ratio(np.vecdot(ranks.events, precision), ranks.events_so_far[:, -1])


def fpr_at(ranks: Cumulative, tpr: float) -> Floats:
    positives = ranks.events_so_far[:, -1]
    cell = (ranks.events_so_far >= tpr * (1 - SLACK) * positives[:, None]).argmax(axis=1)
    false_alarms = at(ranks.units_so_far, cell) - at(ranks.events_so_far, cell)
    return ratio(false_alarms, (ranks.units_so_far[:, -1] - positives) * (positives > 0))


def swapped(ranks: Cumulative) -> Cumulative:
    """The same detector with the other side as positive."""
    return Cumulative.of(Ranked(ranks.units[:, ::-1], (ranks.units - ranks.events)[:, ::-1]))


def detection_metric(
    name: str, positives: Positives, side: str, placements: Placements | None = None
) -> Metric | None:
    """`AUROC`, `AUPR` or `FPR` at any level, with `side` as positive; None for another name.

    `placements` can be given where the ranked things are the units themselves.
    """
    curve: Callable[[Cumulative], Floats]
    tpr = None
    if name == "AUROC":
        curve, text = auroc, "Area under the ROC curve; a tie counts half."
    elif name == "AUPR":
        curve, text = average_precision, "Average precision, without trapezoids."
    elif level := percent("FPR(.+)", name):
        tpr = float(level) / 100
        curve = partial(fpr_at, tpr=tpr)
        text = f"False-positive rate at the first threshold that finds {level}% of the positives."
    else:
        return None

    def sides(rows: Rows) -> tuple[int, int]:
        ranks = positives(rows.unweighted)
        found = int(ranks.events_so_far[0, -1])
        return found, int(ranks.units_so_far[0, -1]) - found

    def reaches(rows: Rows) -> list[float]:
        # With under two positives beyond a threshold, no resample can move it far enough out.
        return [1.0] if tpr and sides(rows)[0] * (1 - tpr) < 2 else []

    def caution(rows: Rows) -> str | None:
        # Then the true threshold lies below every positive in over 2.5% of the test sets.
        if tpr and tpr ** (found := sides(rows)[0]) > 0.025:
            return f"the few lowest of {found:,} positives decide the threshold"
        return None

    return Metric(
        name,
        Definition(f"{text} Positive: {side}.", "fraction", name in ("AUROC", "AUPR"), "binary"),
        lambda draw: curve(positives(draw)),
        FRACTION,
        why=lambda rows: "it needs both positive and negative samples, and one kind is absent",
        reaches=reaches,
        form=Form(
            placements=placements if name == "AUROC" else None,
            rests_on=lambda rows: min(sides(rows)),
            at_threshold=tpr is not None,
            caution=caution,
        ),
    )

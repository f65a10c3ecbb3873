"""Telling positives from negatives by a score: binary classes, and out-of-distribution inputs."""

import re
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
ONE_SIDE = "it needs both positive and negative samples, and one kind is absent"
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


def tpr_at(ranks: Cumulative, fpr: float) -> Floats:
    false_alarms = ranks.units_so_far - ranks.events_so_far
    allowed = false_alarms <= fpr * (1 + SLACK) * false_alarms[:, -1:]
    found = ranks.events_so_far.max(axis=1, where=allowed, initial=0)
    return ratio(found, ranks.events_so_far[:, -1] * (false_alarms[:, -1] > 0))


def precision_at(ranks: Cumulative, count: int) -> Floats:
    within = np.clip(count - (ranks.units_so_far - ranks.units), 0, ranks.units)
    found = np.vecdot(within, ratio(ranks.events, ranks.units, empty=0))
    return np.where(ranks.units_so_far[:, -1] >= count, found / count, np.nan)


def top_of_ranking_metric(name: str, positives: Positives, side: str) -> Metric | None:
    """`TPR@1FPR` or `Precision@100` at any level, with `side` as positive; else None."""

    def definition(text: str) -> Definition:
        return Definition(f"{text} Positive: {side}.", "fraction", True, "binary")

    if match := re.fullmatch(r"Precision@([1-9]\d{0,11})", name):
        count = int(match[1])
        return Metric(
            name,
            definition(
                f"Share of positives among the {count:,} highest scores; ties share theirs."
            ),
            lambda draw: precision_at(positives(draw), count),
            FRACTION,
            why=lambda rows: f"there are only {rows.n:,} samples",
            count=lambda rows: min(count, rows.n),
            weighted=False,
            form=Form(rests_on=lambda rows: min(count, _sides(rows, positives)[0])),
        )
    if not (level := percent("TPR@(.+)FPR", name, lowest=0)):
        return None
    fpr = float(level) / 100

    def caution(rows: Rows) -> str | None:
        negatives = _sides(rows, positives)[1]
        if fpr * negatives < 5:
            return f"the few highest of {negatives:,} negatives decide the threshold"
        return None

    return Metric(
        name,
        definition(f"Highest true-positive rate at a false-positive rate of at most {level}%."),
        lambda draw: tpr_at(positives(draw), fpr),
        FRACTION,
        why=lambda rows: ONE_SIDE,
        form=Form(rests_on=lambda rows: min(_sides(rows, positives)), caution=caution),
    )


def _sides(rows: Rows, positives: Positives) -> tuple[int, int]:
    """How many positives there are, and how many negatives."""
    ranks = positives(rows.unweighted)
    found = int(ranks.events_so_far[0, -1])
    return found, int(ranks.units_so_far[0, -1]) - found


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
        return _sides(rows, positives)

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
        why=lambda rows: ONE_SIDE,
        reaches=reaches,
        form=Form(
            placements=placements if name == "AUROC" else None,
            rests_on=lambda rows: min(sides(rows)),
            at_threshold=tpr is not None,
            caution=caution,
        ),
    )

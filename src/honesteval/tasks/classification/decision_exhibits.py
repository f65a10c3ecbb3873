"""The figures and the table by which a decision between two classes is judged."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Floats, ratio
from honesteval.core.exhibits import Figure, Plot, Series, Table
from honesteval.core.weights import Draw, Rows, Tally
from honesteval.metrics.ranking import Cumulative
from honesteval.stats.shares import class_shares, clopper_pearson
from honesteval.tasks._common.figures import precision_recall_series, roc_series

_POINTS = 200  # on an axis of thresholds
_RISK_BINS = 10


class Outcomes(NamedTuple):
    """The weight of each kind of decision, at one threshold or at many."""

    true_positives: Floats
    false_positives: Floats
    false_negatives: Floats
    true_negatives: Floats

    @property
    def shares(self) -> dict[str, Floats]:
        found, false_alarms, missed, cleared = self
        return {
            "sensitivity": ratio(found, found + missed),
            "specificity": ratio(cleared, cleared + false_alarms),
            "PPV": ratio(found, found + false_alarms),
            "NPV": ratio(cleared, cleared + missed),
        }


class OperatingPoint(NamedTuple):
    name: str
    threshold: float
    rows: Rows  # with the decisions at it
    positive: int

    def outcomes(self, draw: Draw) -> Outcomes:
        is_positive, says_so = (self.rows[key] == self.positive for key in ("targets", "predicted"))
        return Outcomes(*Tally(2 * ~says_so + ~is_positive, 4)(draw).T)

    @property
    def shares(self) -> dict[str, Floats]:
        return self.outcomes(self.rows.observed).shares

    @property
    def label(self) -> str:
        return f"{self.name} threshold {self.threshold:.3g}"


def decisions_table(points: list[OperatingPoint]) -> Table:
    """Its counts are of samples, and its shares under any sample weights."""
    counts = np.concatenate([point.outcomes(point.rows.unweighted) for point in points], axis=1)
    table: Table = {
        "threshold": [point.name for point in points],
        "probability": [point.threshold for point in points],
        **dict(zip(("TP", "FP", "FN", "TN"), counts.astype(np.int64), strict=True)),
    }
    shares = [point.shares for point in points]
    return table | {key: [own[key][0] for own in shares] for key in shares[0]}


def decision_figures(
    stages: Mapping[str, Rows],
    curves: Mapping[str, Cumulative],
    points: list[OperatingPoint],
    positive: str,
    seed: int,
) -> list[Figure]:
    """`stages` are the model's rows, and perhaps those after a recalibration, by title."""
    rows = next(iter(stages.values()))
    prevalence = float(rows.observed.mean("positive")[0])
    roc = roc_series(curves)
    precision = [Series([0, 1], [prevalence] * 2, "chance", "guide")]
    precision += [precision_recall_series(ranks, title) for title, ranks in curves.items()]
    for point in points:
        own = point.shares
        roc.append(Series(1 - own["specificity"], own["sensitivity"], point.label, "points"))
        precision.append(Series(own["sensitivity"], own["PPV"], point.label, "points"))
    reliability = [_reliability(own, title, seed) for title, own in stages.items()]
    plots = {
        "roc": ("ROC", [Plot("false-positive rate", "true-positive rate", roc)]),
        "precision_recall": ("Precision and recall", [Plot("recall", "precision", precision)]),
        "thresholds": ("Metrics by threshold", [_against_threshold(rows, points)]),
        "positive_reliability": ("Reliability of the probability", reliability),
        "decision_curve": ("Decision curve", [_net_benefit(stages, points, prevalence)]),
    }
    return [Figure(name, f"{what} for {positive}", [row]) for name, (what, row) in plots.items()]


def _outcomes_above(rows: Rows, thresholds: Floats) -> Outcomes:
    size = len(thresholds) + 1
    cells = np.searchsorted(thresholds, rows["risk"]) + size * rows["positive"]
    cleared, missed = Tally(cells, 2 * size)(rows.observed).reshape(2, size).cumsum(axis=1)
    return Outcomes(
        (missed[-1] - missed)[:-1], (cleared[-1] - cleared)[:-1], missed[:-1], cleared[:-1]
    )


def _against_threshold(rows: Rows, points: list[OperatingPoint]) -> Plot:
    # Quantiles too, since the probabilities of a rare class crowd near 0.
    steps = np.linspace(0, 1, _POINTS)
    thresholds = np.union1d(steps, np.quantile(rows["risk"], steps))
    shares = _outcomes_above(rows, thresholds).shares
    series = [Series(thresholds, values, name) for name, values in shares.items()]
    used = points[-1]
    return Plot(
        "threshold", "share", [*series, Series([used.threshold] * 2, [0, 1], used.label, "guide")]
    )


def _reliability(rows: Rows, title: str, seed: int) -> Plot:
    """Tenths of the samples by their probability, each with the 95% interval of its share."""
    edges = np.unique(np.quantile(rows["risk"], np.arange(1, _RISK_BINS) / _RISK_BINS))
    bins = np.searchsorted(edges, rows["risk"])
    size, hits, risks = (
        Tally(bins, len(edges) + 1, own) for own in (1.0, rows["positive"], rows["risk"])
    )
    found = class_shares(rows, lambda draw: (hits(draw), size(draw)), False, seed)
    used = size(rows.observed)[0] > 0
    predicted = ratio(risks(rows.observed), size(rows.observed))[0][used]
    low, high = clopper_pearson(found.shares[used], found.trials[used])
    top = max(predicted.max(), high.max())
    series = [
        Series([0, top], [0, top], "calibrated", "guide"),
        Series(predicted, found.shares[used], "tenths, with 95% intervals", "points", low, high),
    ]
    return Plot("predicted probability", "observed share", series, title)


def _net_benefit(
    stages: Mapping[str, Rows], points: list[OperatingPoint], prevalence: float
) -> Plot:
    """Vickers and Elkin (2006): true positives, less false ones at the odds of the threshold."""
    highest = min(max(10 * prevalence, 1.5 * points[-1].threshold, 0.1), 0.99)
    thresholds = np.linspace(0, highest, _POINTS)
    odds = thresholds / (1 - thresholds)

    def above_the_floor(benefit: Floats) -> Floats:
        return np.where(benefit >= -0.25 * prevalence, benefit, np.nan)

    series = []
    for title, rows in stages.items():
        found, false_alarms, _, _ = _outcomes_above(rows, thresholds)
        benefit = (found - odds * false_alarms) / rows.observed.size
        series.append(Series(thresholds, above_the_floor(benefit), title))
    of_all = above_the_floor(prevalence - odds * (1 - prevalence))
    series.append(Series(thresholds, of_all, "act on all"))
    series.append(Series([0, highest], [0, 0], "act on none", "guide"))
    return Plot("threshold probability", "net benefit", series)

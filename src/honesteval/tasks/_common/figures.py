"""The curves of a classifier, whether of samples or of pixels."""

from collections.abc import Mapping

import numpy as np

from honesteval.core.arrays import ratio
from honesteval.core.exhibits import Figure, Plot, Series
from honesteval.metrics.calibration import Bins
from honesteval.metrics.ranking import Cumulative


def reliability_figure(columns: dict[str, Bins]) -> Figure:
    diagrams, counts = [], []
    for title, bins in columns.items():
        units, correct, confidence = (sums[0] for sums in bins)
        used = units > 0
        seen = Series(confidence[used] / units[used], correct[used] / units[used], "bins", "points")
        ideal = Series([0, 1], [0, 1], "calibrated", "guide")
        diagrams.append(Plot("confidence", "accuracy", [ideal, seen], title))
        histogram = Series(np.linspace(0, 1, len(units) + 1), units, style="bars")
        counts.append(Plot("confidence", "count", [histogram], log_y=True))
    return Figure("reliability", "Reliability", [diagrams, counts])


def risk_coverage_figure(curves: dict[str, Cumulative]) -> Figure:
    series = []
    for label, errors in curves.items():
        units, wrong = np.append(0, errors.units_so_far[0]), np.append(0, errors.events_so_far[0])
        k = np.unique(np.linspace(1, units[-1], 1000).round())
        series.append(Series(k / units[-1], np.interp(k, units, wrong) / k, label))
    plot = Plot("coverage", "error rate of the answered", series)
    return Figure("risk_coverage", "Risk against coverage", [[plot]])


def roc_series(curves: Mapping[str, Cumulative]) -> list[Series]:
    series = [Series([0, 1], [0, 1], "chance", "guide")]
    for label, ranks in curves.items():
        found = np.append(0, ranks.events_so_far[0])
        false_alarms = np.append(0, ranks.units_so_far[0]) - found
        series.append(Series(ratio(false_alarms, false_alarms[-1]), ratio(found, found[-1]), label))
    return series


def roc_figure(name: str, title: str, curves: dict[str, Cumulative]) -> Figure:
    plot = Plot("false-positive rate", "true-positive rate", roc_series(curves))
    return Figure(name, title, [[plot]])


def precision_recall_series(ranks: Cumulative, label: str) -> Series:
    """In steps, so that the area under it is the average precision."""
    found, units = (
        own[0][ranks.events[0] > 0] for own in (ranks.events_so_far, ranks.units_so_far)
    )
    recall = ratio(np.append(0, found), ranks.events_so_far[0, -1])
    return Series(np.repeat(recall, 2)[1:-1], np.repeat(found / units, 2), label)

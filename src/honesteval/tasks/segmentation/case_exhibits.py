"""The tables and the figure of a segmentation, case by case."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.exhibits import Figure, Plot, Series, Table
from honesteval.core.weights import MIN_CLUSTERS, Rows
from honesteval.stats.estimate import Estimate
from honesteval.stats.intervals import intervals
from honesteval.tasks.segmentation.cases import DISTANCES, Cases

_MOST_CLASSES = 30  # in the figure


def per_case(rows: Rows, cases: Cases, names: Sequence[str]) -> Table:
    found = cases.structures(rows)
    return {
        "id": rows["ids"][found.case],
        "class": found.label,
        "name": np.array(names, dtype=object)[found.label],
        "labelled": found.labelled,
        "predicted": found.predicted,
        **found.scores,
        "missed": found.missed,
    }


def case_means(rows: Rows, cases: Cases, names: Sequence[str], seed: int) -> Table:
    """A row a class: its means over cases, with their intervals."""
    found, table = cases.structures(rows), defaultdict[str, list[Any]](list)
    for label in np.unique(found.label).tolist():
        own = found.label == label
        row = {
            "class": label,
            "name": names[label],
            "cases": int(own.sum()),
            "missed": int(found.missed[own].sum()),
        }
        metrics = [cases.mean(score, only=label) for score in found.scores]
        values = {metric.key: float(metric.reduce(rows.observed)[0]) for metric in metrics}
        enough = [m for m in metrics if m.form.rests_on(rows) >= MIN_CLUSTERS]
        with np.errstate(divide="ignore", invalid="ignore"):
            estimates = intervals(rows, enough, values, seed)
        cautioned = []
        for score, metric in zip(found.scores, metrics, strict=True):
            estimate, ends = estimates.get(metric.key), (np.nan, np.nan)
            if isinstance(estimate, Estimate):
                ends = estimate.ci
                if estimate.caution:
                    cautioned.append(score)
            row[score] = values[metric.key]
            row[f"{score}_ci_low"], row[f"{score}_ci_high"] = ends
        row["interval_may_be_too_narrow"] = ", ".join(cautioned)
        for column, cell in row.items():
            table[column].append(cell)
    return dict(table)


def spread_figure(rows: Rows, cases: Cases, names: Sequence[str]) -> list[Figure]:
    """A dot for each case, and the median with the quartiles; the worst classes first."""
    found = cases.structures(rows)
    classes = np.unique(found.label)
    if not len(classes):
        return []
    mean_dice = [found.scores["Dice"][found.label == label].mean() for label in classes]
    shown = classes[np.argsort(mean_dice, kind="stable")][:_MOST_CLASSES]
    plots = [
        _spread(score, [found.scores[score][found.label == label] for label in shown], shown, names)
        for score in ("Dice", "HD95", "NSD")
        if score in found.scores
    ]
    title = "Each case, by class"
    if len(shown) < len(classes):
        title += f": the {len(shown)} of {len(classes):,} with the lowest Dice"
    return [Figure("per_case", title, [plots])]


def _spread(score: str, by_class: list[Floats], classes: Array, names: Sequence[str]) -> Plot:
    labels = [names[label] for label in classes]
    known = [values[~np.isnan(values)] for values in by_class]
    quartiles = [np.percentile(own, [25, 50, 75]) if len(own) else [np.nan] * 3 for own in known]
    low, median, high = np.array(quartiles).T
    each = np.repeat(labels, [len(values) for values in by_class]).tolist()
    series = [
        Series(each, np.concatenate(by_class), style="points"),
        Series(labels, median, style="points", low=low, high=high),
    ]
    unit = ", in units of spacing" if score in DISTANCES else ""
    return Plot("class", score + unit, series, "cases; below, median and quartiles")

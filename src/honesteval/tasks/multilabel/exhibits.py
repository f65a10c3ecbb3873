"""What a multi-label report shows: each label, and each sample."""

from collections.abc import Sequence

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.exhibits import Figure, Plot, Series, Table
from honesteval.core.weights import Rows
from honesteval.metrics.confusion import ClassMeans
from honesteval.metrics.label_ranking import label_areas
from honesteval.tasks._common.class_tables import class_intervals, per_class_table
from honesteval.tasks.multilabel.metrics import columns, label_counts

_MEANS = ClassMeans(label_counts, "zero")
_MOST_DRAWN = 40  # labels


def per_label_table(rows: Rows, names: Sequence[str], thresholds: Floats, seed: int) -> Table:
    """Of the decisions in `rows`, with each label's areas if they hold scores."""
    table = per_class_table(rows, _MEANS, names)
    table = {"label": table.pop("class"), **table, **class_intervals(rows, _MEANS, seed)}
    if "scores" in rows:
        table["AP"], table["AUROC"] = (own[0] for own in rows.observed.once(label_areas, columns))
    return table | {"threshold": thresholds}


def label_figure(table: Table, fitted: Table | None) -> Figure:
    """The labels from the best down; of many, the worst."""
    merit = np.nan_to_num(np.asarray(table.get("AP", table["f1"])))
    shown = np.argsort(-merit, kind="stable")[-_MOST_DRAWN:]
    pairs = zip(np.asarray(table["name"])[shown], np.asarray(table["support"])[shown], strict=True)
    names = [f"{name} ({support:,})" for name, support in pairs]

    def f1(own: Table, label: str) -> Series:
        value, low, high = (
            np.asarray(own[f"f1{end}"])[shown] for end in ("", "_ci_low", "_ci_high")
        )
        return Series(names, value, label, "points", low, high)

    of_f1 = [f1(table, "")] if fitted is None else [f1(table, "given"), f1(fitted, "fitted")]
    plots = [Plot("label (positives)", "F1, with its 95% interval", of_f1)]
    if "AP" in table:
        bars = Series(names, np.asarray(table["AP"])[shown], style="bars")
        plots = [
            Plot("label (positives)", "average precision", [bars]),
            Plot("", plots[0].y_label, of_f1),
        ]
    title = "Each label" if len(shown) == len(merit) else f"The worst {len(shown)} labels"
    return Figure("per_label", title, [plots])


def per_sample_table(decided: Rows, scored: Rows, names: Sequence[str]) -> Table:
    """The loss is the mean log loss of its cells; without scores, the share that is wrong."""
    positive, predicted = decided["targets"] == 1, decided["predicted"]
    return {
        "id": decided["ids"],
        "labels": _named(positive, names),
        "missed": _named(positive & ~predicted, names),
        "false_alarms": _named(predicted & ~positive, names),
        "correct": ~decided["error"],
        "loss": scored.get("nll", decided["wrong"]) / decided["known"],
    }


def _named(cells: Array, names: Sequence[str]) -> Array:
    by_sample: list[list[str]] = [[] for _ in range(len(cells))]
    for sample, label in zip(*(own.tolist() for own in np.nonzero(cells)), strict=True):
        by_sample[sample].append(names[label])
    # As objects, since NumPy would give each text the room of the longest.
    return np.array(["; ".join(own) for own in by_sample], dtype=object)

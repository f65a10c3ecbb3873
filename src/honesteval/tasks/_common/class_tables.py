"""The tables of a task with classes: a row a class, and a row a sample."""

from collections.abc import Callable, Sequence

import numpy as np

from honesteval.core.arrays import Floats
from honesteval.core.exhibits import Table
from honesteval.core.weights import Draw, Rows
from honesteval.metrics.confusion import ClassCounts, ClassMeans, f1, precision, recall
from honesteval.stats.resampling import too_few
from honesteval.stats.shares import class_shares, clopper_pearson, is_exact


def per_class_table(rows: Rows, means: ClassMeans, names: Sequence[str]) -> Table:
    """A row a class. Its counts are of units, and its shares under any sample weights."""
    units, weighted = means.counts(rows.unweighted), means.counts(rows.observed)
    return {
        "class": np.arange(len(names)),
        "name": names,
        "support": units.labelled[0].astype(np.int64),
        "predicted": units.predicted[0].astype(np.int64),
        "correct": units.hits[0].astype(np.int64),
        "precision": precision(weighted)[0],
        "recall": recall(weighted)[0],
        "f1": f1(weighted)[0],
    }


def class_samples(rows: Rows, names: Sequence[str]) -> Table:
    labels, predicted = rows["targets"], rows["predicted"]
    by_index = np.array(names, dtype=object)  # else each sample takes the room of the longest
    return {
        "id": rows["ids"],
        "label": by_index[labels],
        "predicted": by_index[predicted],
        "correct": labels == predicted,
    }


def class_intervals(rows: Rows, means: ClassMeans, seed: int, with_iou: bool = False) -> Table:
    """Further columns: the ends of each share's 95% interval, empty where it has none."""

    def ends(totals: Callable[[ClassCounts], Floats]) -> Floats:
        def shares(draw: Draw) -> tuple[Floats, Floats]:
            counts = means.counts(draw)
            return counts.hits, totals(counts)

        found = class_shares(rows, shares, means.is_pooled, seed)
        enough = is_exact(rows, means.is_pooled) or not too_few(rows)
        given = enough & (found.trials > 0)
        return np.where(given, clopper_pearson(found.shares, found.trials), np.nan)

    iou = ends(lambda counts: counts.labelled + counts.predicted - counts.hits)
    by_name = {
        "precision": ends(lambda counts: counts.predicted),
        "recall": ends(lambda counts: counts.labelled),
        "f1": 2 * iou / (1 + iou),  # F1 is no share, but follows from one
    }
    if with_iou:
        by_name["iou"] = iou
    return {
        f"{name}_ci_{side}": end
        for name, both in by_name.items()
        for side, end in zip(("low", "high"), both, strict=True)
    }

"""The table with a row a class."""

from collections.abc import Callable, Sequence

import numpy as np

from honesteval.core.exhibits import Table
from honesteval.core.weights import Draw, Rows
from honesteval.metrics.confusion import ClassCounts, f1, precision, recall


def per_class_table(
    rows: Rows, count: Callable[[Draw], ClassCounts], names: Sequence[str]
) -> Table:
    """A row a class. Its counts are of units, and its shares under any sample weights."""
    units, weighted = count(rows.unweighted), count(rows.observed)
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

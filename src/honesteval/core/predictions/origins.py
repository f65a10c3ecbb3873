"""Where each test sample came from: its `file`, or its `row` in a table. Its id stays as it is."""

from collections.abc import Mapping

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.predictions.store import TEST, Predictions

ORIGINS = ("file", "row")


def record_origins(saved: Predictions, ids: Array, origins: Mapping[str, Array]) -> None:
    """`origins` have a row for each of `ids`. They are kept in id order, beside the shards."""
    distinct, first = np.unique(ids, return_index=True)
    if origins and np.array_equal(distinct, saved.identity(TEST)["ids"]):
        saved.facts["origins"] = {name: _packed(own[first]) for name, own in origins.items()}


def _packed(column: Array) -> object:
    in_a_row = column.dtype.kind == "i" and (np.diff(column) == 1).all()
    return {"from": int(column[0])} if in_a_row else column.tolist()


def origins_of(saved: Predictions) -> Fields:
    """In id order; none for a run that did not record them."""
    n, recorded = len(saved.identity(TEST)["ids"]), saved.facts.get("origins", {})
    return {
        name: own["from"] + np.arange(n) if isinstance(own, dict) else np.array(own)
        for name, own in recorded.items()
    }

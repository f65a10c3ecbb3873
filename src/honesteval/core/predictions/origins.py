"""Where each test sample came from: its `file`, or its `row` in a table. Its id stays as it is."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.predictions.store import TEST, Predictions


def record_origins(saved: Predictions, ids: Array, origins: Mapping[str, Array]) -> None:
    """`origins` have a row for each of `ids`. They are kept in id order, beside the shards."""
    distinct, first = np.unique(ids, return_index=True)
    if origins and np.array_equal(distinct, saved.identity(TEST)["ids"]):
        saved.facts["origins"] = {name: _packed(own[first]) for name, own in origins.items()}


def _packed(column: Array) -> object:
    in_a_row = column.dtype.kind == "i" and (np.diff(column) == 1).all()
    return {"from": int(column[0])} if in_a_row else column.tolist()


def origins_of(saved: Predictions, places: Array) -> Fields:
    """Of the samples at these places in id order; none for a run that did not record them."""
    return {name: _unpacked(own, places) for name, own in saved.facts.get("origins", {}).items()}


def _unpacked(column: Any, places: Array) -> Array:
    if isinstance(column, dict):
        return places + int(column["from"])
    # As objects, since NumPy would give each name the room of the longest.
    return np.array(column, dtype=np.int64 if isinstance(column[0], int) else object)[places]

"""Resamples whose cost does not grow with the number of units.

The units are dealt into a few hundred buckets, and a resample draws buckets. Whatever a metric adds
up is added up once for each bucket, so a resample is a small matrix product.
"""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np

from honesteval._utils.memo import Memo
from honesteval.core.arrays import Array, Floats
from honesteval.core.weights import Draw, Rows, Tally, summable

_SPARSE = 30  # a table with so many cells for each entry multiplies faster as a sparse one


class Buckets(Memo):
    """Rows, and the bucket of each unit. `in_stratum` counts the buckets, stratum by stratum."""

    def __init__(self, rows: Rows, of_unit: Array, in_stratum: list[int]) -> None:
        super().__init__()
        self.rows, self.of_unit, self.in_stratum = rows, of_unit, in_stratum
        self.count = sum(in_stratum)
        self.read_by_unit = False  # some metric asked for each unit's count, which is slow

    @cached_property
    def weights(self) -> Floats:
        """The total sample weight of each bucket."""
        return np.bincount(self.of_unit, self.rows.sample_weights, self.count).astype(np.float64)


class BucketDraw(Draw):
    """`drawn` says how often each resample drew each bucket, as (resamples, buckets)."""

    def __init__(self, buckets: Buckets, drawn: Floats) -> None:
        Memo.__init__(self)
        self.rows, self.buckets, self.drawn = buckets.rows, buckets, drawn

    @cached_property
    def counts(self) -> Floats:  # type: ignore[override]
        self.buckets.read_by_unit = True
        return self.drawn[:, self.buckets.of_unit]

    @cached_property
    def size(self) -> Floats:
        return self.drawn @ self.buckets.weights

    def sum(self, values: Callable[..., Array], *args: Hashable) -> Floats:
        return np.tensordot(self.drawn, self.buckets.once(_sums, values, *args), axes=1)

    def _tally(self, tally: Tally) -> Floats:
        table = self.buckets.once(_table, tally)
        drawn = self.drawn.astype(table.dtype, copy=False)
        return np.ascontiguousarray(drawn @ table, dtype=np.float64)


def _weighted(buckets: Buckets, values: Array) -> Floats:
    weights = buckets.rows.sample_weights
    return values if weights is None else values * weights[:, None]


def _sums(buckets: Buckets, values: Callable[..., Array], *args: Hashable) -> Floats:
    own = summable(buckets.rows, values, *args)
    columns = _weighted(buckets, own.reshape(len(own), -1)).T
    sums = [np.bincount(buckets.of_unit, column, buckets.count) for column in columns]
    return np.stack(sums, axis=1, dtype=np.float64).reshape(buckets.count, *own.shape[1:])


def _single_if_exact(table: Array) -> Array:
    """Whole numbers below 2²⁴ add up exactly in float32, whose products take half the time."""
    most_in_a_resample = len(table) * np.abs(table).max(initial=0)
    is_exact = most_in_a_resample < 1 << 24 and (table == np.rint(table)).all()
    return table.astype(np.float32) if is_exact else table


def _table(buckets: Buckets, tally: Tally) -> Any:
    """What each bucket adds to each cell."""
    from scipy.sparse import csr_array

    shape = buckets.count, tally.size
    amounts = _weighted(buckets, tally.values).astype(np.float64, copy=False)
    if shape[0] * shape[1] <= _SPARSE * amounts.size:
        places = buckets.of_unit[:, None] * tally.size + tally.cells
        table = np.bincount(places.ravel(), amounts.ravel(), shape[0] * shape[1]).reshape(shape)
        return _single_if_exact(table)
    units, feeds = np.nonzero(amounts)
    places = buckets.of_unit[units], tally.cells[units, feeds]
    return csr_array((amounts[units, feeds], places), shape)

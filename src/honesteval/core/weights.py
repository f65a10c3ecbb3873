"""Rows and a weight for each. All ones give a value; other weights give its resamples."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio, take

T = TypeVar("T")


class _Remembers:
    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def once(self, function: Callable[..., T], *args: Hashable) -> T:
        """`function(self, *args)`, worked out once however many metrics ask for it."""
        key = (function, *args)
        if key not in self._results:
            self._results[key] = function(self, *args)
        return self._results[key]

    def forget(self) -> None:
        """Free what was worked out; it is several times the size of the rows."""
        self._results.clear()


class Rows(_Remembers, Mapping[str, Array]):
    """A few numbers for each unit, in id order.

    Resampling keeps the units of one `groups` value together, and each of `strata` apart. A
    boolean `error` marks the model's mistakes, for intervals that must allow for unseen ones.
    """

    def __init__(self, columns: Mapping[str, Array]) -> None:
        super().__init__()
        self._columns = dict(columns)
        self.n = len(self._columns["ids"])

    def __getitem__(self, name: str) -> Array:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def take(self, index: Array) -> Self:
        return type(self)(take(self._columns, index))

    @cached_property
    def whole(self) -> "Draw":
        """Every unit once."""
        return Draw(self, np.ones((self.n, 1)).T)


class Draw(_Remembers):
    """Rows under `weights` of shape (resamples, units): how often each unit was drawn."""

    def __init__(self, rows: Rows, weights: Floats) -> None:
        super().__init__()
        self.rows = rows
        self.weights = weights

    @cached_property
    def size(self) -> Floats:
        return self.weights.sum(axis=1)

    def total(self, name: str) -> Floats:
        """The weighted sum of a column, of shape (resamples, ...)."""
        return self.once(_total, name)

    def mean(self, name: str) -> Floats:
        total = self.total(name)
        return ratio(total, self.size.reshape(-1, *[1] * (total.ndim - 1)))


def _total(draw: Draw, name: str) -> Floats:
    return np.tensordot(draw.weights, draw.rows[name].astype(np.float64, copy=False), axes=1)


class Tally:
    """Adds weighted values into cells: class counts, bins and runs of ranks are all this.

    `cells` and `values` have one entry a unit, or (units, k) where a unit feeds k cells.
    """

    def __init__(self, cells: Array, size: int, values: Array | float = 1.0) -> None:
        self._cells = (cells if cells.ndim == 2 else cells[:, None]).astype(np.int32)
        self._values = np.broadcast_to(values, cells.shape).reshape(self._cells.shape)
        self._size = size
        self._matrix: Any = None  # built for the first resamples, and then all that is kept

    def __call__(self, weights: Floats) -> Floats:
        """(resamples, units) to (resamples, cells)."""
        if self._matrix is None and len(weights) == 1:
            amounts = (self._values * weights.T).ravel()
            return np.bincount(self._cells.ravel(), amounts, self._size)[None].astype(np.float64)
        if self._matrix is None:
            self._matrix = self._sparse()
            del self._cells, self._values
        return np.ascontiguousarray((self._matrix @ weights.T).T)

    def _sparse(self) -> Any:
        from scipy.sparse import csc_array

        units, feeds = self._cells.shape
        starts = np.arange(units + 1, dtype=np.int32 if units * feeds < 2**31 else np.int64) * feeds
        entries = self._values.ravel().astype(np.float64), self._cells.ravel(), starts
        matrix = csc_array(entries, (self._size, units))
        matrix.eliminate_zeros()
        return matrix

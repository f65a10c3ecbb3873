"""Rows, and the weights under which a metric reads them.

A task reduces each unit (a sample, an image, an event) to a row of a few numbers. A metric is a
function of those rows under a `Draw`, which says how much each unit counts. That is the product of
two things, which are kept apart:

- its count: 1 for the value itself, or how often a bootstrap resample drew it;
- its sample weight, if the user gave any, which it keeps in every resample.

So a metric is written once, and gets its interval, its slices, a paired test and sample weights.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Self

import numpy as np

from honesteval._utils.memo import Memo
from honesteval.core.arrays import Array, Floats, ratio, take

SAMPLE_WEIGHT = "sample_weight"  # the column
BLOCK = "block"  # the column of rows that are parts of samples, and share their sample's id
MIN_CLUSTERS = 20  # independent units or groups; fewer cannot show their own spread


class Rows(Memo, Mapping[str, Array]):
    """A few numbers for each unit, as named columns in id order.

    Args:
        columns: Arrays with a row a unit, among them `ids`. Resampling keeps the units of one
            `groups` value together, and each of `strata` apart. A boolean `error` marks the
            model's mistakes, for intervals that must allow for unseen ones.

    Example:
        >>> rows = he.extend.Rows({"ids": np.arange(3), "loss": np.array([1.0, 2.0, 6.0])})
        >>> rows.n, rows.observed.mean("loss").tolist()
        (3, [3.0])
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
        """The units at these positions, or where this mask is true."""
        return type(self)(take(self._columns, index))

    @cached_property
    def sample_weights(self) -> Floats | None:
        """Scaled to a mean of 1; None where every unit counts alike."""
        given = self._columns.get(SAMPLE_WEIGHT)
        if given is None or not self.n:
            return None
        if not given.any():
            return given
        if given.min() == given.max():
            return None
        relative = given / given.max()  # so that no sum overflows
        return relative / relative.mean()

    @cached_property
    def observed(self) -> "Draw":
        """Every unit once, under its sample weight: the draw that gives a metric's value."""
        return Draw(self, np.ones((self.n, 1)).T)

    @property
    def unweighted(self) -> "Draw":
        """Every unit once, whatever its sample weight: the draw that counts units."""
        return self.observed if self.sample_weights is None else self._without_weights.observed

    @cached_property
    def _without_weights(self) -> "Rows":
        return Rows({name: self[name] for name in self if name != SAMPLE_WEIGHT})


def units_of(rows: Rows) -> str:
    """The word for what is resampled."""
    if "groups" in rows:
        return "groups"
    return "blocks" if BLOCK in rows else "samples"


class Draw(Memo):
    """Rows under one or more resamples. Whatever it gives has the resamples as its first axis.

    Args:
        rows: The units.
        counts: How often each resample drew each unit, as (resamples, units).

    Attributes:
        weights: The counts times the sample weights, as (resamples, units). Reading them costs
            time for every unit in every resample, which `total`, `mean` and `sum` do not.

    Example:
        >>> rows = he.extend.Rows({"ids": np.arange(2), "loss": np.array([1.0, 3.0])})
        >>> he.extend.Draw(rows, np.array([[1.0, 1.0], [0.0, 2.0]])).mean("loss").tolist()
        [2.0, 3.0]
    """

    def __init__(self, rows: Rows, counts: Floats) -> None:
        super().__init__()
        self.rows = rows
        self.counts = counts

    @cached_property
    def weights(self) -> Floats:
        sample_weights = self.rows.sample_weights
        return self.counts if sample_weights is None else self.counts * sample_weights

    @cached_property
    def size(self) -> Floats:
        """The total weight of each resample."""
        return self.weights.sum(axis=1)

    def sum(self, values: Callable[..., Array], *args: Hashable) -> Floats:
        """The weighted sum of `values(rows, *args)`, an array with a row a unit.

        Pass the same function every time, not a new lambda: its result is remembered.
        """
        return np.tensordot(self.weights, summable(self.rows, values, *args), axes=1)

    def total(self, name: str) -> Floats:
        """The weighted sum of a column."""
        return self.once(_total, name)

    def mean(self, name: str) -> Floats:
        """The weighted mean of a column."""
        total = self.total(name)
        return ratio(total, self.size.reshape(-1, *[1] * (total.ndim - 1)))

    def _tally(self, tally: "Tally") -> Floats:
        return tally.under(self.weights)


def _total(draw: Draw, name: str) -> Floats:
    return draw.sum(Rows.__getitem__, name)


def summable(rows: Rows, values: Callable[..., Array], *args: Hashable) -> Floats:
    own, sample_weights = rows.once(values, *args), rows.sample_weights
    if sample_weights is not None and not sample_weights.all():
        own = own.copy()
        own[sample_weights == 0] = 0  # 0 times an infinite loss would be NaN
    return own.astype(np.float64, copy=False)


class Tally:
    """Adds weighted values into cells: class counts, bins and runs of ranks are all this.

    `cells` and `values` have one entry a unit, or (units, k) where a unit feeds k cells.
    """

    def __init__(self, cells: Array, size: int, values: Array | float = 1.0) -> None:
        self.cells = (cells if cells.ndim == 2 else cells[:, None]).astype(np.int32)
        self.values = np.broadcast_to(values, cells.shape).reshape(self.cells.shape)
        self.size = size

    def __call__(self, draw: Draw) -> Floats:
        """(resamples, cells)."""
        return draw._tally(self)

    def under(self, weights: Floats) -> Floats:
        """(resamples, units) to (resamples, cells)."""
        if len(weights) == 1:
            amounts = (self.values * weights.T).ravel()
            return np.bincount(self.cells.ravel(), amounts, self.size)[None].astype(np.float64)
        from scipy.sparse import csr_array

        units, feeds = self.cells.shape
        starts = np.arange(units + 1) * feeds
        entries = self.values.ravel().astype(np.float64), self.cells.ravel(), starts
        return np.ascontiguousarray(weights @ csr_array(entries, (units, self.size)))

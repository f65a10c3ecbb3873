"""Tables and figures as plain data. Tasks describe them; `report` writes and draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from honesteval.core.arrays import Array, count_cells

Table = dict[str, Sequence[Any] | Array]  # a column a key; None or NaN is an empty cell


@dataclass(frozen=True)
class Confusion:
    """The non-zero cells of a confusion matrix, which at 21,000 classes would take 3.5 GB."""

    true: Array
    predicted: Array
    count: Array
    names: Sequence[str]

    @classmethod
    def of(
        cls, true: Array, predicted: Array, names: Sequence[str], count: Array | None = None
    ) -> "Confusion":
        cells = true.astype(np.int64) * len(names) + predicted
        if count is None:
            cells, totals = count_cells(cells, len(names) ** 2)
        else:
            cells, cell = np.unique(cells, return_inverse=True)
            totals = np.zeros(len(cells), dtype=np.int64)
            np.add.at(totals, cell, count)
        return cls(cells // len(names), cells % len(names), totals, names)

    def dense(self) -> Array:
        matrix = np.zeros((len(self.names),) * 2, dtype=np.int64)
        matrix[self.true, self.predicted] = self.count
        return matrix


@dataclass(frozen=True)
class Series:
    """`guide` is a dashed reference line; `bars` take `x` as names, or as edges if one longer."""

    x: Sequence[Any] | Array
    y: Sequence[Any] | Array
    label: str = ""
    style: Literal["line", "points", "bars", "guide"] = "line"
    low: Sequence[Any] | Array | None = None
    high: Sequence[Any] | Array | None = None


@dataclass(frozen=True)
class Plot:
    x_label: str
    y_label: str
    series: Sequence[Series]
    title: str = ""
    shaded: Sequence[tuple[float, float]] = ()  # spans of x
    log_y: bool = False


@dataclass(frozen=True)
class Picture:
    """(H, W, 3) uint8 colours, an (H, W) map of integer labels, or an (H, W) map of values."""

    pixels: Array
    title: str = ""


@dataclass(frozen=True)
class Figure:
    """Saved as `name`.png: a grid of plots or pictures, given as its rows."""

    name: str
    title: str
    grid: Sequence[Sequence[Plot | Picture]]

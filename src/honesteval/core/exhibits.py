"""Tables and figures as plain data. Tasks describe them; `report` writes and draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from honesteval.core.arrays import Array, count_cells

Table = dict[str, Sequence[Any] | Array]  # a column a key; None or NaN is an empty cell
MOST_MISTAKES = 10_000  # in mistakes.csv
SHOWN_MISTAKES = 24  # in the report


def worst_samples(samples: Table, badness: Any = None) -> Table:
    """Those that are not `correct`, or else have a `loss`; by falling `badness`, or loss."""
    if "correct" in samples:
        wrong = np.flatnonzero(~np.asarray(samples["correct"], dtype=bool))
    elif "loss" in samples:
        wrong = np.flatnonzero(np.nan_to_num(samples["loss"]))
    else:
        return {}
    badness = samples.get("loss") if badness is None else badness
    if badness is not None:
        wrong = wrong[np.argsort(-np.asarray(badness)[wrong], kind="stable")]
    kept = wrong[:MOST_MISTAKES]
    return {name: np.asarray(own)[kept] for name, own in samples.items() if name != "correct"}


@dataclass(frozen=True)
class Confusion:
    """The non-zero cells of a confusion matrix, which at 21,000 classes would take 3.5 GB whole.

    Attributes:
        true: The row of each cell.
        predicted: Its column.
        count: How many units it holds.
        names: Of the classes.
        title: Stands above its picture.

    Example:
        >>> labels, guesses = np.array([0, 0, 1]), np.array([0, 1, 1])
        >>> he.extend.Confusion.of(labels, guesses, ["cat", "dog"]).dense().tolist()
        [[1, 1], [0, 1]]
    """

    true: Array
    predicted: Array
    count: Array
    names: Sequence[str]
    title: str = "Confusion matrix"

    @classmethod
    def of(
        cls, true: Array, predicted: Array, names: Sequence[str], count: Array | None = None
    ) -> "Confusion":
        """From the true and the predicted class of each unit, or of `count` units at a time."""
        cells = true.astype(np.int64) * len(names) + predicted
        if count is None:
            cells, totals = count_cells(cells, len(names) ** 2)
        else:
            cells, cell = np.unique(cells, return_inverse=True)
            totals = np.zeros(len(cells), dtype=np.int64)
            np.add.at(totals, cell, count)
        return cls(cells // len(names), cells % len(names), totals, names)

    def dense(self) -> Array:
        """The whole matrix, `[true, predicted]`."""
        matrix = np.zeros((len(self.names),) * 2, dtype=np.int64)
        matrix[self.true, self.predicted] = self.count
        return matrix


@dataclass(frozen=True)
class Series:
    """One line, cloud of points or set of bars in a `Plot`.

    Args:
        x: Positions. Bars take them as names, or as edges if there is one more than of `y`.
        y: Heights.
        label: Its entry in the legend.
        style: "line", "points", "bars", or "guide" for a dashed reference line.
        low, high: The ends of an interval around each `y`.

    Example:
        >>> counts, edges = np.histogram([1, 2, 2, 5], bins=2)
        >>> he.extend.Series(edges, counts, style="bars").y.tolist()
        [3, 1]
    """

    x: Sequence[Any] | Array
    y: Sequence[Any] | Array
    label: str = ""
    style: Literal["line", "points", "bars", "guide"] = "line"
    low: Sequence[Any] | Array | None = None
    high: Sequence[Any] | Array | None = None


@dataclass(frozen=True)
class Plot:
    """One pair of axes in a `Figure`.

    Args:
        x_label, y_label: What the axes show.
        series: What is drawn on them.
        title: Stands above them.
        shaded: Spans of x to shade, each as (start, end).
        log_y: Whether the y axis is logarithmic.

    Example:
        >>> diagonal = he.extend.Series([0, 1], [0, 1], style="guide")
        >>> he.extend.Plot("target", "prediction", [diagonal]).x_label
        'target'
    """

    x_label: str
    y_label: str
    series: Sequence[Series]
    title: str = ""
    shaded: Sequence[tuple[float, float]] = ()
    log_y: bool = False


@dataclass(frozen=True)
class Picture:
    """One image in a `Figure`.

    Args:
        pixels: (H, W, 3) uint8 colours, an (H, W) map of integer labels, or an (H, W) map of
            values.
        title: Stands above it.

    Example:
        >>> he.extend.Picture(np.eye(4, dtype=int), "predicted mask").pixels.shape
        (4, 4)
    """

    pixels: Array
    title: str = ""


class Box(NamedTuple):
    xywh: Sequence[float]
    label: str
    is_error: bool


@dataclass(frozen=True)
class Scene:
    """Boxes, drawn on a sample's input where the report has that, and else on a blank."""

    sample_id: int | str
    size: tuple[float, float] | None  # the height and width that the boxes are in; else the input's
    boxes: Sequence[Box]
    title: str = ""
    pixels: Array | None = None  # the report fills these in


@dataclass(frozen=True)
class Figure:
    """A grid of plots or pictures, which the report shows.

    Args:
        name: It is saved as NAME.png.
        title: Its heading in the report.
        grid: Its rows.

    Example:
        >>> points = he.extend.Series([1, 2], [1.1, 1.8], style="points")
        >>> plot = he.extend.Plot("target", "prediction", [points])
        >>> he.extend.Figure("scatter", "Predictions against targets", [[plot]]).name
        'scatter'
    """

    name: str
    title: str
    grid: Sequence[Sequence[Plot | Picture | Scene]]

"""The confusion matrix as counts and as a picture. Only a small one is ever made dense."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from honesteval._utils.tables import Row, rows_of, write_csv
from honesteval.core.arrays import ratio
from honesteval.core.exhibits import Confusion
from honesteval.report import canvas
from honesteval.report.canvas import COLOURS, INK, MUTED, SLANT, inches, label, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Sheet

MAX_DENSE = 2000  # classes
MAX_NAMED = 30
_BLOCKS = 100
_PAIRS = 20


def write_counts(confusion: Confusion, folder: Path) -> None:
    if len(confusion.names) <= MAX_DENSE:
        write_csv(folder / "confusion.csv", _matrix_rows(confusion))
    else:
        pairs = {"true": confusion.true, "predicted": confusion.predicted, "count": confusion.count}
        write_csv(folder / "confusion_pairs.csv", rows_of(pairs))


def _matrix_rows(confusion: Confusion) -> Iterator[Row]:
    yield ["true \\ predicted", *confusion.names]
    for name, counts in zip(confusion.names, confusion.dense(), strict=True):
        yield [name, *counts.tolist()]


def draw_confusion(confusion: Confusion, path: Path) -> bool:
    paint = _matrix if len(confusion.names) <= MAX_NAMED else _overview
    return canvas.save(partial(paint, confusion), path)


def _labels(names: Sequence[str], classes: Sequence[int], limit: int) -> dict[int, str]:
    """With their indices where names alone look alike, or are in a script that fonts may lack."""
    labels = {index: label(names[index], limit) for index in classes}
    letters = "".join(labels.values()).replace("…", "")
    if len(set(labels.values())) < len(labels) or max(letters, default="") > "\u052f":
        return {index: f"{index}: {text}" for index, text in labels.items()}
    return labels


def _matrix(confusion: Confusion, sheet: "Sheet") -> None:
    counts, n = confusion.dense(), len(confusion.names)
    shares = ratio(counts, counts.sum(axis=1, keepdims=True), empty=0.0)
    names = list(_labels(confusion.names, range(n), 24).values())
    side, reach = max(2.6, 0.36 * n if n <= 12 else 1.2 + 0.26 * n), inches(names)
    slanted = reach > side / n - 0.05
    left, below = 0.55 + reach, 0.6 + 0.72 * reach * slanted
    canvas.start(sheet, confusion.title, left + side + 1.05, 0.5 + side + below)
    axes = canvas.place(sheet, left, 0.5, side, side)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.set_xticks(range(n), names, color=INK, **SLANT if slanted else {})
    axes.set_yticks(range(n), names, color=INK)
    size = 6.5
    if n <= 4:
        size = 11
    elif n <= 12 and counts.max() < 1000:
        size = 8
    for true, predicted in np.argwhere((counts > 0) | (n <= 4)):
        colour = "white" if shares[true, predicted] > 0.55 else INK
        text = short(counts[true, predicted])
        axes.text(predicted, true, text, ha="center", va="center", size=size, color=colour)
    _frame(axes, "predicted", "true")
    key = canvas.place(sheet, left + side + 0.15, 0.5, 0.12, side)
    sheet.colorbar(image, key, ticks=[0, 0.5, 1], format="{x:.0%}", label="share of the true class")


def _overview(confusion: Confusion, sheet: "Sheet") -> None:
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap, LogNorm
    from matplotlib.ticker import FuncFormatter

    n = len(confusion.names)
    block = -(-n // _BLOCKS)
    counts = np.zeros((-(-n // block),) * 2)
    np.add.at(counts, (confusion.true // block, confusion.predicted // block), confusion.count)
    pairs = _worst_pairs(confusion)
    left = 6.4 + inches(text for text, _, _ in pairs)
    canvas.start(sheet, f"Confusion among {n:,} classes", left + 3.0, 5.7)
    axes = canvas.place(sheet, 0.85, 0.75, 4.4, 4.4)
    axes.set_title("all classes" if block == 1 else f"all classes, in blocks of {block:,}")
    # Even a single mistake must show against the white of none.
    colours = ListedColormap(colormaps["Blues"](np.linspace(0.2, 1, 128)))
    end, norm = len(counts) * block - 0.5, LogNorm(1, max(counts.max(), 10))
    image = axes.imshow(
        counts, colours, norm, interpolation="nearest", extent=(-0.5, end, end, -0.5)
    )
    _frame(axes, "predicted class", "true class")
    key = canvas.place(sheet, 5.35, 0.75, 0.12, 4.4)
    sheet.colorbar(image, key, format=FuncFormatter(short)).minorticks_off()
    key.set_title("count")
    _pair_bars(canvas.place(sheet, left, 0.75, 2.7, 4.4), pairs)


def _worst_pairs(confusion: Confusion) -> list[tuple[str, int, int]]:
    """The commonest mistakes: each one's name, its count, and the size of its true class."""
    support = np.bincount(confusion.true, confusion.count)
    wrong = np.flatnonzero((confusion.true != confusion.predicted) & (confusion.count > 0))
    wrong = wrong[np.lexsort((support[confusion.true[wrong]], -confusion.count[wrong]))[:_PAIRS]]
    true, predicted = confusion.true[wrong].tolist(), confusion.predicted[wrong].tolist()
    names = _labels(confusion.names, true + predicted, 20)
    return [
        (f"{names[t]} → {names[p]}", int(count), int(support[t]))
        for t, p, count in zip(true, predicted, confusion.count[wrong], strict=True)
    ]


def _pair_bars(axes: "Axes", pairs: list[tuple[str, int, int]]) -> None:
    axes.set_axis_off()
    axes.set_title("most confused: true → predicted" if pairs else "no mistakes", loc="left")
    most = max((count for _, count, _ in pairs), default=1)
    axes.set(xlim=(0, 1.55 * most), ylim=(_PAIRS - 0.5, -0.5))
    axes.barh(range(len(pairs)), [count for _, count, _ in pairs], 0.65, color=COLOURS[0])
    for row, (text, count, support) in enumerate(pairs):
        axes.text(-0.04 * most, row, text, ha="right", va="center")
        share = f"{short(count)} of {short(support)}"
        axes.text(count + 0.04 * most, row, share, va="center", size=8, color=MUTED)


def _frame(axes: "Axes", x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.tick_params(length=0, pad=5)
    axes.spines[:].set(visible=True, color=canvas.FAINT)

"""Draws the figures that tasks describe as plain data."""

import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.exhibits import Figure, Picture, Plot, Series
from honesteval.report import canvas
from honesteval.report.canvas import COLOURS, FAINT, MUTED, inches, label, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Sheet

_LEGEND_INSIDE = 5  # entries; a longer legend stands beside its plot
_LEGEND_ROWS = 14
_NAMES_SHOWN = 30
_DASHES = ("-", "-.", ":")


def draw(figure: Figure, path: Path) -> bool:
    """Write a PNG at `path`. A figure that cannot be drawn warns and gives False."""
    return canvas.save(partial(_paint, figure), Path(path))


def _paint(figure: Figure, sheet: "Sheet") -> None:
    columns = max(map(len, figure.grid))
    cells = [cell for row in figure.grid for cell in row]
    plots = [cell for cell in cells if isinstance(cell, Plot)]
    if plots:
        left, width, right = 0.8, max(4.6 - 0.6 * (columns - 1), 3.0), max(map(_beside, plots))
    else:
        left, width, right = 0.15, min(9.0 / columns, 2.6), 0.0
    top = 0.3 if any(cell.title for cell in cells) else 0.1
    tall = 3.1 if len(cells) == 1 else 2.3
    heights = [max(_height(cell, width, tall) for cell in row) for row in figure.grid]
    steps = [top + h + max(map(_below, row)) for h, row in zip(heights, figure.grid, strict=True)]
    across = left + width + right
    canvas.start(sheet, figure.title, columns * across + 0.2, 0.45 + sum(steps))
    for r, row in enumerate(figure.grid):
        for c, cell in enumerate(row):
            corner = c * across + left, 0.4 + sum(steps[:r]) + top
            axes = canvas.place(sheet, *corner, width, heights[r])
            axes.set_title(label(cell.title, int(width * 14)))
            if isinstance(cell, Plot):
                _plot(axes, cell)
            else:
                _picture(axes, np.asarray(cell.pixels))


def _height(cell: Plot | Picture, width: float, tall: float) -> float:
    if isinstance(cell, Plot):
        return tall
    down, across = np.shape(cell.pixels)[:2]
    return width * min(max(down / across, 0.2), 1.5)


def _below(cell: Plot | Picture) -> float:
    if isinstance(cell, Picture):
        return 0.35 if _holds_values(np.asarray(cell.pixels)) else 0.05
    names = _tick_names(_names(cell)).values()
    return 0.55 + (0.7 * inches(names) if _slanted(names) else 0)


def _beside(plot: Plot) -> float:
    labels = [label(series.label, 28) for series in plot.series if series.label]
    return 0.6 + 0.9 * inches(labels) if len(labels) > _LEGEND_INSIDE else 0.05


def _has_edges(series: Series) -> bool:
    return series.style == "bars" and len(series.x) == len(series.y) + 1


def _is_named(series: Series) -> bool:
    if series.style == "bars":
        return not _has_edges(series)
    return len(series.x) > 0 and isinstance(series.x[0], str)


def _names(plot: Plot) -> dict[str, int]:
    """The position of each name on the x axis, where that holds names."""
    names = dict.fromkeys(str(x) for series in plot.series if _is_named(series) for x in series.x)
    return {name: position for position, name in enumerate(names)}


def _tick_names(names: dict[str, int]) -> dict[int, str]:
    every = -(-len(names) // _NAMES_SHOWN)
    return {at: label(name, 16) for name, at in names.items() if at % every == 0}


def _slanted(names: Any) -> bool:
    return len(names) * (inches(names) + 0.05) > 3.0


def _plot(axes: "Axes", plot: Plot) -> None:
    names = _names(plot)
    bars = [series for series in plot.series if series.style == "bars"]
    if plot.log_y and any((_floats(series.y) > 0).any() for series in plot.series):
        _log_y(axes)
    entries, coloured, placed = [], 0, 0
    for series in plot.series:
        x = _floats([names[str(x)] for x in series.x] if _is_named(series) else series.x)
        y, colour = _floats(series.y), COLOURS[coloured % len(COLOURS)]
        mark: Any
        if series.style == "guide":
            (mark,) = axes.plot(x, y, "--", color=MUTED, linewidth=1)
        elif _has_edges(series):
            alpha = 0.85 if len(bars) == 1 else 0.5
            mark = axes.stairs(y, x, fill=True, color=colour, alpha=alpha, linewidth=0)
            x = (x[1:] + x[:-1]) / 2
        elif series.style == "bars":
            x, placed = x + 0.8 * ((placed + 0.5) / len(bars) - 0.5), placed + 1
            mark = axes.bar(x, y, 0.8 / len(bars), color=colour, alpha=0.85)
        elif series.style == "points":
            size, alpha = (4.5, 1.0) if len(x) <= 100 else (2.0, 0.4)
            (mark,) = axes.plot(x, y, "o", color=colour, markersize=size, alpha=alpha, mew=0)
        else:
            dashes = _DASHES[coloured // len(COLOURS) % len(_DASHES)]
            marker = "o" if len(x) <= 12 else ""
            (mark,) = axes.plot(x, y, marker + dashes, color=colour, linewidth=1.5, markersize=3.5)
        if series.low is not None and series.high is not None:
            low, high = _floats(series.low), _floats(series.high)
            if series.style == "line" and len(x) > 1:
                axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
            else:
                axes.vlines(x, low, high, canvas.INK if series.style == "bars" else colour, lw=1)
        entries += [(mark, label(series.label, 28))] if series.label else []
        coloured += series.style != "guide"
    for span in plot.shaded:
        axes.axvspan(*span, color=FAINT, alpha=0.6, linewidth=0, zorder=0)
    _frame(axes, plot, _tick_names(names))
    _legend(axes, entries)


def _floats(values: Any) -> Array:
    """What is None or infinite leaves a gap."""
    floats = np.array(values, dtype=float)
    return np.where(np.isfinite(floats), floats, np.nan)


def _log_y(axes: "Axes") -> None:
    from matplotlib.ticker import LogLocator, NullLocator

    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(numticks=7))
    axes.yaxis.set_major_formatter(short)
    axes.yaxis.set_minor_locator(NullLocator())


def _frame(axes: "Axes", plot: Plot, ticks: dict[int, str]) -> None:
    width, height = axes.bbox.size / canvas.DPI
    axes.set_xlabel(label(plot.x_label, int(width * 15)))
    axes.set_ylabel("\n".join(textwrap.wrap(label(plot.y_label, 64), int(height * 15))))
    axes.grid(axis="y" if ticks else "both")
    axes.locator_params("x", nbins=6)
    if axes.get_yscale() == "log":  # whole decades, so that there are always two ticks
        low, high = np.log10(axes.get_ylim())
        axes.set_ylim(10 ** np.floor(low + 0.3) / 2, max(10**high, 10 ** np.floor(low + 1.3)))
    if ticks:
        slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(list(ticks), ticks.values(), **slant if _slanted(ticks.values()) else {})


def _legend(axes: "Axes", entries: list[tuple[Any, str]]) -> None:
    from matplotlib.lines import Line2D

    if len(entries) > _LEGEND_ROWS:
        more = f"and {len(entries) - _LEGEND_ROWS + 1:,} more"
        entries = [*entries[: _LEGEND_ROWS - 1], (Line2D([], [], linestyle=""), more)]
    if entries:
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1.03), "frameon": False}
        where: Any = beside if len(entries) > _LEGEND_INSIDE else {"loc": "best"}
        legend = axes.legend([mark for mark, _ in entries], ["x"] * len(entries), **where)
        # Set afterwards: a label that starts with an underscore would be left out.
        for text, (_, words) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(words)


def _holds_values(pixels: Array) -> bool:
    return pixels.ndim == 2 and pixels.dtype.kind == "f"


def _picture(axes: "Axes", pixels: Array) -> None:
    from matplotlib import colormaps

    axes.set_axis_off()
    every = -(-max(pixels.shape[:2]) // 1000)
    finite = pixels[np.isfinite(pixels)] if _holds_values(pixels) else None
    pixels = pixels[::every, ::every]
    if finite is not None:
        low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
        scale = colormaps["viridis"].with_extremes(bad=FAINT)
        pixels = scale(_floats((pixels - low) / (high - low or 1)), bytes=True)
        key = axes.inset_axes((0.2, -0.05, 0.6, 0.03))
        key.imshow(np.linspace(0, 1, 64)[None], cmap=scale, aspect="auto")
        key.set_axis_off()
        for x, side, value in ((-0.02, "right", low), (1.02, "left", high)):
            key.text(x, 0.4, f"{value:.3g}", ha=side, va="center", size=7, transform=key.transAxes)
    elif pixels.ndim == 2:
        pixels = label_colours(pixels)
    axes.imshow(pixels, interpolation="nearest" if len(pixels) <= 300 else "antialiased")


def label_colours(labels: Array) -> Array:
    """A label has the same colour in every picture: 0 is dark, and negative ones pale grey."""
    from matplotlib.colors import hsv_to_rgb

    values, index = np.unique(labels.astype(np.int64), return_inverse=True)
    hue = (0.57 + (values - 1) * 0.381966) % 1  # the golden angle keeps neighbours far apart
    colours = hsv_to_rgb(np.stack([hue, 0.75 - values % 3 * 0.15, 0.95 - values % 4 * 0.08], -1))
    colours[values == 0], colours[values < 0] = (0.16, 0.19, 0.24), (0.89, 0.91, 0.93)
    return (colours * 255).astype(np.uint8)[index.reshape(labels.shape)]

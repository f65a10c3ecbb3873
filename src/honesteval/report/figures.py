"""Draws the figures that tasks describe as plain data."""

import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.exhibits import Figure, Picture, Plot, Scene, Series
from honesteval.report import canvas
from honesteval.report.canvas import COLOURS, FAINT, INK, MUTED, SLANT, inches, label, short
from honesteval.report.pictures import holds_values, paint_picture
from honesteval.report.scenes import paint_scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Sheet

_LEGEND_INSIDE = 5  # entries; a longer legend stands beside its plot
_LEGEND_ROWS = 14
_DASHES = ("-", "-.", ":")


def draw(figure: Figure, path: Path) -> bool:
    """Write it at `path`. A figure that cannot be drawn warns and gives False."""
    return canvas.save(partial(_paint, figure), Path(path))


def _paint(figure: Figure, sheet: "Sheet") -> None:
    cells = [cell for row in figure.grid for cell in row]
    plots = [cell for cell in cells if isinstance(cell, Plot)]
    left, right = max(map(_before, plots), default=0.15), max(map(_beside, plots), default=0)
    # Where all plots have the same rows, the first column alone names them.
    shared = all(map(_sideways, plots)) and len({tuple(_names(plot)) for plot in plots}) == 1
    top = 0.3 if any(cell.title for cell in cells) else 0.1
    widths, heights = _plot_sizes(figure) if plots else _picture_sizes(figure)
    across = [(0.4 if shared and c else left) + w + right for c, w in enumerate(widths)]
    down = [top + h + max(map(_below, row)) for h, row in zip(heights, figure.grid, strict=True)]
    canvas.start(sheet, figure.title, sum(across) + 0.2, 0.5 + sum(down))
    for r, row in enumerate(figure.grid):
        for c, cell in enumerate(row):
            corner = sum(across[: c + 1]) - widths[c] - right, 0.4 + sum(down[:r]) + top
            axes = canvas.place(sheet, *corner, widths[c], heights[r])
            if isinstance(cell, Plot):
                axes.set_title(label(cell.title, int(widths[c] * 14)))
                _plot(axes, cell)
                axes.tick_params(labelleft=not (shared and c))
                continue
            axes.set_title(label(cell.title, int(widths[c] * 17)), size=8)
            if isinstance(cell, Scene):
                paint_scene(axes, cell)
            else:
                paint_picture(axes, np.asarray(cell.pixels))


def _plot_sizes(figure: Figure) -> tuple[list[float], list[float]]:
    """The inches of each column and of each row."""
    columns = max(map(len, figure.grid))
    usual = 3.1 if columns == len(figure.grid) == 1 else 2.3

    def height(cell: Plot | Picture | Scene) -> float:
        sideways = isinstance(cell, Plot) and _sideways(cell) and _ticks(cell)
        return max(0.25 * len(sideways), 1.2) if sideways else usual

    width = max(4.6 - 0.8 * (columns - 1), 3.0)
    return [width] * columns, [max(map(height, row)) for row in figure.grid]


def _picture_sizes(figure: Figure) -> tuple[list[float], list[float]]:
    """Pictures share one height, and a column is as wide as its widest."""
    if isinstance(figure.grid[0][0], Scene):  # its boxes and their labels need room
        sizes = [row[0].size for row in figure.grid if isinstance(row[0], Scene) and row[0].size]
        heights = [float(np.clip(4.4 * down / across, 0.8, 3.0)) for down, across in sizes]
        return [4.4] * max(map(len, figure.grid)), heights
    aspects = [0.75] * max(map(len, figure.grid))
    for row in figure.grid:
        for column, cell in enumerate(row):
            assert isinstance(cell, Picture)
            down, across = np.shape(cell.pixels)[:2]
            aspects[column] = max(aspects[column], min(across / down, 8))
    height = min(9.5 / sum(aspects), 2.2)
    return [height * aspect for aspect in aspects], [height] * len(figure.grid)


def _below(cell: Plot | Picture | Scene) -> float:
    if isinstance(cell, Scene):
        return 0.05
    if isinstance(cell, Picture):
        return 0.25 if holds_values(np.asarray(cell.pixels)) else 0.05
    return 0.55 + (0.7 * inches(_ticks(cell).values()) if _slanted(cell) else 0)


def _before(plot: Plot) -> float:
    return max(0.8, 0.55 + inches(_ticks(plot).values()) if _sideways(plot) else 0)


def _beside(plot: Plot) -> float:
    labels = [label(series.label, 28) for series in plot.series if series.label]
    return 0.6 + 0.9 * max(inches(labels), 0.8) if len(labels) > _LEGEND_INSIDE else 0.05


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


def _sideways(plot: Plot) -> bool:
    """Named bars and points stand in rows, where their names can be read."""
    return bool(_names(plot)) and all(series.style != "line" for series in plot.series)


def _ticks(plot: Plot) -> dict[int, str]:
    names = _names(plot)
    most, length = (60, 44) if _sideways(plot) else (20, 16)
    every = -(-len(names) // most)
    return {at: label(name, length) for name, at in names.items() if at % every == 0}


def _slanted(plot: Plot) -> bool:
    names = _ticks(plot).values()
    return not _sideways(plot) and len(names) * (inches(names) + 0.05) > 3.0


def _plot(axes: "Axes", plot: Plot) -> None:
    names, sideways = _names(plot), _sideways(plot)
    measured = [series for series in plot.series if series.style != "guide"]
    if plot.log_y and any((_floats(series.y) > 0).any() for series in plot.series):
        (axes.set_xscale if sideways else axes.set_yscale)("log")
    entries, rank = [], 0
    for series in plot.series:
        x = _floats([names[str(x)] for x in series.x] if _is_named(series) else series.x)
        if series.style == "guide":
            mark = _guide(axes, x, _floats(series.y), sideways)
        else:
            mark = _series(axes, series, x, (rank, len(measured)), sideways)
            rank += 1
        if series.label:
            entries.append((mark, label(series.label, 28)))
    shade = axes.axhspan if sideways else axes.axvspan
    for span in plot.shaded:
        shade(*span, color=FAINT, alpha=0.6, lw=0, zorder=0)
    _frame(axes, plot)
    _legend(axes, entries)


def _guide(axes: "Axes", x: Array, y: Array, sideways: bool) -> Any:
    style: Any = {"linestyle": "--", "color": MUTED, "linewidth": 1}
    if sideways and len(np.unique(y)) == 1:
        return axes.axvline(y[0], **style)
    if sideways:
        x, y = y, x
    return axes.plot(x, y, **style)[0]


def _marker_size_and_alpha(n_points: int) -> tuple[float, float]:
    if n_points <= 60:
        return 5.0, 1.0
    return (3.5, 0.6) if n_points <= 600 else (2.5, 0.3)


def _series(axes: "Axes", series: Series, x: Array, turn: tuple[int, int], sideways: bool) -> Any:
    """Draws one of several series, and gives what stands for it in the legend."""
    (rank, count), y = turn, _floats(series.y)
    colour = COLOURS[rank % len(COLOURS)]
    if _is_named(series) and series.style != "line":
        x = x + 0.8 * ((rank + 0.5) / count - 0.5)  # side by side
    mark: Any
    if _has_edges(series):
        mark = axes.stairs(y, x, fill=True, color=colour, alpha=0.85 if count == 1 else 0.5, lw=0)
        x = (x[1:] + x[:-1]) / 2
    elif series.style == "bars":
        bars = axes.barh if sideways else axes.bar
        mark = bars(x, y, 0.8 / count, color=colour, alpha=0.85)
    elif series.style == "points":
        size, alpha = _marker_size_and_alpha(len(x))
        at = (y, x) if sideways else (x, y)
        (mark,) = axes.plot(*at, "o", color=colour, markersize=size, alpha=alpha, mew=0)
    else:
        marker = "o" if len(x) <= 12 else ""
        form = marker + _DASHES[rank // len(COLOURS) % len(_DASHES)]
        (mark,) = axes.plot(x, y, form, color=colour, linewidth=1.5, markersize=3.5)
    if series.low is not None and series.high is not None:
        low, high = _floats(series.low), _floats(series.high)
        if series.style == "line" and len(x) > 1:
            axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        else:
            whiskers = axes.hlines if sideways else axes.vlines
            whiskers(x, low, high, INK if series.style == "bars" else colour, linewidth=1.2)
    return mark


def _floats(values: Any) -> Array:
    """What is None or infinite leaves a gap."""
    floats = np.array(values, dtype=float)
    return np.where(np.isfinite(floats), floats, np.nan)


def _frame(axes: "Axes", plot: Plot) -> None:
    from matplotlib.ticker import NullLocator

    sideways, ticks = _sideways(plot), _ticks(plot)
    along, values = (axes.yaxis, axes.xaxis) if sideways else (axes.xaxis, axes.yaxis)
    across, up = (plot.y_label, plot.x_label) if sideways else (plot.x_label, plot.y_label)
    width, height = axes.bbox.width / canvas.DPI, axes.bbox.height / canvas.DPI
    axes.set_xlabel(label(across, int(width * 15)))
    axes.set_ylabel(textwrap.fill(label(up, int(height * 26)), int(height * 15)))
    if not ticks or (sideways and values.get_scale() != "log"):
        axes.locator_params("x", nbins=int(width * 1.6))
    values.grid(True)
    along.grid(not ticks)
    if values.get_scale() == "log":  # without mathtext, and with two ticks at least
        values.set_major_formatter(short)
        values.set_minor_locator(NullLocator())
        low, high = values.get_view_interval()
        decade = 10 ** np.floor(np.log10(low) + 0.3)
        (axes.set_xlim if sideways else axes.set_ylim)(decade / 2, max(high, 10 * decade))
    if ticks:
        along.set_ticks(list(ticks), ticks.values(), **SLANT if _slanted(plot) else {})
    if sideways:
        axes.set_ylim(len(_names(plot)) - 0.5, -0.5)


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

"""Performance and responses over time, from a table at sample resolution."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from honesteval._utils.files import PathLike
from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, unknown
from honesteval.core.exhibits import Figure, Plot, Series
from honesteval.core.weights import MIN_CLUSTERS
from honesteval.stats.estimate import TAIL, student
from honesteval.stats.shares import korn_graubard_size, share_ends
from honesteval.temporal.columns import REDUCED
from honesteval.temporal.measures import LAYER_MEASURES
from honesteval.temporal.parameters import sort_key
from honesteval.temporal.recordings import GROUP
from honesteval.temporal.tables import Parts

_ACCURACY = re.compile(r"accuracy(_top\d+)?")
_CONFIDENCES = ("guess_confidence", "first_label_confidence")


def plot(
    table: pd.DataFrame,
    folder: PathLike,
    *,
    parameter: str | None = None,
    category: str | Sequence[str] | None = None,
) -> list[Path]:
    """Draw performance.png and a figure for each layer measure, and return their paths.

    Args:
        table: What `temporal.table` gives, at sample resolution.
        folder: Where the figures go.
        parameter: The column whose values each get a column of plots.
        category: The column, or columns, whose values each get a line.

    Example:
        >>> logits = 3 * np.eye(2)[[[1, 0, 0], [1, 1, 1]]]
        >>> result = he.score(he.Temporal(2), targets=[[0, 0, -1], [1, 1, -1]], logits=logits)
        >>> [path.name for path in he.temporal.plot(he.temporal.table(result), "plots")]
        ['performance.png']
    """
    from honesteval.report.figures import draw

    lines = [category] if isinstance(category, str) else list(category or ())
    Path(folder).mkdir(parents=True, exist_ok=True)
    drawn = [(f, Path(folder, f"{f.name}.png")) for f in over_time(table, parameter, lines)]
    return [path for figure, path in drawn if draw(figure, path)]


def over_time(table: pd.DataFrame, parameter: str | None, lines: Sequence[str]) -> list[Figure]:
    if "sample_index" not in table:
        raise InputError("intervals need the samples.\nPlot a table at sample resolution.")
    for name in filter(None, (parameter, *lines)):
        if name not in table:
            raise unknown("column of the table", name, table)
    labels = [label for label, _ in _split(table, lines)]
    panels = [
        (title, dict(_split(part, lines)), _periods(part))
        for title, part in _split(table, [parameter] if parameter else [], named=True)
    ]

    def row(column: str, y_label: str) -> list[Plot]:
        # Every plot has every line, even an empty one, so that a line keeps its colour.
        curves = [
            [curve(parts.get(label, table[:0]), column, label) for label in labels]
            for _, parts, _ in panels
        ]
        scale = _common_scale([line for series in curves for line in series])
        return [
            Plot("step", y_label, [*series, scale], title, periods)
            for (title, _, periods), series in zip(panels, curves, strict=True)
        ]

    performance = [c for c in table if _ACCURACY.fullmatch(c) or c in _CONFIDENCES]
    rows = {"performance": [row(name, name.replace("_", " ")) for name in performance]}
    for match in filter(None, map(REDUCED.fullmatch, table)):
        if table[match[0]].notna().any():
            rows.setdefault(match[2], []).append(row(match[0], match[1]))
    note = "over time, with 95% intervals; the stimulus is shaded"
    return [
        Figure(name, f"{name.replace('_', ' ').capitalize()} {note}", rows[name])
        for name in ("performance", *LAYER_MEASURES)
        if rows.get(name)
    ]


def _common_scale(lines: Sequence[Series]) -> Series:
    """The two extremes with a gap between them: nothing is drawn, and a row shares its axis."""
    values = pd.Series(np.hstack([np.hstack([s.y, s.low, s.high]) for s in lines]))  # type: ignore[list-item]
    return Series([0, 0, 0], [values.min(), np.nan, values.max()], style="guide")


def _split(
    table: pd.DataFrame, names: Sequence[str], named: bool = False
) -> list[tuple[str, pd.DataFrame]]:
    """The table by the values of some columns, in their order, each part under a label."""
    if not names:
        return [("", table)]

    def text(name: str, value: Any) -> str:
        if pd.isna(value):
            value = "none"
        elif isinstance(value, float):
            value = f"{value:g}"
        return f"{name} = {value}" if named or name != names[0] else str(value)

    def label(values: Iterable[Any]) -> str:
        return ", ".join(text(name, value) for name, value in zip(names, values, strict=True))

    parts = list(table.groupby(list(names), dropna=False, sort=False))
    parts.sort(key=lambda part: list(map(sort_key, part[0])))
    return [(label(values), part) for values, part in parts]


def _periods(table: pd.DataFrame) -> list[tuple[float, float]]:
    """The spans of steps at which any sample is shown."""
    shown = np.unique(table["times_index"][table["label_index"] >= 0])
    runs = np.split(shown, np.flatnonzero(np.diff(shown) > 1) + 1)
    return [(float(run[0] - 0.5), float(run[-1] + 0.5)) for run in runs if len(run)]


def curve(table: pd.DataFrame, column: str, label: str = "") -> Series:
    """The mean at each step. The rows of one sample or group count as one draw."""
    unit = GROUP if GROUP in table and table[GROUP].notna().all() else "sample_index"
    known = table.loc[table[column].notna(), ["times_index", unit, column]]
    totals = known.groupby(["times_index", unit])[column].agg(["sum", "count"])
    share = bool(_ACCURACY.fullmatch(column))
    points = [
        (step, *_estimate(part["sum"].to_numpy(), part["count"].to_numpy(), share))
        for step, part in totals.groupby(level=0)
    ]
    steps, means, lows, highs = np.array(points, dtype=float).reshape(-1, 4).T
    return Series(steps, means, label, low=lows, high=highs)


def _estimate(sums: Array, counts: Array, share: bool) -> tuple[float, float, float]:
    """A mean and its interval: Clopper-Pearson for a share, else Student's; both clustered."""
    units, mean = len(sums), sums.sum() / counts.sum()
    if share and counts.max() == 1:
        return mean, *share_ends(mean, units)(TAIL)
    if units < MIN_CLUSTERS:
        return mean, np.nan, np.nan
    variance = ((sums - mean * counts) ** 2).sum() / counts.sum() ** 2 * units / (units - 1)
    if share:
        trials = float(np.nan_to_num(korn_graubard_size(mean, variance, units - 1), nan=units))
        return mean, *share_ends(mean, min(trials, counts.sum()))(TAIL)
    return mean, *student(mean, np.sqrt(variance), units - 1)(TAIL)


def plot_parts(parts: Parts, folder: Path) -> list[Path]:
    """Any further parameter that varies, such as the epoch, also makes lines of its own."""
    request = parts.request
    varying = [
        name
        for name in request.additional_parameters
        if len({settings.get(name) for settings in parts.settings}) > 1
    ]
    lines = [name for name in dict.fromkeys((request.category, *varying)) if name]
    lines = [name for name in lines if name != request.parameter]
    table = pd.concat(parts.frames(), ignore_index=True)
    return plot(table, folder, parameter=request.parameter, category=lines)

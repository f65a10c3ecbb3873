"""The worst images, and a bar a class."""

from collections.abc import Mapping, Sequence

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.exhibits import Figure, Picture, Plot, Series, Table
from honesteval.core.predictions.store import Predictions
from honesteval.tasks._dense.previews import previews_of

_WORST = 4
_BARS = 40


def _worst_first(table: Mapping[str, Array], by: str, limit: int) -> Table:
    """The rows in which the fraction `by` is below 1."""
    order = np.argsort(table[by], kind="stable")[:limit]
    return {name: column[order[table[by][order] < 1]] for name, column in table.items()}


def worst_figure(
    saved: Predictions, table: Mapping[str, Array], by: str, void: int = -1
) -> list[Figure]:
    """The previews of the worst units in the table, where `void` stands for no label."""
    worst = _worst_first(table, by, _WORST)
    ids, grid = np.asarray(worst["id"]), []
    for sample_id, value, view in zip(ids, worst[by], previews_of(saved, ids), strict=True):
        if not view:
            continue
        labels, predicted = (
            np.where(view[name] == void, -1, view[name].astype(int))
            for name in ("labels", "predicted")
        )
        titles = f"{sample_id}: labels", f"predicted, {by} {value:.3f}"
        if labels.size:
            wrong = np.where(labels < 0, -1, 2 * (labels != predicted))
            grid.append(list(map(Picture, (labels, predicted, wrong), (*titles, "wrong"))))
    return [Figure("worst_images", f"The worst images by {by}", grid)] if grid else []


def class_bars(name: str, what: str, values: Floats, names: Sequence[str]) -> Figure:
    """The classes that have a value, from the lowest up."""
    order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
    title = f"The {_BARS} lowest of {len(order):,} classes" if len(order) > _BARS else ""
    bars = Series([names[c] for c in order[:_BARS]], values[order[:_BARS]], style="bars")
    return Figure(f"per_class_{name}", f"{what} by class", [[Plot("class", what, [bars], title)]])

"""Ranks of millions of pixels, from a histogram of each image whose cells follow its quantiles.

Cells are placed by the scores themselves, for events and the rest apart, and closer towards both
ends. So no scale of scores is too narrow or too wide, rare events keep their resolution, and a
small image is kept exactly. Rows hold a sketch as `NAME/scores` (k,) and `NAME/counts` (k, 2):
how many pixels without and with the event lie nearest to each score.
"""

from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats
from honesteval.core.weights import Draw, Rows, Tally
from honesteval.metrics.calibration import Cells
from honesteval.metrics.ranking import Cumulative, Ranked, quantile_ranks

# Quantiles of each side. A rate at one threshold, as FPR95 is, needs more than an area does.
QUANTILES = {"certainty": 1024, "ood": 2048}


def from_cells(name: str, points: Array, so_far: Array) -> Fields:
    """A sketch from what `sketching.cells` gives: without its fill, and with each point once."""
    is_last = np.isfinite(points) & (points != np.append(points[1:], np.inf))
    counts = np.diff(so_far[:, is_last], axis=1, prepend=0).T
    return {
        f"{name}/scores": points[is_last],
        f"{name}/counts": counts.astype(np.uint32, order="C"),
    }


def _between(points: Array) -> Floats:
    return (points[:-1].astype(np.float64) + points[1:]) / 2


def padded(column: Array) -> Array:
    """A ragged column as one array, filled up with zeros, which a `Tally` then passes over."""
    first = column[0]
    table = np.zeros((len(column), max(1, *map(len, column)), *first.shape[1:]), dtype=first.dtype)
    for row, item in zip(table, column, strict=True):
        row[: len(item)] = item
    return table


class Pooled(NamedTuple):
    """All sketches on common cells, from the lowest score up."""

    scores: Floats
    quiet: Tally
    events: Tally


def pooled(rows: Rows, name: str) -> Pooled:
    scores, counts = padded(rows[f"{name}/scores"]), padded(rows[f"{name}/counts"])
    order = np.argsort(scores, axis=None)
    chosen = [order[:1]]
    for side in counts.reshape(-1, 2).T:
        so_far = side[order].cumsum(dtype=np.int64)
        ranks = quantile_ranks(int(so_far[-1]), 2 * QUANTILES[name])
        chosen.append(order[np.searchsorted(so_far, ranks, "right")])
    points = np.unique(scores.ravel()[np.concatenate(chosen)])
    cells = np.searchsorted(_between(points), scores)
    quiet, events = (Tally(cells, len(points), counts[..., side]) for side in (0, 1))
    return Pooled(points.astype(np.float64), quiet, events)


def sketched(draw: Draw, name: str) -> Cumulative:
    """Pixels ranked from the highest score down."""
    _, quiet, events = draw.rows.once(pooled, name)
    found = events(draw)[:, ::-1]
    return Cumulative.of(Ranked(quiet(draw)[:, ::-1] + found, found))


def errors(draw: Draw) -> Cumulative:
    return draw.once(sketched, "certainty")


def outsiders(draw: Draw) -> Cumulative:
    return draw.once(sketched, "ood")


def confidence_cells(rows: Rows) -> Cells:
    """From the sketch of `certainty`, which is the log-odds of the confidence."""
    confidence = (1 + np.tanh(rows.once(pooled, "certainty").scores / 2)) / 2

    def add_up(tally: Tally, draw: Draw) -> Floats:
        ranks = errors(draw)
        return tally.under(ranks.units[:, ::-1] * (1 - confidence) - ranks.events[:, ::-1])

    return Cells(
        np.arange(len(confidence)),
        errors(rows.observed).units[0, ::-1],
        confidence,
        1.0,
        add_up,
        lambda draw: errors(draw).units_so_far[:, -1],
    )

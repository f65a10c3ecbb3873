"""Units in order of a score. They are sorted once; a resample only weighs them anew."""

from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.buckets import BucketDraw
from honesteval.core.weights import Draw, Rows, Tally

SLACK = 1e-12  # relative; keeps 0.95 * 20 from landing a hair beside 19
_EXACT_CELLS = 512  # with more, resamples read quantile cells


class Ranked(NamedTuple):
    """Cells of tied units from the highest score down, each (resamples, cells).

    The events are errors for selective metrics and positives for detection.
    """

    units: Floats
    events: Floats


class Cumulative(NamedTuple):
    """`Ranked`, and its totals up to and including each cell."""

    units: Floats
    events: Floats
    units_so_far: Floats
    events_so_far: Floats

    @classmethod
    def of(cls, ranked: Ranked) -> "Cumulative":
        return cls(*ranked, ranked.units.cumsum(axis=1), ranked.events.cumsum(axis=1))


def tie_groups(rows: Rows, score: str) -> Array:
    """For each unit, how many distinct scores lie above its own."""
    return np.unique(-rows[score], return_inverse=True)[1]


def ranked(draw: Draw, score: str, event: str) -> Cumulative:
    """Rows ranked by one column, counting the 0/1 events of another."""
    tally = draw.rows.once(_cells, score, event)
    if isinstance(draw, BucketDraw) and tally.size > 2 * _EXACT_CELLS:
        tally = draw.rows.once(_quantile_cells, score, event)
    cells = tally(draw)
    quiet, events = np.split(cells, 2, axis=1)
    return Cumulative.of(Ranked(quiet + events, events))


def _cells(rows: Rows, score: str, event: str) -> Tally:
    groups, events = rows.once(tie_groups, score), rows[event].astype(bool)
    eventful = np.zeros(groups.max() + 1, dtype=bool)
    eventful[groups[events]] = True
    # No metric depends on the order within a run without events, so such a run is one cell.
    cell = np.cumsum(eventful | np.append(True, eventful[:-1])) - 1
    size = int(cell[-1]) + 1
    return Tally(cell[groups] + size * events, 2 * size)


def _quantile_cells(rows: Rows, score: str, event: str) -> Tally:
    """Fewer cells, for resamples only. Each spans about a standard error of either side."""
    exact = rows.once(_cells, score, event)
    size = exact.size // 2
    opens = np.zeros(size + 1, dtype=bool)
    for side in np.split(np.bincount(exact.cells[:, 0], minlength=exact.size), 2):
        units = int(side.sum())
        ranks = quantile_ranks(units, 2 * int(np.sqrt(units)))
        holding = np.searchsorted(side.cumsum(), ranks, "right")
        opens[holding] = True
        opens[holding[1:][np.diff(holding) == 0] + 1] = True  # a large tie stays on its own
    opens[0] = True
    cell = opens[:-1].cumsum() - 1
    fewer = int(cell[-1]) + 1
    return Tally(np.append(cell, cell + fewer)[exact.cells], 2 * fewer)


def quantile_ranks(n: int, quantiles: int) -> Array:
    """Ranks among n units, closer towards both ends, where a share is known more exactly."""
    if n <= quantiles:
        return np.arange(n)
    return (n * quantile_shares(quantiles)).astype(np.int64)


def quantile_shares(quantiles: int) -> Floats:
    return (1 - np.cos(np.pi * (np.arange(quantiles) + 0.5) / quantiles)) / 2


def placements(rows: Rows, score: str, event: str) -> tuple[Floats, Floats]:
    """For each unit with the event, and each without: the share of its pairs that are in order."""
    groups, events = rows.once(tie_groups, score), rows[event].astype(bool)
    with_event = np.bincount(groups, events)
    without = np.bincount(groups) - with_event
    quiet_below = 1 - (without.cumsum() - without / 2) / without.sum()
    events_above = (with_event.cumsum() - with_event / 2) / with_event.sum()
    return quiet_below[groups[events]], events_above[groups[~events]]


def at(values: Floats, cell: Array) -> Floats:
    """Each resample's value in its own cell."""
    return np.take_along_axis(values, cell[:, None], axis=1)[:, 0]

"""Units in order of a score. They are sorted once; a resample only weighs them anew."""

from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.weights import Draw, Rows, Tally

SLACK = 1e-12  # relative; keeps 0.95 * 20 from landing a hair beside 19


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
    cells = draw.rows.once(_cells, score, event)(draw.weights)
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


def at(values: Floats, cell: Array) -> Floats:
    """Each resample's value in its own cell."""
    return np.take_along_axis(values, cell[:, None], axis=1)[:, 0]

"""What a metric tells of how it is made, so that it gets the interval that is known to suit it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from honesteval.core.arrays import Array, Floats
from honesteval.core.weights import Draw, Rows

# A share for each class, as its hits and its totals, each of shape (resamples, classes).
Shares = Callable[[Draw], tuple[Floats, Floats]]
# For each positive, then each negative: the share of its pairs that are in order.
Placements = Callable[[Rows], tuple[Floats, Floats]]


class Optimism(NamedTuple):
    likely: float
    most: float


@dataclass(frozen=True)
class Form:
    # It is the mean of these shares. One of 0 in 0 counts as 0.
    shares: Shares | None = None
    # A unit adds many to its counts, as an image does with its pixels.
    is_pooled: bool = False
    # It is an AUROC of the units themselves.
    placements: Placements | None = None
    # What each unit adds to it, or to its distance from perfect.
    losses: Callable[[Rows], Array] | None = None
    # It is the square root of such a mean.
    is_root: bool = False
    # It rests on so few of the units, such as the rarer class, however many there are of the rest.
    rests_on: Callable[[Rows], float] = lambda rows: inf
    # It is read at one threshold, and so may lie near a bound however many samples decide it.
    at_threshold: bool = False
    # Why its interval may cover too little on these rows, for a cause that only it knows of.
    caution: Callable[[Rows], str | None] = lambda rows: None
    # It is a user's function of the whole set, of which nothing is known.
    is_opaque: bool = False
    # It became a default after the first release, so a user's metric of its key displaces it.
    yields_key: bool = False
    # How far it lies above the population's value, where resamples would show too little of that.
    optimism: Callable[[Rows], Optimism] | None = None
    # The share of a difference's variance that resamples show: (m - 1) / m for a mean of m units.
    shown_variance: Callable[[Rows], float] = lambda rows: 1.0
    # It is e to the power of a mean of losses, as a perplexity is.
    is_exponential: bool = False

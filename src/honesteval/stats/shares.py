"""Intervals for shares, for a mean of shares, and for the change of a share between two runs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from honesteval.core.arrays import Floats, ratio
from honesteval.core.form import Shares
from honesteval.core.weights import Draw, Rows, units_of
from honesteval.stats.estimate import ROUNDING, TAIL, Ends, Estimate, student_quantile
from honesteval.stats.resampling import (
    are_independent_and_equal,
    clusters,
    dealt,
    effective_clusters,
    evaluated,
)

_NORMAL_FROM = 1e7  # hits and misses; the beta quantile is then the normal one, and slow to find
_QUANTILES = (np.arange(400) + 0.5) / 400


def clopper_pearson(share: ArrayLike, n: ArrayLike, tail: float = TAIL) -> tuple[Floats, Floats]:
    """For `share` of `n` trials. Neither need make a whole number; 0 trials give 0 to 1."""
    from scipy.special import betaincinv, ndtri

    share, n = np.broadcast_arrays(np.clip(share, 0.0, 1.0), n)
    hits, misses = share * n, (1 - share) * n
    many = np.minimum(hits, misses) > _NORMAL_FROM
    reach = -ndtri(tail) * np.sqrt(ratio(share * (1 - share), n))
    hits, misses = np.where(many, 1, hits), np.where(many, 1, misses)
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
    high = np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1)
    # 1 less a number near 1 would round a tiny share's end away.
    tiny = (misses > 0) & (high < 1e-9)
    high = np.where(tiny, betaincinv(hits + 1, np.where(tiny, misses, 1), 1 - tail), high)
    return np.where(many, share - reach, low), np.where(many, share + reach, high)


def korn_graubard_size(share: ArrayLike, variance: ArrayLike, freedom: ArrayLike) -> Floats:
    """How many independent trials would give this variance, less for its being estimated.

    NaN where there is no variance to go by.
    """
    from scipy.special import ndtri, stdtrit

    spread = np.multiply(share, np.subtract(1, share))
    trials = np.where(spread > 0, ratio(spread, variance), np.nan)
    return trials * (ndtri(TAIL) / stdtrit(np.minimum(freedom, 1e9), TAIL)) ** 2


class ClassShares(NamedTuple):
    shares: Floats  # 0 where it is 0 in 0
    trials: Floats  # how many independent ones each is worth
    # What each bucket adds to each share; None where the classes vary independently.
    influences: Floats | None = None


def class_shares(rows: Rows, shares: Shares, is_pooled: bool, seed: int) -> ClassShares:
    hits, totals = (counts[0] for counts in shares(rows.observed))
    own = ratio(hits, totals, empty=0)
    if is_exact(rows, is_pooled):
        return ClassShares(own, totals)
    own[own > 1 - ROUNDING] = 1  # weighted hits and totals are summed in different orders
    buckets = rows.once(dealt, seed)
    (each,) = evaluated(buckets, [lambda draw: np.stack(shares(draw), 1)], np.eye(buckets.count))
    parts = ratio(each[:, 1], totals, empty=0)  # each bucket's part of each class
    influences = ratio(each[:, 0], totals, empty=0) - own * parts
    influences[np.abs(influences) <= ROUNDING * parts] = 0
    worth = ratio(1, (parts**2).sum(axis=0), empty=0)  # the effective number of its buckets
    variance = (influences**2).sum(axis=0) * ratio(worth, worth - 1, empty=0)
    # Without a spread between them, each cluster is one trial. A bucket may hold many.
    of_clusters = worth
    if buckets.count < sum(rows.once(clusters).in_stratum):
        of_all = totals / (totals.sum() if is_pooled else rows.observed.size)
        of_clusters = np.maximum(worth, of_all * rows.once(effective_clusters))
    of_spread = korn_graubard_size(own, variance, np.maximum(worth - 1, 1))
    trials = np.where(np.isfinite(of_spread) & (worth >= 2), of_spread, of_clusters)
    # Nothing beats independent samples.
    _, samples = shares(_each_once(rows))
    return ClassShares(own, np.minimum(trials, samples[0]), influences)


def _each_once(rows: Rows) -> Draw:
    """The draw in which every unit with any weight weighs 1."""
    if rows.sample_weights is None:
        return rows.observed
    return Draw(rows, ratio(1, rows.sample_weights, empty=0)[None])


def is_exact(rows: Rows, is_pooled: bool) -> bool:
    return are_independent_and_equal(rows) and not is_pooled


def mean_share(rows: Rows, found: ClassShares, value: float) -> Estimate:
    """One share gets its own interval, and a mean of several MOVER over theirs."""
    own, trials, influences = found
    size = ""
    if influences is not None:
        size = f" at the effective size of the {units_of(rows)} (Korn and Graubard 1998)"
    if len(own) == 1:
        return Estimate(value, share_ends(own[0], trials[0]), f"Clopper-Pearson (1934){size}")
    seen = trials > 0
    lengths = 0 if influences is None else np.linalg.norm(influences, axis=0)
    errors = np.sqrt(ratio(own * (1 - own), trials - 1, empty=0.25).clip(0, 0.25))

    def combined(reaches: Floats) -> float:
        independent = float(np.linalg.norm(reaches[seen]))
        if influences is None:
            return independent
        # Classes that share a group err together. Chance must not make them cancel, though.
        together = influences @ ratio(reaches, lengths, empty=0)
        return max(independent, float(np.linalg.norm(together)))

    def ends(tail: float) -> tuple[float, float]:
        z = student_quantile(np.inf, tail)
        low, high = _wilson(own, trials, z)
        # A class at 100% reaches no higher, so many such classes would leave MOVER too short.
        normal = z * combined(errors)
        down = max(combined(own - low), normal)
        up = max(combined(high - own), normal) + int((~seen).sum())
        return value - down / len(own), value + up / len(own)

    return Estimate(
        value, ends, f"MOVER (Zou and Donner 2008) over the classes' Wilson intervals{size}"
    )


def _wilson(share: Floats, n: Floats, z: float) -> tuple[Floats, Floats]:
    """For MOVER, since the slack of many exact intervals would add up."""
    centre = ratio(share * n + z**2 / 2, n + z**2, empty=0)
    half = ratio(z * np.sqrt(n * share * (1 - share) + z**2 / 4), n + z**2, empty=0)
    return centre - half, centre + half


def share_ends(share: float, trials: float) -> Ends:
    def ends(tail: float) -> tuple[float, float]:
        low, high = clopper_pearson(share, trials, tail)
        return float(low), float(high)

    return ends


def mcnemar(gained: int, lost: int, n: int) -> Estimate:
    """The exact test, from the units that only b got right and those that only a did."""
    one_sided = min(_sign_test(gained, lost), _sign_test(lost, gained))
    p_value = float(np.clip(2 * one_sided, np.finfo(float).tiny, 1))

    def ends(tail: float) -> tuple[float, float]:
        return _lowest_gain(gained, lost, tail, n), -_lowest_gain(lost, gained, tail, n)

    return Estimate((gained - lost) / n, ends, "exact McNemar (1947)", exact_p_value=p_value)


def _sign_test(gained: int, lost: int) -> float:
    """The chance of so many gains or more, if gains and losses are equally likely."""
    from scipy.special import betainc

    return float(betainc(gained, lost + 1, 0.5)) if gained else 1.0


def _lowest_gain(gained: int, lost: int, tail: float, n: int) -> float:
    """The difference is the share of units that change, times the gains' lead among them.

    Each factor has Clopper and Pearson's beta distribution; this is their product's quantile.
    """
    from scipy.optimize import brentq
    from scipy.special import betainc, betaincinv

    changed, ahead = gained + lost, _sign_test(gained, lost) < tail
    shape = (changed, n - changed + 1) if ahead else (changed + 1, n - changed)
    if gained == 0:
        return -float(betaincinv(*shape, 1 - tail)) if shape[1] else -1.0
    shares = betaincinv(*shape, _QUANTILES) if shape[1] else 1.0

    def excess(gain: float) -> float:
        return betainc(gained, lost + 1, np.clip((gain / shares + 1) / 2, 0, 1)).mean() - tail

    low, high = (0, 1) if ahead else (-1, 0)
    return float(brentq(excess, low, high))

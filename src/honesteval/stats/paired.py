"""The difference between two runs on the same units: its interval at any level, and its p-value.

Each p-value is the level at which its interval just reaches 0, so the two never disagree.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Floats
from honesteval.core.metric import Metric
from honesteval.core.weights import Draw, Rows
from honesteval.stats.intervals import Spread, resampling_method, too_few
from honesteval.stats.resampling import (
    are_independent_and_equal,
    count_blocks,
    degrees_of_freedom,
    resampled_as,
)

Ends = Callable[[float], tuple[float, float]]  # from the probability in each tail
SMALLEST_P = 1e-16  # of a bootstrap, which says nothing of tails beyond it
# A resample shows only this much of the bias that noise gives a calibration error near 0.
_BIAS_SEEN = 2**0.5 - 1
_MARGIN = 1.05  # keeps false differences under 5% where a few units carry the difference
_PRECISION = 1e-6  # relative; a smaller difference is rounding, however steady it is
_QUANTILES = (np.arange(400) + 0.5) / 400


class Test(NamedTuple):
    p_value: float
    ends: Ends
    method: str


def paired_tests(
    a: Rows, b: Rows, metrics: Sequence[tuple[Metric, Metric]], seed: int
) -> dict[str, Test | str]:
    """For each metric, as each run defines it: the test of b less a, or why there is none."""
    units = resampled_as(a, b)
    found: dict[str, Test | str] = {}
    resampled = []
    for first, second in metrics:
        if reason := first.no_interval(a) or second.no_interval(b):
            found[first.key] = reason
        elif first.successes and second.successes and are_independent_and_equal(units):
            was, now = a.once(first.successes).astype(bool), b.once(second.successes).astype(bool)
            found[first.key] = mcnemar(int((now & ~was).sum()), int((was & ~now).sum()), a.n)
        elif reason := units.once(too_few):
            found[first.key] = reason
        else:
            resampled.append((first, second))

    def differences(before: Draw, after: Draw) -> Floats:
        return np.array(
            [second.reduce(after) - first.reduce(before) for first, second in resampled]
        )

    if resampled:
        values = differences(a.observed, b.observed)[:, 0]
        blocks = [differences(Draw(a, n), Draw(b, n)) for n in count_blocks(units, seed)]
        for pair, value, draws in zip(resampled, values, np.hstack(blocks), strict=True):
            first, second = pair
            rounding = _PRECISION * abs(first.reduce(a.observed)[0]) if value != 0 else 0.0
            moves = [-rounding, rounding]
            moves.extend(-_unseen_moves(first, a))
            moves.extend(_unseen_moves(second, b))
            found[first.key] = _bootstrap(first, float(value), draws, units, moves)
    return found


def _unseen_moves(metric: Metric, rows: Rows) -> Floats:
    reached = np.array(metric.reaches(rows), dtype=float)
    return reached - metric.reduce(rows.observed)[0] if len(reached) else reached


def _bootstrap(
    metric: Metric, value: float, draws: Floats, units: Rows, moves: Sequence[float]
) -> Test | str:
    """The interval is never so narrow as to leave out one of the `moves` of the value."""
    from scipy.special import stdtrit

    spread = Spread.of(value, draws)
    if isinstance(spread, str):
        return spread
    freedom, span = units.once(degrees_of_freedom), metric.bounds[1] - metric.bounds[0]
    bias = spread.bias / (_BIAS_SEEN if metric.residuals else 1)

    def ends(tail: float) -> tuple[float, float]:
        t = -_MARGIN * stdtrit(freedom, tail)
        # Skew and bias only ever widen: under equal models they point where chance has pointed.
        down, up = (
            spread.deviation * (t + max(side * spread.skew, 0) * t**2 / 3) + max(-side * bias, 0)
            for side in (-1, 1)
        )
        if spread.deviation == 0 and np.isfinite(span):  # units on which they differ may be unseen
            down = up = span * (1 - tail ** (1 / (freedom + 1)))
        down, up = max(down, -min(moves)), max(up, *moves)
        return float(max(value - down, -span)), float(min(value + up, span))

    return Test(_level_that_reaches_zero(ends), ends, "paired " + resampling_method(units))


def _level_that_reaches_zero(ends: Ends) -> float:
    reaches, excludes = np.log(SMALLEST_P), 0.0
    for _ in range(48):
        middle = (reaches + excludes) / 2
        low, high = ends(np.exp(middle) / 2)
        reaches, excludes = (middle, excludes) if low <= 0 <= high else (reaches, middle)
    return float(np.exp(excludes))


def mcnemar(gained: int, lost: int, n: int) -> Test:
    """The exact test, from the units that only b got right and those that only a did."""
    one_sided = min(_sign_test(gained, lost), _sign_test(lost, gained))
    p_value = float(np.clip(2 * one_sided, np.finfo(float).tiny, 1))
    lowest = partial(_lowest_gain, n=n)

    def ends(tail: float) -> tuple[float, float]:
        return lowest(gained, lost, tail), -lowest(lost, gained, tail)

    return Test(p_value, ends, "exact McNemar")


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


def holm_factors(p_values: Sequence[float]) -> list[float]:
    """What Holm's correction multiplies each p-value by, before it is cut at 1."""
    factors, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        p_value, remaining = p_values[index], len(p_values) - rank
        highest = max(highest, remaining * p_value)
        factors[index] = highest / p_value if p_value else remaining
    return factors

"""A value with its interval at any level, which is what every method here gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

TAIL = 0.025  # on each side of a 95% interval
ROUNDING = 1e-12  # relative; a smaller change is none
SMALLEST_P = 1e-16  # no approximation says anything of tails beyond it

Ends = Callable[[float], tuple[float, float]]  # from the probability in each tail


@dataclass(frozen=True)
class Estimate:
    value: float
    ends: Ends
    method: str
    caution: str | None = None
    exact_p_value: float | None = None

    @property
    def ci(self) -> tuple[float, float]:
        return self.ends(TAIL)

    @property
    def p_value(self) -> float:
        """Two-sided, against 0: the level at which the interval just reaches it."""
        from scipy.optimize import brentq
        from scipy.special import ndtr, ndtri

        if self.exact_p_value is not None:
            return self.exact_p_value

        def clearance(z: float) -> float:
            low, high = self.ends(ndtr(-z))
            return low if self.value > 0 else -high

        farthest = -ndtri(SMALLEST_P / 2)
        if clearance(0) <= 0:
            return 1.0
        if clearance(farthest) > 0:
            return SMALLEST_P
        return float(2 * ndtr(-brentq(clearance, 0, farthest, xtol=1e-9)))

    def within(self, bounds: tuple[float, float], *reached: float) -> "Estimate":
        """The same, widened to hold its value and what is `reached`, and cut at the bounds."""

        def ends(tail: float) -> tuple[float, float]:
            held = [*self.ends(tail), *reached]
            low, high = max(min(held), bounds[0]), min(max(held), bounds[1])
            return float(min(low, self.value)), float(max(high, self.value))

        return replace(self, ends=ends)


def student_quantile(freedom: float, tail: float) -> float:
    """How many standard errors leave `tail` outside. Infinite `freedom` gives the normal's."""
    from scipy.special import ndtri, stdtrit

    return float(-ndtri(tail) if np.isinf(freedom) else -stdtrit(freedom, tail))


def student(value: float, error: float, freedom: float) -> Ends:
    def ends(tail: float) -> tuple[float, float]:
        reach = error * student_quantile(freedom, tail)
        return value - reach, value + reach

    return ends


def widest(first: Ends, second: Ends) -> Ends:
    def ends(tail: float) -> tuple[float, float]:
        lows, highs = zip(first(tail), second(tail), strict=True)
        return min(lows), max(highs)

    return ends


def difference_of(a: Estimate, b: Estimate, combine: Callable[[float, float], float]) -> Ends:
    """b less a. Each end combines b's reach that way with a's reach the other way."""
    value = b.value - a.value

    def ends(tail: float) -> tuple[float, float]:
        (a_low, a_high), (b_low, b_high) = a.ends(tail), b.ends(tail)
        down = combine(b.value - b_low, a_high - a.value)
        up = combine(b_high - b.value, a.value - a_low)
        return float(value - down), float(value + up)

    return ends


def independent_difference(a: Estimate, b: Estimate) -> Estimate:
    """b less a, where they share no unit: each end adds their reaches in squares (MOVER)."""
    method = f"MOVER (Zou and Donner 2008) over two intervals by {b.method}"
    return Estimate(
        b.value - a.value, difference_of(a, b, np.hypot), method, b.caution or a.caution
    )

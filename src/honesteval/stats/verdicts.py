"""From estimated differences to verdicts, corrected for how many were tested."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from honesteval.core.difference import Difference
from honesteval.stats.estimate import TAIL, Estimate

Key = TypeVar("Key")
Untested = tuple[Difference, Estimate | str]  # its values, and its test or why it has none


def judged(
    family: Mapping[Key, Untested], corrected: bool = True, passed_over: int = 0
) -> dict[Key, Difference]:
    """Each with its interval and verdict, under Holm's correction over those that have a test.

    `passed_over` counts further tests that could as well have been picked, and so count too.
    """
    p_values = {key: test.p_value for key, (_, test) in family.items() if not isinstance(test, str)}
    among = [*p_values.values(), *[1.0] * passed_over]
    factors = dict(zip(p_values, holm_factors(among), strict=False))
    return {
        key: replace(plain, reason=test)
        if isinstance(test, str)
        else _judged(plain, test, p_values[key], factors[key] if corrected else 1.0)
        for key, (plain, test) in family.items()
    }


def _judged(plain: Difference, test: Estimate, p_value: float, factor: float) -> Difference:
    low, high = test.ends(TAIL / factor)
    tested = replace(
        plain,
        ci=(low, high),
        p_value=min(p_value * factor, 1.0),
        method=test.method,
        uncorrected_p_value=p_value,
        caution=test.caution,
    )
    higher_is_better, gain = plain.definition.higher_is_better, plain.difference
    if low <= 0 <= high:
        return replace(tested, detectable=gain - low if gain > 0 else high - gain)
    if higher_is_better is None:
        side = "higher" if low > 0 else "lower"
        return replace(tested, reason=f"it is {side}, but neither direction is better")
    return replace(tested, verdict="better" if (low > 0) == higher_is_better else "worse")


def holm_factors(p_values: Sequence[float]) -> list[float]:
    """What Holm's correction multiplies each p-value by, before it is cut at 1."""
    factors, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        p_value, remaining = p_values[index], len(p_values) - rank
        highest = max(highest, remaining * p_value)
        factors[index] = highest / p_value if p_value else remaining
    return factors

"""The difference between two runs on the same units, by the methods that their values get."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from honesteval._utils.progress import Advance, part_of, unshown
from honesteval.core.arrays import ratio
from honesteval.core.buckets import Buckets
from honesteval.core.metric import Metric
from honesteval.core.weights import Rows
from honesteval.stats import bootstrap, cautions
from honesteval.stats.bootstrap import Resampled
from honesteval.stats.estimate import Ends, Estimate, difference_of, student, widest
from honesteval.stats.intervals import (
    BOOTSTRAP_T,
    DELONG,
    Estimates,
    caution_of,
    delong_error,
    has_placements,
    unbounded_ends,
)
from honesteval.stats.resampling import (
    are_independent_and_equal,
    dealt,
    degrees_of_freedom,
    effective_clusters,
    resampled_as,
    too_few,
)
from honesteval.stats.shares import mcnemar, share_ends

_PRECISION = 1e-6  # relative; a smaller difference is rounding, however steady it is


def paired_tests(
    a: Rows,
    b: Rows,
    metrics: Sequence[tuple[Metric, Metric]],
    seed: int,
    advance: Advance = unshown,
) -> Estimates:
    """For each metric, as each run defines it: b less a, or why there is no test."""
    units = resampled_as(a, b)
    found: Estimates = {}
    resampled = []
    for first, second in metrics:
        if reason := first.no_interval(a) or second.no_interval(b):
            found[first.key] = reason
        elif first.bounds != second.bounds:
            found[first.key] = "its bounds differ between the runs"
        elif first.successes and second.successes and are_independent_and_equal(units):
            old, new = a.once(first.successes).astype(bool), b.once(second.successes).astype(bool)
            found[first.key] = mcnemar(int((new & ~old).sum()), int((old & ~new).sum()), a.n)
        elif reason := units.once(too_few):
            found[first.key] = reason
        elif has_placements(first, units) and has_placements(second, units):
            found[first.key] = _delong(_Run.of(a, first), _Run.of(b, second))
        else:
            resampled.append((first, second))
    if not resampled:
        advance(1)
    else:
        shared = dealt(units, seed)
        buckets = [Buckets(rows, shared.of_unit, shared.in_stratum) for rows in (a, b)]
        before, after = (
            bootstrap.moves_of(own, these, seed, part_of(advance, 0.5))
            for own, these in zip(buckets, zip(*resampled, strict=True), strict=True)
        )
        for first, second in resampled:
            was = Resampled(first, buckets[0], _Run.of(a, first).value, before[first.key])
            now = Resampled(second, buckets[1], _Run.of(b, second).value, after[second.key])
            found[first.key] = resampled_difference(was, now, shared, seed)
    return found


class _Run(NamedTuple):
    """One side of a difference."""

    rows: Rows
    metric: Metric
    value: float

    @classmethod
    def of(cls, rows: Rows, metric: Metric) -> "_Run":
        return cls(rows, metric, float(metric.reduce(rows.observed)[0]))


def _delong(a: _Run, b: _Run) -> Estimate:
    assert a.metric.form.placements is not None and b.metric.form.placements is not None
    before, after = a.rows.once(a.metric.form.placements), b.rows.once(b.metric.form.placements)
    error = delong_error([now - was for was, now in zip(before, after, strict=True)])
    caution = cautions.few_events(b.metric, b.rows, b.value, delong_error(after))
    caution = caution or cautions.few_events(a.metric, a.rows, a.value, delong_error(before))
    if error:
        ends = student(b.value - a.value, error, np.inf)
    else:
        ends = _no_unit_differs(a, b, min(map(len, before)))
    return _difference(a, b, ends, DELONG, caution)


def resampled_difference(
    before: Resampled, after: Resampled, shared: Buckets, seed: int
) -> Estimate | str:
    """Of two values that got the same resamples, those of `shared`."""
    a, b = (_Run(own.buckets.rows, own.metric, own.value) for own in (before, after))
    value, moves = b.value - a.value, after.moves - before.moves
    reasons = [bootstrap.why_too_few_move(own.metric, own.moves, shared) for own in (before, after)]
    # One run that cannot move, such as a flawless one, leaves the other's spread to go by.
    if reason := (reasons[0] and reasons[1]) or bootstrap.why_undefined(moves):
        return reason
    if not bootstrap.is_bounded(a.metric):
        ends = bootstrap.bootstrap_t(value, moves, shared, seed, (-np.inf, np.inf))
        ends = widest(ends, _unshared_reach(before, after, shared, seed))
        method = f"paired {BOOTSTRAP_T}"
    else:
        error = moves.error / np.sqrt(a.metric.form.shown_variance(a.rows))
        ends = student(value, error, degrees_of_freedom(shared))
        if moves.error == 0:
            ends = _no_unit_differs(a, b, shared.rows.once(effective_clusters))
        was, now = before.moves.noise, after.moves.noise
        if was and now:  # these are upper limits, so none of their difference is sure
            ends = bootstrap.allowing_for_bias(ends, now.most_bias - was.most_bias)
        elif before.moves.optimism and after.moves.optimism:
            bias = after.moves.optimism.likely - before.moves.optimism.likely
            ends = bootstrap.allowing_for_bias(ends, bias)
        else:
            ends = bootstrap.allowing_for_bias(ends, moves.bias, moves.sure_bias)
        method = "Student's t with a paired bootstrap variance (Efron 1979)"
    caution = cautions.unequal_groups(shared.rows) or reasons[0] or reasons[1]
    caution = caution or caution_of(before) or caution_of(after)
    return _difference(a, b, ends, f"{method}, {bootstrap.resamples_in_words(shared)}", caution)


def _unshared_reach(a: Resampled, b: Resampled, shared: Buckets, seed: int) -> Ends:
    """As far as the part of either run's own interval reaches that the other does not share.

    In a difference, one run's plain noise can mask the other's heavy tail. Without such a tail the
    paired interval reaches further than this anyway.
    """
    was, now = a.moves, b.moves
    error = (now - was).error
    if not error:  # the runs agree, which rounding would blur below
        return student(b.value - a.value, 0, np.inf)
    covariance = (was.error**2 + now.error**2 - error**2) / 2
    correlation = float(ratio(covariance, was.error * now.error, empty=0))
    unshared = np.sqrt(max(1 - correlation**2, 0))
    before, after = (
        Estimate(own.value, unbounded_ends(own._replace(buckets=shared), seed), BOOTSTRAP_T)
        for own in (a, b)
    )
    return difference_of(before, after, lambda one, other: unshared * max(one, other))


def _no_unit_differs(a: _Run, b: _Run, units: float) -> Ends:
    """Units on which the runs differ may be too rare to be among these."""
    units = min(units, a.metric.form.rests_on(a.rows))
    value, span = b.value - a.value, a.metric.bounds[1] - a.metric.bounds[0]

    def ends(tail: float) -> tuple[float, float]:
        reach = span * share_ends(0, units)(tail)[1]
        return value - reach, value + reach

    return ends


def _difference(a: _Run, b: _Run, ends: Ends, method: str, caution: str | None) -> Estimate:
    value, span = b.value - a.value, a.metric.bounds[1] - a.metric.bounds[0]
    rounding = _PRECISION * abs(a.value) if value != 0 else 0.0
    reached = [value - rounding, value + rounding]
    reached += [b.value - end for end in a.metric.reaches(a.rows)]
    reached += [end - a.value for end in b.metric.reaches(b.rows)]
    return Estimate(value, ends, method, caution).within((-span, span), *reached)

"""Which method gives each metric its interval. They cover the sampling of the test set alone.

Run benchmarks/coverage.py after any change, and raise `METHODS_VERSION` if an interval moves.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from honesteval._utils.progress import Advance, unshown
from honesteval.core.arrays import Floats
from honesteval.core.form import Shares
from honesteval.core.metric import NON_NEGATIVE, Metric
from honesteval.core.weights import Draw, Rows
from honesteval.stats import bootstrap, cautions
from honesteval.stats.bootstrap import Resampled
from honesteval.stats.estimate import TAIL, Ends, Estimate
from honesteval.stats.resampling import (
    are_independent_and_equal,
    dealt,
    degrees_of_freedom,
    effective_clusters,
    too_few,
)
from honesteval.stats.shares import class_shares, is_exact, mean_share, share_ends

METHODS_VERSION = 2  # saved with a run, so that `verify` knows whose intervals it can recompute
DELONG = "DeLong et al. (1988)"
BOOTSTRAP_T = "bootstrap-t (Hall 1992)"
NO_SPREAD = "every resample gives the same, which shows nothing of what other samples could give"
_LARGEST_EXPONENT = 709  # of a finite float

Estimates = dict[str, Estimate | str]  # or why there is none


def intervals(
    rows: Rows,
    metrics: Sequence[Metric],
    values: Mapping[str, float],
    seed: int,
    advance: Advance = unshown,
) -> Estimates:
    """For each metric, around its finite value."""
    found: Estimates = {}
    resampled = []
    for metric in metrics:
        if (direct := _without_resamples(metric, rows, values[metric.key], seed)) is None:
            resampled.append(metric)
        else:
            found[metric.key] = direct
    if not resampled:
        advance(1)
    else:
        buckets = rows.once(dealt, seed)
        moves = bootstrap.moves_of(buckets, resampled, seed, advance)
        for metric in resampled:
            own = Resampled(metric, buckets, values[metric.key], moves[metric.key])
            found[metric.key] = resampled_interval(own, seed)
    for metric in metrics:
        if isinstance(estimate := found[metric.key], Estimate):
            found[metric.key] = estimate.within(metric.bounds, *metric.reaches(rows))
    return found


def _without_resamples(
    metric: Metric, rows: Rows, value: float, seed: int
) -> Estimate | str | None:
    """None where it takes resamples."""
    shares = _shares(metric)
    # Our own metrics object to rare classes for the resamples' sake, and their shares need none.
    objection = None if metric.form.shares else metric.no_interval(rows)
    needs_spread = shares is None or not is_exact(rows, metric.form.is_pooled)
    if reason := objection or (needs_spread and rows.once(too_few)):
        return reason
    if shares:
        classes = class_shares(rows, shares, metric.form.is_pooled, seed)
        caution = cautions.unequal_groups(rows) or cautions.few_losses(metric, rows)
        if rows.sample_weights is not None:
            caution = caution or cautions.few_mistakes(metric, rows)
        caution = caution or metric.form.caution(rows)
        return replace(mean_share(rows, classes, value), caution=caution)
    if has_placements(metric, rows):
        assert metric.form.placements is not None
        sides = rows.once(metric.form.placements)
        error = delong_error(sides)
        ends = bootstrap.beta_interval(value, error, np.inf, metric.bounds, min(map(len, sides)))
        method = f"Korn-Graubard (1998) with the variance of {DELONG}"
        return Estimate(value, ends, method, cautions.few_events(metric, rows, value, error))
    return None


def _shares(metric: Metric) -> Shares | None:
    successes = metric.successes
    if successes is None:
        return metric.form.shares

    def counts(draw: Draw) -> tuple[Floats, Floats]:
        return draw.sum(successes)[:, None], draw.size[:, None]

    return counts


def has_placements(metric: Metric, units: Rows) -> bool:
    return metric.form.placements is not None and are_independent_and_equal(units)


def delong_error(sides: Sequence[Floats]) -> float:
    """From the placements of both sides, or from their differences between two runs."""
    return float(np.sqrt(sum(own.var(ddof=1) / len(own) for own in sides if len(own) > 1)))


def resampled_interval(own: Resampled, seed: int) -> Estimate | str:
    metric, buckets, value, moves = own
    rows = buckets.rows
    reached = _cost_of_unseen_mistakes(metric, rows, value)
    reason = bootstrap.why_undefined(moves)
    if not reached:  # which gives a width where no sample moves the value
        reason = reason or bootstrap.why_too_few_move(metric, moves, buckets)
    if reason:
        return reason
    if bootstrap.is_bounded(metric):
        units = min(metric.form.rests_on(rows), rows.once(effective_clusters))
        freedom = min(degrees_of_freedom(buckets), max(units - 1, 1))
        ends = bootstrap.beta_interval(value, moves.error, freedom, metric.bounds, units)
        if moves.optimism is None:
            ends = bootstrap.allowing_for_bias(ends, moves.bias, moves.sure_bias)
            method = "Korn-Graubard (1998) with a bootstrap variance and bias"
        else:
            ends = bootstrap.allowing_for_bias(ends, moves.optimism.most, moves.optimism.likely / 2)
            method = "Korn-Graubard (1998) with a bootstrap variance and a leave-one-out bias"
        if moves.noise is not None:
            ends = bootstrap.allowing_for_noise(ends, value, moves.error, freedom, moves.noise)
            method += ", less noise at the low end"
    else:
        ends = unbounded_ends(own, seed)
        method = f"{BOOTSTRAP_T} of its square" if metric.form.is_root else BOOTSTRAP_T
        if metric.form.is_exponential:
            method += " of its logarithm"
    method += f", {bootstrap.resamples_in_words(buckets)}"
    caution = cautions.unequal_groups(rows) or caution_of(own)
    estimate = Estimate(value, ends, method, caution).within(metric.bounds, *reached)
    if estimate.ci[0] == estimate.ci[1]:
        return NO_SPREAD
    return estimate


def caution_of(own: Resampled) -> str | None:
    metric, buckets, value, moves = own
    rows = buckets.rows
    if caution := cautions.few_mistakes(metric, rows) or cautions.few_losses(metric, rows):
        return caution
    if bootstrap.is_bounded(metric):
        return cautions.few_events(metric, rows, value, moves.error) or metric.form.caution(rows)
    if metric.form.losses is None and (caution := cautions.few_influences(moves, buckets)):
        return caution
    return cautions.uneven_weights(rows) or metric.form.caution(rows)


def unbounded_ends(own: Resampled, seed: int) -> Ends:
    metric, buckets, value, moves = own
    if metric.form.is_exponential:
        return _exponential_ends(own, seed)
    if not metric.form.is_root:
        return bootstrap.bootstrap_t(value, moves, buckets, seed, metric.bounds)
    of_square = bootstrap.bootstrap_t(value**2, moves.squared(value), buckets, seed, metric.bounds)

    def ends(tail: float) -> tuple[float, float]:
        low, high = of_square(tail)
        return max(low, 0) ** 0.5, high**0.5

    return ends


def _exponential_ends(own: Resampled, seed: int) -> Ends:
    moves = own.moves.of_logarithm(own.value)
    of_log = bootstrap.bootstrap_t(np.log(own.value), moves, own.buckets, seed, NON_NEGATIVE)

    def ends(tail: float) -> tuple[float, float]:
        low, high = np.exp(np.minimum(of_log(tail), _LARGEST_EXPONENT))
        return low, high

    return ends


def _cost_of_unseen_mistakes(metric: Metric, rows: Rows, value: float) -> list[float]:
    """A flawless sample proves no flawless model, and no resample shows what a mistake costs."""
    better = metric.definition.higher_is_better
    if better is None or metric.form.is_opaque or rows.once(cautions.mistakes) > 0:
        return []
    rate = share_ends(0, rows.once(effective_clusters))(TAIL)[1]
    # Without bounds, a mistake is taken to cost the log loss of a one-in-n event.
    cost = metric.bounds[1] - metric.bounds[0] if bootstrap.is_bounded(metric) else np.log(rows.n)
    return [value - rate * cost if better else value + rate * cost]

"""Intervals from resamples: bootstrap-t where a metric has no bound, Korn-Graubard where it has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from honesteval._utils.progress import Advance, part_of
from honesteval.core.arrays import Floats, ratio
from honesteval.core.buckets import Buckets
from honesteval.core.form import Optimism
from honesteval.core.metric import Metric
from honesteval.core.weights import MIN_CLUSTERS, units_of
from honesteval.stats.estimate import ROUNDING, TAIL, Ends, student, student_quantile, widest
from honesteval.stats.resampling import (
    BUCKETS,
    RESAMPLES,
    bootstrap_counts,
    by_stratum,
    clusters,
    degrees_of_freedom,
    evaluated,
)
from honesteval.stats.shares import korn_graubard_size, share_ends

_FOR_BIAS = 200  # resamples; a mean needs fewer than a quantile
_FAR = 1e4  # standard errors; so far from a bound, the beta interval is Student's
_LARGEST_LOG = 100  # keeps an end finite at any level
_FARTHEST_TAIL = 5 / RESAMPLES  # beyond it, too few resamples are left to read a quantile from


class Noise(NamedTuple):
    """Of a calibration error, a sum of absolute residuals, whose resamples show too little bias."""

    most_bias: float
    net: float  # the absolute sum of the residuals: less than the error, but without its bias
    net_error: float


@dataclass(frozen=True)
class Moves:
    """How far a metric moves from its value."""

    resampled: Floats  # in each resample; NaN where it is undefined there
    left_out: Floats | None  # without each bucket in turn (the jackknife), where that is needed
    noise: Noise | None = None
    optimism: Optimism | None = None

    def __sub__(self, other: "Moves") -> "Moves":
        """Of a difference, since both runs get the same resamples."""
        left_out = None
        if self.left_out is not None and other.left_out is not None:
            left_out = self.left_out - other.left_out
        return Moves(self.resampled - other.resampled, left_out)

    @property
    def bias(self) -> float:
        return float(np.nanmean(self.resampled))

    @property
    def sure_bias(self) -> float:
        """What of it exceeds a standard error."""
        return float(np.copysign(max(abs(self.bias) - self.error, 0), self.bias))

    @cached_property
    def error(self) -> float:
        """The standard error."""
        return float(np.nanstd(self.resampled))

    def squared(self, value: float) -> "Moves":
        """Of the metric's square."""
        assert self.left_out is not None
        resampled, left_out = (m * (2 * value + m) for m in (self.resampled, self.left_out))
        return replace(self, resampled=resampled, left_out=left_out)

    def of_logarithm(self, value: float) -> "Moves":
        assert self.left_out is not None
        resampled, left_out = (np.log1p(m / value) for m in (self.resampled, self.left_out))
        return replace(self, resampled=resampled, left_out=left_out)


class Resampled(NamedTuple):
    """A metric's value on some rows, and how it moves."""

    metric: Metric
    buckets: Buckets
    value: float
    moves: Moves


def is_bounded(metric: Metric) -> bool:
    return bool(np.isfinite(metric.bounds).all())


def moves_of(
    buckets: Buckets, metrics: Sequence[Metric], seed: int, advance: Advance
) -> dict[str, Moves]:
    jackknifed = [m for m in metrics if m.form.is_opaque or not is_bounded(m)]
    counts, everything = bootstrap_counts(buckets, seed), np.ones((1, buckets.count))
    part = 0.75 if jackknifed else 1.0

    def moves(these: Sequence[Metric], under: Floats, part: float) -> dict[str, Floats]:
        # From the whole set as resamples see it, since their ranks may lie in coarser cells.
        statistics, under = [m.reduce for m in these], np.vstack([everything, under])
        found = evaluated(buckets, statistics, under, part_of(advance, part))
        return {m.key: _from_first(values) for m, values in zip(these, found, strict=True)}

    resampled = moves(metrics, counts, part)
    left_out = moves(jackknifed, 1 - np.eye(buckets.count), 1 - part) if jackknifed else {}
    noises = _noises(buckets, [m for m in metrics if m.residuals], counts[:_FOR_BIAS])
    optimisms = {m.key: m.form.optimism(buckets.rows) for m in metrics if m.form.optimism}
    return {
        key: Moves(own, left_out.get(key), noises.get(key), optimisms.get(key))
        for key, own in resampled.items()
    }


def _from_first(values: Floats) -> Floats:
    moves = np.where(np.isfinite(values[1:]), values[1:] - values[0], np.nan)
    return np.where(np.abs(moves) <= ROUNDING * abs(values[0]), 0.0, moves)


def _noises(buckets: Buckets, metrics: Sequence[Metric], counts: Floats) -> dict[str, Noise]:
    """Noise adds most where a true residual is 0, so each goes as near 0 as its interval allows."""
    statistics = [metric.residuals for metric in metrics if metric.residuals]
    noises = {}
    for metric, drawn in zip(metrics, evaluated(buckets, statistics, counts), strict=True):
        assert metric.residuals is not None
        own = metric.residuals(buckets.rows.observed)[0]
        noise = np.nan_to_num(drawn - own)
        nearest = np.maximum(np.abs(own) - student_quantile(np.inf, TAIL) * noise.std(axis=0), 0)
        added = np.abs(np.copysign(nearest, own) + noise).sum(axis=1).mean() - nearest.sum()
        # Resamples understate the noise of bins with few mistakes, which the floor knows of.
        unseen = (metric.floor(buckets.rows) or 0.0) - np.abs(noise).sum(axis=1).mean()
        most_bias = float(max(added, 0) + max(unseen, 0))
        noises[metric.key] = Noise(most_bias, abs(own.sum()), noise.sum(axis=1).std())
    return noises


def why_undefined(moves: Moves) -> str | None:
    if np.isnan(moves.resampled).mean() > 0.5:
        return "it is undefined in most resamples, so it rests on too few samples"
    return None if np.isfinite(moves.error) else "its variance is too large for a float"


def why_too_few_move(metric: Metric, moves: Moves, buckets: Buckets) -> str | None:
    """Resamples cannot show the spread of what a handful of samples decide."""
    if metric.form.is_opaque and np.isnan(moves.resampled).any():
        return "it is undefined in some resamples, so a handful of samples decide it"
    if moves.left_out is None:
        return None
    moving = int(np.count_nonzero(moves.left_out))
    if moving >= MIN_CLUSTERS or 2 * moving > buckets.count:
        return None
    units = units_of(buckets.rows)
    seen = f"only {moving} of the {units} move it" if moving else f"none of the {units} moves it"
    return f"{seen} when left out, so resamples cannot show what other {units} would give"


def influences(moves: Moves, buckets: Buckets) -> Floats:
    """What each bucket adds to the value. Their squares add up to the jackknife's variance."""
    assert moves.left_out is not None
    strata = by_stratum(buckets, np.nan_to_num(moves.left_out))
    return np.concatenate([(own.mean() - own) * np.sqrt(1 - 1 / len(own)) for own in strata])


def bootstrap_t(
    value: float, moves: Moves, buckets: Buckets, seed: int, bounds: tuple[float, float]
) -> Ends:
    """Equal-tailed, and never shorter on a side than Student's interval."""
    freedom, studentised = degrees_of_freedom(buckets), _studentised(moves, buckets, seed)
    least = _student_within(value, moves.error, freedom, bounds)
    if not len(studentised):
        return least
    levels = np.linspace(0, 1, len(studentised))

    def ends(tail: float) -> tuple[float, float]:
        read_at = max(tail, _FARTHEST_TAIL)
        quantiles = np.interp([1 - read_at, read_at], levels, studentised)
        if tail < read_at:
            quantiles *= student_quantile(freedom, tail) / student_quantile(freedom, read_at)
        return value - quantiles[0], value - quantiles[1]

    return widest(ends, least)


def _studentised(moves: Moves, buckets: Buckets, seed: int) -> Floats:
    """Each resample's move, times the whole set's standard error over its own; sorted."""
    influence, counts = influences(moves, buckets), bootstrap_counts(buckets, seed)
    relative = ratio(influence, np.linalg.norm(influence), empty=0)
    variances = counts @ relative**2
    for drawn, own in zip(by_stratum(buckets, counts), by_stratum(buckets, relative), strict=True):
        variances -= (drawn @ own) ** 2 / len(own)
    usable = (variances > ROUNDING) & np.isfinite(moves.resampled)
    return np.sort(moves.resampled[usable] / np.sqrt(variances[usable]))


def _student_within(
    value: float, error: float, freedom: float, bounds: tuple[float, float]
) -> Ends:
    """For the logarithm of the distance from the bound if there is one, so that it stays off it."""
    bound = next((end for end in bounds if np.isfinite(end)), value)
    distance = value - bound
    if abs(distance) <= error / 2:  # no mean of amounts of one sign is this uncertain
        return student(value, error, freedom)
    of_log = student(0, error / abs(distance), freedom)

    def ends(tail: float) -> tuple[float, float]:
        low, high = sorted(bound + distance * np.exp(np.minimum(of_log(tail), _LARGEST_LOG)))
        return low, high

    return ends


def beta_interval(
    value: float, error: float, freedom: float, bounds: tuple[float, float], units: float
) -> Ends:
    """As for a share of the range with this standard error; without any, as for `units` trials."""
    # Measured from the nearer bound, so that a far one costs no digits.
    near, far = sorted(bounds, key=lambda bound: abs(value - bound))
    if abs(value - near) > _FAR * error > 0:
        return student(value, error, freedom)
    span = far - near
    share = (value - near) / span
    trials = float(korn_graubard_size(share, (error / span) ** 2, freedom))
    of_share = share_ends(share, trials if np.isfinite(trials) else units)

    def ends(tail: float) -> tuple[float, float]:
        low, high = sorted(near + span * end for end in of_share(tail))
        return low, high

    # A value on its bound gives no number of trials, though its resamples may leave the bound.
    return ends if np.isfinite(trials) else widest(ends, student(value, error, freedom))


def allowing_for_bias(plain: Ends, bias: float, sure: float = 0.0) -> Ends:
    """The far end moves by the bias, and the near end only by the part of it that is sure."""

    def ends(tail: float) -> tuple[float, float]:
        low, high = plain(tail)
        return low - max(bias, sure), high - min(bias, sure)

    return ends


def allowing_for_noise(
    plain: Ends, value: float, error: float, freedom: float, noise: Noise
) -> Ends:
    """The low end of a calibration error: the higher of two that each hold."""

    def ends(tail: float) -> tuple[float, float]:
        without_noise = value - noise.most_bias - student_quantile(freedom, tail) * error
        of_net = noise.net - student_quantile(freedom, tail / 2) * noise.net_error
        low, high = plain(tail)
        return min(low, max(without_noise, of_net)), high

    return ends


def resamples_in_words(buckets: Buckets) -> str:
    dealt = max(buckets.rows.once(clusters).in_stratum) > BUCKETS
    where = f" in {BUCKETS} random buckets" if dealt else ""
    return f"{RESAMPLES:,} resamples of the {units_of(buckets.rows)}{where}"

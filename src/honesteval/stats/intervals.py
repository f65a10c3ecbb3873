"""95% intervals for the sampling of the test set. They say nothing of training seeds.

The constants were chosen by the simulation in benchmarks/coverage.py; run it after any change.
"""

from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Floats
from honesteval.core.metric import Metric
from honesteval.core.weights import Draw, Rows
from honesteval.stats.resampling import (
    RESAMPLES,
    are_independent_and_equal,
    cluster_weights,
    degrees_of_freedom,
    effective_size,
    resample,
)

Z = NormalDist().inv_cdf(0.975)
MIN_CLUSTERS = 20
_MARGIN = 1.1  # a sample that lacks the worst cases also understates its own spread
_LONG_SIDE = (2 * Z**2 + 1) / 6  # deviations for each unit of skew, as in the bootstrap-t
_SHORT_SIDE = (Z**2 - 1) / 6  # and as in the percentile interval, which gives up less
_NOISE_MARGIN = 1.05
_ROUNDING = 1e-12  # relative; resamples that differ by less are the same


class Interval(NamedTuple):
    ci: tuple[float, float] | None
    method: str | None = None
    reason: str | None = None


class Spread(NamedTuple):
    """The moments of a value's resamples. Unlike quantiles, they reach past what was seen."""

    deviation: float
    skew: float  # cut at 1 either way: beyond that, a few resamples decide it
    bias: float

    @classmethod
    def of(cls, value: float, draws: Floats) -> "Spread | str":
        """Or why the resamples tell nothing."""
        finite = draws[np.isfinite(draws)]
        if len(finite) < len(draws) / 2:
            return "it is undefined in most resamples, so it rests on too few samples"
        mean, deviation = float(finite.mean()), float(finite.std())
        if deviation <= _ROUNDING * abs(mean):
            return cls(0.0, 0.0, 0.0)
        skew = np.mean(((finite - mean) / deviation) ** 3)
        return cls(deviation, float(np.clip(skew, -1, 1)), mean - value)

    def reach(self, side: int, t: float) -> float:
        """How far the truth may lie below (-1) or above (1) the value."""
        skew, bias = side * self.skew, -side * self.bias
        deviations = t + skew * (_LONG_SIDE if skew > 0 else _SHORT_SIDE)
        return self.deviation * deviations + (bias if bias > 0 else bias / 2)


def intervals(
    rows: Rows, metrics: Sequence[Metric], values: Mapping[str, float], seed: int
) -> dict[str, Interval]:
    """An interval, or the reason for none, for each metric around its finite value."""
    found, resampled = {}, []
    for metric in metrics:
        if reason := metric.no_interval(rows):
            found[metric.key] = Interval(None, reason=reason)
        elif metric.successes and are_independent_and_equal(rows):
            found[metric.key] = Interval(wilson(values[metric.key], rows.n), "Wilson")
        elif reason := rows.once(too_few):
            found[metric.key] = Interval(None, reason=reason)
        else:
            resampled.append(metric)
    statistics = [_with_noise(m, rows) if m.residuals else m.reduce for m in resampled]
    for metric, draws in zip(resampled, resample(rows, statistics, seed), strict=True):
        found[metric.key] = _bootstrap(metric, rows, values[metric.key], draws)
    return found


def too_few(rows: Rows) -> str | None:
    strata, units = rows.once(cluster_weights), _units(rows)
    drawn = min(int(np.count_nonzero(weights)) for weights in strata)
    if drawn < MIN_CLUSTERS:
        return f"there are {drawn} {units} to resample, and {MIN_CLUSTERS} are needed"
    worth = min(map(effective_size, strata))
    if rows.sample_weights is not None and worth < MIN_CLUSTERS:
        return (
            f"under their weights the {units} are worth {int(worth)}, and {MIN_CLUSTERS} are needed"
        )
    return None


def resampling_method(rows: Rows) -> str:
    return f"bootstrap, {RESAMPLES:,} resamples of the {_units(rows)}"


def _units(rows: Rows) -> str:
    return "groups" if "groups" in rows else "samples"


def wilson(share: float, n: float) -> tuple[float, float]:
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * (share * (1 - share) / n + Z**2 / (4 * n**2)) ** 0.5 / (1 + Z**2 / n)
    return min(max(centre - half, 0.0), share), max(min(centre + half, 1.0), share)


def _bootstrap(metric: Metric, rows: Rows, value: float, draws: Floats) -> Interval:
    from scipy.special import stdtrit

    spread = Spread.of(value, draws[:, 0] if metric.residuals else draws)
    if isinstance(spread, str):
        return Interval(None, reason=spread)
    t = _MARGIN * stdtrit(rows.once(degrees_of_freedom), 0.975)
    down, up = spread.reach(-1, t), spread.reach(1, t)
    if metric.residuals:
        down = _noise(metric, rows, draws[:, 1])
    unseen = _unseen(metric, rows, value, stuck=spread.deviation == 0 or value in metric.bounds)
    ends = np.clip([value - max(down, unseen[0]), value + max(up, unseen[1])], *metric.bounds)
    held = [*ends, value, *metric.reaches(rows)]
    low, high = min(held), max(held)
    if low == high:
        reason = "it is 0 in every resample, which gives no scale for what other samples could give"
        return Interval(None, reason=reason)
    return Interval((float(low), float(high)), resampling_method(rows))


def _unseen(metric: Metric, rows: Rows, value: float, stuck: bool) -> tuple[float, float]:
    """How far down and up the value could be moved by a kind of unit that the sample lacks.

    No resample shows that. It matters where they are `stuck` on the value or on a bound, and
    where the model made at most one mistake.
    """
    share = wilson(0, rows.once(degrees_of_freedom) + 1)[1]
    span = metric.bounds[1] - metric.bounds[0]
    either = worse = stuck * share * (span if np.isfinite(span) else abs(value))
    if (mistakes := rows.once(_mistakes)) < 2:
        # Without bounds, a mistake is taken to cost the log loss of a one-in-n event.
        cost = span if np.isfinite(span) else np.log(rows.n)
        worse = max(worse, share * (1 - mistakes / Z**2) * cost)
    direction = metric.definition.higher_is_better
    return worse if direction is True else either, worse if direction is False else either


def _mistakes(rows: Rows) -> float:
    """How many the resamples see. Under weights, each counts by its share of the variance."""
    errors, weights = rows.get("error"), rows.sample_weights
    if errors is None or errors.dtype != bool:
        return np.inf
    if weights is None:
        return float(errors.sum())
    return effective_size(weights) * float(np.average(errors, weights=weights**2))


def _with_noise(metric: Metric, rows: Rows) -> Callable[[Draw], Floats]:
    """For each resample: the calibration error, and how far its residuals are from the set's."""
    residuals = metric.residuals
    assert residuals is not None
    own = residuals(rows.observed)

    def both(draw: Draw) -> Floats:
        return np.stack([metric.reduce(draw), np.abs(residuals(draw) - own).sum(axis=1)], axis=1)

    return both


def _noise(metric: Metric, rows: Rows, noise: Floats) -> float:
    """Noise only ever adds to a sum of absolute values, so all of it is taken off the low end."""
    # Resamples understate the noise of bins with few events, which the floor knows of.
    floor = metric.floor(rows) or 0.0
    return float(_NOISE_MARGIN * np.nanquantile(noise, 0.975) + max(floor - np.nanmean(noise), 0))

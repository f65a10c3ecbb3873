"""95% intervals for the sampling of the test set. They say nothing of training seeds."""

from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Floats
from honesteval.core.metric import Metric
from honesteval.core.weights import Draw, Rows
from honesteval.stats.resampling import RESAMPLES, clusters, resample

Z = NormalDist().inv_cdf(0.975)
MIN_CLUSTERS = 20


class Interval(NamedTuple):
    ci: tuple[float, float] | None
    method: str | None = None
    reason: str | None = None


def intervals(
    rows: Rows, metrics: Sequence[Metric], values: Mapping[str, float], seed: int
) -> dict[str, Interval]:
    """An interval, or the reason for none, for each metric around its finite value."""
    grouped = "groups" in rows
    drawn = min(rows.once(clusters).in_stratum)
    unit = "groups" if grouped else "samples"
    found, resampled = {}, []
    for metric in metrics:
        if reason := metric.no_interval(rows):
            found[metric.key] = Interval(None, reason=reason)
        elif metric.successes and not grouped:
            found[metric.key] = Interval(wilson(values[metric.key], rows.n), "Wilson")
        elif drawn < MIN_CLUSTERS:
            reason = f"there are {drawn} {unit} to resample, and {MIN_CLUSTERS} are needed"
            found[metric.key] = Interval(None, reason=reason)
        else:
            resampled.append(metric)
    statistics = [_residual_noise(m, rows) if m.residuals else m.reduce for m in resampled]
    for metric, draws in zip(resampled, resample(rows, statistics, seed), strict=True):
        value = values[metric.key]
        low, high = (_calibration if metric.residuals else _bootstrap)(value, draws)
        ci = min(max(low, metric.bounds[0]), value), max(min(high, metric.bounds[1]), value)
        method = f"bootstrap, {RESAMPLES:,} resamples of the {unit}"
        found[metric.key] = Interval((float(ci[0]), float(ci[1])), method)
    return found


def wilson(share: float, n: float) -> tuple[float, float]:
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * (share * (1 - share) / n + Z**2 / (4 * n**2)) ** 0.5 / (1 + Z**2 / n)
    return min(max(centre - half, 0.0), share), max(min(centre + half, 1.0), share)


def _bootstrap(value: float, draws: Floats) -> tuple[float, float]:
    draws = draws[np.isfinite(draws)]
    low, high = np.quantile(draws, [0.025, 0.975]) - 2 * (draws.mean() - value)
    return low, high


def _residual_noise(metric: Metric, rows: Rows) -> Callable[[Draw], Floats]:
    """For each resample: how far its residuals are from the set's own, and their plain sum."""
    residuals = metric.residuals
    assert residuals is not None
    own = residuals(rows.whole)

    def noise(draw: Draw) -> Floats:
        drawn = residuals(draw)
        return np.stack([np.abs(drawn - own).sum(axis=1), drawn.sum(axis=1)], axis=1)

    return noise


def _calibration(value: float, draws: Floats) -> tuple[float, float]:
    """Noise only ever adds to a sum of absolute values, so all of it is taken off the low end."""
    return value - np.quantile(draws[:, 0], 0.975), value + Z * draws[:, 1].std()

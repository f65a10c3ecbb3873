"""Textbook intervals, which ours are measured against. They share only the resamples with ours."""

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from honesteval.stats.resampling import (
    are_independent_and_equal,
    bootstrap_counts,
    by_stratum,
    dealt,
    evaluated,
)

METHODS = ("Clopper-Pearson", "percentile", "BCa", "bootstrap-t")
LEVELS = np.array([0.025, 0.975])


def interval_score(ends, truth):
    """Gneiting and Raftery 2007: the width, plus 40 times any distance from the truth."""
    low, high = ends
    return float(high - low + 2 / 0.05 * (max(low - truth, 0) + max(truth - high, 0)))


def yardsticks(rows, metrics, values, seed):
    """For each metric, the ends by each method."""
    buckets = dealt(rows, seed)
    counts, statistics = bootstrap_counts(buckets, seed), [metric.reduce for metric in metrics]
    resampled = evaluated(buckets, statistics, counts)
    left_out = evaluated(buckets, statistics, 1 - np.eye(buckets.count))
    found = {}
    for metric, draws, without in zip(metrics, resampled, left_out, strict=True):
        value, finite = values[metric.key], np.isfinite(draws)
        strata = by_stratum(buckets, np.where(np.isfinite(without), without, value))
        influence = np.concatenate([own.mean() - own for own in strata])
        ends = {
            "percentile": np.quantile(draws[finite], LEVELS),
            "BCa": bca(value, draws[finite], influence),
            "bootstrap-t": bootstrap_t(value, draws[finite], influence, counts[finite]),
        }
        if metric.successes and are_independent_and_equal(rows):
            hits = round(value * rows.n)
            shapes = [hits, hits + 1], [rows.n - hits + 1, rows.n - hits]
            exact = stats.beta.ppf(LEVELS, *shapes)
            ends["Clopper-Pearson"] = np.where(np.isnan(exact), [0, 1], exact)
        found[metric.key] = {
            name: np.clip(own, *metric.bounds).tolist() for name, own in ends.items()
        }
    return found


def bca(value, draws, influence):
    below = np.mean(draws < value) + np.mean(draws == value) / 2
    bias = ndtri(np.clip(below, 1 / len(draws), 1 - 1 / len(draws)))
    acceleration = np.nan_to_num((influence**3).sum() / (6 * (influence**2).sum() ** 1.5))
    z = bias + ndtri(LEVELS)
    return np.quantile(draws, ndtr(bias + z / (1 - acceleration * z)))


def bootstrap_t(value, draws, influence, counts):
    """A resample's standard error is that of the influences it drew, which is exact for a mean."""
    error = np.linalg.norm(influence)
    errors = np.sqrt(counts @ influence**2 - (counts @ influence) ** 2 / len(influence))
    usable = errors > 1e-6 * error
    if not error or not usable.any():
        return np.array([value, value])
    return value - error * np.quantile((draws - value)[usable] / errors[usable], LEVELS[::-1])

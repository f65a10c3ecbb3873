"""Which buckets of units each resample draws. That depends only on the seed, ids and groups."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from honesteval._utils.progress import Advance, unshown
from honesteval.core.arrays import Array, Floats, count_cells, ratio
from honesteval.core.buckets import BucketDraw, Buckets
from honesteval.core.errors import InputError
from honesteval.core.weights import BLOCK, MIN_CLUSTERS, SAMPLE_WEIGHT, Draw, Rows, units_of

RESAMPLES = 1000
BUCKETS = 512  # in each stratum
# Resamples; bounds what is a resample times a class, or times a bin. Not a power of two, whose
# strides collide in the cache.
_MOST_IN_BLOCK = 104
_COUNTS_IN_BLOCK = 1 << 20  # for metrics that read each unit's count

Statistic = Callable[[Draw], Floats]


class Clusters(NamedTuple):
    """What varies independently: groups if there are any, else units. Numbered by stratum."""

    of_unit: Array
    in_stratum: list[int]


def clusters(rows: Rows) -> Clusters:
    if "strata" not in rows and "groups" not in rows:
        return Clusters(np.arange(rows.n), [rows.n])
    strata = rows.get("strata", np.zeros(rows.n, dtype=bool))
    of_unit = np.empty(rows.n, dtype=np.int64)
    in_stratum: list[int] = []
    for stratum in np.unique(strata):
        members = strata == stratum
        numbers = np.arange(members.sum())
        if "groups" in rows:
            numbers = np.unique(rows["groups"][members], return_inverse=True)[1]
        of_unit[members] = numbers + sum(in_stratum)
        in_stratum.append(int(numbers.max()) + 1)
    return Clusters(of_unit, in_stratum)


def clusters_by_class(rows: Rows, units: Array, labels: Array | int = 0) -> Array:
    """For each class that occurs, in how many clusters with any weight.

    `units` and `labels` have an entry for each instance: its row, and its class.
    """
    pairs = labels * rows.n + rows.once(clusters).of_unit[units]
    if rows.sample_weights is not None:
        pairs = pairs[rows.sample_weights[units] > 0]
    distinct, _ = count_cells(pairs, int(pairs.max(initial=0)) + 1)
    return np.unique(distinct // rows.n, return_counts=True)[1]


def cluster_weights(rows: Rows) -> list[Floats]:
    """For each stratum, how much each of its clusters weighs."""
    of_unit, in_stratum = rows.once(clusters)
    weights = np.bincount(of_unit, rows.sample_weights).astype(np.float64)
    return np.split(weights, np.cumsum(in_stratum)[:-1])


def effective_size(weights: Floats) -> float:
    """How many units of equal weight would be as informative (Kish 1965)."""
    largest = weights.max(initial=0)
    relative = weights / largest if largest else weights  # so that no square overflows
    return float(ratio(relative.sum() ** 2, relative @ relative, empty=0))


def effective_clusters(rows: Rows) -> float:
    """What the smallest stratum's clusters are worth, were they of equal weight."""
    return min(map(effective_size, rows.once(cluster_weights)))


def too_few(rows: Rows) -> str | None:
    """Why no spread can be estimated from these rows."""
    drawn = min(int(np.count_nonzero(weights)) for weights in rows.once(cluster_weights))
    units = units_of(rows)
    if drawn < MIN_CLUSTERS:
        return f"there are {drawn} {units} to resample, and {MIN_CLUSTERS} are needed"
    worth = rows.once(effective_clusters)
    if rows.sample_weights is not None and worth < MIN_CLUSTERS:
        return (
            f"under their weights the {units} are worth {int(worth)}, and {MIN_CLUSTERS} are needed"
        )
    return None


def are_independent_and_equal(rows: Rows) -> bool:
    """Only then do the exact methods for shares hold, and DeLong's."""
    return "groups" not in rows and rows.sample_weights is None


def resampled_as(a: Rows, b: Rows) -> Rows:
    """The columns that decide the resamples of both runs. Groups that either has hold for both."""
    both = {**b, **a}
    keys = ("ids", "groups", "strata", SAMPLE_WEIGHT, BLOCK)
    return Rows({key: both[key] for key in keys if key in both})


def dealt(rows: Rows, seed: int) -> Buckets:
    """Each stratum's clusters, shuffled and dealt out like cards. A few keep a bucket each."""
    cluster_of_unit, sizes = rows.once(clusters)
    bits = np.random.PCG64(seed).jumped()
    bucket_of_cluster: list[Array] = []
    in_stratum: list[int] = []
    for size in sizes:
        places = np.arange(size) if size <= BUCKETS else np.argsort(bits.random_raw(size))
        bucket_of_cluster.append(places % BUCKETS + sum(in_stratum))
        in_stratum.append(min(size, BUCKETS))
    return Buckets(rows, np.concatenate(bucket_of_cluster)[cluster_of_unit], in_stratum)


def by_stratum(buckets: Buckets, values: Floats) -> list[Floats]:
    """Splits the last axis, which has an entry a bucket."""
    return np.split(values, np.cumsum(buckets.in_stratum)[:-1], axis=-1)


def degrees_of_freedom(buckets: Buckets) -> float:
    return max(min(map(effective_size, by_stratum(buckets, buckets.weights))) - 1, 1.0)


def bootstrap_counts(buckets: Buckets, seed: int) -> Floats:
    """How often each resample draws each bucket. A stratum is resampled on its own."""
    return _counts(tuple(buckets.in_stratum), seed)


@lru_cache(maxsize=2)
def _counts(sizes: tuple[int, ...], seed: int) -> Floats:
    total = sum(sizes)
    # NumPy keeps a generator's raw bits the same across versions, but not its distributions.
    words = np.random.PCG64(seed).random_raw((RESAMPLES, (total + 1) // 2)).view("<u4")[:, :total]
    drawn = (words * np.repeat(sizes, sizes).astype(np.int64)) >> 32
    drawn += np.repeat(np.cumsum(sizes) - sizes, sizes) + total * np.arange(RESAMPLES)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=RESAMPLES * total).astype(np.float64)
    counts.flags.writeable = False
    return counts.reshape(RESAMPLES, total)


def evaluated(
    buckets: Buckets,
    statistics: Sequence[Statistic],
    counts: Floats,
    advance: Advance = unshown,
) -> list[Floats]:
    """Each statistic under each row of `counts`, block by block."""
    blocks: list[list[Floats]] = [[] for _ in statistics]
    small = min(max(1, _COUNTS_IN_BLOCK // buckets.rows.n), _MOST_IN_BLOCK)
    done = 0
    while statistics and done < len(counts):
        # The first block shows whether these statistics can take large ones.
        step = small if done == 0 or buckets.read_by_unit else _MOST_IN_BLOCK
        draw = BucketDraw(buckets, counts[done : done + step])
        for values, statistic in zip(blocks, statistics, strict=True):
            values.append(statistic(draw))
            if len(values[-1]) != len(draw.drawn):
                raise InputError(
                    f"a metric gave {len(values[-1])} values for {len(draw.drawn)} resamples.\n"
                    "Read its rows through draw.mean, draw.total or draw.weights."
                )
        done += step
        advance(len(draw.drawn) / len(counts))
    return [np.concatenate(values) for values in blocks]

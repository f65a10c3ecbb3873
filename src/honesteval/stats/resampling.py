"""How often each bootstrap resample draws each unit. That depends on the seed, ids and groups."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.errors import InputError
from honesteval.core.weights import SAMPLE_WEIGHT, Draw, Rows

RESAMPLES = 1000
_BLOCK = 1 << 20  # counts held at once
_MOST_IN_BLOCK = 250  # bounds what is a resample times a class, or times a bin


class Clusters(NamedTuple):
    """What is drawn: groups if there are any, else units. They are numbered stratum by stratum."""

    of_unit: Array
    in_stratum: list[int]


def clusters(rows: Rows) -> Clusters:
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


def degrees_of_freedom(rows: Rows) -> float:
    """One less than what the smallest stratum's clusters are worth, were they of equal weight."""
    return max(min(map(effective_size, rows.once(cluster_weights))) - 1, 1.0)


def cluster_weights(rows: Rows) -> list[Floats]:
    """For each stratum, how much each of its clusters weighs."""
    of_unit, in_stratum = rows.once(clusters)
    weights = np.bincount(of_unit, rows.sample_weights).astype(np.float64)
    return np.split(weights, np.cumsum(in_stratum)[:-1])


def effective_size(weights: Floats) -> float:
    """How many units of equal weight would be as informative (Kish 1965)."""
    return float(ratio(weights.sum() ** 2, weights @ weights, empty=0))


def count_blocks(rows: Rows, seed: int, resamples: int = RESAMPLES) -> Iterator[Floats]:
    """Blocks of (resamples, units), laid out unit by unit, as `Tally` reads them fastest."""
    of_unit, sizes = rows.once(clusters)
    total = sum(sizes)
    span = np.repeat(sizes, sizes).astype(np.int64)
    first = np.repeat(np.cumsum(sizes) - sizes, sizes)
    # NumPy keeps a generator's raw bits the same across versions, but not its distributions.
    bits = np.random.PCG64(seed)
    step = min(max(1, _BLOCK // rows.n), _MOST_IN_BLOCK)
    for done in range(0, resamples, step):
        block = min(step, resamples - done)
        words = bits.random_raw((block, (total + 1) // 2)).view("<u4")[:, :total]
        drawn = words * span
        drawn >>= 32
        if len(sizes) > 1:
            drawn += first
        counts = np.empty((block, total), dtype=np.int32)
        for resample in range(block):
            counts[resample] = np.bincount(drawn[resample], minlength=total)
        by_cluster = np.ascontiguousarray(counts.T, dtype=np.float64)
        yield (by_cluster[of_unit] if "groups" in rows or len(sizes) > 1 else by_cluster).T


def resample(rows: Rows, statistics: Sequence[Callable[[Draw], Floats]], seed: int) -> list[Floats]:
    """Each statistic on every resample. Rows with the same ids get the same counts."""
    blocks: list[list[Floats]] = [[] for _ in statistics]
    for counts in count_blocks(rows, seed) if statistics else ():
        draw = Draw(rows, counts)
        for values, statistic in zip(blocks, statistics, strict=True):
            values.append(statistic(draw))
            if len(values[-1]) != len(counts):
                raise InputError(
                    f"a metric gave {len(values[-1])} values for {len(counts)} resamples.\n"
                    "Read its rows through draw.weights, draw.mean or draw.total."
                )
    return [np.concatenate(values) for values in blocks]


def resampled_as(a: Rows, b: Rows) -> Rows:
    """The columns that decide the resamples of both runs. Groups that either has hold for both."""
    both = {**b, **a}
    keys = ("ids", "groups", "strata", SAMPLE_WEIGHT)
    return Rows({key: both[key] for key in keys if key in both})


def are_independent_and_equal(rows: Rows) -> bool:
    """Only then do the exact methods for shares hold."""
    return "groups" not in rows and rows.sample_weights is None

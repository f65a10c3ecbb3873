"""Bootstrap weights. They depend on the seed, the ids and the groups, and on nothing else."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.weights import Draw, Rows

RESAMPLES = 1000
_BLOCK = 1 << 20  # weights held at once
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
    """One less than what the smallest stratum's clusters are worth, were they of equal size."""
    of_unit, in_stratum = rows.once(clusters)
    strata = np.split(np.bincount(of_unit).astype(np.float64), np.cumsum(in_stratum)[:-1])
    return float(max(min(sizes.sum() ** 2 / (sizes @ sizes) for sizes in strata) - 1, 1))


def weight_blocks(rows: Rows, seed: int, resamples: int = RESAMPLES) -> Iterator[Floats]:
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
        weights = np.ascontiguousarray(counts.T, dtype=np.float64)
        yield (weights[of_unit] if "groups" in rows or len(sizes) > 1 else weights).T


def resample(rows: Rows, statistics: Sequence[Callable[[Draw], Floats]], seed: int) -> list[Floats]:
    """Each statistic on every resample. Rows with the same ids get the same weights."""
    blocks: list[list[Floats]] = [[] for _ in statistics]
    for weights in weight_blocks(rows, seed) if statistics else ():
        draw = Draw(rows, weights)
        for values, statistic in zip(blocks, statistics, strict=True):
            values.append(statistic(draw))
    return [np.concatenate(values) for values in blocks]

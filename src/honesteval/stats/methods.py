"""Intervals for a method's mean over its runs, and for the difference between two such means.

Two things vary: the training, as the runs' spread shows, and the test set, which all runs share.
Run benchmarks/methods.py after any change.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from honesteval.core.arrays import ratio
from honesteval.core.form import Optimism
from honesteval.stats import bootstrap, cautions
from honesteval.stats.bootstrap import Moves, Noise, Resampled
from honesteval.stats.estimate import TAIL, Estimate, student, student_quantile
from honesteval.stats.intervals import NO_SPREAD, caution_of, resampled_interval
from honesteval.stats.paired import resampled_difference
from honesteval.stats.resampling import degrees_of_freedom

# For each of a method's runs, the metrics whose mean is its value. Most often that is one.
Runs = Sequence[Sequence[Resampled]]


def method_interval(runs: Runs, seed: int) -> Estimate | str:
    parts = _parts(runs)
    mean = _mean(parts)
    if _are_alike(parts):
        of_test_set = resampled_interval(mean, seed)
    else:
        of_test_set = _plain(mean.value, mean.moves, parts)
    if isinstance(of_test_set, str):
        return of_test_set
    lows, highs = zip(*(part.metric.bounds for part in parts), strict=True)
    return _with_training(of_test_set, [runs]).within((min(lows), max(highs)))


def method_difference(a: Runs, b: Runs, seed: int) -> Estimate | str:
    """b's mean less a's."""
    parts = _parts([*a, *b])
    before, after = _mean(_parts(a)), _mean(_parts(b))
    if _are_alike(parts):
        of_test_set = resampled_difference(before, after, before.buckets, seed)
    else:
        of_test_set = _plain(after.value - before.value, after.moves - before.moves, parts)
    if isinstance(of_test_set, str):
        return of_test_set
    return _with_training(of_test_set, [a, b])


def _parts(runs: Runs) -> list[Resampled]:
    return [part for run in runs for part in run]


def _are_alike(parts: Sequence[Resampled]) -> bool:
    """Whether they are one kind of metric on one set of units, as on its corrupted copies."""
    first = parts[0]
    return all(
        part.metric.bounds == first.metric.bounds
        and part.metric.form.is_opaque == first.metric.form.is_opaque
        and np.array_equal(part.buckets.of_unit, first.buckets.of_unit)
        for part in parts[1:]
    )


def _mean(parts: Sequence[Resampled]) -> Resampled:
    """In each resample, the mean moves by the mean of their moves."""
    moves = [part.moves for part in parts]
    left_out = [own.left_out for own in moves if own.left_out is not None]
    noises = [own.noise for own in moves if own.noise is not None]
    optimisms = [own.optimism for own in moves if own.optimism is not None]
    mean = Moves(
        resampled=np.mean([own.resampled for own in moves], axis=0),
        left_out=np.mean(left_out, axis=0) if left_out and _are_alike(parts) else None,
        noise=Noise(*np.mean(noises, axis=0)) if len(noises) == len(moves) else None,
        optimism=Optimism(*np.mean(optimisms, axis=0)) if len(optimisms) == len(moves) else None,
    )
    return parts[0]._replace(value=float(np.mean([part.value for part in parts])), moves=mean)


def _freedom(parts: Sequence[Resampled]) -> float:
    return min(degrees_of_freedom(part.buckets) for part in parts)


def _plain(value: float, moves: Moves, parts: Sequence[Resampled]) -> Estimate | str:
    """For a mean over unlike sets or metrics, which no one metric's method suits."""
    if reason := bootstrap.why_undefined(moves):
        return reason
    if moves.error == 0:
        return NO_SPREAD
    bias = moves.bias
    if moves.noise:
        bias = moves.noise.most_bias
    elif moves.optimism:
        bias = moves.optimism.most
    ends = bootstrap.allowing_for_bias(student(value, moves.error, _freedom(parts)), bias)
    return Estimate(value, ends, "Student's t with a bootstrap variance (Efron 1979)")


def _with_training(of_test_set: Estimate, methods: Sequence[Runs]) -> Estimate:
    """Adds s²/k of each method's k runs to the test set's variance."""
    parts = [part for runs in methods for part in _parts(runs)]
    doubts = (cautions.unequal_groups(part.buckets.rows) or caution_of(part) for part in parts)
    of_test_set = replace(
        of_test_set, caution=of_test_set.caution or next(filter(None, doubts), None)
    )
    repeats = [[np.mean([part.value for part in run]) for run in runs] for runs in methods]
    terms = [(np.var(own, ddof=1) / len(own), len(own) - 1) for own in repeats if len(own) > 1]
    if not terms:
        return of_test_set
    value, test_freedom = of_test_set.value, _freedom(parts)
    training_error = np.sqrt(sum(variance for variance, _ in terms))
    low, high = of_test_set.ci
    test_error = (high - low) / 2 / student_quantile(test_freedom, TAIL)
    freedom = _satterthwaite([*terms, (test_error**2, test_freedom)])

    def ends(tail: float) -> tuple[float, float]:
        # Each side keeps its own reach, since a test set's interval is seldom symmetric.
        quantile = student_quantile(freedom, tail)
        stretch = ratio(quantile, student_quantile(test_freedom, tail), empty=1)
        low, high = of_test_set.ends(tail)
        down, up = (
            np.hypot(quantile * training_error, stretch * reach)
            for reach in (value - low, high - value)
        )
        return float(value - down), float(value + up)

    method = (
        "Student's t over the runs and the test set, with the degrees of freedom of Welch (1947) "
        f"and Satterthwaite (1946); the test set's part by {of_test_set.method}"
    )
    return Estimate(value, ends, method, of_test_set.caution)


def _satterthwaite(terms: Sequence[tuple[float, float]]) -> float:
    """The degrees of freedom of a sum of variances, each given with its own."""
    variances, freedoms = np.array(terms).T
    shares = ratio(variances, variances.sum(), empty=0)
    return float(ratio(1, (shares**2 / freedoms).sum(), empty=np.inf))

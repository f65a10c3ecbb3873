"""Calibration errors. Each is a sum of absolute residuals, correct less confidence, over terms.

They read cells: samples, or for dense tasks the bins of a fine histogram of confidence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import lgamma
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.metric import FRACTION, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows, Tally
from honesteval.metrics.ranking import tie_groups

_GRID = 1024  # intervals of [0, 1] on which the smooth error is integrated


class Bins(NamedTuple):
    """Sums over each equal-width bin of confidence, as (resamples, bins)."""

    units: Floats
    correct: Floats
    confidence: Floats


def bin_of(confidence: Array, n_bins: int) -> Array:
    """Bins are (low, high]; 0 joins the first, and 1 or a rounded 1.00001 the last."""
    return np.searchsorted(np.arange(1, n_bins) / n_bins, confidence, side="left")


def calibration_error(key: str, text: str, residuals: Callable[[Draw], Floats]) -> Metric:
    def reduce(draw: Draw) -> Floats:
        return np.abs(draw.once(residuals)).sum(axis=1)

    definition = Definition(text, "fraction", False)
    return Metric(key, definition, reduce, FRACTION, residuals=lambda draw: draw.once(residuals))


def binned_errors(bins: Callable[[Draw], Bins], n_bins: int) -> list[Metric]:
    """`cal/ECE` and `cal/MCE`."""

    def residuals(draw: Draw) -> Floats:
        units, correct, confidence = draw.once(bins)
        return ratio(correct - confidence, units.sum(axis=1, keepdims=True))

    def gaps(draw: Draw) -> Floats:
        units, correct, confidence = draw.once(bins)
        return ratio(np.abs(correct - confidence), units, empty=-1)

    gap = f"abs(accuracy - confidence) over {n_bins} equal-width bins (low, high] of confidence"
    ece = calibration_error("cal/ECE", f"Count-weighted mean of {gap}.", residuals)
    mce = Metric(
        "cal/MCE",
        Definition(f"Largest {gap}; n is that bin's count.", "fraction", False),
        lambda draw: np.where((worst := gaps(draw).max(axis=1)) < 0, np.nan, worst),
        count=lambda rows: int(rows.unweighted.once(bins).units[0, gaps(rows.observed).argmax()]),
        no_interval=lambda rows: "the worst bin may hold one sample, so no interval of it holds",
    )
    return [replace(ece, noise_floor=lambda rows: noise_floor(rows.observed.once(bins))), mce]


def noise_floor(bins: Bins) -> float:
    """The expected ECE if each bin's hits were binomial at its confidence (de Moivre's formula)."""
    total = 0.0
    for n, expected in zip(bins.units[0], bins.confidence[0], strict=True):
        if 0 < expected < n:
            p, k = expected / n, int(expected) + 1
            ways = lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
            total += 2 * k * np.exp(ways + k * np.log(p) + (n - k + 1) * np.log1p(-p))
    return float(total / bins.units.sum())


@dataclass(frozen=True)
class Cells:
    """The finest pieces of a set, each of one confidence."""

    level: Array  # 0 for the least confident; tied cells share a level
    units: Array
    confidence: Array
    # A cell's summed residual is `residual` times its weight, which `add_up` gives to a tally.
    residual: Array | float
    add_up: Callable[[Tally, Draw], Floats]
    size: Callable[[Draw], Floats]


def binless_errors(cells: Callable[[Rows], Cells], n_bins: int) -> list[Metric]:
    """`cal/aECE` and `cal/SmECE`. Resamples keep the cuts and the bandwidth of the whole set."""

    def smooth(draw: Draw) -> Floats:
        return _smoothed(draw.once(_spectrum, cells), draw.rows.once(_bandwidth, cells))

    text = f"As cal/ECE, over {n_bins} bins of equal count; tied samples share their accuracy."
    return [
        equal_count_error("cal/aECE", text, cells, n_bins),
        calibration_error(
            "cal/SmECE",
            "Smooth ECE (Błasiok and Nakkiran): residuals under a Gaussian kernel reflected at "
            "0 and 1, at the bandwidth that equals the result.",
            smooth,
        ),
    ]


def equal_count_error(key: str, text: str, cells: Callable[[Rows], Cells], n_bins: int) -> Metric:
    def residuals(draw: Draw) -> Floats:
        these = draw.rows.once(cells)
        to_pieces, to_bins = draw.rows.once(_equal_counts, cells, n_bins)
        return ratio(these.add_up(to_pieces, draw) @ to_bins, these.size(draw)[:, None])

    return replace(calibration_error(key, text, residuals), weighted=False)


def _equal_counts(rows: Rows, cells: Callable[[Rows], Cells], n_bins: int) -> tuple[Tally, Floats]:
    """Merges cells into pieces, and gives each piece's share in each bin."""
    these = rows.once(cells)
    ends = np.bincount(these.level, these.units).cumsum()
    starts = np.append(0, ends[:-1])
    size, larger = divmod(int(ends[-1]), n_bins)
    cuts = np.arange(n_bins + 1) * size + np.minimum(np.arange(n_bins + 1), larger)
    # A tie that straddles a cut is a piece of its own, shared between the bins that it spans.
    first_bin, last_bin = np.searchsorted(cuts, starts, "right"), np.searchsorted(cuts, ends)
    opens = np.append(True, (np.diff(first_bin) != 0) | (np.diff(last_bin) != 0))
    low = starts[opens][:, None]
    high = np.append(low[1:], ends[-1])[:, None]
    overlap = np.clip(cuts[1:], low, high) - np.clip(cuts[:-1], low, high)
    to_pieces = Tally((opens.cumsum() - 1)[these.level], len(low), these.residual)
    return to_pieces, ratio(overlap, high - low, empty=0)


def _grid_tally(rows: Rows, cells: Callable[[Rows], Cells]) -> Tally:
    """Splits each cell between its two nearest grid points, which keeps its centre of mass."""
    these = rows.once(cells)
    position = np.clip(these.confidence, 0, 1) * _GRID
    left = np.minimum(position.astype(np.int64), _GRID - 1)
    right_share = (position - left) * these.residual
    shares = np.stack([these.residual - right_share, right_share], axis=1)
    return Tally(np.stack([left, left + 1], axis=1), _GRID + 1, shares)


def _spectrum(draw: Draw, cells: Callable[[Rows], Cells]) -> Floats:
    these = draw.rows.once(cells)
    mass = ratio(these.add_up(draw.rows.once(_grid_tally, cells), draw), these.size(draw)[:, None])
    return 2 * np.fft.rfft(mass, 2 * _GRID).real  # the real part adds the mirror image


def _smoothed(spectrum: Floats, bandwidth: float) -> Floats:
    damping = np.exp(-0.5 * (np.pi * bandwidth * np.arange(_GRID + 1)) ** 2)
    mass = np.fft.irfft(spectrum * damping)[:, : _GRID + 1]
    mass[:, [0, -1]] /= 2  # the trapezoid rule
    return mass


def _bandwidth(rows: Rows, cells: Callable[[Rows], Cells]) -> float:
    spectrum = rows.observed.once(_spectrum, cells)
    low, high = 0.0, 1.0
    for _ in range(30):  # the error falls as the bandwidth grows, so they cross once
        middle = (low + high) / 2
        above = np.abs(_smoothed(spectrum, middle)).sum() > middle
        low, high = (middle, high) if above else (low, middle)
    return high


def sample_bins(draw: Draw, n_bins: int) -> Bins:
    """From rows with a `confidence`, and an `error` of the class that it belongs to."""
    return Bins(*(tally(draw) for tally in draw.rows.once(_bin_tallies, n_bins)))


def _bin_tallies(rows: Rows, n_bins: int) -> list[Tally]:
    bins = bin_of(rows["confidence"], n_bins)
    return [Tally(bins, n_bins, values) for values in (1.0, ~rows["error"], rows["confidence"])]


def sample_cells(rows: Rows) -> Cells:
    return unit_cells(rows.once(tie_groups, "certainty"), rows["confidence"], ~rows["error"])


def unit_cells(above: Array, confidence: Array, came_true: Array) -> Cells:
    """A cell for each unit. `above` is how many distinct confidences lie above its own."""
    return Cells(
        above.max() - above,
        np.ones(len(above)),
        confidence,
        came_true - confidence,
        lambda tally, draw: tally(draw),
        lambda draw: draw.size,
    )


def classwise_error(n_bins: int) -> Metric:
    """From rows that hold every class's probability, as `probs`."""

    def tally(rows: Rows) -> Tally:
        probs, classes = rows["probs"], np.arange(rows["probs"].shape[1])
        residual = ((rows["targets"][:, None] == classes) - probs) / len(classes)
        return Tally(classes * n_bins + bin_of(probs, n_bins), len(classes) * n_bins, residual)

    def floor(rows: Rows) -> float:
        probs = rows["probs"]
        cells = (np.arange(probs.shape[1]) * n_bins + bin_of(probs, n_bins)).ravel()
        units, expected = np.array([[np.bincount(cells)], [np.bincount(cells, probs.ravel())]])
        return noise_floor(Bins(units, expected, expected))

    metric = calibration_error(
        "cal/ClasswiseECE",
        f"Mean over all classes of the ECE of that class's probability, in {n_bins} bins.",
        lambda draw: draw.rows.once(tally)(draw) / draw.size[:, None],
    )
    definition = replace(metric.definition, averaging="macro")
    return replace(metric, definition=definition, noise_floor=floor)


def isotonic_knots(x: Array, y: Array) -> tuple[Floats, Floats]:
    """The rising curve nearest to `y`, as points for `np.interp`; tied `x` share their mean."""
    from scipy.optimize import isotonic_regression

    levels, index, counts = np.unique(x, return_inverse=True, return_counts=True)
    fit = isotonic_regression(np.bincount(index, y) / counts, weights=counts)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return levels[ends], fit.x[ends]

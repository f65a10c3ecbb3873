"""Whether the positive class's probability can be read as a risk.

The rows have `positive`, its probability `risk`, and `positive_score`, which orders the samples as
`risk` does and does not saturate.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.buckets import BucketDraw
from honesteval.core.form import Form
from honesteval.core.metric import Metric
from honesteval.core.score import Definition
from honesteval.core.weights import MIN_CLUSTERS, Draw, Rows, Tally
from honesteval.metrics import calibration, roc
from honesteval.metrics.probability import sigmoid
from honesteval.metrics.ranking import tie_groups

_MARGIN = 1e-6  # how near a probability may come to 0 or 1 in the regressions
_GRID = 64  # points of the logit, on which resamples are fitted
_MOST_STEPS, _MOST_HALVINGS, _SETTLED = 100, 40, 1e-8


class _Outcomes(NamedTuple):
    """The weight of the negatives and of the positives at each logit, as (resamples, logits)."""

    logits: Floats
    negatives: Floats
    positives: Floats


def risk_calibration(n_bins: int, positive: int) -> list[Metric]:
    """`cal/Slope`, `cal/Intercept` and `cal/PositiveECE`."""
    of_p = f"p is the probability of class {positive}, held within 1e-6 of 0 and 1."
    slope = (
        "Coefficient of logit p in an unpenalised logistic regression of the label, with an "
        f"intercept; 1 is ideal, and less means that p is too extreme. {of_p}"
    )
    intercept = (
        "Intercept of a logistic regression of the label with logit p as an offset; 0 is ideal, "
        f"and less means that p is too high. {of_p}"
    )
    error = calibration.equal_count_error(
        "cal/PositiveECE",
        f"Mean of abs(share of class {positive} - its probability) over {n_bins} bins of equal "
        "count; tied samples share their labels.",
        _cells,
        n_bins,
    )
    return [
        _regression("cal/Slope", Definition(slope, "score", None, "binary"), with_slope=True),
        _regression("cal/Intercept", Definition(intercept, "nats", None, "binary"), False),
        replace(error, form=Form(rests_on=_rarer_class, yields_key=True)),
    ]


def _cells(rows: Rows) -> calibration.Cells:
    above = rows.once(tie_groups, "positive_score")
    return calibration.unit_cells(above, rows["risk"], rows["positive"])


def _rarer_class(rows: Rows) -> int:
    positives = int(rows["positive"].sum())
    return min(positives, rows.n - positives)


def _regression(key: str, definition: Definition, with_slope: bool) -> Metric:
    def reduce(draw: Draw) -> Floats:
        near = draw.rows.once(_rough_fit, with_slope)
        outcomes = draw.once(_on_grid if isinstance(draw, BucketDraw) else _exact)
        return _fit(outcomes, with_slope, near)[:, int(with_slope)]

    def why(rows: Rows) -> str:
        outcomes = _exact(rows.observed)
        if not (outcomes.positives.any() and outcomes.negatives.any()):
            return roc.ONE_SIDE
        if np.ptp(outcomes.logits) == 0:
            return "every sample has the same probability"
        return "the probabilities separate the classes, so the regression has no best fit"

    def caution(rows: Rows) -> str | None:
        count = _rarer_class(rows)
        return f"the value rests on only {count} of the samples" if count < MIN_CLUSTERS else None

    form = Form(caution=caution, yields_key=True)
    return Metric(key, definition, reduce, why=why, form=form)


def _logits(rows: Rows) -> Floats:
    risk = rows["risk"].clip(_MARGIN, 1 - _MARGIN)
    return np.log(risk) - np.log1p(-risk)


def _exact(draw: Draw) -> _Outcomes:
    positive = draw.rows["positive"]
    return _Outcomes(draw.rows.once(_logits), draw.weights * ~positive, draw.weights * positive)


def _grid(rows: Rows) -> tuple[Floats, Tally]:
    """Each sample is split between its two nearest points, which keeps the sum of the logits."""
    logits = rows.once(_logits)
    points = np.linspace(logits.min(), logits.max(), _GRID)
    position = ratio(logits - points[0], points[1] - points[0], empty=0).clip(0, _GRID - 1)
    left = np.minimum(position.astype(np.int64), _GRID - 2)
    cells = np.stack([left, left + 1], axis=1) + _GRID * rows["positive"][:, None]
    shares = np.stack([1 - (position - left), position - left], axis=1)
    return points, Tally(cells, 2 * _GRID, shares)


def _on_grid(draw: Draw) -> _Outcomes:
    points, tally = draw.rows.once(_grid)
    return _Outcomes(points, *np.split(tally(draw), 2, axis=1))


def _rough_fit(rows: Rows, with_slope: bool) -> Floats:
    """On the grid, from where the exact fit and those of the resamples need only a few steps."""
    start = np.array([0.0, 0.0 if with_slope else 1.0])
    found = _fit(_on_grid(rows.observed), with_slope, start)[0]
    return found if np.isfinite(found).all() else start


def _has_best_fit(outcomes: _Outcomes, with_slope: bool) -> Array:
    def extent(weights: Floats) -> tuple[Floats, Floats]:
        logits, present = np.broadcast_to(outcomes.logits, weights.shape), weights > 0
        low = logits.min(axis=1, where=present, initial=np.inf)
        return low, logits.max(axis=1, where=present, initial=-np.inf)

    (low, high), (other_low, other_high) = extent(outcomes.positives), extent(outcomes.negatives)
    overlap = (low < other_high) & (other_low < high)
    is_constant = (low == high) & (other_low == other_high) & (low == other_low)
    return overlap if with_slope else overlap | is_constant


def _fit(outcomes: _Outcomes, with_slope: bool, start: Floats) -> Floats:
    """Each resample's intercept and slope, by Newton's method; NaN where there is none."""
    fits = np.full((len(outcomes.positives), 2), np.nan)
    usable = _has_best_fit(outcomes, with_slope)
    design = np.stack([np.ones_like(outcomes.logits), outcomes.logits])
    positives = outcomes.positives[usable]
    totals = positives + outcomes.negatives[usable]

    def loss(fit: Floats) -> Floats:
        predicted = fit @ design
        return np.vecdot(totals, np.logaddexp(0, predicted)) - np.vecdot(positives, predicted)

    fit = np.tile(start, (len(totals), 1))
    free = design if with_slope else design[:1]
    for _ in range(_MOST_STEPS if usable.any() else 0):
        p = sigmoid(fit @ design)
        gradient = (positives - totals * p) @ free.T
        curvature = np.einsum("rn,in,jn->rij", totals * p * (1 - p), free, free, optimize=True)
        step = np.zeros_like(fit)
        step[:, : len(free)] = (np.linalg.pinv(curvature) @ gradient[..., None])[..., 0]
        # A step that moves no prediction by more than 1 cannot raise the loss.
        if np.abs(step @ design[:, [design[1].argmin(), design[1].argmax()]]).max() > 1:
            before = loss(fit)
            for _ in range(_MOST_HALVINGS):
                if not (worse := loss(fit + step) > before * (1 + 1e-12)).any():
                    break
                step[worse] /= 2
        fit += step
        if (np.abs(step) <= _SETTLED * (1 + np.abs(fit))).all():
            break
    fits[usable] = fit
    return fits

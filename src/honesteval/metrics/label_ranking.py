"""Ranking by many scores at once: a column for each label, or for each class against the rest."""

from collections.abc import Callable

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.buckets import BucketDraw
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import MIN_CLUSTERS, Draw, Rows, Tally
from honesteval.metrics import roc
from honesteval.metrics.ranking import Cumulative, Ranked, quantile_ranks

UNKNOWN = -1
# The scores, and the targets as 1, 0 or UNKNOWN, each of shape (samples, labels).
Columns = Callable[[Rows], tuple[Array, Array]]
# Resamples tell so many of the positives' scores apart, in one column and in all together.
_CUTS, _POOLED_CUTS = 64, 512


def _cells(scores: Array, targets: Array, most_cuts: int | None) -> Tally:
    """From the top down: the scores above a positive's, those that equal it, and so on."""
    order = np.argsort(scores, axis=None)
    in_order = scores.ravel()[order]
    cuts = in_order[targets.ravel()[order] == 1]
    if most_cuts is not None:
        cuts = cuts[quantile_ranks(len(cuts), most_cuts)]
    cuts = np.unique(cuts)
    ends = np.stack([np.searchsorted(in_order, cuts, side) for side in ("left", "right")], axis=1)
    sizes = np.diff(ends.ravel(), prepend=0, append=len(order))
    cells = np.empty(len(order), dtype=np.int32)
    cells[order] = np.repeat(np.arange(len(sizes), dtype=np.int32)[::-1], sizes)
    cells = cells.reshape(scores.shape) + np.int32(len(sizes)) * (targets == 1)
    return Tally(cells, 2 * len(sizes), targets != UNKNOWN)


def _ranks(tally: Tally, draw: Draw) -> Cumulative:
    negatives, positives = np.split(tally(draw), 2, axis=1)
    return Cumulative.of(Ranked(negatives + positives, positives))


def _by_label(rows: Rows, columns: Columns) -> tuple[Array, Array]:
    """With each label's values side by side in memory."""
    scores, targets = rows.once(columns)
    return np.ascontiguousarray(scores.T), np.ascontiguousarray(targets.T)


def _label_cells(rows: Rows, columns: Columns, most_cuts: int | None) -> list[Tally]:
    by_label = zip(*rows.once(_by_label, columns), strict=True)
    return [_cells(scores, targets, most_cuts) for scores, targets in by_label]


def label_areas(draw: Draw, columns: Columns) -> tuple[Floats, Floats]:
    """Each label's average precision and AUROC, as (resamples, labels); NaN where it has none."""
    most_cuts = _CUTS if isinstance(draw, BucketDraw) else None
    ranks = (_ranks(tally, draw) for tally in draw.rows.once(_label_cells, columns, most_cuts))
    areas = np.array([(roc.average_precision(own), roc.auroc(own)) for own in ranks])
    return areas[:, 0].T, areas[:, 1].T


def _pooled_cells(rows: Rows, columns: Columns, most_cuts: int | None) -> Tally:
    return _cells(*rows.once(columns), most_cuts)


def pooled_ranks(draw: Draw, columns: Columns) -> Cumulative:
    """All known cells in one ranking."""
    most_cuts = _POOLED_CUTS if isinstance(draw, BucketDraw) else None
    return _ranks(draw.rows.once(_pooled_cells, columns, most_cuts), draw)


def mean_of_defined(values: Floats) -> Floats:
    return ratio(np.nansum(values, axis=1), np.isfinite(values).sum(axis=1))


def rare_labels(rows: Rows, columns: Columns) -> str | None:
    """A caution for a mean over labels. Those without any positive are a matter for a check."""
    positives = (rows.once(columns)[1] == 1).sum(axis=0)
    rare = positives[(positives > 0) & (positives < MIN_CLUSTERS)]
    if not len(rare):
        return None
    return (
        f"in {len(rare):,} of the mean's {len(positives):,} terms there are under {MIN_CLUSTERS} "
        "positives"
    )


def macro_area(key: str, text: str, columns: Columns, is_auroc: bool) -> Metric:
    """The mean AUROC or average precision of the labels that have one."""
    return Metric(
        key,
        Definition(text, "fraction", True, "macro"),
        lambda draw: mean_of_defined(draw.once(label_areas, columns)[is_auroc]),
        FRACTION,
        why=lambda rows: f"none of them has positive{' and negative' if is_auroc else ''} samples",
        form=Form(caution=lambda rows: rare_labels(rows, columns)),
    )

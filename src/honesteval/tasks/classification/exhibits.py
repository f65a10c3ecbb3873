"""What a classifier's report shows, made from the rows that its metrics are made from."""

from collections.abc import Mapping

import numpy as np

from honesteval.core.exhibits import Figure, Plot, Series
from honesteval.core.weights import Rows
from honesteval.metrics import calibration
from honesteval.tasks._common.figures import reliability_figure, risk_coverage_figure
from honesteval.tasks.classification.metrics import errors


def figures(stages: Mapping[str, Rows], n_bins: int) -> list[Figure]:
    """`stages` are the model's own rows, and perhaps those after post-processing, by title."""
    drawn = []
    if sure := {title: rows.observed for title, rows in stages.items() if "confidence" in rows}:
        bins = {title: calibration.sample_bins(draw, n_bins) for title, draw in sure.items()}
        curves = {title: errors(draw) for title, draw in sure.items()}
        drawn += [reliability_figure(bins), risk_coverage_figure(curves)]
    return drawn + [_set_sizes(rows) for rows in stages.values() if "set_size" in rows]


def _set_sizes(rows: Rows) -> Figure:
    shares = np.bincount(rows["set_size"]) / rows.n
    bars = Series(np.arange(len(shares) + 1) - 0.5, shares, style="bars")
    plot = Plot("classes in the set", "share of samples", [bars])
    return Figure("set_sizes", "Conformal sets", [[plot]])

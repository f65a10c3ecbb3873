"""Grouping loss (Perez-Lebel, Le Morvan and Varoquaux 2023): how far accuracy differs between
samples of the same confidence. Half of the samples find regions of feature space, and the other
half measure them.
"""

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats, ratio
from honesteval.core.metric import Metric
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows, Tally
from honesteval.metrics.calibration import bin_of, isotonic_knots

REGION_SIZE = 30  # samples of the fitting half, on average


def measure_regions(rows: Rows, features: Array, n_bins: int, seed: int) -> Fields:
    """Each sample's `region`, -1 in the fitting half, and its accuracy by confidence alone."""
    from sklearn.tree import DecisionTreeRegressor

    fitting = sample_uniforms(rows.get("groups", rows["ids"]), seed) < 0.5
    right, confidence = (~rows["error"]).astype(np.float64), rows["confidence"]
    bins = bin_of(confidence, n_bins)
    leaves = np.zeros(rows.n, dtype=np.int64)
    for b in np.unique(bins):
        inside = bins == b
        if (count := int((inside & fitting).sum()) // REGION_SIZE) > 1:
            tree = DecisionTreeRegressor(
                max_leaf_nodes=count, min_samples_leaf=REGION_SIZE // 3, random_state=seed
            )
            tree.fit(features[inside & fitting], right[inside & fitting])
            leaves[inside] = tree.apply(features[inside])
    curve = isotonic_knots(confidence[fitting], right[fitting]) if fitting.any() else ([0], [0])
    return {
        "region": np.where(fitting, -1, leaves * n_bins + bins),
        "calibrated": np.interp(confidence, *curve),
    }


def grouping_loss(n_bins: int, source: str) -> Metric:
    def measured(rows: Rows) -> Array:
        """Held-out samples in regions of two or more, as one sample has no variance."""
        regions, index, sizes = np.unique(rows["region"], return_inverse=True, return_counts=True)
        return ((regions >= 0) & (sizes > 1))[index]

    def reduce(draw: Draw) -> Floats:
        rows, kept = draw.rows, draw.rows.once(measured)
        right, calibrated = ~rows["error"], rows["calibrated"]

        def scatter(cells: Array, values: Array) -> Floats:
            """The unbiased covariance of `values` and being right in each cell, times its size."""
            index = np.unique(cells, return_inverse=True)[1]
            n, x, y, xy = (
                Tally(index, index.max() + 1, column * kept)(draw)
                for column in (1.0, values, right, values * right)
            )
            return ratio(n * xy - x * y, n - 1, empty=0).sum(axis=1)

        bins = rows["region"] % n_bins
        if len(np.unique(rows["region"][kept])) == len(np.unique(bins[kept])):
            return draw.size * np.nan
        between_regions = scatter(bins, right) - scatter(rows["region"], right)
        return ratio(2 * (between_regions - scatter(bins, calibrated)), draw.sum(measured))

    text = (
        "A lower bound on the top class's grouping loss, on the scale of cls/Brier: twice the "
        f"variance of accuracy between regions of {source} within {n_bins} bins of confidence, "
        "less what sampling and binning add. Noise can take it below 0."
    )
    return Metric(
        "cls/GroupingLoss",
        Definition(text, "score", False),
        reduce,
        why=lambda rows: (
            f"no bin of confidence could be split, which takes mistakes and about "
            f"{4 * REGION_SIZE} samples in it"
        ),
        weighted=False,
        count=lambda rows: int(rows.once(measured).sum()),
        no_interval=lambda rows: "its regions are fitted on these samples, and it is a lower bound",
    )

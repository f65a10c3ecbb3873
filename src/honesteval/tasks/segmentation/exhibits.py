"""The tables and figures of a segmentation."""

from collections.abc import Mapping, Sequence

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.exhibits import Figure, Table
from honesteval.core.weights import Rows
from honesteval.metrics import confusion, sketch
from honesteval.metrics.confusion import ClassCounts, ClassMeans
from honesteval.tasks._common.class_tables import class_intervals, per_class_table
from honesteval.tasks._common.figures import reliability_figure, risk_coverage_figure, roc_figure
from honesteval.tasks._dense.class_counts import count_terms
from honesteval.tasks._dense.exhibits import class_bars
from honesteval.tasks.segmentation import pixel_metrics


def per_class(rows: Rows, means: ClassMeans, names: Sequence[str], seed: int) -> Table:
    counts = means.counts(rows.observed)
    return per_class_table(rows, means, names) | {
        "iou": confusion.iou(counts)[0],
        "in_mean": means.members(counts, means.absent)[0],
        **class_intervals(rows, means, seed, with_iou=True),
    }


def per_sample(rows: Rows, means: ClassMeans) -> dict[str, Array]:
    size = means.counts(rows.observed).hits.shape[1]

    def own(cells: Array) -> tuple[int, Floats, Floats]:
        sums = [np.bincount(classes, values, size) for classes, values in count_terms(cells)]
        counts, pixels = ClassCounts(*np.array(sums, dtype=float)), cells[:, 2].sum()
        miou = confusion.mean_over(confusion.iou(counts), means.members(counts, "skip"))
        return pixels, miou, ratio(counts.hits.sum(), pixels)

    pixels, miou, accuracy = zip(*map(own, rows["confusion"]), strict=True)
    return {
        "id": rows["ids"],
        "pixels": np.array(pixels),
        "mIoU": np.array(miou),
        "pixAcc": np.array(accuracy),
    }


def iou_figure(rows: Rows, means: ClassMeans, names: Sequence[str]) -> Figure:
    return class_bars("iou", "IoU", confusion.iou(means.counts(rows.observed))[0], names)


def score_figures(rows: Rows, detections: Mapping[str, Rows]) -> list[Figure]:
    figures = []
    if "bins" in rows and rows["measured"].any():
        figures.append(reliability_figure({"": pixel_metrics.bins(rows.observed)}))
        figures.append(risk_coverage_figure({"": sketch.errors(rows.observed)}))
    curves = {
        name: sketch.outsiders(both.observed)
        for name, both in detections.items()
        if both["ood/measured"].any()
    }
    if curves:
        figures.append(roc_figure("ood_roc", "Out-of-distribution pixels", curves))
    return figures

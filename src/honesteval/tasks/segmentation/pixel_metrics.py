"""The metrics of segmentation, pooled over the pixels of rows that are whole images."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from honesteval.core.arrays import join, ragged, ratio
from honesteval.core.errors import InputError, unknown
from honesteval.core.metric import Metric
from honesteval.core.weights import Draw, Rows
from honesteval.metrics import calibration, confusion, probability, selective, sketch
from honesteval.metrics.confusion import ClassMeans
from honesteval.metrics.ensemble import ENSEMBLE_METRICS
from honesteval.tasks._common import further_sets
from honesteval.tasks._dense.class_counts import accuracy

ON_REQUEST = ("sc/AUSE", "sc/Cov@10Risk", "sc/Risk@90Cov", "ood/FPR90")
_SKETCHED = "From a histogram of each image."


def count_metrics(means: ClassMeans) -> list[Metric]:
    metrics = [
        means.macro("seg/mIoU", "IoU, TP/(TP+FP+FN),", confusion.iou),
        means.macro("seg/mAcc", "recall", confusion.recall, "labelled"),
        accuracy(means, "seg/pixAcc", "Share of labelled pixels whose class is predicted."),
        *means.precision_recall_f1("seg/"),
    ]
    return [metric.under("", "Pixels are pooled over the set.") for metric in metrics]


def bins(draw: Draw) -> calibration.Bins:
    return calibration.Bins(*np.moveaxis(draw.total("bins"), 1, 0))


def _per_pixel(metric: Metric, key: str, column: str) -> Metric:
    """A mean over samples, as one over pixels: `column` holds each image's sum."""
    measured = "ood/measured" if column.startswith("ood/") else "measured"
    return Metric(
        key,
        metric.definition,
        lambda draw: ratio(draw.total(column), draw.total(measured)),
        metric.bounds,
        why=lambda rows: (
            f"the true class has probability 0 at {rows['impossible'].sum():,} pixels"
            if rows[measured].any()
            else "there are no pixels to measure it on"
        ),
    )


def entropy(key: str, side: str = "") -> Metric:
    return _per_pixel(probability.mean_entropy(key), key, f"{side}entropy")


def _diversity(columns: Container[str], side: str = "") -> list[Metric]:
    names = ("disagreement", "member_entropy", "mutual_information")
    return [
        _per_pixel(metric, metric.key, side + name)
        for metric, name in zip(ENSEMBLE_METRICS, names, strict=True)
        if side + name in columns
    ]


def score_metrics(columns: Container[str], n_bins: int, extras: Sequence[str]) -> list[Metric]:
    """A confidence gives calibration and selection, and scores give the rest."""
    ranked = {key: selective.selective_metric(key, sketch.errors) for key in extras}
    for key, metric in ranked.items():
        if metric is None:
            raise unknown("metric on request for segmentation", key, ON_REQUEST)
        if "bins" not in columns:
            raise InputError(f"{key} cannot be had from label maps.\nGive logits or probabilities.")
    if "bins" not in columns:
        return []
    metrics = []
    if "nll" in columns:
        metrics.append(_per_pixel(probability.NLL, "seg/NLL", "nll"))
        metrics += [_per_pixel(probability.BRIER, "seg/Brier", "brier"), entropy("seg/Entropy")]
    keys = dict.fromkeys([*selective.DEFAULTS, *extras])
    sketched = [
        *calibration.binless_errors(sketch.confidence_cells, n_bins),
        *(selective.selective_metric(key, sketch.errors) for key in keys),
    ]
    return [
        *metrics,
        *calibration.binned_errors(bins, n_bins),
        *(metric.under("", _SKETCHED) for metric in sketched if metric),
        *_diversity(columns),
    ]


def detection_metrics(extras: Sequence[str], criterion: str) -> list[Metric]:
    keys = dict.fromkeys([*further_sets.OOD_DEFAULTS, *extras])
    found = (further_sets.ood_metric(key, sketch.outsiders) for key in keys)
    note = f"Pixels are scored by {criterion}. {_SKETCHED}"
    return [replace(m.under("", note), no_interval=_too_few_outside) for m in found if m]


def outside_metrics(columns: Container[str]) -> list[Metric]:
    metrics = [entropy("Entropy", "ood/"), *_diversity(columns, "ood/")]
    noted = [metric.under("", "On out-of-distribution pixels.") for metric in metrics]
    return [replace(metric, no_interval=_too_few_outside) for metric in noted]


def _too_few_outside(rows: Rows) -> str | None:
    holders = np.count_nonzero(rows["ood/measured"])
    few = holders < confusion.MIN_LABELS
    return f"only {holders} samples hold out-of-distribution pixels" if few else None


def against(inside: Rows, outside: Rows) -> Rows:
    """The labelled pixels of one set and all pixels of another, as strata to resample apart."""
    if "ood/scores" in inside:
        scores, counts = inside["ood/scores"], [c * np.array([1, 0]) for c in inside["ood/counts"]]
    else:
        scores = -inside["certainty/scores"]
        counts = [c @ np.array([[1, 0], [1, 0]]) for c in inside["certainty/counts"]]
    first = {"ood/scores": scores, "ood/counts": ragged(counts)}
    first |= {"ood/measured": np.zeros(inside.n, np.int64)}
    first |= {
        key: inside[key] for key in ("ids", "input_hashes") if key in inside and key in outside
    }
    return Rows(join([first, outside]) | further_sets.as_strata(inside, outside))

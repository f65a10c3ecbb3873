"""The checks, tables and figures of a segmentation."""

from collections.abc import Mapping, Sequence

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.exhibits import Confusion, Figure, Picture, Plot, Series, Table
from honesteval.core.hashing import sample_uniforms
from honesteval.core.result import Check
from honesteval.core.store import Predictions
from honesteval.core.weights import Rows
from honesteval.metrics import calibration, confusion, detection, selective, sketch
from honesteval.metrics.confusion import ClassCounts, ClassMeans
from honesteval.tasks.shared import class_checks, dense, pixel_metrics

_WORST = 4
_BARS = 40


def confusion_of(rows: Rows, names: Sequence[str]) -> Confusion:
    true, predicted, count = np.concatenate(rows["confusion"]).T
    return Confusion.of(true, predicted, names, count)


def absent_classes(rows: Rows, means: ClassMeans, names: Sequence[str]) -> list[Check]:
    counts = means.counts(rows.whole)
    return class_checks.absent_classes(means, counts, names, "mIoU", pixel_metrics.iou)


def checks(
    rows: Rows, means: ClassMeans, names: Sequence[str], ignore_index: int | None
) -> list[Check]:
    counts = means.counts(rows.whole)
    found = absent_classes(rows, means, names) + class_order(rows, names)
    if counts.labelled.shape[1] == 2 and not counts.labelled[0, 1] and ignore_index == 255:
        message = (
            f"no pixel is labelled {names[1]!r}. If the masks hold 0 and 255, the foreground was "
            "left out as ignore_index, and missing it costs nothing: divide them by 255."
        )
        found.append(Check("absent-classes", message))
    # Where nearly all is background, a useful model can still trail it in pixel accuracy.
    recalls = confusion.recall(counts)[counts.labelled > 0]
    if recalls.mean() < 0.25 + 0.75 / len(recalls):
        found += class_checks.no_better_than_majority(counts, names)
    if "like_probs" in rows and rows["like_probs"].all():
        found.append(class_checks.PROBABILITIES_AS_LOGITS)
    return found


def class_order(rows: Rows, names: Sequence[str]) -> list[Check]:
    """Each class of each image is one witness, however many pixels it has."""

    def regions(images: Array) -> tuple[Confusion, int]:
        true, predicted, count = np.concatenate(images).T
        image = np.repeat(np.arange(len(images)), [len(cells) for cells in images])
        distinct, region = np.unique(image * len(names) + true, return_inverse=True)
        thousandths = np.rint(1000 * count / np.bincount(region, count)[region]).astype(np.int64)
        return Confusion.of(true, predicted, names, thousandths), len(distinct)

    if rows.n < 2:
        return []
    halves = np.array_split(np.argsort(sample_uniforms(rows["ids"], 0)), 2)
    fit, rest = (regions(rows["confusion"][half]) for half in halves)
    return class_checks.class_order(fit[0], *rest, "the mean recall of each sample's classes")


def tables(rows: Rows, means: ClassMeans, names: Sequence[str]) -> dict[str, Table]:
    counts = means.counts(rows.whole)
    per_class = confusion.per_class_table(counts, names) | {
        "iou": pixel_metrics.iou(counts)[0],
        "in_mean": means.members(counts, means.absent)[0],
    }
    return {"per_class": per_class, "per_sample": dict(per_sample(rows, means))}


def per_sample(rows: Rows, means: ClassMeans) -> dict[str, Array]:
    size = means.counts(rows.whole).hits.shape[1]

    def own(cells: Array) -> tuple[int, Floats, Floats]:
        true, predicted, count = cells.T
        feeds = [(true, count * (true == predicted)), (true, count), (predicted, count)]
        counts = ClassCounts(*(np.bincount(*feed, size).astype(float) for feed in feeds))
        miou = confusion.mean_over(pixel_metrics.iou(counts), means.members(counts, "skip"))
        return count.sum(), miou, ratio(counts.hits.sum(), count.sum())

    columns = map(np.array, zip(*map(own, rows["confusion"]), strict=True))
    return {"id": rows["ids"], **dict(zip(("pixels", "mIoU", "pixAcc"), columns, strict=True))}


def worst_first(table: Mapping[str, Array], by: str, limit: int = 24) -> Table:
    """The rows in which the fraction `by` is below 1."""
    order = np.argsort(table[by], kind="stable")[:limit]
    return {name: column[order[table[by][order] < 1]] for name, column in table.items()}


def count_figures(
    saved: Predictions, rows: Rows, means: ClassMeans, names: Sequence[str]
) -> list[Figure]:
    ious = pixel_metrics.iou(means.counts(rows.whole))[0]
    worst = worst_figure(saved, per_sample(rows, means), "mIoU", len(names))
    return [class_bars("iou", "IoU", ious, names), *worst]


def worst_figure(
    saved: Predictions, table: Mapping[str, Array], by: str, void: int = -1
) -> list[Figure]:
    """The previews of the worst units in the table, where `void` stands for no label."""
    worst = worst_first(table, by, _WORST)
    ids, grid = np.asarray(worst["id"]), []
    for sample_id, value, view in zip(ids, worst[by], dense.previews_of(saved, ids), strict=True):
        labels, predicted = (
            np.where(view[name] == void, -1, view[name].astype(int))
            for name in ("labels", "predicted")
        )
        titles = f"{sample_id}: labels", f"predicted, {by} {value:.3f}"
        if labels.size:
            wrong = np.where(labels < 0, -1, 2 * (labels != predicted))
            grid.append(list(map(Picture, (labels, predicted, wrong), (*titles, "wrong"))))
    return [Figure("worst_images", f"The worst images by {by}", grid)] if grid else []


def class_bars(name: str, what: str, values: Floats, names: Sequence[str]) -> Figure:
    """The classes that have a value, from the lowest up."""
    order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
    title = f"The {_BARS} lowest of {len(order):,} classes" if len(order) > _BARS else ""
    bars = Series([names[c] for c in order[:_BARS]], values[order[:_BARS]], style="bars")
    return Figure(f"per_class_{name}", f"{what} by class", [[Plot("class", what, [bars], title)]])


def score_figures(rows: Rows, detections: Mapping[str, Rows]) -> list[Figure]:
    figures = []
    if "bins" in rows and rows["measured"].any():
        figures.append(calibration.reliability_figure({"": pixel_metrics.bins(rows.whole)}))
        figures.append(selective.risk_coverage_figure({"": sketch.errors(rows.whole)}))
    curves = {
        name: sketch.outsiders(both.whole)
        for name, both in detections.items()
        if both["ood/measured"].any()
    }
    if curves:
        figures.append(detection.roc_figure("ood_roc", "Out-of-distribution pixels", curves))
    return figures

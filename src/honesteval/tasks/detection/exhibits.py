"""The tables and figures of a detection. Counts are of instances, whatever the images weigh."""

from collections.abc import Mapping

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.exhibits import Box, Figure, Plot, Scene, Series, Table
from honesteval.core.weights import Rows
from honesteval.tasks._dense.exhibits import class_bars
from honesteval.tasks.detection import errors
from honesteval.tasks.detection.errors import KINDS, MEANINGS, errors_of
from honesteval.tasks.detection.matching import ALL, THRESHOLDS
from honesteval.tasks.detection.metrics import AT_50, AT_75, EVERY_THRESHOLD, CocoMetrics
from honesteval.tasks.detection.precision import RECALLS, average_recall, precision_by_recall
from honesteval.tasks.detection.scenes import scenes_of

Names = Mapping[int, str]
_WORST_IMAGES, _CURVES, _MOST_BOXES = 4, 8, 60


def names_of(labels: Array, names: Names) -> list[str]:
    return [names.get(label, str(label)) for label in labels.tolist()]


def per_class(rows: Rows, coco: CocoMetrics, names: Names) -> Table:
    """A row for each class that is labelled or detected."""
    scenes, draw = rows.once(scenes_of), rows.observed
    size = len(scenes.classes)
    return {
        "class": scenes.classes,
        "name": names_of(scenes.classes, names),
        "objects": np.bincount(scenes.objects.label[~scenes.is_crowd], minlength=size),
        "detections": np.bincount(scenes.detections.label, minlength=size),
        "AP": coco.class_ap(draw, ALL, EVERY_THRESHOLD)[0],
        "AP50": coco.class_ap(draw, ALL, AT_50)[0],
        "AP75": coco.class_ap(draw, ALL, AT_75)[0],
        f"AR{coco.cap}": average_recall(draw, coco.cap, ALL, coco.cap)[0],
    }


def error_table(rows: Rows, cap: int) -> Table:
    scenes, found = rows.once(scenes_of), rows.once(errors_of, cap)
    return {
        "kind": KINDS,
        "at_any_score": found.counts(scenes, rows.n, -np.inf).sum(axis=0),
        "from_threshold": found.counts(scenes, rows.n, found.threshold).sum(axis=0),
        "threshold": [found.threshold] * len(KINDS),
        "meaning": list(MEANINGS.values()),
    }


def per_image(rows: Rows, cap: int) -> Table:
    """At the threshold of the best F1. Its `loss` is the number of errors."""
    scenes, found = rows.once(scenes_of), rows.once(errors_of, cap)
    counts = found.counts(scenes, rows.n, found.threshold)
    return {
        "id": rows["ids"],
        "objects": np.bincount(scenes.objects.image[~scenes.is_crowd], minlength=rows.n),
        **{kind.replace(" ", "_"): own for kind, own in zip(KINDS, counts.T, strict=True)},
        "loss": counts.sum(axis=1) - counts[:, errors.FOUND],
    }


def figures(rows: Rows, coco: CocoMetrics, names: Names) -> list[Figure]:
    table = per_class(rows, coco, names)
    made = [_error_figure(rows, coco.cap), *_worst_images(rows, coco.cap, names)]
    if np.isnan(table["AP"]).all():
        return made
    by_class = class_bars("ap", "AP", np.asarray(table["AP"]), list(table["name"]))
    return [_precision_recall(rows, coco.cap, table), by_class, *made]


def _precision_recall(rows: Rows, cap: int, classes: Table) -> Figure:
    curves = {at: precision_by_recall(rows.observed, cap, ALL, at) for at in (0, 5, 8)}
    means = [
        Series(RECALLS, np.nanmean(own, axis=0), f"IoU {THRESHOLDS[at]:.2f}")
        for at, own in curves.items()
    ]
    objects = np.asarray(classes["objects"])
    commonest = np.argsort(-objects, kind="stable")[: min(_CURVES, np.count_nonzero(objects))]
    by_class = [Series(RECALLS, curves[0][c], classes["name"][c]) for c in commonest]
    which = "Each class" if len(commonest) == np.count_nonzero(objects) else "The commonest classes"
    plots = [
        Plot("recall", "precision", means, "Mean over classes"),
        Plot("recall", "precision", by_class, f"{which}, at IoU 0.50"),
    ]
    return Figure("precision_recall", "Precision against recall", [plots])


def _error_figure(rows: Rows, cap: int) -> Figure:
    table = error_table(rows, cap)
    found, *counts = table["from_threshold"]
    title = f"From score {table['threshold'][0]:.3g}, which finds {found:,} objects"
    plot = Plot("kind", "count", [Series(KINDS[1:], counts, style="bars")], title)
    return Figure("errors", "Kinds of error at IoU 0.5", [[plot]])


def _worst_images(rows: Rows, cap: int, names: Names) -> list[Figure]:
    losses = np.asarray(per_image(rows, cap)["loss"])
    worst = np.argsort(-losses, kind="stable")[: min(_WORST_IMAGES, np.count_nonzero(losses))]
    threshold = rows.once(errors_of, cap).threshold
    grid = [_with_boxes(rows, row, cap, names) for row in worst]
    title = f"The images with the most errors, from score {threshold:.3g}"
    return [Figure("worst_images", title, grid)] if grid else []


def _with_boxes(rows: Rows, row: int, cap: int, names: Names) -> list[Scene]:
    """The image with its objects, and again with its detections. Only errors are named."""
    scenes, found = rows.once(scenes_of), rows.once(errors_of, cap)
    true, detected = scenes.objects, scenes.detections
    class_names = names_of(scenes.classes, names)
    objects = []
    for at in np.flatnonzero((true.image == row) & ~scenes.is_crowd)[:_MOST_BOXES]:
        is_found = found.found_at[at] >= found.threshold
        label = "" if is_found else class_names[true.label[at]]
        objects.append(Box(true.boxes[at].tolist(), label, is_error=not is_found))
    shown = (detected.image == row) & (found.kinds >= 0) & (scenes.scores >= found.threshold)
    places = np.flatnonzero(shown)
    detections = []
    for at in places[np.argsort(-scenes.scores[places], kind="stable")][:_MOST_BOXES]:
        is_error = found.kinds[at] != errors.FOUND
        label = f"{class_names[detected.label[at]]}: {KINDS[found.kinds[at]]}" if is_error else ""
        detections.append(Box(detected.boxes[at].tolist(), label, is_error))

    sample_id, (height, width) = rows["ids"][row].item(), rows["image_size"][row].tolist()
    size = (height, width) if height else None
    return [
        Scene(sample_id, size, objects, f"{sample_id}: objects; orange if not found"),
        Scene(sample_id, size, detections, "detections; orange if false"),
    ]

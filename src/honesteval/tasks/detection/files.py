"""A COCO result file and its annotations, for `honesteval score`."""

from typing import Any

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.arrays import Array, ragged
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed, unknown
from honesteval.sources.files.array_table import ArrayTable
from honesteval.sources.files.coco import Annotations, Entries
from honesteval.sources.files.prediction_file import PredictionFile
from honesteval.tasks.detection import masks
from honesteval.tasks.detection.boxes import FORMAT_WORDS, to_xywh

_MOST_UNANSWERED = 0.2  # of the images with objects; a detector leaves few without any detection


def read(file: PredictionFile) -> None:
    """`box_format` is that of the results. The annotations' boxes are always COCO's."""
    flags = file.flags
    if flags.labels is None:
        raise InputError(
            f"{file.path} is scored against COCO annotations.\nGive them as --labels FILE."
        )
    of_tables = ("target", "pred", "id", "sheet", "decimal", "same_order")
    if given := [f"--{flag.replace('_', '-')}" for flag in of_tables if getattr(flags, flag)]:
        raise InputError(f"{listed(given)} does not go with COCO files.\nLeave it out.")
    with_masks = file.options.get("iou_type") == "segm"
    box_format = file.options.setdefault("box_format", "xywh")
    if box_format not in list(FORMAT_WORDS):
        raise unknown("box_format", box_format, FORMAT_WORDS)
    annotations = Annotations(flags.labels)
    results = annotations.results(file.path)
    targets = annotations.targets(with_masks)
    predictions = _detections(results, box_format, with_masks)

    kept = _scored_images(file, results, targets)
    file.arguments["ids"] = annotations.ids[kept]
    file.arguments["targets"] = ragged(targets)[kept]
    file.arguments["predictions"] = ragged(predictions)[kept]
    file.options["class_names"] = annotations.categories
    columns = {name: column[kept] for name, column in annotations.columns().items()}
    file.columns = ArrayTable(annotations.path, columns)
    objects = sum(len(target["labels"]) for target in file.arguments["targets"])
    file.notes[:0] = [
        f"labels: {annotations.path} ({counted(int(kept.sum()), 'image')}, "
        f"{counted(objects, 'object')}, {len(annotations.categories):,} categories)",
        f"{counted(len(results.labels), 'detection')}, scored by their "
        + ("masks" if with_masks else f"boxes ({box_format})"),
    ]


def _detections(results: Entries, box_format: str, with_masks: bool) -> list[dict[str, Any]]:
    scores = results.numbers("score")
    results.refuse(
        ~np.isfinite(scores),
        "has no score.\nGive each detection one. The annotations go after --labels.",
    )
    boxes = to_xywh(results.boxes, box_format)
    results.refuse(
        (boxes[:, 2] < 0) | (boxes[:, 3] < 0),
        f"has a box of negative size, read as {box_format} ({FORMAT_WORDS[box_format]}).\n"
        f"Correct it, or set box_format to one of {listed(FORMAT_WORDS)}.",
    )
    has_box = ~np.isnan(boxes[:, 0])
    columns: dict[str, Any] = {"labels": results.labels, "scores": scores}
    if with_masks:
        columns["masks"] = results.masks()
    if has_box.all():
        # As in pycocotools, a result that has a box has its area, even where masks are scored.
        columns |= {"boxes": results.boxes, "area": boxes[:, 2] * boxes[:, 3]}
    elif has_box.any():
        results.refuse(~has_box, "has no bbox, and others do.\nGive all or none one.")
    elif not with_masks:
        columns["boxes"], columns["area"] = _around_masks(results)
    shared = {"read_from": str(results.path)} | ({} if has_box.all() else {"box_format": "xywh"})
    by_image = zip(*map(results.by_image, columns.values()), strict=True)
    return [dict(zip(columns, own, strict=True)) | shared for own in by_image]


def _around_masks(results: Entries) -> tuple[Array, Array]:
    try:
        given = results.masks()
    except InputError as error:
        raise InputError(
            f"the detections of {results.path} have neither a bbox nor a segmentation.\n"
            "Give each one of them; keypoints and captions are not scored."
        ) from error
    doubt(
        "ambiguous-columns",
        f"{results.path} has masks and no boxes, so the boxes around its masks were scored. To "
        "score the masks, set iou_type=segm.",
    )
    what = f"the detections of {results.path}"
    return masks.boxes_and_areas(masks.run_lengths(given, None, what))


def _scored_images(file: PredictionFile, results: Entries, targets: list[dict[str, Any]]) -> Array:
    """All, as in pycocotools: an image without a detection counts against the model."""
    is_answered = results.counts > 0
    unanswered = int((~is_answered).sum())
    if file.flags.subset:
        file.leave_out_labels(unanswered, len(targets))
        return is_answered
    if unanswered:
        file.notes.append(f"images without a detection: {unanswered:,}; their objects are missed")
    has_objects = np.array([len(target["labels"]) > 0 for target in targets])
    if (
        is_answered.any()
        and (~is_answered & has_objects).sum() > _MOST_UNANSWERED * has_objects.sum()
    ):
        doubt(
            "ambiguous-rows",
            f"{unanswered:,} of {len(targets):,} images have no detection, and their objects count "
            "as missed. If the model never saw them, give --subset, which scores only the others.",
        )
    return np.full(len(targets), True)

"""Giving a model's detections the ids of the data's categories, which it may number otherwise."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from honesteval.core.arrays import to_numpy
from honesteval.core.batches import Step, count_samples
from honesteval.core.errors import InputError
from honesteval.core.options import to_spec
from honesteval.core.reading import Reading
from honesteval.core.task import Task
from honesteval.engine.collector import reading_for
from honesteval.engine.model.forward import device_of, make_step
from honesteval.tasks.detection.inputs import by_image

_NOT_SCORED = -1
_OF_EACH_DETECTION = ("boxes", "scores", "masks", "area")


def with_categories(
    options: dict[str, Any], task: Task, category_of_label: Sequence[int | None] | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of an `Evaluator`, with a step around the one that they describe.

    Also the provenance of the user's own step and keys, which the evaluator no longer sees.
    """
    if category_of_label is None:
        return options, {}
    declared = {k: options[k] for k in ("output_key", "target_key") if options[k] is not None}
    record: dict[str, Any] = {"model": {"step": to_spec(options["step"])}}
    if declared:
        record["reading"] = {"declared": declared}
    reading = reading_for(task, options["output_key"], options["target_key"])
    step = AsCategories(options["step"], reading, category_of_label)
    return {**options, "step": step, "output_key": None, "target_key": None}, record


class AsCategories:
    """A step. As in pycocotools, detections of classes that the data lacks count nowhere."""

    def __init__(
        self, step: Step | None, reading: Reading, category_of_label: Sequence[int | None]
    ) -> None:
        self._step, self._reading = step, reading
        self._ids = np.array([_NOT_SCORED if own is None else own for own in category_of_label])

    def __call__(self, model: Any, batch: Any) -> tuple[Any, Any]:
        step = make_step(model, device_of(model), self._step, None, self._reading)
        output, target = step(model, batch)
        detections = by_image(output, count_samples(batch), "detections")
        return list(map(self._renumbered, detections)), target

    def _renumbered(self, found: Mapping[str, Any]) -> Mapping[str, Any]:
        """What is malformed is passed on, for the task to refuse in its own words."""
        labels = to_numpy(found["labels"]) if found.get("labels") is not None else None
        if labels is None or labels.ndim != 1 or labels.dtype.kind not in "iuf":
            return found
        strays = labels[~np.isin(labels, np.arange(len(self._ids)))]
        if len(strays):
            raise InputError(
                f"the model gave the label {strays[0]}, and has names only for 0 to "
                f"{len(self._ids) - 1:,}.\nSet data.class_names to a name for each label from 0. "
                "If its classes count from 1, as torchvision's do, begin with 'background'."
            )
        ids = self._ids[labels.astype(np.int64)]
        kept = np.flatnonzero(ids != _NOT_SCORED).tolist()
        renumbered = {**found, "labels": ids[kept]}
        for key in found.keys() & _OF_EACH_DETECTION if len(kept) < len(ids) else ():
            renumbered[key] = _rows(found[key], kept, len(ids), key)
        return renumbered


def _rows(values: Any, kept: list[int], count: int, key: str) -> Any:
    if values is None:
        return None
    if len(values) != count:
        raise InputError(
            f"the model gave {count:,} labels and {len(values):,} {key} for an image.\n"
            "Give one for each detection."
        )
    if isinstance(values, list | tuple):
        return [values[row] for row in kept]
    rows = values[kept]
    if hasattr(values, "format"):  # torchvision's BoundingBoxes lose theirs when indexed
        return type(values)(rows, format=values.format, canvas_size=values.canvas_size)
    return rows

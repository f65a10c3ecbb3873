"""From a dict for each image to the saved fields, which docs/detection.md lists."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from honesteval._utils.text import counted
from honesteval.core import batches
from honesteval.core.arrays import Array, Fields, Floats, cut_at, ragged, to_numpy
from honesteval.core.errors import InputError, listed, sample_name
from honesteval.core.predictions.hashing import content_hash
from honesteval.core.reading import Batch
from honesteval.tasks.detection import masks
from honesteval.tasks.detection.boxes import FORMAT_WORDS, to_xywh
from honesteval.tasks.detection.scenes import LEAST_OVERLAP

Record = Mapping[str, Any]
_LARGEST = 1e15  # of a coordinate or a label
_HUGGING_FACE = (
    "the model returned logits and pred_boxes, which only its own image processor can read.\n"
    "Use model=hf_image; or pass a step= that calls its post_process_object_detection with "
    "threshold=0."
)


def by_image(value: Any, n: int, what: str) -> list[Record]:
    """A dict for each image: from a list of them, or from one dict of their stacked entries."""
    if isinstance(value, Mapping):
        if "pred_boxes" in value and "logits" in value:
            raise InputError(_HUGGING_FACE)
        columns = {key: own for key, own in value.items() if _has_length(own, n)}
        shared = {key: own for key, own in value.items() if isinstance(own, str)}
        # An optional entry of another length must not pass for a missing one.
        misfits = [key for key in ("iscrowd", "area") if key in value and key not in columns]
        if "labels" in columns and not misfits:
            return [shared | {key: own[row] for key, own in columns.items()} for row in range(n)]
        found = f"one dict of {listed(value)}, not each with a row an image"
    elif _has_length(value, n) and all(isinstance(item, Mapping) for item in value):
        return list(value)
    elif isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        kinds = dict.fromkeys(type(item).__name__ for item in value)
        found = f"a list of {len(value):,} ({listed(kinds)})"
    else:
        found = f"a {type(value).__name__}"
    raise InputError(
        f"the {what} of {counted(n, 'image')} are {found}.\nGive a list with a dict for each "
        "image, as torchvision has them: boxes, labels and, for detections, scores."
    )


def _has_length(value: Any, n: int) -> bool:
    is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return is_sequence and len(value) == n


def _named(sample_id: Any, *records: Record) -> str:
    """With the files that its records were read from, if they say."""
    files = [str(record["read_from"]) for record in records if "read_from" in record]
    return sample_name(sample_id) + (f" in {' and '.join(files)}" if files else "")


@dataclass(frozen=True)
class _Side:
    """The detections or the objects of a batch, end to end, so that they are checked at once."""

    records: Sequence[Record]
    ids: Array
    noun: str

    def of(self, row: int) -> str:
        return f"the {self.noun} of {_named(self.ids[row], self.records[row])}"

    def entry(self, row: int, key: str) -> Any:
        record = self.records[row]
        if record.get(key) is None:
            remedy = f"Give {key!r}, which is empty for an image without {self.noun}."
            if key == "boxes" and "masks" in record:
                remedy = 'To score the masks, set iou_type="segm".'
            others = listed(repr(name) for name, own in record.items() if own is not None)
            raise InputError(f"{self.of(row)} have no {key!r}, only {{{others}}}.\n{remedy}")
        return record[key]

    def numbers(self, row: int, key: str, shape: tuple[int, ...] | None = None) -> Array:
        given = self.entry(row, key)
        try:
            values = to_numpy(given)
        except InputError:  # rows of several lengths
            values = ragged(given) if isinstance(given, list | tuple) else np.array(None)
        if shape is None:
            shape = (values.size,) if values.ndim == 1 else (-1,)
        if values.shape == shape and values.dtype.kind in "biuf":
            return values
        if values.size == 0 and 0 in shape:
            return np.empty(shape)
        raise InputError(
            f"{self.of(row)} have {key} of shape {values.shape} and type {values.dtype}.\n"
            "Give numbers: (k, 4) boxes, and k of each other entry. A class is given by its index."
        )


class _Columns:
    """One side's entries. `counts` says how many each image has."""

    def __init__(self, side: _Side) -> None:
        self.side = side
        labels = [side.numbers(row, "labels") for row in range(len(side.records))]
        self.counts = [len(own) for own in labels]
        self._ends = np.cumsum(self.counts)
        joined = np.concatenate(labels, dtype=np.float64)
        is_index = (joined >= 0) & (joined < _LARGEST) & (joined == np.rint(joined))
        self.refuse(~is_index, joined, "label", "Give whole numbers from 0, and no padding.")
        self.labels = joined.astype(np.int64)

    def joined(self, key: str, default: Callable[[int], Array] | None = None) -> Floats:
        """`default` gives an image's values from its row, where it lacks the entry."""
        parts, tail = [], (4,) if key == "boxes" else ()
        for row, (record, count) in enumerate(zip(self.side.records, self.counts, strict=True)):
            if default is not None and record.get(key) is None:
                parts.append(default(row))
            else:
                parts.append(self.side.numbers(row, key, (count, *tail)))
        return np.concatenate(parts, dtype=np.float64)

    def by_image(self, values: Array) -> Array:
        return ragged(cut_at(values, self._ends))

    def refuse(self, bad: Array, values: Array, what: str, remedy: str) -> None:
        if bad.any():
            place = int(bad.argmax())
            row = int(np.searchsorted(self._ends, place, side="right"))
            with np.errstate(over="ignore"):
                shown = np.round(values[place], 4).tolist()
            raise InputError(f"one of {self.side.of(row)} has the {what} {shown}.\n{remedy}")

    def boxes(self, box_format: str) -> Floats:
        given = self.joined("boxes")
        if not np.abs(given).max(initial=0) < _LARGEST:
            self.refuse(~(np.abs(given).max(axis=1) < _LARGEST), given, "box", "Give finite ones.")
        formats = [_format_of(record, box_format) for record in self.side.records]
        boxes = to_xywh(given, formats[0])
        for other in set(formats) - {formats[0]}:
            is_other = np.repeat(np.array(formats) == other, self.counts)
            boxes[is_other] = to_xywh(given[is_other], other)
        remedy = (
            f"Read as {formats[0]} ({FORMAT_WORDS[formats[0]]}), its size is negative. Correct it, "
            f"or set box_format to one of {listed(FORMAT_WORDS)}."
        )
        self.refuse((boxes[:, 2] < 0) | (boxes[:, 3] < 0), given, "box", remedy)
        return boxes

    def run_lengths(self, sizes: Sequence[masks.Size | None]) -> list[list[masks.Rle]]:
        found = []
        for row, (count, size) in enumerate(zip(self.counts, sizes, strict=True)):
            given = self.side.entry(row, "masks") if count else ()
            if not _has_length(given, count):
                raise InputError(
                    f"{self.side.of(row)} have {count:,} labels, and not as many masks.\n"
                    "Give a mask for each label."
                )
            found.append(masks.run_lengths(given, size, self.side.of(row)))
        return found

    def areas(self, measured: Floats) -> Floats:
        """Those that are given, as COCO's annotations have their own; else the `measured` ones."""
        areas = self.joined("area", self.by_image(measured).__getitem__)
        self.refuse(~((areas >= 0) & (areas < _LARGEST**2)), areas, "area", "Give it in pixels.")
        return areas


def _format_of(record: Record, declared: str) -> str:
    """A record may declare its own, and torchvision's BoundingBoxes do."""
    of_tensor = getattr(getattr(record["boxes"], "format", None), "name", None)
    box_format = str(record.get("box_format", of_tensor or declared)).lower()
    if box_format not in FORMAT_WORDS:
        raise InputError(f"boxes as {box_format} are not read.\nGive {listed(FORMAT_WORDS)}.")
    return box_format


def saved_fields(
    outputs: list[Record], targets: list[Record], batch: Batch, box_format: str | None
) -> Fields:
    """Without a `box_format`, the masks are read, and the boxes are those around them."""
    # Of an image without objects, torchvision's CocoDetection gives only the id.
    targets = [{**t, "boxes": (), "labels": ()} if list(t) == ["image_id"] else t for t in targets]
    _refuse_other_images(outputs, targets, batch.ids)
    found = _Columns(_Side(outputs, batch.ids, "detections"))
    true = _Columns(_Side(targets, batch.ids, "objects"))
    scores = found.joined("scores")
    found.refuse(~np.isfinite(scores), scores, "score", "Give finite scores.")
    crowds = true.joined("iscrowd", lambda row: np.zeros(true.counts[row]))
    true.refuse((crowds != 0) & (crowds != 1), crowds, "iscrowd", "Give 0 or 1.")
    sizes = _image_sizes(targets, batch)
    fields = {"scores": found.by_image(scores), "iscrowd": true.by_image(crowds == 1)}
    true_masks: Sequence[Any] = [None] * len(targets)
    if box_format is None:
        true_masks = true.run_lengths(sizes)
        found_masks = found.run_lengths(sizes)
        names = map(_named, batch.ids, targets, outputs)
        sizes = list(map(_size_of_masks, found_masks, true_masks, sizes, names))
        fields["overlaps"] = ragged(
            masks.mask_overlaps(*of_image, LEAST_OVERLAP)
            for of_image in zip(found_masks, true_masks, fields["iscrowd"], strict=True)
        )
        shapes = [_around(own) for own in (found_masks, true_masks)]
    else:
        both = found.boxes(box_format), true.boxes(box_format)
        shapes = [(boxes, boxes[:, 2] * boxes[:, 3]) for boxes in both]
    for prefix, side, (boxes, areas) in zip(("", "target_"), (found, true), shapes, strict=True):
        fields[prefix + "boxes"] = side.by_image(boxes)
        fields[prefix + "labels"] = side.by_image(side.labels)
        fields[prefix + "areas"] = side.by_image(side.areas(areas))
    return fields | {
        "image_size": np.array([size or (0, 0) for size in sizes], dtype=np.int64),
        "image_id": np.array([_image_id(target) for target in targets], dtype=np.int64),
        "label_hashes": _label_hashes(true, fields, true_masks),
    }


def _refuse_other_images(outputs: list[Record], targets: list[Record], ids: Array) -> None:
    """Detections and targets are paired by position, even where both say which image they mean."""
    for output, target, sample_id in zip(outputs, targets, ids, strict=True):
        found, true = _given_id(output), _given_id(target)
        if None not in (found, true) and found != true:
            raise InputError(
                f"the detections of {sample_name(sample_id)} have the image_id {found!r}, and its "
                f"objects {true!r}.\nGive both in one order, with a dict for every image."
            )


def _around(by_image: list[list[masks.Rle]]) -> tuple[Floats, Floats]:
    return masks.boxes_and_areas([mask for own in by_image for mask in own])


def _size_of_masks(
    found: list[masks.Rle], true: list[masks.Rle], known: masks.Size | None, name: str
) -> masks.Size | None:
    sizes = list(dict.fromkeys(tuple(mask["size"]) for mask in (*true, *found)))
    if len(sizes) > 1:
        raise InputError(
            f"the masks of {name} have the sizes {listed(sizes)}.\nGive the "
            "predicted and the true masks at one size, that of the annotated image."
        )
    return sizes[0] if sizes else known


def _image_sizes(targets: list[Record], batch: Batch) -> list[masks.Size | None]:
    """Only a declared one is known: the model's input may have been resized."""
    sizes: list[masks.Size | None] = []
    for target, sample_id in zip(targets, batch.ids, strict=True):
        size = target.get("image_size")
        if size is None:
            size = getattr(target.get("boxes"), "canvas_size", None)
        if size is not None and not _is_size(size):
            raise InputError(
                f"the image_size of {_named(sample_id, target)} is {size!r:.60}.\n"
                "Give (height, width)."
            )
        sizes.append(None if size is None else (int(size[0]), int(size[1])))
    return sizes


def _is_size(size: Any) -> bool:
    try:
        return _has_length(size, 2) and all(1 <= int(side) < 2**31 for side in size)
    except (TypeError, ValueError, OverflowError):
        return False


def _given_id(record: Record) -> float | str | None:
    given: Any = record.get("image_id")
    if getattr(given, "shape", None) in ((), (1,)):
        given = given.item()
    return given if isinstance(given, int | float | str) else None


def _image_id(target: Record) -> int:
    """It orders detections of equal score. Without one, the sample's id does."""
    given = _given_id(target)
    return given if isinstance(given, int) and abs(given) < 2**63 else 0


def _label_hashes(true: _Columns, fields: Fields, true_masks: Sequence[Any]) -> Array:
    """In single precision, so that boxes keep their hash from one format to another."""
    names = ("target_boxes", "target_labels", "target_areas", "iscrowd")
    table = np.column_stack([np.concatenate(fields[name]) for name in names]).astype(np.float32)
    hashes = []
    for objects, own in zip(true.by_image(table), true_masks, strict=True):
        hashes.append(content_hash([objects, [mask["counts"] for mask in own]] if own else objects))
    return np.array(hashes, dtype=np.uint64)


def target_of(target: Any, batch: Batch) -> Any:
    """A dict batch may hold the objects' boxes beside their labels, and not in one entry."""
    raw, target = batch.raw, batches.required_target(target)
    is_spread = isinstance(raw, Mapping) and raw.get("labels") is target
    return raw if is_spread and ("boxes" in raw or "masks" in raw) else target

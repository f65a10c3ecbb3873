"""COCO's files of annotations and of results. Only what is scored is read, or held to a type."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from honesteval._utils.files import PathLike
from honesteval.core.arrays import Array, Floats, cut_at
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.files import unpacking

MAX_BYTES = 4 * unpacking.GIB
_FARTHEST = 1e15  # of a coordinate
Id = int | str


class Entry(msgspec.Struct, gc=False):
    """An annotation or a result."""

    image_id: Id
    category_id: int
    bbox: tuple[float, ...] | None = None
    score: float | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # parsed only if masks are scored


class _Image(msgspec.Struct):
    id: Id
    file_name: str | None = None
    height: int | None = None
    width: int | None = None


class _Category(msgspec.Struct):
    id: int
    name: Id | None = None


class _Dataset(msgspec.Struct):
    annotations: list[Entry] | None = None
    images: list[dict[str, Any]] | None = None
    categories: list[_Category] | None = None


@dataclass(frozen=True)
class Entries:
    """The annotations or the results of a file, sorted by image and else in their order."""

    path: Path
    entries: Sequence[Entry]  # as the file has them
    order: Array
    counts: Array  # of each image
    labels: Array
    boxes: Floats  # NaN where there is none

    def numbers(self, field: str) -> Floats:
        """NaN where it is missing."""
        values = map(attrgetter(field), self.entries)
        return np.fromiter(values, np.float64, len(self.entries))[self.order]

    def masks(self) -> list[Any]:
        self.refuse(
            np.array([len(own.segmentation) < 5 for own in self.entries], bool)[self.order],
            "has no segmentation.\nGive each a mask; or, to score boxes, set iou_type=bbox.",
        )
        with unpacking.readable(self.path):
            return [msgspec.json.decode(self.entries[at].segmentation) for at in self.order]

    def by_image(self, values: Any) -> list[Any]:
        return cut_at(values, np.cumsum(self.counts))

    def refuse(self, bad: Array, fault: str) -> None:
        if bad.any():
            raise _faulty(self.path, self.entries, int(self.order[bad].min()), fault)


def _faulty(path: Path, entries: Sequence[Entry], place: int, fault: str) -> InputError:
    entry = entries[place]
    box = f", bbox {list(entry.bbox[:8])}" if entry.bbox else ""
    return InputError(f"entry {place + 1:,} of {path} (image {entry.image_id!r}{box}) {fault}")


class Annotations:
    """`images` are sorted by id, and `categories` maps each id to its name."""

    def __init__(self, path: PathLike) -> None:
        self.path = unpacking.existing(path)
        content = _decoded(self.path)
        if isinstance(content, list):
            raise InputError(
                f"{self.path} is a list, as COCO's results are, and annotations are needed here.\n"
                "Give a file with images, annotations and categories; to score, after --labels."
            )
        if not content.images or not content.categories or content.annotations is None:
            lacking = [key for key in _Dataset.__struct_fields__ if not getattr(content, key)]
            raise InputError(
                f"{self.path} has no {' and no '.join(lacking)}.\nGive COCO annotations, as in "
                "instances_val2017.json."
            )
        images = _converted(content.images, list[_Image], self.path)
        _refuse_repeats([image.id for image in images], "image", self.path)
        _refuse_repeats([category.id for category in content.categories], "category", self.path)
        self.ids = _id_column(images, self.path)
        order = np.argsort(self.ids, kind="stable")
        self.ids, self.images = self.ids[order], [images[at] for at in order]
        self._described = [content.images[at] for at in order]
        self.categories = {
            own.id: str(own.id if own.name is None else own.name)
            for own in sorted(content.categories, key=lambda own: own.id)
        }
        self._objects = self._sorted(content.annotations, self.path)
        if "neg_category_ids" in content.images[0]:
            doubt(
                "ambiguous-target",
                f"{self.path} is in LVIS's format, where an image is labelled for only some "
                "classes. By COCO's rules, detections of the others count as false, so AP is "
                "lower than LVIS's own. Score it with the lvis package.",
            )

    def columns(self) -> dict[str, Array]:
        """The plain fields that every image has, for groups and slices."""
        columns = {}
        for key in self._described[0]:
            values = [image.get(key) for image in self._described]
            if all(isinstance(value, int | float | str) for value in values):
                column = np.array(values)
                columns[key] = column.astype(str) if column.dtype == object else column
        return columns

    def targets(self, with_masks: bool) -> list[dict[str, Any]]:
        """A dict for each image, as `Detection` takes it."""
        objects = self._objects
        areas = objects.numbers("area")
        objects.refuse(areas < 0, "has a negative area.\nCorrect it.")
        crowds = np.nan_to_num(objects.numbers("iscrowd"))
        objects.refuse((crowds != 0) & (crowds != 1), "has another iscrowd than 0 or 1.\nGive one.")
        columns: dict[str, Any] = {"labels": objects.labels, "iscrowd": crowds == 1}
        if with_masks:
            columns["masks"] = objects.masks()
        else:
            objects.refuse(
                np.isnan(objects.boxes[:, 0]),
                "has no bbox.\nGive each a box; or, to score masks, set iou_type=segm.",
            )
            objects.refuse(
                objects.boxes[:, 2:].min(axis=1) < 0,
                "has a box of negative size.\nCorrect it: COCO's are [x, y, width, height].",
            )
            columns["boxes"] = objects.boxes
        if not np.isnan(areas).all():
            objects.refuse(np.isnan(areas), "has no area, and others do.\nGive all or none one.")
            columns["area"] = areas
        by_image = zip(*map(objects.by_image, columns.values()), strict=True)
        return [
            {
                **dict(zip(columns, own, strict=True)),
                "box_format": "xywh",
                "read_from": str(self.path),  # for errors to name
                "image_size": (image.height, image.width) if image.height and image.width else None,
            }
            for image, own in zip(self.images, by_image, strict=True)
        ]

    def results(self, path: PathLike) -> Entries:
        """A list of results; or annotations with scores, as some tools save their predictions."""
        file = unpacking.existing(path)
        content = _decoded(file)
        if isinstance(content, list):
            return self._sorted(content, file)
        if content.annotations is None:
            raise InputError(
                f"{file} holds no COCO results.\nGive a list with an image_id, a category_id, a "
                "score, and a bbox or a segmentation for each detection."
            )
        self._refuse_other_numbering(content, file)
        return self._sorted(content.annotations, file)

    def _refuse_other_numbering(self, other: _Dataset, path: Path) -> None:
        files = {image.id: image.file_name for image in self.images}
        images = _converted(other.images or [], list[_Image], path)
        named = [("image", own.id, own.file_name, files.get(own.id)) for own in images]
        for own in other.categories or ():
            named.append(("category", own.id, own.name, self.categories.get(own.id)))
        for what, number, theirs, ours in named:
            if theirs and ours and Path(str(theirs)).stem.lower() != Path(ours).stem.lower():
                raise InputError(
                    f"{what} {number!r} is {theirs!r} in {path}, and {ours!r} in {self.path}.\n"
                    "Number the results as the annotations are."
                )

    def _sorted(self, entries: Sequence[Entry], path: Path) -> Entries:
        row_of = {image.id: row for row, image in enumerate(self.images)}
        rows = np.array([row_of.get(entry.image_id, -1) for entry in entries], dtype=np.int64)
        if (rows < 0).any():
            strays = dict.fromkeys(own.image_id for own in entries if own.image_id not in row_of)
            raise InputError(
                f"{path} has the image ids {listed(map(repr, strays))}, which are not among the "
                f"images of {self.path} ({listed(map(repr, row_of), 3)}).\nGive the annotations "
                "of these images, with the same ids: a number is not the same as its text."
            )
        labels = [entry.category_id for entry in entries]
        self._refuse_unknown_categories(set(labels), path)
        order = np.argsort(rows, kind="stable")
        return Entries(
            path=path,
            entries=entries,
            order=order,
            counts=np.bincount(rows, minlength=len(row_of)),
            labels=np.array(labels, dtype=np.int64)[order],
            boxes=_boxes(entries, path)[order],
        )

    def _refuse_unknown_categories(self, used: set[int], path: Path) -> None:
        if outside := [label for label in self.categories if not 0 <= label < 2**31]:
            raise InputError(f"{self.path} has the category id {outside[0]}.\nNumber them from 0.")
        if not (strays := sorted(used - self.categories.keys())):
            return
        remedy = "Use the ids of its categories."
        shifts = [step for step in (1, -1) if {own + step for own in used} <= set(self.categories)]
        if shifts:
            remedy = f"They look shifted by one: if so, add {shifts[0]} to each."
        elif used <= set(range(len(self.categories) + 1)):
            remedy = "They look like places in the list of categories: map them to its ids."
        raise InputError(
            f"{path} has the category ids {listed(strays)}, which are not among the categories of "
            f"{self.path} ({listed(self.categories, 12)}).\n{remedy}"
        )


def _boxes(entries: Sequence[Entry], path: Path) -> Floats:
    boxes = [entry.bbox or (np.nan,) * 4 for entry in entries]
    if set(map(len, boxes)) - {4}:
        place = next(at for at, box in enumerate(boxes) if len(box) != 4)
        raise _faulty(path, entries, place, "has no box.\nGive [x, y, width, height].")
    table = np.fromiter(chain.from_iterable(boxes), np.float64, 4 * len(boxes)).reshape(-1, 4)
    if not (is_sound := np.abs(table) < _FARTHEST).all():
        is_bad = ~is_sound.all(axis=1) & ~np.isnan(table).all(axis=1)
        if is_bad.any():
            fault = "has a box that is not finite, or is far beyond any image.\nCorrect it."
            raise _faulty(path, entries, int(is_bad.argmax()), fault)
    return table


def _id_column(images: Sequence[_Image], path: Path) -> Array:
    ids = [image.id for image in images]
    if all(isinstance(own, int) and abs(own) < 2**63 for own in ids):
        return np.array(ids, dtype=np.int64)
    _refuse_repeats(list(map(str, ids)), "image", path)
    return np.array(list(map(str, ids)))


def _refuse_repeats(ids: Sequence[Id], what: str, path: Path) -> None:
    seen = set()
    for own in ids:
        if own in seen:
            raise InputError(f"{path} has the {what} id {own!r} twice.\nGive each {what} its own.")
        seen.add(own)


def _decoded(path: Path) -> _Dataset | list[Entry]:
    with unpacking.unpacked(path, MAX_BYTES) as plain:
        if plain.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than 4 GiB, the limit for it.\nSplit it by image.")
        data = plain.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
        return msgspec.json.decode(text, type=_Dataset | list[Entry], strict=False)
    except msgspec.ValidationError as error:
        raise _not_coco(path, error) from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        near = ""
        if byte := re.search(r"\(byte (\d+)\)", str(error)):
            around = text.encode()[max(int(byte[1]) - 30, 0) : int(byte[1]) + 20]
            near = f", near {around.decode(errors='ignore')!r}"
        raise InputError(
            f"{path} is not whole JSON in UTF-8 ({error!s:.100}{near}).\nSave all of it with "
            "json.dump, as one list or object, and without NaN or Infinity."
        ) from error


def _converted(value: Any, kind: Any, path: Path) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _not_coco(path, f"among its images, {error}") from error


def _not_coco(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path} is not in COCO's format: {cause!s:.200}.\nGive images and categories an id, and "
        "each object an image_id, a category_id, and a bbox of four numbers or a segmentation."
    )

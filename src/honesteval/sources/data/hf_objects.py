"""A Hugging Face dataset's column of objects, as the targets of detection."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from honesteval.core.arrays import cut_at
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.data.hf_columns import Columns, class_indices, class_names_of
from honesteval.sources.data.masked_pictures import Layout
from honesteval.sources.data.pictures import stored_picture

BoxFormat = Literal["xywh", "xyxy", "cxcywh"]
_BOXES = ("bbox", "bboxes", "boxes")
_CATEGORIES = ("category", "categories", "category_id", "label", "labels")
_OPTIONAL = {"area": ("area",), "iscrowd": ("iscrowd", "is_crowd")}


def read_objects(
    columns: Columns,
    name: str,
    of_pictures: str,
    known: Sequence[str] | None,
    box_format: BoxFormat,
) -> tuple[list[dict[str, Any]], Sequence[str] | None]:
    """A target for each row, and the classes' names."""
    feature = columns.features[name]
    fields = feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)
    fields = fields if isinstance(fields, dict) else {}
    boxes, categories = (_field(columns, name, fields, own) for own in (_BOXES, _CATEGORIES))
    cells = [_by_field(cell, fields) for cell in columns.cells(name)]
    targets = []
    for row, cell in enumerate(cells):
        count = len(cell[categories])
        target = {
            "boxes": _numbers(columns, row, cell, boxes, (count, 4)),
            "box_format": box_format,
        }
        for key, spellings in _OPTIONAL.items():
            if own := next((own for own in spellings if own in fields), None):
                target[key] = _numbers(columns, row, cell, own, (count,))
        if None in cell[categories]:
            raise InputError(f"{columns.where(row)} has an object without a class.\nFill it in.")
        targets.append(target)
    labels, names = class_indices(
        [label for cell in cells for label in cell[categories]],
        class_names_of(fields[categories]),
        known,
        f"the categories in {columns.path}",
    )
    ends = np.cumsum([len(cell[categories]) for cell in cells])
    for target, own_labels in zip(targets, cut_at(labels, ends), strict=True):
        target["labels"] = own_labels.astype(np.int64)
    _add_sizes(columns, of_pictures, targets)
    return targets, names


def _field(columns: Columns, name: str, fields: dict[str, Any], usual: Sequence[str]) -> str:
    found = [field for field in usual if field in fields]
    if not found:
        raise InputError(
            f"{name!r} in {columns.path} has no field {usual[0]!r}, only "
            f"{listed(map(repr, fields), 12) or 'plain values'}.\n"
            "Set data.label_column to a column of objects with bbox and category."
        )
    return found[0]


def _by_field(cell: Any, fields: dict[str, Any]) -> dict[str, list[Any]]:
    """A cell is a list for each field, or a dict for each object."""
    if isinstance(cell, list):
        return {field: [(item or {}).get(field) for item in cell] for field in fields}
    return {field: own if isinstance(own := cell[field], list) else [] for field in fields}


def _numbers(
    columns: Columns, row: int, cell: dict[str, Any], field: str, shape: tuple[int, ...]
) -> Any:
    try:
        values = np.array(cell[field], dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty((1, 0))
    if values.shape == shape or (values.shape == (0,) and shape[0] == 0):
        return values.reshape(shape)
    raise InputError(
        f"{columns.where(row)} has {shape[0]:,} categories, and the {field} {cell[field]!r:.60}.\n"
        "Give each object four numbers as its box, and one value in every other field."
    )


def _add_sizes(columns: Columns, name: str, targets: list[dict[str, Any]]) -> None:
    turned = []
    for row, target in enumerate(targets):
        picture = columns.picture(row, name)
        with stored_picture(picture.path, picture.content) as stored:
            layout = Layout.of(stored)
        target["image_size"] = layout.upright
        if layout.turn is not None:
            turned.append(row)
    if turned:
        doubt(
            "preprocessing",
            f"the pictures in the rows {listed(turned)} of {columns.path} have an EXIF tag that "
            "turns or flips them, and their boxes were taken to lie on them as a viewer shows "
            "them. If the boxes lie on the pixels as they are stored, remove the tag.",
        )

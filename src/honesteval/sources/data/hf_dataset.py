"""`data=hf_dataset`: pictures or texts of a Hugging Face dataset, and their targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError
from honesteval.core.options import conform
from honesteval.core.task import TEXT_KINDS
from honesteval.sources.data import text
from honesteval.sources.data.answers import LabelFormat
from honesteval.sources.data.hf_columns import Columns, class_indices, class_names_of, text_columns
from honesteval.sources.data.hf_loading import load_split
from honesteval.sources.data.hf_objects import BoxFormat, read_objects
from honesteval.sources.data.masked_pictures import MaskReader, Orientation, Picture, Scale
from honesteval.sources.data.pictures import open_picture
from honesteval.sources.data.text_columns import TEXTS
from honesteval.sources.data.token_rows import TextKeys, refuse_keys
from honesteval.sources.files.maps.label_map import Choice
from honesteval.sources.files.maps.map_file import MapFile
from honesteval.sources.files.maps.opening import open_map
from honesteval.sources.parts import ANY_TASK, DataParts, ForTask, ModelParts

_PICTURES = ("image", "img", "pixel_values", "picture", "photo")
_MASKS = ("mask", "annotation", "label", "labels", "segmentation", "segmentation_mask", "depth_map")
_OBJECTS = ("objects", "annotations")


@dataclass(frozen=True)
class HfDataset:
    inputs: Callable[[int], Any]
    targets: Sequence[Any]
    rows_in_file: Array

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.inputs(index), self.targets[index]


@dataclass(frozen=True)
class _PictureColumn:
    columns: Columns
    name: str

    def __call__(self, row: int) -> Any:
        picture = self.columns.picture(row, self.name)
        return open_picture(picture.path, picture.content)


@dataclass(frozen=True)
class HfMasks:
    columns: Columns
    image_column: str
    mask_column: str
    reader: MaskReader
    rows_in_file: Array

    def __len__(self) -> int:
        return self.columns.n_rows

    def __getitem__(self, index: int) -> tuple[Any, Array]:
        return self.reader.item(*self.pair(index))

    def pair(self, row: int) -> tuple[Picture, MapFile]:
        return self.columns.picture(row, self.image_column), self._mask(row)

    def _mask(self, row: int) -> MapFile:
        cell = self.columns.cell(row, self.mask_column)
        if not isinstance(cell, list):
            mask = self.columns.picture(row, self.mask_column)
            return open_map(mask.path, mask.content)
        name = Path(f"{self.mask_column!r} in {self.columns.where(row)}")
        is_even = all(isinstance(line, list) and len(line) == len(cell[0]) for line in cell)
        values = np.array(cell if is_even else None)
        if values.dtype.kind not in "biuf":
            raise InputError(f"{name} is no map of numbers.\nSet data.label_column to the masks.")
        return MapFile(name, values.shape, values.dtype, lambda: values)


def hf_dataset(
    path: str,
    model: ModelParts,
    split: str = "test",
    subset: str | None = None,
    revision: str | None = None,
    image_column: str | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    choices_column: str | tuple[str, ...] | None = None,
    label_format: LabelFormat | None = None,
    join: str | None = None,
    label_map: Choice | dict[str, str] | None = None,
    label_scale: Scale | None = None,
    mask_orientation: Orientation | None = None,
    box_format: BoxFormat | None = None,
    class_names: Sequence[str] | None = None,
    labelled: bool = True,
    task: ForTask = ANY_TASK,
) -> DataParts:
    """`label_column` holds the targets, of whatever kind. Usual names need no option."""
    keys = TextKeys(
        text_column=text_column,
        pair_column=pair_column,
        label_column=label_column,
        choices_column=choices_column,
        label_format=label_format,
        label_map=None if task.target_kind == "map" else label_map,
        join=join,
    )
    keys.refuse_idle(task)
    if task.target_kind != "map":
        refuse_keys(task, {"label_scale": label_scale, "mask_orientation": mask_orientation})
    if task.target_kind != "objects":
        refuse_keys(task, {"box_format": box_format})
    dataset = load_split(path, split, subset, revision)
    if not len(dataset):
        raise InputError(f"{path} has no rows.\nName a split that has some.")
    local = Path(path).expanduser()
    place = {"path": str(local.absolute())} if local.exists() or "*" in path else {"name": path}
    if task.target_kind in TEXT_KINDS:
        refuse_keys(task, {"image_column": image_column})
        parts = _token_rows(dataset.flatten(), path, keys, task, class_names or model.labels)
        parts.record = {**place, "subset": subset, **parts.record}
        return parts
    columns = Columns(dataset, path)
    inputs, used = _inputs(columns, image_column, text_column, pair_column, label_column, task)
    rows, known = np.arange(columns.n_rows), class_names or model.labels
    record: dict[str, Any] = {}
    if not labelled:
        parts = DataParts(HfDataset(inputs, [0] * len(rows), rows))
    elif task.target_kind == "map":
        others = [name for name in columns.of_pictures if name not in used.values()]
        usual = [name for name in others if name.lower() in _MASKS]
        fitting = usual or others or columns.named(_MASKS)
        used["label_column"] = columns.choose(label_column, fitting, "label_column")
        choice = conform(label_map, Choice | None, "data.label_map")
        reader = MaskReader(task, choice, label_scale, mask_orientation)
        masks = HfMasks(columns, used["image_column"], used["label_column"], reader, rows)
        reader.survey(map(masks.pair, range(len(masks))), known)
        parts, record = DataParts(masks, class_names=reader.class_names), reader.record
    elif task.target_kind == "objects":
        name = columns.choose(label_column, columns.named(_OBJECTS), "label_column")
        used["label_column"], record = name, {"box_format": box_format or "xywh"}
        targets, names = read_objects(
            columns, name, used["image_column"], known, box_format or "xywh"
        )
        parts = DataParts(HfDataset(inputs, targets, rows), class_names=names)
    else:
        named = [name for name in columns if class_names_of(columns.features[name])]
        fitting = [name for name in columns.named(text.LABELS) if name in columns] or named
        used["label_column"] = columns.choose(label_column, fitting, "label_column")
        labels, names = _labels(columns, used["label_column"], known, task)
        parts = DataParts(
            HfDataset(inputs, labels.tolist(), rows), class_names=names, labels=labels
        )
    if len(set(used.values())) < len(used):
        raise InputError("the inputs and the labels are the same column.\nSet data.label_column.")
    parts.columns, parts.record = columns, {**place, "subset": subset, "columns": used, **record}
    return parts


def _token_rows(
    dataset: Any, path: str, keys: TextKeys, task: ForTask, known: Sequence[str] | None
) -> DataParts:
    columns = Columns(dataset, path)
    parts = keys.read(text_columns(columns), task, known)
    if keys.join is None:
        inputs, targets = zip(*parts.dataset, strict=True)
        parts.dataset = HfDataset(inputs.__getitem__, targets, np.arange(len(targets)))
        parts.columns = columns
    return parts


def _inputs(
    columns: Columns,
    image_column: str | None,
    text_column: str | None,
    pair_column: str | None,
    label_column: str | None,
    task: ForTask,
) -> tuple[Callable[[int], Any], dict[str, str]]:
    """A row's input, and the columns that it is made of. Pictures go before texts."""
    names_text, needs_pictures = text_column or pair_column, task.target_kind in ("map", "objects")
    if names_text and (image_column or needs_pictures):
        raise InputError("the inputs are pictures, and a column of texts is named.\nLeave it out.")
    pictures = [name for name in columns.of_pictures if name != label_column]
    usual = columns.named(_PICTURES)
    if image_column or needs_pictures or ((pictures or usual) and not names_text):
        name = columns.choose(image_column, usual or pictures, "image_column")
        return _PictureColumn(columns, name), {"image_column": name}
    pairs = [pair for pair in text.PAIRS if all(name in columns for name in pair)]
    if not names_text and len(pairs) == 1:
        text_column, pair_column = pairs[0]
    used = {"text_column": columns.choose(text_column, columns.named(TEXTS), "text_column")}
    if pair_column is not None:
        used["pair_column"] = columns.choose(pair_column, [], "pair_column")
    parts = [columns.cells(name) for name in used.values()]
    for name, own in zip(used.values(), parts, strict=True):
        if not isinstance(own[0], str):
            raise InputError(f"{name!r} in {columns.path} holds no text.\nName another column.")
    texts = parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))
    return texts.__getitem__, used


def _labels(
    columns: Columns, name: str, known: Sequence[str] | None, task: ForTask
) -> tuple[Array, Sequence[str] | None]:
    if task.target_kind != "value":
        raise InputError(
            f"data=hf_dataset has no targets for {task.name}.\nUse data=text_table or data=custom."
        )
    if name not in columns:
        raise InputError(
            f"{name!r} in {columns.path} does not hold one label a row.\nSet data.label_column; "
            "for masks or objects, set evaluator=segmentation or detection."
        )
    values, own = columns.cells(name), class_names_of(columns.features[name])
    if task.name != "regression":
        return class_indices(values, own, known, f"the labels in {name!r} of {columns.path}")
    if own or not isinstance(values[0], int | float):
        raise InputError(f"{name!r} in {columns.path} holds no quantities.\nSet data.label_column.")
    return np.array(values, dtype=np.float64), None

"""`data=coco`: a file of COCO annotations, and the folder of its pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from honesteval._utils.files import file_sha256
from honesteval._utils.text import counted
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.core.predictions.hashing import content_hash
from honesteval.sources.data.coco_categories import declared_classes, match_categories
from honesteval.sources.data.masked_pictures import Layout, Orientation, Picture, open_with_layout
from honesteval.sources.data.pictures import stored_picture
from honesteval.sources.files.coco import Annotations
from honesteval.sources.parts import DataParts, ForTask, ModelParts

Target = dict[str, Any]
_OF_EACH_OBJECT = ("labels", "boxes", "masks", "iscrowd", "area")
# From a picture as it is shown back to its stored pixels, by its EXIF orientation.
_UNDO = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@dataclass(frozen=True)
class CocoPictures:
    paths: Sequence[Path]
    targets: Sequence[Target]
    are_turned: Sequence[bool]  # whether the objects lie on a picture as its EXIF tag turns it

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Image.Image, Target]:
        layout, picture = open_with_layout(Picture(self.paths[index]))
        if layout.turn is not None and not self.are_turned[index]:
            picture = picture.transpose(_UNDO[layout.turn])
        return picture, dict(self.targets[index])


def coco(
    path: str,
    images: str,
    model: ModelParts,
    task: ForTask,
    category_map: Literal["ids"] | dict[str, str | int | None] | None = None,
    orientation: Orientation | None = None,
    class_names: Sequence[str] | None = None,
    test_set: DataParts | None = None,
) -> DataParts:
    """Samples have the images' ids, and objects their categories', whatever the model calls them.

    So runs of differently numbered models pair, with each other and with files of results. A
    further set is renumbered as the `test_set` is.
    """
    if task.target_kind != "objects":
        raise InputError(
            f"data=coco has objects for each picture, which {task.name} does not take.\n"
            "Set evaluator=detection; for its masks, also evaluator.iou_type=segm."
        )
    annotations = Annotations(path)
    folder = Path(images).expanduser()
    paths = _picture_files(annotations, folder)
    targets = annotations.targets(with_masks=task.options.get("iou_type") == "segm")
    for target, image_id in zip(targets, annotations.ids.tolist(), strict=True):
        target["id"] = image_id
    are_turned = _lay_on_pictures(targets, paths, orientation, annotations.path)
    listing = [f"{file.name} {file.stat().st_size}" for file in paths]
    parts = DataParts(
        CocoPictures(paths, targets, are_turned),
        columns=annotations.columns(),
        categories=annotations.categories,
        record={
            "path": str(annotations.path.absolute()),
            "content": file_sha256(annotations.path),
            "images": str(folder.absolute()),
            "images_content": f"{content_hash(listing):016x}",
        },
    )
    given = category_map if isinstance(category_map, dict) else {}
    # A further set inherits the map, and need not have all its categories.
    declared = declared_classes(annotations, given, lenient=test_set is not None)
    if left_out := [own for own, name in declared.items() if name is None]:
        _leave_out(parts, left_out)
    labels = None
    if category_map != "ids" and (known := class_names or model.labels):
        labels = _match_to_model(parts, declared, known, annotations.path)
    elif len(left_out) < len(declared):
        raise InputError(
            "data.category_map names classes of the model, which has no names.\n"
            "Set data.class_names=[...]: a name for each of its labels, from 0."
        )
    if test_set is not None:
        _number_as_test_set(parts, test_set, labels, annotations.path)
    return parts


def _picture_files(annotations: Annotations, folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.\nSet data.images to that of the pictures.")
    if unnamed := [image.id for image in annotations.images if not image.file_name]:
        raise InputError(
            f"the images {listed(map(repr, unnamed))} of {annotations.path} have no file_name.\n"
            "Give each that of its picture in data.images."
        )
    names = [str(image.file_name) for image in annotations.images]
    paths = [folder / name.replace("\\", "/") for name in names]
    if missing := [name for name, file in zip(names, paths, strict=True) if not file.is_file()]:
        raise InputError(
            f"{len(missing):,} of the {counted(len(names), 'picture')} of {annotations.path} are "
            f"not in {folder}: {listed(missing, 3)}.\nSet data.images to the folder that these "
            "names start from, or fetch the files."
        )
    return paths


def _lay_on_pictures(
    targets: Sequence[Target], paths: Sequence[Path], orientation: Orientation | None, file: Path
) -> list[bool]:
    """Reads each picture's header. Gives each target its size, and says which are to be turned."""
    are_turned, in_doubt = [], []
    for target, path in zip(targets, paths, strict=True):
        with stored_picture(path) as stored:
            layout = Layout.of(stored)
        sizes = {"stored": layout.shape}
        if layout.turn is not None:
            sizes = {"upright": layout.upright, **sizes}
            sizes = {orientation: sizes[orientation]} if orientation else sizes
        fitting = [name for name, size in sizes.items() if target["image_size"] in (None, size)]
        if not fitting:
            remedy = "Give the pictures that were annotated, at their size."
            if target["image_size"] in (layout.shape, layout.upright):
                remedy = "The picture has an EXIF tag that turns it; correct data.orientation."
            found, wanted = next(iter(sizes.values())), target["image_size"]
            raise InputError(
                f"{path} is {found[1]:,} wide and {found[0]:,} high, and {file} has it "
                f"{wanted[1]:,} wide and {wanted[0]:,} high.\n{remedy}"
            )
        if len(fitting) > 1:
            in_doubt.append(path.name)
        target["image_size"] = sizes[fitting[0]]
        are_turned.append(fitting[0] == "upright")
    if in_doubt:
        doubt(
            "preprocessing",
            f"an EXIF tag turns or flips {counted(len(in_doubt), 'picture')} ({listed(in_doubt, 3)}"
            f"), and the sizes in {file} do not tell which way they were annotated. They were "
            "taken as a viewer shows them. If so, set data.orientation=upright; if the objects lie "
            "on the pixels as they are stored, data.orientation=stored.",
        )
    return are_turned


def _match_to_model(
    parts: DataParts, declared: Mapping[int, Any], known: Sequence[str], path: Path
) -> dict[int, int]:
    """The model's label for each category, which is recorded."""
    categories, classes = parts.categories or {}, dict(enumerate(known))
    labels = match_categories(categories, _used(parts), declared, classes, path, "the model's")
    category_of = {label: own for own, label in labels.items()}
    parts.category_of_label = [category_of.get(label) for label in classes]
    parts.record["categories"] = [
        {"id": own, "name": categories[own], "label": label, "class": classes[label]}
        for own, label in sorted(labels.items())
    ]
    parts.record["classes_not_scored"] = [
        name for label, name in classes.items() if label not in category_of
    ]
    return labels


def _number_as_test_set(
    parts: DataParts, test: DataParts, labels: Mapping[int, int] | None, path: Path
) -> None:
    """`labels` are the model's for each category, if it has names."""
    categories, used = parts.categories or {}, _used(parts)
    numbers: Mapping[int, int | None]
    if labels is not None and test.category_of_label is not None:
        numbers = {own: test.category_of_label[label] for own, label in labels.items()}
    elif labels is not None:
        numbers = labels
    elif test.categories is not None:
        numbers = match_categories(categories, used, {}, test.categories, path, "the test set's")
    else:
        return
    if strays := [categories[own] for own in sorted(used) if numbers[own] is None]:
        raise InputError(
            f"{path} has objects of {listed(map(repr, strays))}, which are not among the test "
            "set's categories.\nAdd those there; or, in this set's category_map, give each null."
        )
    for target in parts.dataset.targets:
        renumbered = [numbers[label] for label in target["labels"].tolist()]
        target["labels"] = np.array(renumbered, dtype=np.int64)


def _used(parts: DataParts) -> set[int]:
    return set(np.concatenate([target["labels"] for target in parts.dataset.targets]).tolist())


def _leave_out(parts: DataParts, left_out: Sequence[int]) -> None:
    categories = dict(parts.categories or {})
    parts.record["categories_left_out"] = [categories.pop(own) for own in left_out]
    parts.categories = categories
    for target in parts.dataset.targets:
        kept = np.flatnonzero(~np.isin(target["labels"], left_out))
        for key in target.keys() & _OF_EACH_OBJECT:
            own = target[key]
            target[key] = [own[at] for at in kept] if isinstance(own, list) else own[kept]

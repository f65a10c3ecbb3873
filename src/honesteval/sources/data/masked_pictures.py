"""A picture with its mask, laid on each other, for the sources that have both."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Interval
from PIL import ExifTags, Image

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.data.pictures import as_shown, stored_picture
from honesteval.sources.files.maps.label_map import CITYSCAPES, WHITES, Choice, LabelMap, white_of
from honesteval.sources.files.maps.map_file import MapFile, distinct, sides
from honesteval.sources.parts import ForTask

Orientation = Literal["upright", "stored"]
Scale = Annotated[float, Interval(gt=0, lt=math.inf)]
# What each EXIF orientation does to the stored pixels, to show them upright.
_TURNS: dict[int, Callable[[Array], Array]] = {
    2: np.fliplr,
    3: lambda values: np.rot90(values, 2),
    4: np.flipud,
    5: np.transpose,
    6: lambda values: np.rot90(values, -1),
    7: lambda values: np.rot90(values.T, 2),
    8: np.rot90,
}


@dataclass(frozen=True)
class Picture:
    path: Path
    content: bytes | None = None  # with it, `path` merely names the picture


@dataclass(frozen=True)
class Layout:
    """How a picture is stored."""

    shape: tuple[int, int]
    turn: int | None  # its EXIF orientation, unless that leaves it as it is

    @classmethod
    def of(cls, picture: Any) -> "Layout":
        """It is not decoded, so a tag at the end of a PNG is seen only if it was loaded."""
        exif = Image.Image.getexif(picture) if picture.format == "PNG" else picture.getexif()
        turn, shape = exif.get(ExifTags.Base.Orientation), (picture.height, picture.width)
        if picture.format == "TIFF":  # whose size Pillow gives as it is shown
            shape = exif[ExifTags.Base.ImageLength], exif[ExifTags.Base.ImageWidth]
        return cls(shape, turn if turn in range(2, 9) else None)

    @property
    def upright(self) -> tuple[int, int]:
        return self.shape if self.turn in (None, 2, 3, 4) else (self.shape[1], self.shape[0])


def open_with_layout(picture: Picture) -> tuple[Layout, Image.Image]:
    """How it is stored, and the picture as a viewer shows it."""
    with stored_picture(picture.path, picture.content) as stored:
        if stored.format == "PNG":  # whose tag may follow its pixels
            stored.load()
        return Layout.of(stored), as_shown(stored)


class MaskReader:
    """The options of a source that say what its masks mean."""

    def __init__(
        self,
        task: ForTask,
        label_map: Choice | None,
        label_scale: float | None,
        orientation: Orientation | None,
    ) -> None:
        self._has_values = task.name == "pixel_regression"
        if label_map is not None and self._has_values:
            raise InputError("data.label_map renumbers classes.\nFor units, set data.label_scale.")
        if label_scale is not None and not self._has_values:
            raise InputError("data.label_scale is for pixel_regression.\nSet data.label_map.")
        self._task, self._scale, self._orientation = task, label_scale, orientation
        self._label_map = None
        if label_map is not None:
            self._label_map = LabelMap.for_task(label_map, "data.label_map", task.options)
        self._has_doubted_turn = False

    @property
    def class_names(self) -> Sequence[str] | None:
        is_cityscapes = self._label_map is not None and self._label_map.choice == "cityscapes"
        return list(CITYSCAPES) if is_cityscapes else None

    @property
    def record(self) -> dict[str, Any]:
        record = {
            "label_map": self._label_map and self._label_map.record,
            "label_scale": self._scale,
            "mask_orientation": self._orientation,
        }
        return {key: value for key, value in record.items() if value is not None}

    def survey(self, pairs: Iterable[tuple[Picture, MapFile]], known: Sequence[str] | None) -> None:
        """Before the model runs, and in this process: a loader's workers could save no check.

        It reads the headers, and masks only while all are black and white.
        """
        values: set[int] = set()
        options = self._task.options
        is_told = self._label_map is not None or options.get("ignore_index") in WHITES
        may_be_binary = self._task.name == "segmentation" and not is_told
        for picture, mask in pairs:
            with stored_picture(picture.path, picture.content) as stored:
                layout = Layout.of(stored)
            self._turns_with_picture(picture, layout, mask)
            if self._has_values and self._scale is None and mask.dtype.kind != "f":
                doubt(
                    "ambiguous-target",
                    "the maps hold integers, which were taken to be in the model's unit. Set "
                    "data.label_scale to what one step is: 0.001 for millimetres, 0.00390625 for "
                    "KITTI, or 1.",
                )
            if may_be_binary:
                values.update(distinct(mask.labels()))
                may_be_binary = values <= {0} or white_of(values) is not None
        if may_be_binary and (white := white_of(values)) is not None:
            self._label_map = LabelMap({white: 1}, "data.label_map")
            known = options.get("class_names") or known or ()
            if (options.get("n_classes") or len(known)) not in (0, 1, 2):
                name = f", {known[1]!r}" if len(known) > 1 else ""
                doubt(
                    "ambiguous-classes",
                    f"the masks hold only 0 and {white}, which was read as class 1{name}. Say "
                    f"which class it is: 'data.label_map={{{white}:1}}'. If it marks no label, set "
                    f"evaluator.ignore_index={white}.",
                )

    def item(self, picture: Picture, mask: MapFile) -> tuple[Image.Image, Array]:
        layout, shown = open_with_layout(picture)
        values = self._values(mask)
        if layout.turn is not None and self._turns_with_picture(picture, layout, mask):
            values = _TURNS[layout.turn](values)
        return shown, np.array(values, order="C")

    def _values(self, mask: MapFile) -> Array:
        """Of one type, since a batch takes that of its first mask."""
        if self._has_values:
            return (mask.measurements() * (self._scale or 1.0)).astype(np.float32)
        labels = mask.labels()
        labels = labels if self._label_map is None else self._label_map(labels, mask.path)
        if labels.itemsize > 2 and labels.max() >= 2**31:
            raise InputError(f"{mask.path} holds the label {labels.max()}.\nNumber them from 0.")
        return labels.astype(np.int32)

    def _turns_with_picture(self, picture: Picture, layout: Layout, mask: MapFile) -> bool:
        """Whether the mask was drawn on the stored pixels of a picture that is shown turned."""
        shapes = {"upright": layout.upright, "stored": layout.shape}
        fitting = [name for name, shape in shapes.items() if shape == mask.shape]
        if layout.turn is not None and self._orientation is not None:
            fitting = [name for name in fitting if name == self._orientation]
        if not fitting:
            remedy = "Save each mask at the size of its picture, with one value a pixel."
            if mask.shape in shapes.values():
                remedy = "The picture has an EXIF tag that turns it; correct data.mask_orientation."
            raise InputError(
                f"{picture.path} has {sides(shapes[self._orientation or 'upright'])} pixels, and "
                f"{mask.path} {sides(mask.shape)}.\n{remedy}"
            )
        if layout.turn is not None and len(fitting) > 1 and not self._has_doubted_turn:
            self._has_doubted_turn = True
            doubt(
                "preprocessing",
                f"{picture.path} has an EXIF tag that turns or flips it, and its mask fits it both "
                "ways. Such masks were taken to lie on the picture as a viewer shows it. If so, "
                "set data.mask_orientation=upright; if they lie on the pixels as they are stored, "
                "data.mask_orientation=stored.",
            )
        return fitting == ["stored"]

"""Transforming a dataset's inputs, and keeping their masks aligned with them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from honesteval.core.arrays import Array, to_numpy
from honesteval.core.batches import leaves, map_leaves
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.data.preprocessing import Box, Preprocessing

_MARK: Box = (0.15, 0.2, 0.45, 0.6)  # off the centre, so that any crop, pad or flip moves it
_MOST_CHANNELS = 4
_LEAST_SIDE = 8  # of a map at another resolution than its picture


@dataclass(frozen=True)
class Transformed:
    """A dataset of (input, ...) items, with a transform on the input. A crop cuts its maps too."""

    dataset: Any
    transform: Callable[[Any], Any]

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        value, *rest = self.dataset[index]
        transformed = self.transform(value)
        if (crop := self._crop_of(value)) is not None:
            rest = map_leaves(lambda part: _cut(part, value, crop), rest)
        return transformed, *rest

    def _crop_of(self, value: Any) -> Preprocessing | None:
        """The transform, if it is a crop of ours, which takes only pictures."""
        if not isinstance(self.transform, Preprocessing) or self.transform.crop is None:
            return None
        return self.transform if isinstance(value, Image.Image) else None

    def doubt_alignment(self, item: Any) -> None:
        """A transform that moves pixels is doubted, if it leaves a map of this item uncut."""
        value, *rest = item
        maps = [part for part in leaves(masks_as_arrays(rest)) if _may_be_map(part)]
        crop = self._crop_of(value)
        uncut = [part for part in maps if crop is None or _axis_of_rows(part, value, crop) is None]
        if uncut and _plane(value) is not None and self._moves(value):
            doubt(
                "preprocessing",
                "the transform crops, pads or flips the input and not its target map, so the two "
                "no longer lie on each other. Transform both inside the dataset; the crop of "
                "data.transform cuts a map that has its picture's proportions.",
            )

    def _moves(self, value: Any) -> bool:
        """Whether a bright mark on a dark input comes out in another place."""
        marked = _marked(value)
        before, after = _plane(marked), _plane(self.transform(marked))
        if before is None or after is None or not before.min() < before.max():
            return False
        if not after.min() < after.max():  # the mark was cut off, unless it gave NaN
            return bool(np.isfinite(after).all())
        slack = 0.02 + 1 / min(after.shape)
        return bool(np.abs(np.subtract(_bright_box(before), _bright_box(after))).max() > slack)


@dataclass(frozen=True)
class InOwnPixels(Transformed):
    """For pictures with objects: a model answers in its input's pixels, so none may move."""

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        value, *rest = self.dataset[index]
        transformed = self.transform(value)
        before, after = _size_of(value), _size_of(transformed)
        if before and after and before != after:
            raise _moved(f"makes {after[0]:,} x {after[1]:,} of {before[0]:,} x {before[1]:,}")
        return transformed, *rest

    def refuse_moving(self, item: Any) -> None:
        """Before the model runs, as far as that can be seen."""
        transform = self.transform
        if isinstance(transform, Preprocessing) and (transform.size or transform.crop):
            raise _moved("resizes or crops the")
        self[0]
        if _plane(item[0]) is not None and self._moves(item[0]):
            raise _moved("moves or flips the")


def _moved(how: str) -> InputError:
    return InputError(
        f"the transform {how} pixels, so the detections would not lie on the annotated picture.\n"
        "Leave that step out of data.transform. Resize inside the model or in evaluator.step, and "
        "scale the boxes back there."
    )


def _size_of(picture: Any) -> tuple[int, ...] | None:
    shape = _shape(picture)
    if len(shape) not in (2, 3):
        return None
    return shape[:2] if len(shape) == 2 or _has_channels_last(picture) else shape[1:]


def _cut(part: Any, picture: Image.Image, crop: Preprocessing) -> Any:
    """A map keeps its own resolution, so that no label is resampled."""
    axis = _axis_of_rows(part, picture, crop)
    if axis is None:
        return part
    rows, columns = _slices(crop.kept_box(picture), *_shape(part)[axis : axis + 2])
    if isinstance(part, Image.Image):
        return part.crop((columns.start, rows.start, columns.stop, rows.stop))
    return part[..., rows, columns] if axis == part.ndim - 2 else part[rows, columns]


def _axis_of_rows(part: Any, picture: Image.Image, crop: Preprocessing) -> int | None:
    """None for anything that is not plainly a map of the picture."""
    shape, (width, height) = _shape(part), picture.size
    for axis in (len(shape) - 2, 0) if len(shape) >= 2 else ():
        rows, columns = shape[axis : axis + 2]
        if (columns, rows) in (picture.size, crop.new_size(picture)):
            return axis
        if min(rows, columns) >= _LEAST_SIDE and abs(rows * width / columns / height - 1) < 0.1:
            return axis
    return None


def masks_as_arrays(item: Any) -> Any:
    """A mask that is a picture, as Pascal VOC has them, holds its labels."""

    def as_array(part: Any) -> Any:
        is_mask = isinstance(part, Image.Image) and len(part.getbands()) == 1
        return np.array(part) if is_mask else part

    return map_leaves(as_array, item)


def _shape(part: Any) -> tuple[int, ...]:
    if isinstance(part, Image.Image):
        return part.height, part.width
    return tuple(getattr(part, "shape", ()))


def _may_be_map(part: Any) -> bool:
    return sum(side >= _LEAST_SIDE for side in _shape(part)) >= 2


def _has_channels_last(value: Any) -> bool:
    return value.ndim == 3 and value.shape[-1] <= _MOST_CHANNELS


def _plane(value: Any) -> Array | None:
    """The brightness of a picture in any layout, as (H, W); None for any other input."""
    if isinstance(value, Image.Image):
        return np.array(value.convert("L"), dtype=np.float64)
    if len(_shape(value)) not in (2, 3) or not _may_be_map(value):
        return None
    array = to_numpy(value).astype(np.float64)
    return array if array.ndim == 2 else array.sum(axis=-1 if _has_channels_last(array) else 0)


def _marked(value: Any) -> Any:
    """An input like this one, dark but for the mark."""
    if isinstance(value, Image.Image):
        grey = np.zeros(_shape(value), np.uint8)
        grey[_slices(_MARK, *grey.shape)] = 255
        return Image.fromarray(grey).convert(value.mode)
    marked = value * 0
    if _has_channels_last(value):
        marked[_slices(_MARK, *value.shape[:2])] = value.max()
    else:
        marked[..., *_slices(_MARK, *value.shape[-2:])] = value.max()
    return marked


def _bright_box(plane: Array) -> Box:
    rows, columns = np.nonzero(plane > (plane.min() + plane.max()) / 2)
    height, width = plane.shape
    top, bottom = rows.min() / height, (rows.max() + 1) / height
    return top, columns.min() / width, bottom, (columns.max() + 1) / width


def _slices(box: Box, height: int, width: int) -> tuple[slice, slice]:
    top, left, bottom, right = box
    rows = slice(round(top * height), round(bottom * height))
    return rows, slice(round(left * width), round(right * width))

"""A map in a file: what its header says, and a way to read its values when they are needed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError
from honesteval.sources.files import unpacking

MAX_VALUES = 2**30
_FLOAT_NOISE = 1e-4


@dataclass(frozen=True)
class Grid:
    """Where the voxels of a NIfTI file lie. Lengths are in millimetres."""

    spacing: tuple[float, ...]  # along each axis of the map
    affine: Array
    axes: str  # where they point, such as RAS
    unit: str  # as the file gives it
    fault: str | None  # why the spacing may be wrong


@dataclass(frozen=True)
class MapFile:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    decode: Callable[[], Array]
    grid: Grid | None = None
    palette: bytes | None = None  # red, green and blue for each index
    step: float = 0.0  # between two values that the file can hold, where it scales integers

    def values(self) -> Array:
        with unpacking.readable(self.path):
            return self.decode().reshape(self.shape).astype(self.dtype, copy=False)

    def measurements(self) -> Array:
        if self.palette is not None:
            raise InputError(
                f"{self.path} is a palette picture, whose indices are no measurements.\n"
                "Save the values as a 16-bit PNG, a TIFF or npy."
            )
        return self.values()

    @np.errstate(invalid="ignore")
    def labels(self) -> Array:
        """As integers, also where they are stored as floats."""
        values = self.values()
        if values.dtype.kind != "f":
            return values.astype(np.uint8) if values.dtype == bool else values
        rounded = np.rint(values)
        # Integers that were scaled to fill their type come back up to half a step off.
        slack = _FLOAT_NOISE + (self.step / 2 if self.step < 1 else 0)
        are_whole = (np.abs(values - rounded) <= slack) & (np.abs(rounded) < 2.0**31)
        if not are_whole.all():
            raise InputError(
                f"{self.path} holds {values[~are_whole][0]:.6g}, which is no label.\nSave whole "
                "numbers: threshold scores or take their argmax, and resize masks by the nearest "
                "neighbour."
            )
        return rounded.astype(np.int32)


def refuse_oversized(shape: Sequence[int], path: Path, limit: int = MAX_VALUES) -> None:
    if math.prod(shape) > limit:
        raise InputError(
            f"{path} has {sides(shape)} values, and the limit is {limit:,}.\nCut it into tiles."
        )
    if min(shape, default=0) < 1:
        raise InputError(f"{path} holds no map (its shape is {tuple(shape)}).\nSave one there.")


def long_axes(shape: Sequence[int]) -> list[int]:
    """Without those of length 1, such as a batch's or a channel's. An image keeps two."""
    axes = list(range(len(shape)))
    for axis in reversed(range(len(shape))):
        if shape[axis] == 1 and len(axes) > 2:
            axes.remove(axis)
    return axes


def sides(shape: Sequence[float]) -> str:
    return " x ".join(f"{side:g}" if isinstance(side, float) else str(side) for side in shape)


def distinct(labels: Array) -> list[int]:
    """The values that occur. Masks are mostly runs, so only the first of each run is sorted."""
    flat = labels.ravel(order="K")
    return np.unique(np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])).tolist()

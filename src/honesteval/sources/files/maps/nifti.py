"""NIfTI volumes, with their voxels' sizes and places. The axes stay in the file's order."""

import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, import_extra
from honesteval.sources.files import unpacking
from honesteval.sources.files.maps.map_file import (
    Grid,
    MapFile,
    long_axes,
    refuse_oversized,
    sides,
)

_MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 0.001, "unknown": 1.0}
# Headers hold float32, and programs round them again as they copy them.
SAME_SPACING = 1e-3  # relative
_SAME_DIRECTION = 1e-3  # of a unit vector
_SAME_ORIGIN = 0.1  # of the shortest side of a voxel


def open_nifti(path: Path, head: bytes) -> MapFile:
    nibabel = import_extra("nibabel", "medical")
    kind = nibabel.Nifti2Header if head[4:7] == b"n+2" else nibabel.Nifti1Header
    # Unchecked, since nibabel would mend a spacing of 0 to 1.
    header = kind(head[: kind.sizeof_hdr], check=False)
    stored, dtype = tuple(map(int, header.get_data_shape())), header.get_data_dtype()
    refuse_oversized(stored, path)
    if dtype.kind not in "iuf":
        raise InputError(
            f"{path} holds {header.get_value_label('datatype')} voxels.\nSave one number a voxel."
        )
    if len(stored) < 2 or math.prod(stored[3:]) > 1:
        raise InputError(
            f"{path} has {sides(stored)} values, which are no one image or volume.\nSave one label "
            "a voxel: the argmax over channels, and a file for each point in time."
        )
    axes = long_axes(stored[:3])
    slope, intercept = header.get_slope_inter()
    is_scaled = slope is not None and (slope, intercept) != (1, 0)
    offset = max(header.get_data_offset(), kind.single_vox_offset)

    def decode() -> Array:
        size = math.prod(stored) * dtype.itemsize
        with (gzip.open if unpacking.is_gzipped(path) else open)(path, "rb") as file:
            file.seek(offset)
            data = file.read(size)
            file.read(2**16)  # gzip tests its checksum only at the end
        if len(data) < size:
            raise EOFError(f"{len(data):,} of {size:,} bytes are there")
        values = np.frombuffer(data, dtype).reshape(stored, order="F")
        return values * np.float64(slope) + intercept if is_scaled else values

    return MapFile(
        path=path,
        shape=tuple(stored[axis] for axis in axes),
        dtype=np.dtype(np.float64) if is_scaled else dtype.newbyteorder("="),
        decode=decode,
        grid=_grid(nibabel, header, axes, path),
        step=abs(slope) if is_scaled and dtype.kind != "f" else 0.0,
    )


@np.errstate(all="ignore")
def _grid(nibabel: Any, header: Any, axes: list[int], path: Path) -> Grid:
    unit = nibabel.nifti1.unit_codes.label.get(int(header["xyzt_units"]) % 8, "unknown")
    declared = np.abs(header["pixdim"][1:4].astype(np.float64))
    # Some programs write a sign into the sizes, or none into the first entry, which is one.
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *declared]
    affine = header.get_best_affine()
    affine[:3] *= _MILLIMETRES[unit]
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[axes]
    if not (np.isfinite(affine).all() and (spacing > 0).all()):
        raise InputError(
            f"{path} gives its voxels no size ({sides(spacing.tolist())}).\n"
            "Save it with the affine of its scan."
        )
    fault, declared = None, declared[axes] * _MILLIMETRES[unit]
    if np.allclose(declared, spacing, rtol=SAME_SPACING, atol=0):
        spacing = declared  # as other tools read it, to the last digit
    else:
        fault = (
            f"{path} has voxels of {sides(spacing.tolist())} mm by its affine, which was used, and "
            f"of {sides(declared.tolist())} by its pixdim"
        )
    return Grid(
        spacing=tuple(spacing.tolist()),
        affine=affine,
        axes="".join(code or "?" for code in nibabel.aff2axcodes(affine)),
        unit=unit,
        fault=fault,
    )


def refuse_other_grid(first: MapFile, second: MapFile) -> None:
    """Two maps of one shape must put each voxel in the same place, where both say so."""
    if first.grid is None or second.grid is None:
        return
    if (difference := _difference(first.grid, second.grid)) is not None:
        raise InputError(
            f"{first.path} and {second.path} differ in {difference}.\nResample one onto the "
            "other's grid. If their voxels already match, save both with the same affine."
        )


def _difference(first: Grid, second: Grid) -> str | None:
    if first.axes != second.axes:
        return f"orientation: {first.axes} and {second.axes}"
    if not np.allclose(first.spacing, second.spacing, rtol=SAME_SPACING, atol=0):
        return f"spacing: {sides(first.spacing)} and {sides(second.spacing)} mm"
    if np.abs(_directions(first) - _directions(second)).max() > _SAME_DIRECTION:
        return "orientation: one is tilted against the other"
    apart = float(np.linalg.norm(first.affine[:3, 3] - second.affine[:3, 3]))
    if apart > _SAME_ORIGIN * min(first.spacing):
        return f"origin, by {apart:.3g} mm"
    return None


def _directions(grid: Grid) -> Array:
    steps = grid.affine[:3, :3]
    lengths = np.linalg.norm(steps, axis=0)
    return steps / np.where(lengths > 0, lengths, 1)

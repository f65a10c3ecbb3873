"""Opening the file of one map. Its format is told from its content."""

import re
from pathlib import Path

import numpy as np

from honesteval.core.errors import InputError
from honesteval.sources.files import unpacking
from honesteval.sources.files.maps.map_file import MapFile, long_axes, refuse_oversized
from honesteval.sources.files.maps.nifti import open_nifti
from honesteval.sources.files.maps.pictures import lossy, open_picture_map

SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".npy", ".nii", ".nii.gz")
_HEAD = 544  # the header of NIfTI-2
_PICTURE = re.compile(rb"\x89PNG|II[*+]\0|MM\0[*+]|BM....\0\0\0\0", re.DOTALL)
_NIFTI = re.compile(rb".{344}n\+1\0|.{4}n\+2\0", re.DOTALL)
_NPY, _JPEG = b"\x93NUMPY", b"\xff\xd8\xff"


def is_one_map(path: Path) -> bool:
    """Whether it is a picture or a volume. An npy file may as well be a stack of maps."""
    head = unpacking.first_bytes(unpacking.existing(path), _HEAD)
    return bool(_PICTURE.match(head) or _NIFTI.match(head) or head.startswith(_JPEG))


def open_map(path: Path, content: bytes | None = None) -> MapFile:
    """Reads only the header. With the `content` of a picture, `path` merely names it."""
    if content is None:
        head = unpacking.first_bytes(unpacking.existing(path), _HEAD)
    else:
        head = content[:_HEAD]
    with unpacking.readable(path):
        if _PICTURE.match(head):
            return open_picture_map(path, head, content)
        if content is None and _NIFTI.match(head):
            return open_nifti(path, head)
        if content is None and head.startswith(_NPY):
            return _open_npy(path)
    if head.startswith(_JPEG):
        raise lossy(path)
    raise InputError(
        f"{path} is {'no PNG, TIFF, BMP, npy or NIfTI file' if head else 'empty'}.\n"
        "Save the map in one of these formats."
    )


def _open_npy(path: Path) -> MapFile:
    with path.open("rb") as file:
        is_old = np.lib.format.read_magic(file) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read(file)
    if dtype.kind not in "biuf":
        raise InputError(f"{path} holds no plain numbers, but {dtype}.\nSave a map there.")
    refuse_oversized(shape, path)
    return MapFile(
        path=path,
        shape=tuple(shape[axis] for axis in long_axes(shape)),
        dtype=np.dtype(np.float32) if dtype == np.float16 else dtype.newbyteorder("="),
        decode=lambda: np.load(path),
    )

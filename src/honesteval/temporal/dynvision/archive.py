"""Tensors in a file of `torch.save`, read a piece at a time.

`torch.load` would hold the file in memory, or map it, and mapped pages count as memory too. Here
nothing that the file names is imported or called: any object but a tensor becomes an inert one.
"""

import math
import pickle
import struct
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError

_DTYPES = {"Double": "<f8", "Float": "<f4", "Half": "<f2", "BFloat16": "<u2", "Bool": "?"}
_DTYPES |= {"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1"}
_STORAGES = {f"{name}Storage": np.dtype(code) for name, code in _DTYPES.items()}
_LONGEST_READ = 1 << 21  # elements
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
Place = tuple[int, int]  # a storage's start and length, in bytes


class Stored(NamedTuple):
    """Where a tensor lies. `start` is in bytes, and `strides` in elements."""

    path: Path
    dtype: np.dtype[Any]
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def pieces(self, elements: int, samples: int | None) -> Iterator[tuple[Array, Array]]:
        """Of (samples, steps, ...): the numbers of some frames in that order, and the frames."""
        total, steps, *frame = self.shape
        frames = max(1, elements // math.prod(frame))
        across = min(max(1, frames // steps), samples or total)
        with self.path.open("rb") as file:
            for sample in range(0, total, across):
                for step in range(0, steps, frames):
                    values = self._cut(0, sample, across)._cut(1, step, frames)._read(file)
                    count = values.shape[0] * values.shape[1]
                    yield sample * steps + step + np.arange(count), values.reshape(count, *frame)

    def _cut(self, axis: int, first: int, count: int) -> "Stored":
        shape = (*self.shape[:axis], min(count, self.shape[axis] - first), *self.shape[axis + 1 :])
        skipped = first * self.strides[axis] * self.dtype.itemsize
        return self._replace(start=self.start + skipped, shape=shape)

    def _read(self, file: BinaryIO) -> Array:
        reach = _reach(self.shape, self.strides)
        if sum(reach) >= max(_LONGEST_READ, math.prod(self.shape)):
            # A transposed or sliced tensor is spread over the file: gather it from shorter reads.
            axis = int(np.argmax(reach))
            half = -(-self.shape[axis] // 2)
            halves = [self._cut(axis, first, half)._read(file).copy() for first in (0, half)]
            return np.concatenate(halves, axis)
        file.seek(self.start)
        data = file.read((sum(reach) + 1) * self.dtype.itemsize)
        strides = [stride * self.dtype.itemsize for stride in self.strides]
        values: Array = np.ndarray(self.shape, self.dtype, data, strides=strides)
        if self.dtype == _STORAGES["BFloat16Storage"]:  # the upper half of a float32
            return (values.astype(np.uint32) << 16).view(np.float32)
        return values


def _reach(shape: tuple[int, ...], strides: tuple[int, ...]) -> list[int]:
    return [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]


class _Inert(dict[Any, Any]):
    """Stands in for any class: it takes what it is given, and keeps only a mapping's items."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    __call__ = __setstate__ = append = extend = add = __init__
    __hash__ = object.__hash__  # type: ignore[assignment]


class _Index(pickle.Unpickler):
    """Reads one pickle. `locate` finds a storage by its key; without it, tensors are passed."""

    def __init__(
        self, path: Path, pickled: IO[bytes], locate: Callable[[str], Place] | None = None
    ) -> None:
        super().__init__(pickled)
        self._path, self._locate = path, locate
        self.dtypes: dict[str, np.dtype[Any]] = {}  # by storage

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return name
        if module == "torch._utils" and name == "_rebuild_tensor_v2":
            return lambda *args: self._tensor(*args[:4])
        if module == "torch._utils" and name == "_rebuild_parameter":
            return lambda tensor, *rest: tensor
        if module == "torch._utils" and "tensor" in name:
            raise ValueError("it holds a sparse, quantised or 8-bit float tensor")
        return type("Inert", (_Inert,), {})

    def persistent_load(self, saved: Any) -> str:
        kind, key = saved[1:3]
        if kind not in _STORAGES or any(saved[5:]):  # the last is a view, from before torch 0.4
            raise ValueError("it holds a tensor that is not of real numbers")
        self.dtypes[key] = _STORAGES[kind]
        return key

    def _tensor(self, key: str, offset: int, shape: Any, strides: Any) -> Stored | None:
        if self._locate is None:
            return None
        dtype, (start, length) = self.dtypes[key], self._locate(key)
        end = (offset + sum(_reach(shape, strides)) + 1) * dtype.itemsize
        if min(offset, 0, *shape, *strides) < 0 or (all(shape) and end > length):
            raise ValueError("a tensor is larger than its data")
        return Stored(self._path, dtype, start + offset * dtype.itemsize, shape, strides)


def _of_zip(path: Path, file: BinaryIO) -> Any:
    def locate(key: str) -> Place:
        entry = archive.getinfo(f"{root}data/{key}")
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ValueError("it was compressed")
        # A zip entry's data follows a header of 30 bytes, which ends in two further lengths.
        file.seek(entry.header_offset + 26)
        return entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4))), entry.file_size

    with zipfile.ZipFile(path) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        root = name.removesuffix("data.pkl")
        order = root + "byteorder"
        if order in archive.namelist() and archive.read(order) != b"little":
            raise ValueError("it is big-endian")
        return _Index(path, archive.open(name), locate).load()


def _of_legacy(path: Path, file: BinaryIO) -> Any:
    """Five pickles, the last two the content and its storages' keys; then each size and storage."""
    magic, _, system = (_Index(path, file).load() for _ in range(3))
    if magic != _LEGACY_MAGIC or not system["little_endian"]:
        raise ValueError("its header is not torch's, or it is big-endian")
    content_at, first_pass = file.tell(), _Index(path, file)
    first_pass.load()
    places = {}
    for key in _Index(path, file).load():
        length = struct.unpack("<Q", file.read(8))[0] * first_pass.dtypes[key].itemsize
        places[key] = file.tell(), length
        if file.seek(length, 1) > path.stat().st_size:
            raise ValueError("it ends within a tensor")
    file.seek(content_at)
    return _Index(path, file, places.__getitem__).load()


def stored_tensors(path: Path) -> dict[str, Stored]:
    """The tensors of a saved dict, by name. `_metadata` and empty layers are left out."""
    try:
        with path.open("rb") as file:
            content = (_of_legacy if file.peek(1).startswith(b"\x80") else _of_zip)(path, file)
    except PermissionError:
        raise
    except Exception as error:  # a cut or corrupt file fails in many ways
        raise InputError(
            f"{path} is cut short, or is not a file of torch.save ({error}).\n"
            "Copy it again, or save a dict of plain tensors with torch.save."
        ) from error
    if not isinstance(content, dict):
        raise InputError(
            f"{path} holds no dict.\nSave the tensors under the names of their layers."
        )
    named = {str(key): value for key, value in content.items() if not str(key).startswith("_")}
    for name, value in named.items():
        if value is not None and not (isinstance(value, Stored) and len(value.shape) >= 2):
            raise InputError(
                f"{name!r} in {path} is not a tensor of (samples, steps, ...).\n"
                "Save it as one, or move it under the key _metadata."
            )
    return {name: value for name, value in named.items() if value is not None and all(value.shape)}

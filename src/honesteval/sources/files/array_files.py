"""Named arrays from npz, npy, safetensors and tensor files. No code in a file is ever run."""

import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from honesteval._utils.files import PathLike
from honesteval.core.arrays import Array, to_numpy
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.files import other_formats, unpacking

MAX_BYTES = 16 * unpacking.GIB
MAX_ARRAYS = 1_000_000
UNNAMED = "array"
SUFFIXES = (".npz", ".npy", ".safetensors", ".pt", ".pth")
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_OLD_TORCH_FILE = b"\x80\x02\x8a"
Entries = Iterator[tuple[str, Array | None]]  # None for what only its own code could rebuild


def holds_arrays(path: PathLike) -> bool:
    file = unpacking.existing(path)
    head = unpacking.first_bytes(file)
    is_marked = head.startswith(b"\x93NUMPY") or _PICKLE.match(head) is not None
    return is_marked or unpacking.suffix(file) in SUFFIXES


def read_arrays(path: PathLike) -> dict[str, Array]:
    """A lone array is called `array`; nested ones are `outer.inner`, and a tuple's `0`, `1`."""
    file = unpacking.existing(path)
    with unpacking.unpacked(file, MAX_BYTES) as plain:
        entries = dict(_entries(plain, file))
    arrays = {name: _native(array) for name, array in entries.items() if array is not None}
    pickled = listed(name for name in entries if name not in arrays)
    remedy = "Save plain arrays or tensors, and text with .astype(str)."
    if not arrays:
        cause = f"only Python objects ({pickled}), which are never run" if pickled else "no arrays"
        raise InputError(f"{file} holds {cause}.\n{remedy}")
    if pickled:
        message = f"{file} holds Python objects ({pickled}), which were not read. {remedy}"
        doubt("ambiguous-columns", message)
    return arrays


def _entries(plain: Path, file: Path) -> Entries:
    head = unpacking.first_bytes(plain)
    if head.startswith(b"\x93NUMPY"):
        return _npy(plain, in_place=plain == file)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        members = unpacking.members(plain)
        other_formats.refuse_saved_program(members, file)
        is_torch = any(name.endswith("data.pkl") for name in members)
        return _tensors(plain, file) if is_torch else _npz(plain)
    if head.startswith(_OLD_TORCH_FILE):
        return _tensors(plain, file)
    if head[8:9] == b"{":
        return _safetensors(plain, file)
    if _PICKLE.match(head):
        raise _holds_objects(file)
    other_formats.refuse_other_format(file)
    raise InputError(
        f"{file} is {'no npz, npy, safetensors or tensor file' if head else 'empty'}.\n"
        "Save it again with numpy.savez, safetensors or torch.save."
    )


def _holds_objects(file: Path) -> InputError:
    return InputError(
        f"{file} holds pickled Python objects, which are never run.\nSave a dict of plain tensors "
        "with torch.save, arrays with numpy.savez, or a table as CSV or Parquet."
    )


def _is_pickled(stream: Any) -> bool:
    old = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    pickled = read(stream)[2].hasobject
    stream.seek(0)
    return pickled


def _npy(plain: Path, in_place: bool) -> Entries:
    with plain.open("rb") as stream:
        pickled = _is_pickled(stream)
    array = None if pickled else np.asarray(np.load(plain, mmap_mode="c" if in_place else None))
    if array is not None and array.dtype.names:
        yield from ((name, array[name]) for name in array.dtype.names)
    else:
        yield UNNAMED, array


def _npz(plain: Path) -> Entries:
    with zipfile.ZipFile(plain) as archive:
        for name in archive.namelist():
            if name.endswith(".npy") and not name.startswith("__MACOSX/"):
                with archive.open(name) as stream:
                    array = None if _is_pickled(stream) else np.lib.format.read_array(stream)
                yield name.removesuffix(".npy"), array


def _safetensors(plain: Path, file: Path) -> Entries:
    import safetensors

    unpacking.refuse_above(plain.stat().st_size, MAX_BYTES, file)
    with safetensors.safe_open(plain, "np") as stored:
        types = {name: stored.get_slice(name).get_dtype() for name in stored.keys()}  # noqa: SIM118
    if any(kind.startswith(("BF", "F8")) for kind in types.values()):  # NumPy has no such types
        yield from _tensors(plain, file)
    else:
        import safetensors.numpy

        yield from safetensors.numpy.load_file(plain).items()


def _tensors(plain: Path, file: Path) -> Entries:
    from honesteval.sources.models.checkpoints import read_checkpoint

    try:
        content = read_checkpoint(plain)
    except InputError as error:
        cause = error.__cause__
        if isinstance(cause, pickle.UnpicklingError):
            raise _holds_objects(file) from error
        raise (cause or error) from None  # `unpacking.readable` tells damage from lack of memory
    size, waiting = 0, [("", content)]
    # A pickle can hold one list or tensor a billion times over, so count while unfolding it.
    for name, value in waiting:
        if isinstance(value, list | tuple) and all(isinstance(v, int | float | str) for v in value):
            value = np.array(value)
        if isinstance(value, Mapping | list | tuple):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            waiting += [(f"{name}.{key}" if name else str(key), item) for key, item in items]
            if len(waiting) > MAX_ARRAYS or len(name) > 1000:
                raise InputError(f"{file} is nested without end.\nSave a flat dict of tensors.")
        elif "sparse" in str(getattr(value, "layout", "")):
            raise InputError(f"{file} holds a sparse tensor.\nSave its .to_dense().")
        elif hasattr(value, "nbytes"):
            unpacking.refuse_above(size := size + value.nbytes, MAX_BYTES, file)
            yield name or UNNAMED, to_numpy(value).copy()
        elif not isinstance(value, int | float | str | None):
            yield name or UNNAMED, None


def _native(array: Array) -> Array:
    if array.dtype.kind == "S":
        return np.char.decode(array, errors="replace")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

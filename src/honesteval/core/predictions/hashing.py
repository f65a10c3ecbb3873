"""Content hashes of samples, and random numbers that belong to a sample and not to a batch.

Run folders store these hashes, so their values are part of the format.
"""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from honesteval.core.arrays import Array, Floats, to_numpy

UNREADABLE = 0  # the hash of an input whose content cannot be seen


def content_hash(value: Any) -> int:
    """64 bits for arrays, tensors, pictures, text and numbers, however they are nested."""
    digest = xxhash.xxh3_64()
    try:
        _feed(digest, value)
    except (TypeError, RecursionError):
        return UNREADABLE
    return digest.intdigest()


def _feed(digest: xxhash.xxh3_64, value: Any) -> None:
    if isinstance(value, str | bytes) or value is None:
        data = value if isinstance(value, bytes) else str(value).encode(errors="surrogatepass")
        digest.update(b"text%d:" % len(data) + data)
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            _feed(digest, str(key))
            _feed(digest, value[key])
    elif isinstance(value, list | tuple):
        digest.update(b"list%d:" % len(value))
        for item in value:
            _feed(digest, item)
    elif dataclasses.is_dataclass(value):
        _feed(digest, {f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
    elif hasattr(value, "to_dict"):
        _feed(digest, value.to_dict())
    else:
        array = to_numpy(value)
        if array.dtype == object:
            raise TypeError(type(value))
        digest.update(_header(array.dtype, array.shape))
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _header(dtype: Any, shape: tuple[int, ...]) -> bytes:
    return f"{dtype.str}{shape}".encode()


def row_hashes(array: Array) -> Array:
    """`content_hash` of each row of an array of numbers, without a Python call a row."""
    header = _header(array.dtype, array.shape[1:])
    rows = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
    if rows.shape[1] > 1 << 15:  # a call costs nothing beside such a row
        return np.array([content_hash(row) for row in array], dtype=np.uint64)
    joined = np.empty((len(rows), len(header) + rows.shape[1]), dtype=np.uint8)
    joined[:, : len(header)], joined[:, len(header) :] = np.frombuffer(header, np.uint8), rows
    short = joined.shape[1] < 1024  # then bytes objects are quicker to make than views
    each: Any = joined.view(f"V{joined.shape[1]}").ravel().tolist() if short else joined
    return np.fromiter(map(xxhash.xxh3_64_intdigest, each), np.uint64, len(rows))


def mix(bits: Array) -> Array:
    """SplitMix64's finaliser: scatters 64-bit integers, the same in every NumPy version."""
    bits = bits.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def label_hashes(targets: Array) -> Array:
    """One hash a unit, by which runs are compared where their targets are too large to save.

    A label keeps its hash from one integer type, or one float type, to another.

    Args:
        targets: An array with a row a unit.

    Example:
        >>> masks = np.array([[0, 1], [1, 1], [0, 1]])
        >>> hashes = he.extend.label_hashes(masks)
        >>> (hashes == hashes[0]).tolist()
        [True, False, True]
    """
    if targets.ndim == 1 and targets.dtype.kind in "biu":
        return mix(targets)
    if targets.ndim == 1 and targets.dtype.kind == "f":
        return mix((targets.astype(np.float32) + np.float32(0)).view(np.uint32))  # -0 is 0
    return np.array([content_hash(_plain(target)) for target in targets], dtype=np.uint64)


def _plain(target: Any) -> Array:
    target = np.squeeze(target)
    return target.astype(np.float32 if target.dtype.kind == "f" else np.int32, copy=False)


def id_hashes(ids: Array) -> Array:
    if ids.dtype.kind in "iu":
        return mix(ids)
    return np.array([content_hash(text) for text in ids.tolist()], dtype=np.uint64)


def batch_seed(ids: Array, seed: int) -> int:
    return xxhash.xxh3_64_intdigest(str(ids[0]).encode(errors="surrogatepass"), seed) >> 1


def sample_seeds(ids: Array, seed: int) -> Array:
    """A 64-bit seed for each sample."""
    return mix(id_hashes(ids) ^ mix(mix(np.array([seed]))))


def sample_uniforms(ids: Array, seed: int) -> Floats:
    """A number in [0, 1) for each sample."""
    return (sample_seeds(ids, seed) >> np.uint64(11)) / 2.0**53


def fingerprint(samples: Mapping[str, Array]) -> str:
    """SHA-256 over every sample's input and label, in no order. Ids stand in for unseen inputs."""
    hashes = samples["input_hashes"] if "input_hashes" in samples else id_hashes(samples["ids"])
    if "label_hashes" in samples:
        hashes = mix(hashes) ^ samples["label_hashes"]
    return hashlib.sha256(np.sort(hashes).astype("<u8").tobytes()).hexdigest()

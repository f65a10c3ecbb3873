"""The bytes of one shard: safetensors, with text and ragged fields spelt as plain arrays."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from honesteval.core.arrays import Fields, cut_at, holds_texts, ragged
from honesteval.core.format import damaged

_TEXT = ":text"  # (N, longest) code points, padded with zeros
_VALUES = ":values"  # every unit's array, flattened and joined
_SHAPES = ":shapes"  # (N, dimensions)
_UTF8 = ":utf8"  # every unit's text, joined
_ENDS = ":ends"  # (N,) where each of those ends, in code points
_PLAIN = ":plain"  # shields a user's column whose own name holds a colon


def encode(fields: Fields) -> bytes:
    tensors = {}
    for name, column in fields.items():
        if holds_texts(column):
            tensors[name + _UTF8] = np.frombuffer(
                "".join(column).encode(errors="replace"), np.uint8
            )
            tensors[name + _ENDS] = np.cumsum(list(map(len, column)), dtype=np.int64)
        elif column.dtype == object:
            tensors[name + _VALUES] = np.concatenate([item.ravel() for item in column])
            tensors[name + _SHAPES] = np.array([item.shape for item in column], dtype=np.int64)
        elif column.dtype.kind == "U":
            tensors[name + _TEXT] = np.ascontiguousarray(column[:, None]).view(np.uint32)
        else:
            # A colon in the name could otherwise be taken for one of the suffixes.
            key = name + _PLAIN if ":" in name else name
            tensors[key] = np.ascontiguousarray(column)
    return safetensors.numpy.save(tensors)


def decode(data: bytes, path: Path) -> Fields:
    try:
        tensors = safetensors.numpy.load(data)
        fields = {}
        for key, array in sorted(tensors.items()):
            name = key.rpartition(":")[0] or key
            if key.endswith(_TEXT):
                fields[name] = array.view(f"<U{array.shape[1]}")[:, 0]
            elif key.endswith(_VALUES):
                shapes = tensors[name + _SHAPES]
                pieces = np.split(array, np.cumsum(shapes.prod(axis=1))[:-1])
                fields[name] = ragged(map(np.reshape, pieces, shapes))
            elif key.endswith(_UTF8):
                fields[name] = ragged(cut_at(array.tobytes().decode(), tensors[name + _ENDS]))
            elif not key.endswith((_SHAPES, _ENDS)):
                fields[name] = array
        if {len(column) for column in fields.values()} != {len(fields["ids"])}:
            raise ValueError("its fields differ in length")
    except (safetensors.SafetensorError, KeyError, IndexError, TypeError, ValueError) as error:
        raise damaged(path, repr(error)) from error
    return fields

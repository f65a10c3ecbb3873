"""An id stands for one sample."""

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError

ID_REMEDY = "Give each sample an id of its own; a patient or a document is a group."


def is_rising(ids: Array) -> bool:
    """The usual case, in which nothing needs sorting."""
    return bool((ids[1:] > ids[:-1]).all())


def refuse_repeats(ids: Array) -> None:
    if (repeats := find_repeats(ids)).any():
        repeated = ids[repeats.argmax()]
        raise InputError(
            f"the id {repeated} occurs {(ids == repeated).sum():,} times.\n{ID_REMEDY}"
        )


def find_repeats(ids: Array, content: Array | None = None) -> Array:
    """Which rows have the id of an earlier row.

    A sampler may give a sample twice. Where `content` tells samples apart, an id that comes
    with two different contents is an error.
    """
    if is_rising(ids):
        return np.zeros(len(ids), dtype=bool)
    _, first, sample = np.unique(ids, return_index=True, return_inverse=True)
    earliest = first[sample]
    if content is not None and (differs := content != content[earliest]).any():
        raise InputError(f"the id {ids[differs.argmax()]} stands for several samples.\n{ID_REMEDY}")
    return earliest != np.arange(len(ids))

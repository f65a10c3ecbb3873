"""Keeps a process from growing with every large batch that a task reduces."""

import ctypes
import sys
from typing import Any

from honesteval.core import batches

_LARGE = 1 << 22  # bytes of a batch and its output


def release_if_large(batch: Any) -> None:
    if sum(getattr(leaf, "nbytes", 0) for leaf in batches.leaves(batch)) > _LARGE:
        release_freed_memory()


def release_freed_memory() -> None:
    """Hand free pages back to the system.

    Small summaries settle in the holes that large batches leave in glibc's heap, so the next batch
    no longer fits there, and the process would grow by megabytes a sample.
    """
    if sys.platform == "linux":
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # musl has none
        if trim is not None:
            trim(ctypes.c_size_t(0))

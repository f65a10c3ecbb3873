"""Keeps a process from growing with every large batch that a task reduces."""

import ctypes
import sys
from typing import Any

from honesteval.core import batches

_LARGE = 1 << 22  # bytes of a batch and its output
_BETWEEN_RELEASES = 1 << 28  # bytes of such batches; pages that were released are slow to come back
_unreleased = 0


def release_if_large(batch: Any) -> None:
    global _unreleased
    size = sum(getattr(leaf, "nbytes", 0) for leaf in batches.leaves(batch))
    if size > _LARGE:
        _unreleased += size
    if _unreleased > _BETWEEN_RELEASES:
        _unreleased = 0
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

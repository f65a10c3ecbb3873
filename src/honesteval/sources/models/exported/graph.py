"""What the reader of each format hands on: something to run, and what it declares of itself."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch


@dataclass(frozen=True)
class Input:
    """One argument of a graph. What the format does not declare is None."""

    name: str
    dtype: torch.dtype | None = None
    shape: tuple[int | None, ...] | None = None  # None for an axis of any size
    is_optional: bool = False


@dataclass(frozen=True)
class BatchSizes:
    least: int = 1
    most: int | None = None


@dataclass(frozen=True)
class Facts:
    inputs: tuple[Input, ...]
    batch_sizes: BatchSizes = BatchSizes()
    in_training_mode: tuple[str, ...] = ()  # the names of such operators
    is_quantised: bool = False
    # Why they cannot be counted, where that is so.
    hides_parameters: str | None = None
    hides_flops: str | None = None
    external_files: tuple[Path, ...] = ()
    record: dict[str, Any] = field(default_factory=dict)  # added to the provenance


class Graph(torch.nn.Module):
    """`forward` takes one dict, with the inputs by name."""

    facts: Facts
    module: torch.nn.Module | None  # what holds the weights, if torch does

"""`groups` and `metadata`: what the caller knows of each sample, in dataset order."""

from typing import Any

import numpy as np

from honesteval.core.arrays import Fields, key_column
from honesteval.core.errors import InputError
from honesteval.core.store import METADATA

MAX_SLICES = 1000


def sample_columns(groups: Any, metadata: Any) -> Fields:
    columns = {} if groups is None else {"groups": key_column(groups, "groups")}
    if metadata is not None and not hasattr(metadata, "items"):
        raise InputError('metadata is not a table.\nGive a dict of columns: {"site": [...]}.')
    for name, values in () if metadata is None else metadata.items():
        column = columns[f"{METADATA}{name}"] = key_column(values, f"metadata column {name!r}")
        if (distinct := len(np.unique(column))) > MAX_SLICES:
            raise InputError(
                f"metadata column {name!r} has {distinct:,} values, and each would be a slice; "
                f"the limit is {MAX_SLICES:,}.\nPut its values into bins."
            )
    return columns


def refuse_other_length(columns: Fields, n: int, more: str = "") -> None:
    for name, column in columns.items():
        if len(column) != n:
            raise InputError(
                f"{name} has {len(column):,} values for {n:,}{more} samples.\n"
                "Give one for each sample of the dataset, in its order."
            )

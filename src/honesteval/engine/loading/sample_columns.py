"""Groups, weights and metadata: what the caller knows of each sample, in dataset order."""

from typing import Any

import numpy as np

from honesteval.core.arrays import Fields, Floats, key_column, to_numpy
from honesteval.core.errors import InputError
from honesteval.core.predictions.store import METADATA
from honesteval.core.weights import SAMPLE_WEIGHT

MAX_SLICES = 1000


def sample_columns(groups: Any, metadata: Any, sample_weight: Any = None) -> Fields:
    """Those of a whole set."""
    columns = batch_columns(groups, metadata, sample_weight)
    for name, column in columns.items():
        if name.startswith(METADATA):
            refuse_many_slices(name, len(np.unique(column)))
        elif name == SAMPLE_WEIGHT:
            refuse_no_weight(column)
    return columns


def refuse_no_weight(weights: Floats) -> None:
    if len(weights) and not weights.any():
        raise InputError("every sample_weight is 0.\nGive some samples a positive weight.")


def batch_columns(groups: Any, metadata: Any, sample_weight: Any) -> Fields:
    columns = {} if groups is None else {"groups": key_column(groups, "groups")}
    if metadata is not None and not hasattr(metadata, "items"):
        raise InputError('metadata is not a table.\nGive a dict of columns: {"site": [...]}.')
    for name, values in () if metadata is None else metadata.items():
        columns[f"{METADATA}{name}"] = key_column(values, f"metadata column {name!r}")
    if sample_weight is not None:
        columns[SAMPLE_WEIGHT] = _weights(sample_weight)
    return columns


def refuse_many_slices(column: str, distinct: int) -> None:
    if distinct > MAX_SLICES:
        raise InputError(
            f"metadata column {column.removeprefix(METADATA)!r} has {distinct:,} values, and each "
            f"would be a slice; the limit is {MAX_SLICES:,}.\nPut its values into bins."
        )


def _weights(values: Any) -> Floats:
    given = to_numpy(values)
    given = given[:, 0] if given.shape[1:] == (1,) else given
    if given.ndim != 1:
        raise InputError(f"sample_weight has shape {given.shape}.\nGive one number a sample.")
    try:
        weights = given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"sample_weight holds more than numbers ({error}).\nGive one number a sample."
        ) from None
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(
            f"sample_weight is {weights[bad.argmax()]:g} at position {bad.argmax():,}.\n"
            "Give every sample a finite weight of 0 or more."
        )
    return weights


def refuse_other_length(columns: Fields, n: int, more: str = "") -> None:
    for name, column in columns.items():
        if len(column) != n:
            raise InputError(
                f"{name} has {len(column):,} values for {n:,}{more} samples.\n"
                "Give one for each sample of the dataset, in its order."
            )

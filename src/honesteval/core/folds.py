"""A run of cross-validated predictions: its folds are the slices of one column, without tests.

The folds' models share most of their training data, so the folds are not independent.
"""

from collections.abc import Mapping
from statistics import fmean, stdev
from typing import Any, NamedTuple

from honesteval._utils.nested import recorded
from honesteval.core.score import Scores

Slices = Mapping[str, Mapping[str, Scores]]
NOT_INDEPENDENT = (
    "The folds share training data, so their spread is no standard error and no test rests on it. "
    "The pooled intervals cover the sampling of the scored samples, not the training."
)


class Spread(NamedTuple):
    mean: float
    std: float  # with ddof 1
    min: float
    max: float


class Folds(NamedTuple):
    column: str
    scores: Mapping[str, Scores]  # of each fold
    spreads: dict[str, Spread]
    left_out: dict[str, str]


def fold_column(provenance: Mapping[str, Any]) -> str | None:
    return recorded(provenance, "data.fold_column")


def without_folds(slices: Slices, provenance: Mapping[str, Any]) -> Slices:
    """The slices that may be tested against each other."""
    return {name: own for name, own in slices.items() if name != fold_column(provenance)}


def folds_of(slices: Slices, provenance: Mapping[str, Any]) -> Folds | None:
    column = fold_column(provenance)
    if column is None or len(slices.get(column, ())) < 2:
        return None
    # Shorter names first puts fold 2 before fold 10.
    scores = dict(sorted(slices[column].items(), key=lambda item: (len(item[0]), item[0])))
    spreads, left_out = {}, {}
    for key in dict.fromkeys(key for own in scores.values() for key in own):
        values = {fold: own[key].value if key in own else None for fold, own in scores.items()}
        defined = [value for value in values.values() if value is not None]
        if len(defined) == len(values):
            spreads[key] = Spread(fmean(defined), stdev(defined), min(defined), max(defined))
        else:
            first = next(fold for fold, value in values.items() if value is None)
            left_out[key] = f"it has no value in the fold {first}"
    return Folds(column, scores, spreads, left_out)

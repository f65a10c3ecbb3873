"""The checks of a probe's three sets."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import listed
from honesteval.core.predictions.overlap import found_in, refuse_fitting_on_scored
from honesteval.core.predictions.store import TEST
from honesteval.core.score import Check
from honesteval.core.sets import Sets
from honesteval.tasks.probe.linear_probe import SETS


def overlap_checks(sets: Sets) -> list[Check]:
    """Refuses sets that overlap. The engine reports a few shared test inputs; this, the rest."""
    saved, checks = sets.predictions, []
    for first, second in combinations([*saved.named("pretrain"), *SETS], 2):
        earlier, later = saved.identity(first), saved.identity(second)
        refuse_fitting_on_scored(earlier, later, (first, second))
        shared = later["ids"][found_in(later, earlier.get("input_hashes", np.empty(0)))]
        if len(shared) and second != TEST:
            message = (
                f"{len(shared):,} inputs of the {second} set also stand in the {first} set "
                f"(samples {listed(shared)}). Remove them from one of the two."
            )
            checks.append(Check("train-overlap", message))
    return checks


def never_fitted(fitted: Array, labelled: Array, names: Sequence[str]) -> list[Check]:
    """`fitted` are the classes of the train set, and `labelled` those of the test set."""
    missing = np.setdiff1d(labelled, fitted).tolist()
    message = (
        f"{len(missing):,} classes have no labels in the train set "
        f"({listed(names[c] for c in missing)}), so the probe never predicts them and they score "
        "0 whatever the features. Add samples of them to the train set."
    )
    return [Check("absent-classes", message)] if missing else []

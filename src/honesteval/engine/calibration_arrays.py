"""The calibration set of `score`, and whether it is apart from the samples that are scored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.predictions.hashing import label_hashes, mix
from honesteval.core.predictions.overlap import shared_beyond_chance
from honesteval.core.predictions.store import CALIBRATION, TEST, Predictions, identity_columns
from honesteval.core.task import Task

_KEYS = ("targets", "logits", "probs", "predictions", "ids", "groups", "sample_weight")


def refuse_bad_calibration(task: Task, calibration: Any) -> None:
    if CALIBRATION not in task.roles:
        raise InputError(f"the {task.name} task takes no calibration set.\nLeave it out.")
    if not isinstance(calibration, Mapping) or "targets" not in calibration:
        raise InputError(
            "calibration is no dict with targets.\n"
            'Give one such as {"targets": labels, "probs": probabilities}.'
        )
    for key in calibration:
        if key not in _KEYS:
            raise unknown("key of calibration", key, _KEYS)


def _content(fields: Fields) -> Fields:
    """No input was seen, so a sample is known by its label and its prediction."""
    hashes: Array = np.zeros(len(fields["ids"]), dtype=np.uint64)
    for key in sorted(fields.keys() - identity_columns(fields).keys()):
        hashes = mix(hashes) ^ label_hashes(fields[key])
    return {"content": hashes}


def hold_apart(saved: Predictions) -> None:
    """Refuses the test set, or a part of it, as calibration set, and doubts a lesser overlap."""
    fitted, scored = (saved.table(name, _content) for name in (CALIBRATION, TEST))
    ours, theirs = fitted["content"], scored["content"]
    shared = shared_beyond_chance({"input_hashes": ours}, {"input_hashes": theirs})
    if shared and (np.isin(ours, theirs).all() or np.isin(theirs, ours).all()):
        raise InputError(
            "the calibration set repeats the test set's labels and predictions, so what is fitted "
            "would be scored on its own data.\nGive sets that share no samples."
        )
    flatters = "which flatters what is fitted"
    if shared:
        message = (
            f"{shared:,} calibration samples have the very label and prediction of a test sample"
        )
        doubt("train-overlap", f"{message}, {flatters}. Give sets that share no samples.")
    elif scored["ids"].dtype.kind == "U" and len(ids := _in_both(fitted, scored, "ids")):
        message = (
            f"{len(ids):,} ids stand in the calibration set and the test set ({listed(ids, 3)})"
        )
        doubt("train-overlap", f"{message}, {flatters}. Give sets that share no samples.")
    if len(groups := _in_both(fitted, scored, "groups")):
        doubt(
            "train-overlap",
            f"{len(groups):,} groups stand in the calibration set and the test set "
            f"({listed(groups, 3)}), {flatters}. Split by group; if each set numbers its groups "
            "anew, give them names that differ.",
        )


def _in_both(a: Fields, b: Fields, key: str) -> Array:
    if key not in a or key not in b:
        return np.zeros(0)
    return np.intersect1d(a[key].astype(str), b[key].astype(str))

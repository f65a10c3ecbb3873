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
_FEWEST_TWINS = 15  # of so many, chance gives a rank correlation of 0.8 about once in 4,000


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
    kind = next(kind for kind in ("logits", "probs", "predictions") if kind in fields)
    scores = fields[kind].reshape(len(hashes), -1).astype(np.float64)
    with np.errstate(invalid="ignore"):
        # It orders the samples alike whether the scores are logits or probabilities.
        last = scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores[:, -1]
    return {"content": hashes, "label": label_hashes(fields["targets"]), "score": last}


def _are_twins(fitted: Fields, scored: Fields) -> bool:
    """Whether the same ids have the same labels and, within a label, scores in nearly one order."""
    if fitted["ids"].dtype.kind != scored["ids"].dtype.kind:
        return False
    _, ours, theirs = np.intersect1d(fitted["ids"], scored["ids"], return_indices=True)
    labels = fitted["label"][ours]
    if not len(labels) or (labels != scored["label"][theirs]).any():
        return False
    from scipy.stats import rankdata  # slow to import, and most sets never get here

    distinct, counts = np.unique(labels, return_counts=True)
    alike = labels == distinct[counts.argmax()]
    ranks = [rankdata(own[alike]) for own in (fitted["score"][ours], scored["score"][theirs])]
    is_telling = alike.sum() >= _FEWEST_TWINS and all(np.ptp(own) > 0 for own in ranks)
    return bool(is_telling and np.corrcoef(*ranks)[0, 1] > 0.8)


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
    flatters, seen = "which flatters what is fitted", ""
    if shared:
        seen = f"{shared:,} calibration samples have the very label and prediction of a test sample"
    elif scored["ids"].dtype.kind == "U" and len(ids := _in_both(fitted, scored, "ids")):
        seen = f"{len(ids):,} ids stand in the calibration set and the test set ({listed(ids, 3)})"
    elif _are_twins(fitted, scored):
        seen = "the calibration set has the test set's labels and nearly its scores, row by row"
    if seen:
        doubt("train-overlap", f"{seen}, {flatters}. Give sets that share no samples.")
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

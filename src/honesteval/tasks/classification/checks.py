"""The checks of a classifier's predictions."""

from collections.abc import Sequence

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.exhibits import Confusion
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.core.predictions.store import Predictions
from honesteval.core.score import Check
from honesteval.core.weights import Rows
from honesteval.metrics import roc
from honesteval.metrics.confusion import ClassCounts
from honesteval.tasks._common import class_checks
from honesteval.tasks.classification.metrics import positives


def class_order(rows: Rows, names: Sequence[str]) -> list[Check]:
    def confusion(part: Array) -> Confusion:
        return Confusion.of(rows["targets"][part], rows["predicted"][part], names)

    half = sample_uniforms(rows["ids"], 0) < 0.5
    return class_checks.class_order(confusion(half), confusion(~half), int((~half).sum()))


def no_better_than_baseline(rows: Rows, counts: ClassCounts, names: Sequence[str]) -> list[Check]:
    """Scores may tell rare classes well, and still never reach the threshold."""
    fired = class_checks.no_better_than_majority(counts, names)
    return fired if fired and not _scores_beat_chance(rows, counts.labelled[0]) else []


def _scores_beat_chance(rows: Rows, labelled: Array) -> bool:
    total = labelled.sum()
    if "positive_score" in rows:
        area = float(roc.auroc(positives(rows.observed))[0])
        error = np.sqrt((total + 1) / (12 * labelled.prod()))  # Mann and Whitney's
        return class_checks.beats_chance(area, 0.5, error)
    if "nll" not in rows or not np.isfinite(rows["nll"]).all():
        return False
    # Against a model that answers every sample with the classes' shares.
    gains = -np.log(labelled[rows["targets"]].clip(1e-300) / total) - rows["nll"]
    mean_gain = np.average(gains, weights=rows.sample_weights)
    return bool(mean_gain > 3 * gains.std() / np.sqrt(rows.n) + 1e-6)


def probabilities_as_logits(saved: Predictions) -> list[Check]:
    return class_checks.misdeclared(
        saved, class_checks.look_like_probabilities, class_checks.PROBABILITIES_AS_LOGITS
    )

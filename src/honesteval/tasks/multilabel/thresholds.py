"""A threshold for each label, chosen on the calibration set."""

from collections.abc import Sequence

from honesteval.core.arrays import Fields, Floats
from honesteval.core.errors import InputError, listed
from honesteval.core.options import to_spec
from honesteval.core.predictions.store import CALIBRATION
from honesteval.core.score import Check
from honesteval.core.sets import Fitted, Sets
from honesteval.metrics.label_ranking import UNKNOWN
from honesteval.posthoc.threshold import Threshold
from honesteval.tasks._common.thresholds import refuse_predicted_labels, weights_left_out
from honesteval.tasks.multilabel.metrics import probabilities


def fit_thresholds(method: Threshold, sets: Sets, names: Sequence[str], given: Floats) -> Fitted:
    """A label for which none can be chosen keeps its given one, with a warning."""
    rows = sets.table(CALIBRATION, with_probabilities)
    thresholds, weights = given.copy(), rows.sample_weights
    refusals: dict[str, str] = {}
    problems: dict[str, str] = {}
    for label, name in enumerate(names):
        known = rows["targets"][:, label] != UNKNOWN
        probs, positive = rows["probs"][known, label], rows["targets"][known, label] == 1
        try:
            chosen = method.choose(probs, positive, None if weights is None else weights[known])
        except InputError as error:
            refusals[name] = str(error)
            continue
        thresholds[label] = chosen.threshold
        if chosen.problems:
            problems[name] = " ".join(chosen.problems)
    if len(refusals) == len(names):
        raise InputError(f"no label gets a threshold. For {names[0]!r}, {refusals[names[0]]}")
    warnings = [
        *_warning(refusals, "keep the given threshold", len(names)),
        *_warning(problems, "have an unsure threshold", len(names)),
        *weights_left_out(method, sets.predictions),
    ]
    values = {"post_processing": to_spec(method), "thresholds": thresholds.tolist()}
    return Fitted(model=thresholds, values=values, warnings=warnings)


def with_probabilities(fields: Fields) -> Fields:
    refuse_predicted_labels(fields)
    return {"targets": fields["targets"], "probs": probabilities(fields)}


def _warning(causes: dict[str, str], outcome: str, n_labels: int) -> list[Check]:
    if not causes:
        return []
    first, cause = next(iter(causes.items()))
    message = (
        f"{len(causes):,} of {n_labels:,} labels {outcome} ({listed(causes)}). For {first!r}, "
    )
    return [Check("post-processing", message + cause.replace("\n", " "))]

"""What the tasks share that decide at a threshold."""

from collections.abc import Sequence

from honesteval.core.arrays import Fields
from honesteval.core.errors import InputError
from honesteval.core.predictions.store import CALIBRATION, TEST, Predictions
from honesteval.core.score import Check
from honesteval.core.weights import Rows
from honesteval.posthoc.method import Method
from honesteval.posthoc.threshold import Threshold


def refuse_without_calibration(method: Method | None, roles: Sequence[str]) -> None:
    if method is not None and CALIBRATION not in roles:
        raise InputError(
            f"post_processing={method.name} needs a calibration set; it is never fitted on the "
            "test set.\nEvaluate with calibration= (in Hydra, data.calibration=val; for files, "
            "--calibration FILE), on samples that the model was not trained on."
        )


def refuse_predicted_labels(fields: Fields) -> None:
    if "predictions" in fields:
        raise InputError(
            "a threshold cannot be applied to predicted labels.\nGive logits or probabilities."
        )


def weights_left_out(method: Threshold, saved: Predictions) -> list[Check]:
    test, calibration = (Rows(saved.identity(name)).sample_weights for name in (TEST, CALIBRATION))
    if test is None or calibration is not None or not method.depends_on_prevalence:
        return []
    message = (
        f"the test set is weighted and the calibration set is not, and a threshold {method.aim} "
        "depends on how common positives are. Unless the calibration set has the population's "
        "share of them, score both with their weights."
    )
    return [Check("unweighted-samples", message)]


def threshold_sentence(method: Threshold, subject: str, n_samples: int) -> str:
    return (
        f"{subject} was chosen {method.aim} on {n_samples:,} other samples, and the intervals "
        "hold it fixed."
    )

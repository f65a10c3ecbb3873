"""A classifier's decisions at a threshold that is chosen on the calibration set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from honesteval.core.arrays import Fields
from honesteval.core.metric import Metric
from honesteval.core.options import to_spec
from honesteval.core.predictions.store import CALIBRATION, Predictions
from honesteval.core.score import AT_FITTED_THRESHOLD, Check, Definition, Score
from honesteval.core.sets import Fitted
from honesteval.core.weights import Rows
from honesteval.posthoc.threshold import Threshold
from honesteval.tasks._common.thresholds import refuse_predicted_labels, weights_left_out
from honesteval.tasks.classification.metrics import Classifier

THRESHOLD_KEY = "post/decision_threshold"
_DEFINITION = Definition(
    "The probability above which the positive class is predicted, as fitted on the calibration "
    "set.",
    "probability",
    None,
    "none",
)


class Thresholded:
    title = "at the fitted threshold"

    def __init__(
        self, method: Threshold, classifier: Classifier, saved: Predictions, extras: Sequence[str]
    ) -> None:
        self._method, self._classifier = method, replace(classifier, threshold=0.5)
        self._saved, self._extras = saved, extras
        rows = Rows(saved.table(CALIBRATION, self._risks))
        self._rows = rows = rows.take(classifier.labelled(rows["targets"], CALIBRATION))
        positive = rows["targets"] == classifier.positive
        self.threshold, self._problems = method.choose(rows["risk"], positive, rows.sample_weights)

    def as_fitted(self) -> Fitted:
        problems = [Check("post-processing", problem) for problem in self._problems]
        return Fitted(
            model=self,
            values={"post_processing": to_spec(self._method), "threshold": self.threshold},
            scores={THRESHOLD_KEY: Score.exact(self.threshold, _DEFINITION, self._rows.n)},
            warnings=problems + weights_left_out(self._method, self._saved),
        )

    def _risks(self, fields: Fields) -> Fields:
        refuse_predicted_labels(fields)
        return {"targets": fields["targets"], "risk": self._classifier.measure(fields)["risk"]}

    def measure(self, fields: Fields) -> Fields:
        positive, above = self._classifier.positive, self._risks(fields)["risk"] > self.threshold
        predictions = np.where(above, positive, 1 - positive)
        labels = {key: fields[key] for key in ("ids", "targets")}
        return self._classifier.measure({**labels, "predictions": predictions})

    def metrics(self, rows: Rows) -> list[Metric]:
        of_counts = self._classifier.count_metrics(self._extras)
        return [metric.under("post/", AT_FITTED_THRESHOLD) for metric in of_counts]

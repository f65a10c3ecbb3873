"""A classifier's rows and metrics after a method that is fitted on the calibration set."""

from collections.abc import Callable, Sequence

import numpy as np

from honesteval.core.arrays import Array, Fields, take
from honesteval.core.metric import Metric
from honesteval.core.options import to_spec
from honesteval.core.predictions.store import CALIBRATION, Predictions
from honesteval.core.score import Check
from honesteval.core.sets import Fitted
from honesteval.core.weights import Rows
from honesteval.posthoc.conformal import SET_METRICS, Conformal
from honesteval.posthoc.method import Recalibration, of_label
from honesteval.tasks.classification.metrics import Classifier, needs_probs


class PostProcessed:
    def __init__(
        self,
        method: Recalibration,
        classifier: Classifier,
        saved: Predictions,
        extras: Sequence[str],
        seed: int,
    ) -> None:
        self._classifier, self._saved, self._extras = classifier, saved, extras
        self._fit = method.fit(self._calibration, seed)
        self.gives_sets = isinstance(method, Conformal)
        self.title = f"after {method.name}"
        self._method = method
        # Only alpha changes what the numbers mean, so two methods can be compared.
        alpha = f"Conformal, at alpha={method.alpha}." if isinstance(method, Conformal) else ""
        self._note = alpha or "After post-processing."

    def as_fitted(self) -> Fitted:
        problems = list(self._fit.problems)
        if Rows(self._saved.identity(CALIBRATION)).sample_weights is not None:
            problems.append(
                f"{self._method.name} was fitted without the calibration set's sample weights, "
                "and so for that set's own mix of samples. Only a threshold is fitted with them."
            )
        return Fitted(
            model=self,
            values={"post_processing": to_spec(self._method), **self._fit.values},
            scores={f"post/{key}": score for key, score in self._fit.scores.items()},
            warnings=[Check("post-processing", problem) for problem in problems],
        )

    def _calibration(self, measure: Callable[[Fields], Fields]) -> Fields:
        def with_labels(fields: Fields) -> Fields:
            return {**measure(self._in_range(fields)), "targets": fields["targets"]}

        table = self._saved.table(CALIBRATION, with_labels)
        kept = self._classifier.labelled(table["targets"], CALIBRATION)
        return table if kept.all() else take(table, kept)

    def _in_range(self, fields: Fields) -> Fields:
        """Rows with an ignored label are measured against any class, and left out afterwards."""
        return {**fields, "targets": np.clip(fields["targets"], 0, self._classifier.n_classes - 1)}

    def measure(self, fields: Fields) -> Fields:
        after = self._fit.apply(fields)
        labels: Fields = {key: fields[key] for key in ("ids", "targets") if key in fields}
        if not self.gives_sets:
            keep_probs = needs_probs(self._extras)
            return self._classifier.measure({**labels, "logits": after}, keep_probs)
        rows = {**labels, "set_size": after.sum(axis=1)}
        if "targets" in fields:
            rows["covered"] = of_label(after, self._in_range(fields)["targets"])
        return rows

    def ood_score(self, fields: Fields) -> Array:
        rows = self.measure(fields)
        if not self.gives_sets:
            return -rows["certainty"]
        # An empty set says that no class fits, which is further outside than any doubt.
        return np.where(rows["set_size"] > 0, rows["set_size"], self._classifier.n_classes + 1.0)

    def metrics(self, rows: Rows) -> list[Metric]:
        own = SET_METRICS if self.gives_sets else self._classifier.metrics(rows, self._extras)
        return [metric.under("post/", self._note) for metric in own]

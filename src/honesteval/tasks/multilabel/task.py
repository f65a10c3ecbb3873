"""The multi-label task.

Saved fields, each (N, L): `targets` as 1, 0, or -1 for an unknown cell; and `logits`, `probs` or
boolean `predictions`. Beside them are the (N,) `label_hashes`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from annotated_types import Interval

from honesteval._utils.nested import recorded
from honesteval.core.arrays import Fields, Floats
from honesteval.core.batches import required_target
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Figure, Table
from honesteval.core.metric import Metric, Panel
from honesteval.core.predictions.store import TEST
from honesteval.core.reading import Batch
from honesteval.core.result import Result
from honesteval.core.score import AT_FITTED_THRESHOLD, Check, Scores, at_threshold
from honesteval.core.sets import Fitted, Sets, shifted
from honesteval.core.task import Given, Setup, Task
from honesteval.core.weights import Rows
from honesteval.posthoc.method import Method, method_from
from honesteval.posthoc.threshold import Threshold
from honesteval.tasks._common.class_task import ClassCount
from honesteval.tasks._common.further_sets import severity_figures
from honesteval.tasks._common.thresholds import (
    refuse_predicted_labels,
    refuse_without_calibration,
    threshold_sentence,
)
from honesteval.tasks.multilabel import checks, exhibits, inputs, metrics
from honesteval.tasks.multilabel.thresholds import fit_thresholds, with_probabilities

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile

Probability = Annotated[float, Interval(gt=0, lt=1)]


@dataclass(frozen=True)
class MultiLabel(Task):
    """Multi-label classification: each sample has any number of the labels.

    Targets are (N, L) of 0 and 1, and the model gives (N, L) scores, each for its own label.

    Args:
        n_labels: Width of the model's output.
        label_names: A name for each label, in the order of the model's outputs.
        output: Whether the model gives "logits" or "probs". This is never guessed.
        threshold: The probability above which a label is predicted: one for all, or one a label.
        ignore_index: The target of an unknown cell, which counts nowhere.
        post_processing: `posthoc.Threshold`, or "threshold", to choose each label's threshold on
            the calibration set.

    Example:
        >>> targets, probs = [[1, 0], [1, 1], [0, -1]], [[0.9, 0.2], [0.4, 0.7], [0.1, 0.8]]
        >>> result = he.score(he.MultiLabel(2), targets=targets, probs=probs)
        >>> result.metrics["ml/mAP"].value, result.metrics["ml/MicroF1"].value
        (1.0, 0.8)
    """

    name = "multilabel"
    roles = ("calibration", "shift")
    lead = ("ml/mAP", "ml/MicroF1", "ml/MacroF1", "post/ml/MicroF1", "post/ml/MacroF1")
    families = {"ml/": "Multi-label", "post/": "At the fitted thresholds"}
    metric_words = {
        "ml/mAP": "mAP",
        "ml/MicroF1": "micro F1",
        "ml/MacroF1": "macro F1",
        "post/ml/MicroF1": "micro F1 at the fitted thresholds",
        "post/ml/MacroF1": "macro F1 at the fitted thresholds",
    }
    table_order = {"per_label": "f1", "per_label_fitted": "f1"}
    target_kind = "labels"
    rescorable = ("label_names", "threshold", "post_processing")
    file_flags = ("probs", "logits", "classes")

    n_labels: ClassCount
    _: KW_ONLY
    label_names: tuple[str, ...] | None = None
    output: Literal["logits", "probs"] = "logits"
    threshold: Probability | tuple[Probability, ...] = 0.5
    ignore_index: int | None = -1
    post_processing: Method | str | dict[str, Any] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "post_processing", method := method_from(self.post_processing))
        super().__post_init__()
        if method is not None and not isinstance(method, Threshold):
            raise InputError(
                f"post_processing={method.name} is for one class a sample.\nUse threshold, or none."
            )
        for option in ("label_names", "threshold"):
            given = getattr(self, option)
            if isinstance(given, tuple) and len(given) != self.n_labels:
                raise InputError(
                    f"{option} has {len(given):,} entries for {self.n_labels:,} labels.\n"
                    "Give one a label, in the order of the model's outputs."
                )
        if self.ignore_index in (0, 1):
            raise InputError(
                f"ignore_index={self.ignore_index} is a value of the targets.\n"
                "Mark unknown cells with another, such as -1."
            )

    @property
    def output_kind(self) -> str:
        return self.output

    @property
    def _names(self) -> Sequence[str]:
        return self.label_names or [str(index) for index in range(self.n_labels)]

    @property
    def _thresholds(self) -> Floats:
        return np.full(self.n_labels, self.threshold, dtype=np.float64)

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.tasks.multilabel.files import read  # imports pyarrow

        read(file)

    @classmethod
    def complete_options(cls, options: Mapping[str, Any], setup: Setup) -> dict[str, Any]:
        completed = dict(options)
        if setup.class_names:
            completed.setdefault("label_names", setup.class_names)
        if "n_labels" not in completed:
            shape = tuple(setup.try_model()[0].shape)
            completed["n_labels"] = shape[-1] if len(shape) > 1 else 1
        return completed

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        refuse_without_calibration(method_from(self.post_processing), roles)
        always = [metric.key for metric in (*metrics.SCORE_METRICS, *metrics.DECISION_METRICS)]
        super().prepare(roles, [key for key in extras if key not in always])

    def describe(self) -> dict[str, Any]:
        return {"classes": list(self._names), "ignored_labels": []}

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        target = inputs.stacked_target(required_target(target), batch, self.n_labels)
        return self._fields(target, self.output, batch.prediction(output), batch)

    def adopt(self, given: Given) -> Fields:
        if given.confidence is not None:
            raise InputError("the multilabel task takes no confidence.\nGive probs or logits.")
        return self._fields(given.targets, given.kind, given.values, given.batch)

    def _fields(self, target: Any, kind: str, output: Any, batch: Batch) -> Fields:
        targets = inputs.checked_targets(target, batch.ids, self._names, self.ignore_index)
        return {
            "targets": targets,
            "label_hashes": inputs.target_hashes(targets),
            kind: inputs.checked_outputs(output, kind, batch.ids, self._names),
        }

    def fit(self, sets: Sets) -> Fitted:
        if not isinstance(self.post_processing, Threshold):
            return Fitted()
        return fit_thresholds(self.post_processing, sets, self._names, self._thresholds)

    def measure(self, fields: Fields, sets: Sets) -> Fields:
        if "predictions" in fields and self.threshold == 0.5:
            return metrics.measure_decisions(fields["targets"], fields["predictions"])
        refuse_predicted_labels(fields)
        predicted = metrics.decisions(fields, self._thresholds)
        return metrics.measure_decisions(fields["targets"], predicted) | metrics.measure_scores(
            fields
        )

    def select_rows(self, rows: Rows, name: str, sets: Sets) -> Rows:
        kept = rows["known"] > 0
        if not kept.any():
            raise InputError(
                f"every target of the {name} set is ignore_index ({self.ignore_index}).\n"
                "Evaluate on a split that has labels."
            )
        if rows["targets"].min() < 0 and not (rows["targets"] == 0).any():
            raise InputError(
                f"the {name} set has no target of 0, and {self.ignore_index} marks an unknown "
                "cell (ignore_index).\nGive 0 for a label that is absent."
            )
        return rows if kept.all() else rows.take(kept)

    def metrics(self, sets: Sets) -> list[Metric]:
        low, high = self._thresholds.min(), self._thresholds.max()
        level = str(low) if low == high else f"{low} to {high}, by label"
        note = "" if low == high == 0.5 else at_threshold("A label", level)
        of_decisions = [metric.under("", note) for metric in metrics.DECISION_METRICS]
        return [*(metrics.SCORE_METRICS if "scores" in sets.test else ()), *of_decisions]

    def _at_fitted(self, sets: Sets, name: str) -> Rows:
        def measure(fields: Fields) -> Fields:
            predicted = with_probabilities(fields)["probs"] > sets.fitted.model
            return metrics.measure_decisions(fields["targets"], predicted)

        return self.select_rows(sets.table(name, measure), name, sets)

    def panels(self, sets: Sets) -> list[Panel]:
        panels = super().panels(sets)
        if self.post_processing is not None:
            after = [own.under("post/", AT_FITTED_THRESHOLD) for own in metrics.DECISION_METRICS]
            panels.insert(1, Panel(sets.once(self._at_fitted, TEST), after))
            for name in sets.named("shift"):
                panels.append(Panel(self._at_fitted(sets, name), shifted(after, name)))
        return panels

    def checks(self, sets: Sets) -> list[Check]:
        return [
            *self.slice_checks(sets.test),
            *checks.no_better_than_chance(sets.test),
            *checks.probabilities_as_logits(sets.predictions),
        ]

    def slice_checks(self, rows: Rows) -> list[Check]:
        return checks.absent_labels(rows, self._names)

    def tables(self, sets: Sets) -> dict[str, Table]:
        return sets.once(self._per_label)

    def _per_label(self, sets: Sets) -> dict[str, Table]:
        stages = {"per_label": (sets.test, self._thresholds)}
        if self.post_processing is not None:
            stages["per_label_fitted"] = sets.once(self._at_fitted, TEST), sets.fitted.model
        return {
            name: exhibits.per_label_table(rows, self._names, thresholds, sets.seed)
            for name, (rows, thresholds) in stages.items()
        }

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        tables = self.tables(sets)
        by_label = exhibits.label_figure(tables["per_label"], tables.get("per_label_fitted"))
        return [by_label, *severity_figures(scores, ["ml/mAP", "ml/MicroF1"])]

    def sample_table(self, sets: Sets) -> Table:
        """Under fitted thresholds, the decisions are those at them."""
        decided = sets.test if self.post_processing is None else sets.once(self._at_fitted, TEST)
        return exhibits.per_sample_table(decided, sets.test, self._names)

    def method_sentences(self, result: Result) -> list[str]:
        sentences = []
        if self.threshold == 0.5:
            sentences.append("A label was predicted above probability 0.5.")
        if isinstance(self.post_processing, Threshold):
            size = recorded(result.provenance, "data.sets.calibration.n_samples")
            subject = "Each label's fitted threshold"
            sentences.append(threshold_sentence(self.post_processing, subject, size))
        return sentences

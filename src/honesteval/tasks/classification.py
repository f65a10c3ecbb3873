"""One class a sample.

Saved fields: `targets` (N,), and `logits` or `probs` (N, C) or (N, members, C), where C may be 1
for two classes; or `predictions` (N,), perhaps with a `confidence`.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Interval

from honesteval.core import labels as checked
from honesteval.core.arrays import Array, Fields, refuse, to_numpy
from honesteval.core.batches import Batch, main_output, required_target
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.exhibits import Confusion, Figure, Table
from honesteval.core.hashing import sample_uniforms
from honesteval.core.metric import Panel
from honesteval.core.result import Check, Scores
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis, Given, Task
from honesteval.core.weights import Rows
from honesteval.metrics import calibration, confusion, detection, probability, selective
from honesteval.metrics.ensemble import ENSEMBLE_METRICS
from honesteval.tasks.shared import class_checks, classifier, criteria, sets


@dataclass(frozen=True)
class Classification(Task):
    """`threshold` applies to the probability of the `positive` class, where there are two."""

    name: ClassVar[str] = "classification"
    roles: ClassVar[tuple[str, ...]] = ("ood", "shift")
    class_axis: ClassVar[int | None] = -1

    n_classes: Annotated[int, Interval(ge=1, le=checked.MAX_CLASSES)]
    _: KW_ONLY
    class_names: tuple[str, ...] | None = None
    output: Literal["logits", "probs"] = "logits"
    absent_classes: confusion.AbsentClasses = "zero"
    ignore_index: int | None = None
    top_k: tuple[Annotated[int, Ge(1)], ...] | Annotated[int, Ge(1)] = (5,)
    n_bins: Annotated[int, Interval(ge=1, le=1000)] = 15
    positive: Literal[0, 1] | str = 1
    threshold: Annotated[float, Interval(gt=0, lt=1)] = 0.5
    ensemble: bool = False
    ood_criterion: criteria.Criterion = "msp"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "n_classes", max(self.n_classes, 2))
        if len(self.names) != self.n_classes:
            raise InputError(
                f"there are {len(self.names):,} class_names for {self.n_classes:,} classes.\n"
                "Give one name a class, in the order of the model's outputs."
            )
        if self.n_classes > 2 and (self.positive != 1 or self.threshold != 0.5):
            raise InputError(
                f"positive and threshold need two classes, and there are {self.n_classes:,}.\n"
                "Leave them out."
            )
        if isinstance(self.positive, str):
            if self.positive not in self.names:
                raise unknown("positive class", self.positive, self.names)
            object.__setattr__(self, "positive", self.names.index(self.positive))

    @property
    def headline(self) -> str:
        return "cls/MacroF1"

    @property
    def names(self) -> Sequence[str]:
        return self.class_names or [str(index) for index in range(self.n_classes)]

    @property
    def _classifier(self) -> classifier.Classifier:
        top_k = (self.top_k,) if isinstance(self.top_k, int) else self.top_k
        return classifier.Classifier(
            *(self.n_classes, self.absent_classes, self.ignore_index, top_k, self.n_bins),
            *(int(self.positive), self.threshold),
        )

    def describe(self) -> dict[str, Any]:
        ignored = [] if self.ignore_index is None else [self.ignore_index]
        return {"classes": list(self.names), "ignored_labels": ignored}

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        fields = {}
        if batch.labelled:
            fields["targets"] = self._labels(required_target(target), batch.ids)
        return {**fields, **self._scores(main_output(output), self.output, batch.ids)}

    def adopt(self, given: Given) -> Fields:
        fields = {"targets": self._labels(given.targets, given.ids)}
        if given.kind != "predictions":
            return {**fields, **self._scores(given.values, given.kind, given.ids)}
        indices = self._indices(given.values, given.ids, "prediction")
        fields["predictions"] = checked.class_labels(
            indices, given.ids, self.n_classes, what="prediction"
        )
        if given.confidence is not None:
            confidence = checked.class_scores(given.confidence, len(given.ids), n_classes=2)
            if confidence.shape[1] != 1:
                raise InputError("confidence has two columns.\nGive one number a sample.")
            checked.refuse_bad_probs(confidence, given.ids)
            fields["confidence"] = confidence[:, 0]
        return fields

    def _labels(self, target: Any, ids: Array) -> Array:
        indices = self._indices(target, ids, "label")
        return checked.class_labels(indices, ids, self.n_classes, self.ignore_index)

    def _indices(self, values: Any, ids: Array, what: str) -> Array:
        values = to_numpy(values)
        if values.dtype.kind not in "UO" or self.class_names is None or values.shape != ids.shape:
            return values
        known = {name: index for index, name in enumerate(self.class_names)}
        indices = np.array([known.get(str(value), -1) for value in values])
        refuse(
            indices < 0,
            ids,
            lambda row, sample: (
                f"{what} {str(values[row])!r} at {sample} is not a class.\n"
                f"Correct it, or add it to class_names ({listed(known)})."
            ),
        )
        return indices

    def _scores(self, values: Any, kind: str, ids: Array) -> Fields:
        scores = checked.class_scores(values, len(ids), self.n_classes, self.ensemble)
        if kind == "probs":
            checked.refuse_bad_probs(scores, ids)
        elif not (np.isfinite(scores.max()) and np.isfinite(scores[..., 0].min())):
            checked.refuse_bad_logits(scores.max(axis=-1), ids, single=scores.shape[-1] == 1)
        return {kind: scores}

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        criteria.refuse_unfit(self.ood_criterion, self.output, self.ensemble)
        columns = ["nll", "confidence", *["disagreement"] * self.ensemble]
        self._classifier.metrics(columns, sets.besides_ood(extras, roles))

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        def measure(fields: Fields) -> Fields:
            rows = self._classifier.measure(fields, classifier.CLASSWISE_ECE in extras)
            if saved.named("ood"):
                kind = classifier.kind_of(fields)
                criteria.refuse_unfit(self.ood_criterion, kind, self.ensemble)
                rows["ood_score"] = criteria.ood_score(self.ood_criterion, fields[kind], rows)
            return rows

        def rows_of(name: str) -> Rows:
            return self._without_ignored(Rows(saved.table(name, measure)), name)

        rows = rows_of(TEST)
        metrics = self._classifier.metrics(rows, sets.besides_ood(extras, saved.sets))
        entropy = probability.mean_entropy("Entropy")
        outside = sets.Detection(saved, rows, rows_of)
        criterion = criteria.criterion_name(self.ood_criterion)
        counts = self._classifier.counts(rows.whole)
        return Analysis(
            panels=[
                Panel(rows, metrics, TEST),
                *outside.panels(criterion, extras, [entropy, *ENSEMBLE_METRICS * self.ensemble]),
                *sets.shift_panels(saved, rows_of, [*metrics, entropy]),
            ],
            exact=sets.severities(saved),
            confusion=Confusion.of(rows["targets"], rows["predicted"], self.names),
            checks=lambda: self._checks(saved, rows),
            tables=lambda: {"per_class": confusion.per_class_table(counts, self.names)},
            figures=lambda scores: [*self._figures(rows, scores), *outside.figures(criterion)],
            mistakes=lambda: self._mistakes(rows),
        )

    def _without_ignored(self, rows: Rows, name: str) -> Rows:
        if "targets" not in rows or (kept := rows["targets"] != self.ignore_index).all():
            return rows
        if not kept.any():
            raise InputError(
                f"every label of the {name} set is ignore_index ({self.ignore_index}).\n"
                "Evaluate on a split that has labels."
            )
        return rows.take(kept)

    def _checks(self, saved: Predictions, rows: Rows) -> list[Check]:
        counts = self._classifier.counts(rows.whole)
        half = sample_uniforms(rows["ids"], 0) < 0.5
        fit, rest = (
            Confusion.of(rows["targets"][part], rows["predicted"][part], self.names)
            for part in (half, ~half)
        )
        checks = [
            *class_checks.absent_classes(self._classifier.means, counts, self.names),
            *class_checks.class_order(fit, rest, int((~half).sum())),
            *class_checks.no_better_than_majority(counts, self.names),
        ]
        if all(
            "logits" in fields and class_checks.look_like_probabilities(fields["logits"])
            for fields in saved.shards(TEST)
        ):
            checks.append(class_checks.PROBABILITIES_AS_LOGITS)
        return checks

    def _figures(self, rows: Rows, scores: Scores) -> list[Figure]:
        figures = sets.severity_figures(scores, ["cls/Acc", "cal/ECE"])
        if "confidence" in rows:
            bins = calibration.sample_bins(rows.whole, self.n_bins)
            figures.append(calibration.reliability_figure({"": bins}))
            figures.append(selective.risk_coverage_figure({"": classifier.errors(rows.whole)}))
        if "positive" in rows:
            title = f"ROC for {self.names[int(self.positive)]}"
            curves = {"model": classifier.positives(rows.whole)}
            figures.append(detection.roc_figure("roc", title, curves))
        return figures

    def _mistakes(self, rows: Rows, limit: int = 24) -> Table:
        wrong = np.flatnonzero(~rows["correct"])
        if "certainty" in rows:
            wrong = wrong[np.argsort(-rows["certainty"][wrong], kind="stable")]
        wrong, names = wrong[:limit], np.array(self.names)
        return {
            "id": rows["ids"][wrong],
            "label": names[rows["targets"][wrong]],
            "predicted": names[rows["predicted"][wrong]],
            **({"confidence": rows["confidence"][wrong]} if "confidence" in rows else {}),
        }

"""The classification task.

Saved fields: `targets` (N,), and `logits` or `probs` (N, C) or (N, members, C), where C may be 1
for two classes; or `predictions` (N,), perhaps with a `confidence`. Options add `features`
(N, D) for the grouping loss, `head_inputs` (N, members or 1, D) for Laplace, and `ood_score` (N,)
for a criterion of the user's.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import numpy as np
from annotated_types import Ge, Interval

from honesteval._utils.nested import recorded
from honesteval._utils.text import counted, number
from honesteval.core.arrays import Array, Fields
from honesteval.core.batches import Step, required_target
from honesteval.core.checks import LATER_CHECKS
from honesteval.core.errors import InputError, unknown
from honesteval.core.exhibits import Confusion, Figure, Table, worst_samples
from honesteval.core.labels import class_labels
from honesteval.core.metric import Metric, Panel
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.reading import Batch
from honesteval.core.result import Result
from honesteval.core.score import Check, Scores
from honesteval.core.sets import Fitted, Sets, shifted
from honesteval.core.task import Given
from honesteval.core.weights import Rows
from honesteval.metrics import grouping, probability
from honesteval.metrics.ensemble import ENSEMBLE_METRICS
from honesteval.posthoc.laplace import HEAD_INPUTS, Laplace
from honesteval.posthoc.method import Method, Recalibration, method_from
from honesteval.posthoc.threshold import Threshold
from honesteval.tasks._common import class_checks, criteria
from honesteval.tasks._common.class_tables import class_intervals, class_samples, per_class_table
from honesteval.tasks._common.class_task import TaskWithClassMeans, warn_of_index_as_name
from honesteval.tasks._common.further_sets import (
    OodDetection,
    idle_without_ood,
    severity_figures,
    without_ood_keys,
)
from honesteval.tasks._common.thresholds import refuse_without_calibration, threshold_sentence
from honesteval.tasks._common.titles import UNCERTAINTY_FAMILIES, UNCERTAINTY_WORDS
from honesteval.tasks.classification import checks, exhibits, heads, inputs
from honesteval.tasks.classification.decision_exhibits import (
    OperatingPoint,
    decision_figures,
    decisions_table,
)
from honesteval.tasks.classification.metrics import Classifier, kind_of, needs_probs, positives
from honesteval.tasks.classification.postprocessed import PostProcessed
from honesteval.tasks.classification.thresholded import THRESHOLD_KEY, Thresholded

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile

_RARE = 0.2  # with a smaller share of positives, accuracy is mostly that of the negatives


@dataclass(frozen=True)
class Classification(TaskWithClassMeans):
    """Single-label classification: accuracy, F1, calibration and selective prediction.

    Args:
        n_classes: Width of the model's output. One logit means two classes.
        class_names: A name for each class, in the order of the model's outputs.
        absent_classes: What a class that is neither labelled nor predicted does to macro means:
            it scores "zero", or they "skip" it.
        ignore_index: A label whose samples are left out.
        output: Whether the model gives "logits" or "probs". This is never guessed.
        top_k: For `cls/Top5Acc` and its like.
        n_bins: Of the calibration errors.
        positive: Of two classes, the positive one, by index or by name.
        threshold: Of two classes, the probability above which the positive one is predicted.
        ensemble: The output is (N, members, C), as `Ensemble` and `MCDropout` give it.
        post_processing: A method of `honesteval.posthoc`, its name, or a dict of its `name` and
            options. It is fitted on the calibration set. `Threshold` chooses the threshold there.
        ood_criterion: What tells out-of-distribution inputs: "msp", "logit", "energy", "entropy",
            "mutual_information", "variation_ratio", "post_processing", or a function of the output.
        grouping_loss: The layer from whose features `cls/GroupingLoss` is estimated. True takes
            what goes into the last linear one.

    Example:
        >>> result = he.score(he.Classification(2), targets=[0, 1, 1], probs=[0.2, 0.9, 0.4])
        >>> round(result.metrics["cls/Acc"].value, 2)
        0.67
    """

    name = "classification"
    roles = ("calibration", "ood", "shift")
    headline = "cls/MacroF1"
    lead = ("cls/Acc", "cls/MacroF1", "cal/ECE", "post/cal/ECE", "post/CoverageRate", "ood/AUROC")
    families = {"cls/": "Classification", "post/": "After post-processing", **UNCERTAINTY_FAMILIES}
    metric_words = {
        "cls/Acc": "accuracy",
        "cls/MacroF1": "macro F1",
        "cls/Sensitivity": "sensitivity",
        "cls/PPV": "positive predictive value",
        "post/cls/Sensitivity": "sensitivity at the fitted threshold",
        "post/cls/Specificity": "specificity at the fitted threshold",
        "post/cls/PPV": "positive predictive value at the fitted threshold",
        "post/cal/ECE": "expected calibration error after post-processing",
        "post/CoverageRate": "coverage of the prediction sets",
        **UNCERTAINTY_WORDS,
    }
    lenient_checks = LATER_CHECKS
    ensemble_option = "ensemble"
    file_flags = ("probs", "logits", "confidence", "positive", "classes")

    _: KW_ONLY
    output: Literal["logits", "probs"] = "logits"
    top_k: tuple[Annotated[int, Ge(1)], ...] | Annotated[int, Ge(1)] = (5,)
    n_bins: Annotated[int, Interval(ge=1, le=1000)] = 15
    positive: Literal[0, 1] | str = 1
    threshold: Annotated[float, Interval(gt=0, lt=1)] = 0.5
    ensemble: bool = False
    post_processing: Method | str | dict[str, Any] | None = None
    ood_criterion: criteria.Criterion = "msp"
    grouping_loss: str | bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "post_processing", self._method)
        super().__post_init__()
        if self.n_classes > 2 and (self.positive != 1 or self.threshold != 0.5):
            raise InputError(
                f"positive and threshold need two classes, and there are {self.n_classes:,}.\n"
                "Leave them out."
            )
        if self.n_classes > 2 and isinstance(self._method, Threshold):
            raise InputError(
                f"a threshold needs two classes, and there are {self.n_classes:,}.\n"
                "Leave post_processing out, or name another method."
            )
        if isinstance(self.positive, str):
            if self.positive not in self.names:
                raise unknown("positive class", self.positive, self.names)
            object.__setattr__(self, "positive", self.names.index(self.positive))

    @property
    def output_kind(self) -> str:
        return self.output

    @property
    def _method(self) -> Method | None:
        return method_from(self.post_processing)

    @property
    def _recalibrates(self) -> bool:
        return self._method is not None and not isinstance(self._method, Threshold)

    @property
    def _classifier(self) -> Classifier:
        return Classifier(
            n_classes=self.n_classes,
            absent_classes=self.absent_classes,
            ignore_index=self.ignore_index,
            top_k=(self.top_k,) if isinstance(self.top_k, int) else self.top_k,
            n_bins=self.n_bins,
            positive=int(self.positive),
            threshold=self.threshold,
        )

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.tasks.classification.files.classes import read  # imports pyarrow

        read(file)

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        refuse_without_calibration(self._method, roles)
        criteria.refuse_unfit(self.ood_criterion, self.output, self.ensemble, self._recalibrates)
        columns = ["nll", "confidence", "disagreement"] if self.ensemble else ["nll", "confidence"]
        self._classifier.metrics(columns, without_ood_keys(extras, roles))

    def fixed_options(self, saved: Predictions) -> Mapping[str, str]:
        before, fixed = saved.facts["task"], ["n_classes", "output", "ensemble"]
        if before["ignore_index"] is not None:  # labels that are no class were let through
            fixed.append("ignore_index")
        if self.grouping_loss:
            fixed.append("grouping_loss")
        method, saved_for = self._method, method_from(before["post_processing"])
        layers = {each.layer for each in (method, saved_for) if isinstance(each, Laplace)}
        if len(layers) > 1:  # the features of only one layer were saved
            fixed.append("post_processing")
        return dict.fromkeys(fixed, "")

    def warn_of_changes(self, changes: Mapping[str, Any]) -> None:
        super().warn_of_changes(changes)
        warn_of_index_as_name("positive", changes, self.names)

    def idle_options(self, roles: Sequence[str]) -> Mapping[str, str]:
        idle = idle_without_ood(roles)
        if min(self._classifier.top_k, default=0) >= self.n_classes:
            idle["top_k"] = f"with only {self.n_classes:,} classes"
        return idle

    def predict(self, model: Any, batch: Batch, step: Step) -> Mapping[str, Any]:
        method, layer = self._method, self.grouping_loss
        if not layer and not isinstance(method, Laplace):
            return super().predict(model, batch, step)
        with ExitStack() as hooks:

            def capture(name: str | None, side: heads.Side) -> list[Array]:
                return hooks.enter_context(
                    heads.member_features(model, name, side, batch, self.n_classes, self.ensemble)
                )

            head_inputs = capture(method.layer, "input") if isinstance(method, Laplace) else []
            features: list[Array] = []
            if layer and batch.role in (TEST, "shift"):
                features = capture(None, "input") if layer is True else capture(layer, "output")
            fields = dict(super().predict(model, batch, step))
        if head_inputs:
            fields[HEAD_INPUTS] = heads.by_member(head_inputs, fields[self.output])
        if features:
            fields["features"] = np.concatenate(features, axis=1)
        return fields

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        output = batch.prediction(output)
        if batch.raw is None:  # from an `Accumulator`, which takes predicted labels too
            kind = "predictions" if inputs.are_labels(output) else self.output
            return self.adopt(Given(batch.ids, target, kind, output, reading=batch.reading))
        fields = {}
        if batch.labelled:
            fields["targets"] = self._labels(required_target(target), batch.ids)
        scores = fields[self.output] = self._scores(output, self.output, batch)
        if callable(self.ood_criterion):
            fields["ood_score"] = criteria.users_score(self.ood_criterion, scores, batch.ids)
        return fields

    def adopt(self, given: Given) -> Fields:
        if self.grouping_loss:
            raise InputError(
                f"grouping_loss={self.grouping_loss} needs features of that layer, and they are "
                "not among these predictions.\nEvaluate the model with this option set."
            )
        ids = given.ids
        fields = {"targets": self._labels(given.targets, ids)}
        if given.kind != "predictions":
            return {**fields, given.kind: self._scores(given.values, given.kind, given.batch)}
        indices = inputs.class_indices(given.values, ids, self.class_names, "prediction")
        fields["predictions"] = class_labels(indices, ids, self.n_classes, what="prediction")
        if given.confidence is not None:
            fields["confidence"] = inputs.checked_confidence(given.confidence, ids)
        return fields

    def _labels(self, target: Any, ids: Array) -> Array:
        indices = inputs.class_indices(target, ids, self.class_names, "label")
        return class_labels(indices, ids, self.n_classes, self.ignore_index)

    def _scores(self, values: Any, kind: str, batch: Batch) -> Array:
        batch.settle("class_axis", -1)
        return inputs.checked_scores(values, kind, batch.ids, self.n_classes, self.ensemble)

    def fit(self, sets: Sets) -> Fitted:
        method, saved = self._method, sets.predictions
        extras = without_ood_keys(sets.requested, sets.names)
        if isinstance(method, Threshold):
            return Thresholded(method, self._classifier, saved, extras).as_fitted()
        if method is None:
            return Fitted()
        own = cast(Recalibration, method)  # a user's may subclass `Method` alone
        return PostProcessed(own, self._classifier, saved, extras, sets.seed).as_fitted()

    def measure(self, fields: Fields, sets: Sets) -> Fields:
        rows = self._classifier.measure(fields, keep_probs=needs_probs(sets.requested))
        if sets.named("ood"):
            kind = kind_of(fields)
            criteria.refuse_unfit(self.ood_criterion, kind, self.ensemble, self._recalibrates)
            if self.ood_criterion == "post_processing":
                rows["ood_score"] = sets.fitted.model.ood_score(fields)
            else:
                rows["ood_score"] = criteria.ood_score(self.ood_criterion, fields, rows)
        if self.grouping_loss and "features" in fields:
            rows["features"] = fields["features"]
        return rows

    def select_rows(self, rows: Rows, name: str, sets: Sets) -> Rows:
        if "targets" in rows:
            kept = self._classifier.labelled(rows["targets"], name)
            rows = rows if kept.all() else rows.take(kept)
        if "features" not in rows:
            return rows
        # The regions are found among the samples that are scored, and all at once.
        regions = grouping.measure_regions(rows, rows["features"], self.n_bins, sets.seed)
        return Rows({key: rows[key] for key in rows if key != "features"} | regions)

    def metrics(self, sets: Sets) -> list[Metric]:
        metrics = self._classifier.metrics(sets.test, without_ood_keys(sets.requested, sets.names))
        if layer := self.grouping_loss:
            source = "the last layer's input" if layer is True else f"layer {layer}'s output"
            metrics.append(grouping.grouping_loss(self.n_bins, source))
        return metrics

    def panels(self, sets: Sets) -> list[Panel]:
        metrics, entropy = self.metrics(sets), probability.mean_entropy("Entropy")
        on_ood_alone = [entropy, *ENSEMBLE_METRICS] if self.ensemble else [entropy]
        criterion = criteria.criterion_name(self.ood_criterion)
        after_post = sets.once(self._post_panels)
        return [
            Panel(sets.test, metrics, TEST),
            *after_post[:1],
            *sets.once(OodDetection).panels(criterion, sets.requested, on_ood_alone),
            *sets.under_shift([*metrics, entropy]),
            *after_post[1:],
        ]

    def _post_panels(self, sets: Sets) -> list[Panel]:
        """On the test set, and then on the shifted ones, where a fit may no longer hold."""
        post: PostProcessed | Thresholded | None = sets.fitted.model
        if post is None:
            return []

        def rows_of(name: str) -> Rows:
            return self.select_rows(sets.table(name, post.measure), name, sets)

        rows = rows_of(TEST)
        metrics = post.metrics(rows)
        others = [Panel(rows_of(name), shifted(metrics, name)) for name in sets.named("shift")]
        return [Panel(rows, metrics), *others]

    def choose_lead(self, sets: Sets) -> Sequence[str]:
        if self.lead != Classification.lead:  # a subclass's own
            return self.lead
        ranking = ["cls/AUROC", "cls/AUPR"]
        others = [key for key in self.lead if key.startswith(("post/", "ood/"))]
        if isinstance(self._method, Threshold):
            shares = [f"post/cls/{name}" for name in ("Sensitivity", "PPV", "Specificity")]
            return [*ranking, *shares, *others]
        labelled = self._classifier.counts(sets.test.observed).labelled[0]
        if self.n_classes == 2 and 0 < labelled[int(self.positive)] < _RARE * labelled.sum():
            return [*ranking, "cls/Sensitivity", "cls/PPV", *others]
        return self.lead

    def checks(self, sets: Sets) -> list[Check]:
        counts = self._classifier.counts(sets.test.observed)
        return [
            *self.slice_checks(sets.test),
            *checks.class_order(sets.test, self.names),
            *checks.no_better_than_baseline(sets.test, counts, self.names),
            *checks.probabilities_as_logits(sets.predictions),
        ]

    def slice_checks(self, rows: Rows) -> list[Check]:
        counts = self._classifier.counts(rows.observed)
        return class_checks.absent_classes(self._classifier.means, counts, self.names)

    def warnings(self, sets: Sets) -> list[Check]:
        of_energy = criteria.void_energy(self.ood_criterion, sets.test.get("ood_score"))
        return sets.fitted.warnings + of_energy

    def confusion(self, sets: Sets) -> Confusion:
        confusion = Confusion.of(sets.test["targets"], sets.test["predicted"], self.names)
        if isinstance(self._method, Threshold):  # lest it be taken for that of the fitted one
            return replace(confusion, title=f"Confusion matrix at {self.threshold:g}")
        return confusion

    def tables(self, sets: Sets) -> dict[str, Table]:
        rows, means = sets.test, self._classifier.means
        per_class = per_class_table(rows, means, self.names)
        tables = {"per_class": per_class | class_intervals(rows, means, sets.seed)}
        if "risk" in rows:
            tables = {"decisions": decisions_table(self._operating_points(sets)), **tables}
        return tables

    def _operating_points(self, sets: Sets) -> list[OperatingPoint]:
        """The last is the one that the model would be used at."""
        positive, name = int(self.positive), "default" if self.threshold == 0.5 else "given"
        points = [OperatingPoint(name, self.threshold, sets.test, positive)]
        if isinstance(post := sets.fitted.model, Thresholded):
            rows = sets.once(self._post_panels)[0].rows
            points.append(OperatingPoint("fitted", post.threshold, rows, positive))
        return points

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        stages = {"model": sets.test}
        if post := sets.fitted.model:
            stages[post.title] = sets.once(self._post_panels)[0].rows
        of_decisions = []
        if scored := {title: rows for title, rows in stages.items() if "risk" in rows}:
            curves = {title: positives(rows.observed) for title, rows in scored.items()}
            points, name = self._operating_points(sets), self.names[int(self.positive)]
            name = f"class {name}" if name.isdecimal() else name
            of_decisions = decision_figures(scored, curves, points, name, sets.seed)
        return [
            *of_decisions,
            *exhibits.figures(stages, self.n_bins),
            *sets.once(OodDetection).figures(criteria.criterion_name(self.ood_criterion)),
            *severity_figures(scores, ["cls/Acc", "cal/ECE", "post/CoverageRate"]),
        ]

    def sample_table(self, sets: Sets) -> Table:
        """Under a fitted threshold, the decisions are those at it."""
        rows = sets.test
        table = class_samples(self._operating_points(sets)[-1].rows, self.names)
        columns = {"probability": "risk"} if "risk" in rows else {}
        if not isinstance(self._method, Threshold) and self.threshold == 0.5:
            columns["confidence"] = "confidence"  # of the top class, which is then the decision
        return table | {
            name: rows[key] for name, key in {**columns, "loss": "nll"}.items() if key in rows
        }

    def mistakes(self, sets: Sets) -> Table:
        """The most confident first."""
        table = self.sample_table(sets)
        return worst_samples(table, sets.test["certainty"] if "confidence" in table else None)

    def method_sentences(self, result: Result) -> list[str]:
        sentences = []
        if self.ignore_index is not None:
            left = f"which leaves {result.metrics['cls/Acc'].n:,} samples"
            sentences.append(f"Labels equal to {self.ignore_index} were ignored, {left}.")
        if any(key.endswith("cls/Sensitivity") for key in result.lead) and self.n_classes == 2:
            assert result.confusion is not None
            count = counted(int(result.confusion[int(self.positive)].sum()), "positive")
            sentences.append(f"The samples hold {count}.")
        if isinstance(method := self._method, Threshold):
            fitted = result.metrics[THRESHOLD_KEY]
            digits = number(fitted.value) if (fitted.value or 0) < 0.99 else fitted.value
            subject = f"The threshold of {digits}"
            sentences.append(threshold_sentence(method, subject, fitted.n))
        elif method:
            size = recorded(result.provenance, "data.sets.calibration.n_samples")
            part = "" if self.ignore_index is None else "the labelled part of "
            fitted_on = f"{part}{size:,} other samples"
            sentences.append(f"Post-processing ({method.name}) was fitted on {fitted_on}.")
        return sentences

"""One class a sample.

Saved fields: `targets` (N,), and `logits` or `probs` (N, C) or (N, members, C), where C may be 1
for two classes; or `predictions` (N,), perhaps with a `confidence`. Options add `features`
(N, D) for the grouping loss, `head_inputs` (N, members or 1, D) for Laplace, and `ood_score` (N,)
for a criterion of the user's.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Interval

from honesteval.core import labels as checked
from honesteval.core.arrays import Array, Fields, refuse, to_numpy
from honesteval.core.batches import Batch, Step, main_output, required_target
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.store import Predictions
from honesteval.core.task import Analysis, Given, Task
from honesteval.metrics import confusion
from honesteval.posthoc.laplace import HEAD_INPUTS, Laplace
from honesteval.posthoc.method import Method, method_from
from honesteval.tasks.shared import classifier, criteria, heads, sets
from honesteval.tasks.shared.class_analysis import ClassAnalysis
from honesteval.tasks.shared.postprocessed import refuse_without_calibration


@dataclass(frozen=True)
class Classification(Task):
    """`threshold` applies to the probability of the `positive` class, where there are two.

    `post_processing` is an object of `honesteval.posthoc`, its name, or a dict of its `name` and
    options. `grouping_loss` names a layer; true takes what goes into the last linear one.
    """

    name: ClassVar[str] = "classification"
    roles: ClassVar[tuple[str, ...]] = ("calibration", "ood", "shift")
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
    post_processing: Method | str | dict[str, Any] | None = None
    ood_criterion: criteria.Criterion = "msp"
    grouping_loss: str | bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "post_processing", self._method)
        super().__post_init__()
        object.__setattr__(self, "n_classes", max(self.n_classes, 2))
        checked.class_names(self.class_names, self.n_classes)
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
        return checked.class_names(self.class_names, self.n_classes)

    @property
    def _method(self) -> Method | None:
        return method_from(self.post_processing)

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

    def predict(self, model: Any, batch: Batch, step: Step) -> Fields:
        method, layer = self._method, self.grouping_loss
        with ExitStack() as hooks:

            def capture(name: str | None, side: heads.Side) -> list[Array]:
                return hooks.enter_context(
                    heads.member_features(
                        model, name, side, batch.ids, self.n_classes, self.ensemble
                    )
                )

            inputs = capture(method.layer, "input") if isinstance(method, Laplace) else []
            features: list[Array] = []
            if layer and batch.role in ("test", "shift"):
                features = capture(None, "input") if layer is True else capture(layer, "output")
            fields = super().predict(model, batch, step)
        if inputs:
            fields[HEAD_INPUTS] = heads.by_member(inputs, fields[self.output])
        if features:
            fields["features"] = np.concatenate(features, axis=1)
        return fields

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        fields = {}
        if batch.labelled:
            fields["targets"] = self._labels(required_target(target), batch.ids)
        fields |= self._scores(main_output(output), self.output, batch.ids)
        if callable(self.ood_criterion):
            scores = fields[self.output]
            fields["ood_score"] = criteria.users_score(self.ood_criterion, scores, batch.ids)
        return fields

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
        refuse_without_calibration(self._method, roles)
        criteria.refuse_unfit(self.ood_criterion, self.output, self.ensemble, bool(self._method))
        columns = ["nll", "confidence", *["disagreement"] * self.ensemble]
        self._classifier.metrics(columns, sets.besides_ood(extras, roles))

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        refuse_without_calibration(self._method, list(saved.sets))
        self._refuse_unsaved_features(saved)
        return ClassAnalysis(
            *(self._classifier, self.names, self._method, self.ood_criterion, self.grouping_loss),
            *(saved, extras, seed),
        ).analysis()

    def _refuse_unsaved_features(self, saved: Predictions) -> None:
        """Features come from the model, so `score` has none and `rescore` only the saved ones."""
        ran = saved.facts.get("task", {})
        method, before = self._method, method_from(ran.get("post_processing"))
        wanted = []
        if self.grouping_loss:
            same = self.grouping_loss == ran.get("grouping_loss")
            wanted.append((f"grouping_loss={self.grouping_loss}", "features", same))
        if isinstance(method, Laplace):
            same = isinstance(before, Laplace) and before.layer == method.layer
            wanted.append(("post_processing=laplace", HEAD_INPUTS, same))
        for option, field, same in wanted:
            if not (same and field in next(saved.shards("test"))):
                raise InputError(
                    f"{option} needs features of that layer, and they are not among these "
                    "predictions.\nEvaluate the model with this option set."
                )

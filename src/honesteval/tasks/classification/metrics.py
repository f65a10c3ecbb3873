"""From a classifier's saved fields to rows, and from rows to the metrics that they allow."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats
from honesteval.core.errors import InputError, unknown
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, Metric, mean_of, share_of
from honesteval.core.score import Definition, at_threshold
from honesteval.core.weights import Draw, Rows
from honesteval.metrics import (
    calibration,
    confusion,
    decisions,
    label_ranking,
    probability,
    roc,
    selective,
)
from honesteval.metrics.ensemble import ENSEMBLE_METRICS, mean_scores, measure_members
from honesteval.metrics.ranking import Cumulative, placements, ranked
from honesteval.metrics.risk_calibration import risk_calibration

CLASSWISE_ECE = "cal/ClasswiseECE"
MACRO_AUROC = "cls/MacroAUROC"
ON_REQUEST = (
    CLASSWISE_ECE,
    MACRO_AUROC,
    "cls/MCC",
    "cls/Kappa",
    "cls/QuadraticKappa",
    "cls/VariationRatio",
    "cls/Top3Acc",
    "sc/AUSE",
    "sc/Cov@10Risk",
    "sc/Risk@90Cov",
)
FOR_TWO_CLASSES = ("cls/TPR@1FPR", "cls/Precision@100")


def needs_probs(requested: Sequence[str]) -> bool:
    """Whether the rows must keep the probability of every class."""
    return CLASSWISE_ECE in requested or MACRO_AUROC in requested


def _against_the_rest(rows: Rows) -> tuple[Array, Array]:
    probs = rows["probs"]
    return probs, (rows["targets"][:, None] == np.arange(probs.shape[1])).astype(np.int8)


def errors(draw: Draw) -> Cumulative:
    return draw.once(ranked, "certainty", "error")


def positives(draw: Draw) -> Cumulative:
    return draw.once(ranked, "positive_score", "positive")


def _placements(rows: Rows) -> tuple[Floats, Floats]:
    return placements(rows, "positive_score", "positive")


def kind_of(fields: Fields) -> str:
    return next(kind for kind in ("logits", "probs", "predictions") if kind in fields)


@dataclass(frozen=True)
class Classifier:
    """The options of `Classification` that decide rows and metrics."""

    n_classes: int
    absent_classes: confusion.AbsentClasses = "zero"
    ignore_index: int | None = None
    top_k: tuple[int, ...] = ()
    n_bins: int = 15
    positive: int = 1
    threshold: float = 0.5

    def measure(self, fields: Fields, keep_probs: bool = False) -> Fields:
        """`correct` is of the decision, which a threshold may move; `error` of the top class."""
        targets = fields.get("targets", np.zeros(len(fields["ids"]), dtype=np.int64))
        kind = kind_of(fields)
        if kind == "predictions":
            if self.threshold != 0.5:
                raise InputError(
                    f"threshold={self.threshold} cannot be applied to predicted labels.\n"
                    "Give logits or probabilities, or leave it out."
                )
            rows = {"predicted": fields[kind], "error": fields[kind] != targets}
            if "confidence" in fields:
                rows["confidence"] = rows["certainty"] = fields["confidence"].astype(np.float64)
        else:
            rows = self._measure_scores(fields[kind], kind, targets, keep_probs)
        if "targets" in fields:
            rows |= {"targets": targets, "correct": rows["predicted"] == targets}
        return rows

    def _measure_scores(self, given: Array, kind: str, targets: Array, keep_probs: bool) -> Fields:
        scores = mean_scores(given, kind) if given.ndim == 3 else given
        # Rows with an ignored label are measured against any class, and left out afterwards.
        rows = probability.measure_scores(scores, kind, np.clip(targets, 0, self.n_classes - 1))
        rows["predicted"], rows["error"] = rows.pop("top"), rows["rank"] > 0
        if given.ndim == 3:
            rows |= measure_members(given, kind, rows["entropy"])
        if self.n_classes == 2:
            rows |= self._measure_binary(scores, kind, targets)
        if keep_probs and kind == "probs":
            rows["probs"] = probability.two_columns(scores, kind).astype(np.float64)
        elif keep_probs:
            rows["probs"] = np.exp(probability.log_probs(scores, kind))
        return rows

    def _measure_binary(self, scores: Array, kind: str, targets: Array) -> Fields:
        both = probability.two_columns(scores, kind).astype(np.float64)
        score, threshold = both[:, self.positive], self.threshold
        risk = score
        if kind == "logits":
            score = score - both[:, 1 - self.positive]
            risk = probability.sigmoid(score)
            threshold = np.log(threshold / (1 - threshold))
        rows = {"positive": targets == self.positive, "positive_score": score, "risk": risk}
        if scores.shape[1] == 1 and self.positive == 0:
            rows["positive_score"] = -scores[:, 0]  # 1 - p would tie the smallest probabilities
        if self.threshold != 0.5:
            rows["predicted"] = np.where(score > threshold, self.positive, 1 - self.positive)
        return rows

    def labelled(self, targets: Array, name: str) -> Array:
        """Which samples of a set are not ignored."""
        kept = targets != (-1 if self.ignore_index is None else self.ignore_index)
        if not kept.any():
            raise InputError(
                f"every label of the {name} set is ignore_index ({self.ignore_index}).\n"
                "Evaluate on a split that has labels."
            )
        return kept

    def counts(self, draw: Draw) -> confusion.ClassCounts:
        return draw.once(confusion.label_counts, self.n_classes)

    @property
    def means(self) -> confusion.ClassMeans:
        ignored = self.ignore_index
        left_out = (ignored,) if ignored is not None and 0 <= ignored < self.n_classes else ()
        return confusion.ClassMeans(self.counts, self.absent_classes, left_out)

    def metrics(self, columns: Container[str], extras: Sequence[str] = ()) -> list[Metric]:
        """Labels alone give the counts, a confidence calibration, and scores all the rest."""
        metrics = self.count_metrics(extras)
        keys: list[str] = []
        if "nll" in columns:
            if self.threshold != 0.5:
                note = at_threshold(f"Class {self.positive}", self.threshold)
                metrics = [metric.under("", note) for metric in metrics]
            accuracy, *others = metrics
            top_ks = [_top_k(k) for k in sorted(set(self.top_k)) if k < self.n_classes]
            metrics = [accuracy, *top_ks, *others]
            if self.n_classes == 2:
                metrics += [self._named(f"cls/{name}", columns) for name in roc.DEFAULTS]
                metrics.append(probability.BINARY_BRIER)
            metrics += [probability.NLL, probability.BRIER, probability.mean_entropy("cls/Entropy")]
        if "confidence" in columns:
            bins = partial(calibration.sample_bins, n_bins=self.n_bins)
            metrics += calibration.binned_errors(bins, self.n_bins)
            metrics += calibration.binless_errors(calibration.sample_cells, self.n_bins)
            keys += selective.DEFAULTS
        if "nll" in columns and self.n_classes == 2:
            metrics += risk_calibration(self.n_bins, self.positive)
        if "disagreement" in columns:
            metrics += ENSEMBLE_METRICS
        by_key = {metric.key: metric for metric in metrics}
        for key in (*keys, *extras):
            by_key[key] = by_key.get(key) or self._named(key, columns, list(by_key))
        return list(by_key.values())

    def count_metrics(self, extras: Sequence[str]) -> list[Metric]:
        """Those that need only decisions, with any such among the `extras`."""
        accuracy = Definition("Share of samples whose class is predicted.", "fraction", True)
        positive_f1 = Metric(
            "cls/F1",
            Definition(f"F1 of class {self.positive}.", "fraction", True, "binary"),
            lambda draw: confusion.f1(self.counts(draw))[:, self.positive],
            FRACTION,
            why=lambda rows: "the positive class is neither labelled nor predicted",
            form=Form(rests_on=self._labelled_or_predicted_positive),
        )
        metrics = [
            share_of(lambda rows: rows["correct"], "cls/Acc", accuracy),
            *self.means.precision_recall_f1("cls/"),
            self.means.weighted_f1("cls/WeightedF1"),
            self.means.macro("cls/BalancedAcc", "recall", confusion.recall, "labelled"),
        ]
        if self.n_classes == 2:
            metrics += [positive_f1, *decisions.two_class_shares(self.counts, self.positive)]
            extras = ["cls/MCC", *extras]
        named = (decisions.agreement_metric(key, self.counts) for key in dict.fromkeys(extras))
        return metrics + [metric for metric in named if metric]

    def _labelled_or_predicted_positive(self, rows: Rows) -> int:
        either = (rows["targets"] == self.positive) | (rows["predicted"] == self.positive)
        return int(either.sum())

    def _named(self, key: str, columns: Container[str], others: Sequence[str] = ()) -> Metric:
        if key == "cls/GroupingLoss":
            raise InputError(
                f"{key} needs the model's features, so it is an option and not a named metric.\n"
                "Set the task's grouping_loss to true, or to a layer's name."
            )
        needs = "nll"
        if metric := selective.selective_metric(key, errors):
            needs = "confidence"
        elif key == CLASSWISE_ECE:
            metric = calibration.classwise_error(self.n_bins)
        elif key == MACRO_AUROC:
            text = "Mean AUROC of each labelled class's probability, against all other classes."
            metric = label_ranking.macro_area(key, text, _against_the_rest, is_auroc=True)
        elif key == "cls/VariationRatio":
            metric, needs = _variation_ratio("disagreement" in columns), "confidence"
        elif match := re.fullmatch(r"cls/Top([1-9]\d*)Acc", key):
            metric = _top_k(int(match[1]))
        elif key.startswith("cls/") and self.n_classes == 2:
            side = f"class {self.positive}"
            metric = roc.detection_metric(key[4:], positives, side, _placements)
            metric = metric or roc.top_of_ranking_metric(key[4:], positives, side)
            metric = metric and metric.under("cls/")
        if metric is None:
            known = [*ON_REQUEST, *(FOR_TWO_CLASSES if self.n_classes == 2 else ()), *others]
            raise unknown("metric for these predictions", key, known)
        if needs not in columns:
            raise InputError(
                f"{key} cannot be had from predicted labels.\nGive logits or probabilities."
            )
        return metric


def _top_k(k: int) -> Metric:
    text = f"Share of samples whose class is among the top {k}; the lower index wins a tie."
    definition = Definition(text, "fraction", True)
    return share_of(lambda rows: rows["rank"] < k, f"cls/Top{k}Acc", definition)


def _variation_ratio(ensemble: bool) -> Metric:
    key = "cls/VariationRatio"
    if ensemble:
        text = "Mean share of members that do not vote for the commonest class."
        return mean_of("variation_ratio", key, Definition(text), bounds=FRACTION)
    definition = Definition("Mean of 1 less the confidence.")
    return Metric(key, definition, lambda draw: 1 - draw.mean("confidence"), FRACTION)

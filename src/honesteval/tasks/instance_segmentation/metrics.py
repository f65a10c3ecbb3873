"""From the saved overlaps of each sample to rows, and from rows to the metrics of instances."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats, ratio
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, NON_NEGATIVE, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows, Tally
from honesteval.metrics import confusion, instances
from honesteval.metrics.confusion import ClassCounts, ClassMeans
from honesteval.metrics.sketch import padded
from honesteval.tasks._dense.class_counts import accuracy, class_means

UNEVEN = ("confusion", "by_class")
_NO_MATCH = "no predicted instance matches a true one"


def totals(draw: Draw) -> tuple[ClassCounts, Floats]:
    return ClassCounts(*map(draw.total, ("matches", "true", "predicted"))), draw.total("iou")


def class_totals(draw: Draw, n_classes: int) -> tuple[ClassCounts, Floats]:
    *counts, iou = (tally(draw) for tally in draw.rows.once(_class_tallies, n_classes))
    return ClassCounts(*counts), iou


def _class_tallies(rows: Rows, n_classes: int) -> list[Tally]:
    classes, *sums = np.moveaxis(padded(rows["by_class"]), -1, 0)
    return [Tally(classes.astype(np.intp), n_classes, values) for values in sums]


def value_names(columns: Mapping[str, Any]) -> list[str]:
    return sorted(key.partition("/")[2] for key in columns if key.startswith("errors/"))


@dataclass(frozen=True)
class Matcher:
    """The options of `InstanceSegmentation` that decide rows and metrics."""

    iou_threshold: float
    background: int | None
    names: Sequence[str]  # of the classes, if they are scored
    absent_classes: confusion.AbsentClasses

    def measure(self, unit: Mapping[str, Any]) -> Fields:
        table = unit.get("overlaps")
        if table is None:
            table = instances.overlaps(unit["targets"], unit["predictions"])
        pairs = instances.Pairs.of(table, self.background)
        matched = pairs.matched(self.iou_threshold)
        ari = instances.adjusted_rand(table, self.background)
        row: dict[str, Any] = {
            "matches": len(matched),
            "true": pairs.n_true,
            "predicted": pairs.n_predicted,
            "iou": pairs.iou[matched].sum(),
            "ari": 0.0 if np.isnan(ari) else ari,
            "labelled": pairs.n_true > 0,
        }
        for key in (key for key in unit if key.startswith("predicted/values/")):
            name = key.removeprefix("predicted/values/")
            true = unit[f"true/values/{name}"][pairs.true[matched]]
            errors = unit[key][pairs.predicted[matched]] - true if len(matched) else true
            row[f"errors/{name}"] = [errors.size, np.abs(errors).sum(), (errors**2).sum()]
        if self.names:
            row |= self._by_class(pairs, matched, unit["true/classes"], unit["predicted/classes"])
        return row

    def _by_class(
        self, pairs: instances.Pairs, matched: Array, true: Array, predicted: Array
    ) -> Fields:
        of_true, of_predicted = true[pairs.true], predicted[pairs.predicted]
        alike = pairs.matched(self.iou_threshold, of_true == of_predicted)
        present = np.union1d(true, predicted)
        feeds = [
            (of_true[alike], None),
            (true, None),
            (predicted, None),
            (of_true[alike], pairs.iou[alike]),
        ]
        sums = [np.bincount(cells, values, len(self.names))[present] for cells, values in feeds]
        return {
            "by_class": np.stack([present, *sums], axis=1).astype(np.float64),
            "confusion": instances.overlaps(of_true[matched], of_predicted[matched]),
        }

    @property
    def matched_means(self) -> ClassMeans:
        """Of the classes given to matched pairs."""
        return class_means(len(self.names), self.absent_classes)

    @property
    def panoptic_means(self) -> ClassMeans:
        size = len(self.names)

        def support(rows: Rows) -> Array:
            cells = np.concatenate(rows["by_class"])
            return np.bincount(cells[:, 0].astype(np.intp), cells[:, 2] > 0, size)

        return ClassMeans(lambda draw: self.by_class(draw)[0], self.absent_classes, (), support)

    def by_class(self, draw: Draw) -> tuple[ClassCounts, Floats]:
        return draw.once(class_totals, len(self.names))

    def metrics(self, values: Sequence[str]) -> list[Metric]:
        metrics = [*_detection(), *self._class_metrics()]
        metrics += [metric for name in values for metric in _errors(name)]
        rule = f"Instances match one to one at IoU above {self.iou_threshold:g}."
        return [*(metric.under("", rule) for metric in metrics), _ARI]

    def _class_metrics(self) -> list[Metric]:
        if not self.names:
            return []
        macro_f1 = self.matched_means.macro("ins/ClassMacroF1", "F1", confusion.f1)
        matched = [
            _where_matched(macro_f1.under("", "Of the classes of matched pairs.")),
            _where_matched(
                accuracy(
                    self.matched_means,
                    "ins/ClassAcc",
                    "Share of matched pairs whose classes agree.",
                )
            ),
        ]
        means = [self._macro(name) for name in instances.QUALITIES]
        return [*means, *matched, *map(self._of_class, range(len(self.names)))]

    def _macro(self, name: str) -> Metric:
        (quality, text), means = instances.QUALITIES[name], self.panoptic_means

        def reduce(draw: Draw) -> Floats:
            counts, iou = self.by_class(draw)
            return confusion.mean_over(quality(counts, iou), means.members(counts, means.absent))

        metric = means.macro(f"ins/Macro{name}", f"{text},", confusion.f1)
        metric = replace(metric, reduce=reduce, why=lambda rows: "there are no instances")
        return metric.under("", "A match needs the same class.")

    def _of_class(self, index: int) -> Metric:
        def no_interval(rows: Rows) -> str | None:
            assert self.panoptic_means.support is not None
            rare = self.panoptic_means.support(rows)[index] < confusion.MIN_LABELS
            return f"it is labelled in under {confusion.MIN_LABELS} samples" if rare else None

        name = self.names[index]
        return Metric(
            f"ins/PQ/{name if self.names.count(name) == 1 else f'{name} ({index})'}",
            Definition(f"Panoptic quality of class {index}.", "fraction", True, "class"),
            lambda draw: draw.once(_panoptic_by_class, len(self.names))[:, index],
            FRACTION,
            why=lambda rows: "the class is neither labelled nor predicted",
            no_interval=no_interval,
        )


def _panoptic_by_class(draw: Draw, n_classes: int) -> Floats:
    return instances.panoptic_quality(*draw.once(class_totals, n_classes))


def _where_matched(metric: Metric) -> Metric:
    return replace(
        metric,
        reduce=lambda draw: np.where(draw.total("matches") > 0, metric.reduce(draw), np.nan),
        why=lambda rows: _NO_MATCH,
    )


def _detection() -> list[Metric]:
    def pooled(name: str, text: str, value: Callable[..., Floats], why: str) -> Metric:
        definition = Definition(
            f"{text[0].upper()}{text[1:]}, pooled over the set.", "fraction", True
        )
        return Metric(
            f"ins/{name}", definition, lambda d: value(*totals(d)), FRACTION, lambda rows: why
        )

    nothing = "no instance is labelled or predicted"
    shares = {
        "F1": ("2TP/(2TP + FP + FN)", confusion.f1, nothing),
        "Precision": (
            "share of predicted instances that match",
            confusion.precision,
            "no instance is predicted",
        ),
        "Recall": (
            "share of true instances that match",
            confusion.recall,
            "no instance is labelled",
        ),
    }
    return [
        *(
            pooled(name, text, quality, _NO_MATCH if name == "SQ" else nothing)
            for name, (quality, text) in instances.QUALITIES.items()
        ),
        *(
            pooled(name, text, lambda counts, iou, share=share: share(counts), why)
            for name, (text, share, why) in shares.items()
        ),
    ]


def _errors(name: str) -> list[Metric]:
    def error(key: str, text: str, power: int) -> Metric:
        def reduce(draw: Draw) -> Floats:
            sums = draw.total(f"errors/{name}")
            return ratio(sums[:, power], sums[:, 0]) ** (1 / power)

        definition = Definition(f"{text} error of the value over matched pairs.", "target", False)
        return Metric(
            f"ins/{key}/{name}",
            definition,
            reduce,
            NON_NEGATIVE,
            why=lambda rows: _NO_MATCH,
            form=Form(is_root=power == 2),
        )

    return [error("MAE", "Mean absolute", 1), error("RMSE", "Root mean squared", 2)]


_ARI = Metric(
    "ins/ARI",
    Definition(
        "Adjusted Rand index over all points of true instances, where those left unassigned are "
        "one cluster; the mean of the samples that have an instance.",
        "score",
        True,
        "samples",
    ),
    lambda draw: ratio(draw.total("ari"), draw.total("labelled")),
    (-1, 1),
    why=lambda rows: "no instance is labelled",
    count=lambda rows: int(rows["labelled"].sum()),
)

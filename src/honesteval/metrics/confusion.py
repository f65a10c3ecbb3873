"""Metrics of per-class counts, whether of samples, pixels or instances."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.form import Form, Shares
from honesteval.core.metric import FRACTION, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows, Tally

AbsentClasses = Literal["zero", "skip"]
MIN_LABELS = 10  # with fewer, resamples lose the class, and no interval of a macro mean holds


class ClassCounts(NamedTuple):
    """Each of shape (resamples, classes)."""

    hits: Floats
    labelled: Floats
    predicted: Floats


def precision(counts: ClassCounts) -> Floats:
    return ratio(counts.hits, counts.predicted)


def recall(counts: ClassCounts) -> Floats:
    return ratio(counts.hits, counts.labelled)


def f1(counts: ClassCounts) -> Floats:
    return ratio(2 * counts.hits, counts.labelled + counts.predicted)


def iou(counts: ClassCounts) -> Floats:
    return ratio(counts.hits, counts.labelled + counts.predicted - counts.hits)


def mean_over(values: Floats, weights: Array) -> Floats:
    """The weighted mean over classes, in which an undefined value counts as 0."""
    return ratio((np.where(np.isnan(values), 0, values) * weights).sum(axis=-1), weights.sum(-1))


def label_counts(draw: Draw, n_classes: int) -> ClassCounts:
    """From rows that have a `targets` and a `predicted` class."""
    return ClassCounts(*(tally(draw) for tally in draw.rows.once(_tallies, n_classes)))


def _tallies(rows: Rows, n_classes: int) -> tuple[Tally, ...]:
    labels, predicted = rows["targets"], rows["predicted"]
    hits = Tally(labels, n_classes, labels == predicted)
    return hits, Tally(labels, n_classes), Tally(predicted, n_classes)


@dataclass(frozen=True)
class ClassMeans:
    """Makes the metrics that are means over classes, under one rule for which classes count."""

    counts: Callable[[Draw], ClassCounts]
    absent: AbsentClasses
    left_out: tuple[int, ...] = ()
    # In how many units each class is labelled, where that is not its number of labels.
    support: Callable[[Rows], Array] | None = None
    # How many of each unit's labels are missed, where it has many.
    mistakes: Callable[[Rows], Array] | None = None

    def members(self, counts: ClassCounts, rule: str) -> Array:
        """Which classes a mean runs over: `zero` all, `skip` those seen, or `labelled`."""
        if rule == "zero":
            members: Array = np.ones(counts.labelled.shape, dtype=bool)
        else:
            members = counts.labelled + (counts.predicted if rule == "skip" else 0) > 0
        members[..., [c for c in self.left_out if 0 <= c < members.shape[-1]]] = False
        return members

    def macro(
        self, key: str, what: str, of_class: Callable[[ClassCounts], Floats], rule: str = ""
    ) -> Metric:
        rule = rule or self.absent

        def reduce(draw: Draw) -> Floats:
            counts = self.counts(draw)
            return mean_over(of_class(counts), self.members(counts, rule))

        def no_interval(rows: Rows) -> str | None:
            counts = self.counts(rows.unweighted)
            support = counts.labelled[0] if self.support is None else self.support(rows)
            rare = int((self.members(counts, rule)[0] & (support < MIN_LABELS)).sum())
            classes = "1 class in the mean is" if rare == 1 else f"{rare:,} classes in the mean are"
            return f"{classes} labelled in under {MIN_LABELS} samples" if rare else None

        classes = {
            "zero": "all classes; 0 where a class's denominator is 0",
            "skip": "the classes that are labelled or predicted; 0 where a denominator is 0",
            "labelled": "the classes that have labels",
        }[rule]
        left_out = f" Left out of the mean: {sorted(self.left_out)}." if self.left_out else ""
        definition = Definition(f"Mean {what} over {classes}.{left_out}", "fraction", True, "macro")
        form = Form(
            shares=self._recalls(rule) if of_class is recall else None,
            is_pooled=self.is_pooled,
            losses=self.mistakes,
        )
        return Metric(key, definition, reduce, FRACTION, no_interval=no_interval, form=form)

    @property
    def is_pooled(self) -> bool:
        """Whether a unit has many labels, as an image has."""
        return self.support is not None

    def _recalls(self, rule: str) -> Shares:
        def counts(draw: Draw) -> tuple[Floats, Floats]:
            members = self.members(self.counts(draw.rows.observed), rule)[0]
            hits, labelled, _ = self.counts(draw)
            return hits[:, members], labelled[:, members]

        return counts

    def precision_recall_f1(self, prefix: str) -> list[Metric]:
        return [
            self.macro(f"{prefix}MacroF1", "F1", f1),
            self.macro(f"{prefix}MacroPrecision", "precision", precision),
            self.macro(f"{prefix}MacroRecall", "recall", recall),
        ]

    def weighted_f1(self, key: str) -> Metric:
        text = "Mean F1 of the classes, each weighted by its number of labels."
        return Metric(
            key,
            Definition(text, "fraction", True, "weighted"),
            lambda draw: mean_over(f1(self.counts(draw)), self.counts(draw).labelled),
            FRACTION,
        )

"""Class counts from rows that each hold a small confusion matrix."""

from collections.abc import Sequence

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.exhibits import Confusion
from honesteval.core.form import Form
from honesteval.core.metric import Metric, pooled_share
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.core.score import Check, Definition
from honesteval.core.weights import Draw, Rows, Tally
from honesteval.metrics import confusion, sketch
from honesteval.metrics.confusion import ClassCounts, ClassMeans
from honesteval.tasks._common import class_checks


def class_means(
    n_classes: int, absent: confusion.AbsentClasses, left_out: tuple[int, ...] = ()
) -> ClassMeans:
    """From rows with a `confusion`: (k, 3) of true class, predicted class and count."""

    def support(rows: Rows) -> Array:
        present = [np.unique(cells[:, 0]) for cells in rows["confusion"]]
        return np.bincount(np.concatenate(present), minlength=n_classes)

    return ClassMeans(
        lambda draw: draw.once(_counts, n_classes),
        absent,
        left_out,
        support,
        mistakes=lambda rows: rows.once(_mistakes),
    )


def _mistakes(rows: Rows) -> Array:
    true, predicted, count = np.moveaxis(sketch.padded(rows["confusion"]), -1, 0)
    return np.where(true == predicted, 0, count).sum(axis=1)


def _counts(draw: Draw, n_classes: int) -> ClassCounts:
    return ClassCounts(*(tally(draw) for tally in draw.rows.once(_tallies, n_classes)))


def _tallies(rows: Rows, n_classes: int) -> list[Tally]:
    terms = count_terms(sketch.padded(rows["confusion"]))
    return [Tally(classes, n_classes, values) for classes, values in terms]


def count_terms(cells: Array) -> list[tuple[Array, Array]]:
    """For each field of `ClassCounts`: the class that a confusion cell adds to, and how much."""
    true, predicted, count = np.moveaxis(cells, -1, 0)
    hits = np.where(true == predicted, count, 0)
    return [(true, hits), (true, count), (predicted, count)]


def accuracy(means: ClassMeans, key: str, text: str) -> Metric:
    def counts(draw: Draw) -> tuple[Floats, Floats]:
        hits, labelled, _ = means.counts(draw)
        return hits.sum(axis=1, keepdims=True), labelled.sum(axis=1, keepdims=True)

    definition = Definition(text, "fraction", True)
    return pooled_share(counts, key, definition, Form(losses=means.mistakes))


def confusion_of(rows: Rows, names: Sequence[str]) -> Confusion:
    true, predicted, count = np.concatenate(rows["confusion"]).T
    return Confusion.of(true, predicted, names, count)


def class_order(rows: Rows, names: Sequence[str]) -> list[Check]:
    """Each class of each image is one witness, however many pixels it has."""

    def regions(images: Array) -> tuple[Confusion, int]:
        true, predicted, count = np.concatenate(images).T
        image = np.repeat(np.arange(len(images)), [len(cells) for cells in images])
        distinct, region = np.unique(image * len(names) + true, return_inverse=True)
        thousandths = np.rint(1000 * count / np.bincount(region, count)[region]).astype(np.int64)
        return Confusion.of(true, predicted, names, thousandths), len(distinct)

    if rows.n < 2:
        return []
    halves = np.array_split(np.argsort(sample_uniforms(rows["ids"], 0)), 2)
    fit, rest = (regions(rows["confusion"][half]) for half in halves)
    return class_checks.class_order(fit[0], *rest, "the mean recall of each sample's classes")

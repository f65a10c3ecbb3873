"""What a report shows of tags: each type, and each sentence with its entities marked."""

from collections.abc import Sequence

import numpy as np

from honesteval.core.arrays import Array, Fields, cut_at
from honesteval.core.exhibits import Figure, Plot, Series, Table
from honesteval.core.weights import SAMPLE_WEIGHT, Rows
from honesteval.metrics.confusion import ClassMeans, label_counts
from honesteval.metrics.entities import Spans
from honesteval.tasks._common.class_tables import class_intervals, per_class_table
from honesteval.tasks.token_classification.metrics import entities_of, type_counts
from honesteval.tasks.token_classification.tagging import Tagging

_TYPES = ClassMeans(type_counts, "skip", support=lambda rows: entities_of(rows).sum(axis=0))
_MOST_DRAWN = 40  # types


def per_type(rows: Rows, tagging: Tagging, seed: int) -> Table:
    table = per_class_table(rows, _TYPES, tagging.types) | class_intervals(rows, _TYPES, seed)
    del table["class"]
    return {"type": table.pop("name"), **table}


def per_tag(sentences: Rows, tagging: Tagging) -> Table:
    """Of tags without a scheme. `sentences` are all that were saved."""
    words: Fields = {
        "ids": tagging.sentences,
        "targets": tagging.labels,
        "predicted": tagging.predicted,
    }
    if sentences.sample_weights is not None:
        words[SAMPLE_WEIGHT] = sentences.sample_weights[tagging.sentences]
    means = ClassMeans(lambda draw: label_counts(draw, len(tagging.tags)), "skip")
    table = per_class_table(Rows(words), means, tagging.tags)
    del table["class"]
    return {"tag": table.pop("name"), **table}


def type_figure(table: Table) -> Figure:
    columns = {name: np.asarray(column) for name, column in table.items()}
    shown = np.argsort(-np.nan_to_num(columns["f1"]), kind="stable")[-_MOST_DRAWN:]
    names = [f"{columns['type'][row]} ({columns['support'][row]:,})" for row in shown]
    value, low, high = (columns[f"f1{end}"][shown] for end in ("", "_ci_low", "_ci_high"))
    series = Series(names, value, "", "points", low, high)
    title = "Each type" if len(shown) == len(columns["f1"]) else f"The worst {len(shown)} types"
    return Figure(
        "per_type", title, [[Plot("type (entities)", "F1, with its 95% interval", [series])]]
    )


def per_sentence(tagging: Tagging, words: list[str] | None) -> Table:
    """The loss counts missed and false entities; without a scheme, the words with a wrong tag."""
    if tagging.has_entities:
        true, found, names = tagging.true, tagging.found, tagging.types
        mistakes = np.append(true.first[~true.among(found)], found.first[~found.among(true)])
    else:
        mistakes, names = np.flatnonzero(tagging.labels != tagging.predicted), tagging.tags
        true, found = (
            Spans(mistakes, mistakes, own[mistakes]) for own in (tagging.labels, tagging.predicted)
        )
    loss = np.bincount(tagging.sentences[mistakes], minlength=len(tagging.ids))
    table = {
        "id": tagging.ids,
        "label": _marked(tagging, words, true, names),
        "predicted": _marked(tagging, words, found, names),
        "correct": loss == 0,
        "loss": loss,
    }
    return {name: column[tagging.lengths > 0] for name, column in table.items()}


def _marked(tagging: Tagging, words: list[str] | None, spans: Spans, names: Sequence[str]) -> Array:
    """As in "to [New York LOC] by"; without the words, their positions: "[1-2 LOC]"."""
    pieces = [""] * len(tagging.labels) if words is None else list(words)
    starts = tagging.starts[tagging.sentences[spans.first]]
    for first, last, kind, start in zip(*(own.tolist() for own in (*spans, starts)), strict=True):
        if words is None:
            pieces[first] = str(first - start) + (f"-{last - start}" if last > first else "")
            last = first
        pieces[first] = "[" + pieces[first]
        pieces[last] += f" {names[kind]}]"
    sentences = cut_at(pieces, tagging.lengths.cumsum())
    # As objects, since NumPy would give each text the room of the longest.
    return np.array([" ".join(filter(None, own)) for own in sentences], dtype=object)

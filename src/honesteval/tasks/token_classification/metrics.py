"""The metrics of entities and of words, from each sentence's counts."""

from collections.abc import Callable

import numpy as np

from honesteval.core.arrays import Array, Floats
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, Metric, pooled_share
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows, units_of
from honesteval.metrics import confusion
from honesteval.metrics.confusion import MIN_LABELS, ClassCounts
from honesteval.metrics.entities import Scheme
from honesteval.stats.resampling import clusters_by_class

_COLUMNS = ("hits", "labelled", "found")
_NO_ENTITY = "no entity is labelled or predicted"


def type_counts(draw: Draw) -> ClassCounts:
    return ClassCounts(*map(draw.total, _COLUMNS))


def _pooled(draw: Draw) -> ClassCounts:
    return ClassCounts(*(own.sum(axis=1, keepdims=True) for own in type_counts(draw)))


def entities_of(rows: Rows) -> Array:
    """(sentences, types): whether any is labelled or predicted."""
    return (rows["labelled"] > 0) | (rows["found"] > 0)


def _with_entities(rows: Rows) -> int:
    return int(clusters_by_class(rows, np.flatnonzero(entities_of(rows).any(axis=1))).sum())


def _rare_types(rows: Rows) -> str | None:
    rare = int((clusters_by_class(rows, *np.nonzero(entities_of(rows))) < MIN_LABELS).sum())
    types = "1 type in the mean occurs" if rare == 1 else f"{rare:,} types in the mean occur"
    return f"{types} in under {MIN_LABELS} of the {units_of(rows)}" if rare else None


def _macro_f1(draw: Draw) -> Floats:
    counts = type_counts(draw)
    return confusion.mean_over(confusion.f1(counts), counts.labelled + counts.predicted > 0)


def entity_metrics(strict_scheme: Scheme | None) -> list[Metric]:
    decoding = "tags are read leniently, as conlleval reads them"
    if strict_scheme is not None:
        decoding = f"only spans that are well formed under {strict_scheme} are entities"

    def definition(text: str, averaging: str = "micro") -> Definition:
        rule = f"A hit has the same start, end and type; {decoding}."
        return Definition(f"{text} {rule}", "fraction", True, averaging)

    def share(name: str, among: str, total: Callable[[ClassCounts], Floats]) -> Metric:
        def hits_and_totals(draw: Draw) -> tuple[Floats, Floats]:
            counts = _pooled(draw)
            return counts.hits, total(counts)

        return pooled_share(
            hits_and_totals,
            f"ent/{name}",
            definition(f"Share of the {among} entities that are hits."),
            Form(rests_on=_with_entities),
            why=lambda rows: f"no entity is {among}",
        )

    return [
        Metric(
            "ent/F1",
            definition("F1 of the entities of all types together."),
            lambda draw: confusion.f1(_pooled(draw))[:, 0],
            FRACTION,
            why=lambda rows: _NO_ENTITY,
            form=Form(rests_on=_with_entities),
        ),
        share("Precision", "predicted", lambda counts: counts.predicted),
        share("Recall", "labelled", lambda counts: counts.labelled),
        Metric(
            "ent/MacroF1",
            definition("Mean F1 of the types that are labelled or predicted.", "macro"),
            _macro_f1,
            FRACTION,
            why=lambda rows: _NO_ENTITY,
            form=Form(rests_on=_with_entities, caution=_rare_types),
        ),
    ]


def _right_and_words(draw: Draw) -> tuple[Floats, Floats]:
    return draw.total("right")[:, None], draw.total("words")[:, None]


TOKEN_ACCURACY = pooled_share(
    _right_and_words,
    "tok/Acc",
    Definition("Share of the words whose tag is right, O included.", "fraction", True),
)

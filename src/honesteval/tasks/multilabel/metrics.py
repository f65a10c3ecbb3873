"""From saved scores to rows, and from rows to the multi-label metrics.

An unknown cell counts nowhere: it is neither a positive, nor a negative, nor a prediction.
"""

from collections.abc import Callable

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats, ratio
from honesteval.core.form import Form, Shares
from honesteval.core.metric import FRACTION, NON_NEGATIVE, Metric, mean_of, pooled_share, share_of
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows, Tally
from honesteval.metrics import confusion, roc
from honesteval.metrics.confusion import ClassCounts
from honesteval.metrics.label_ranking import UNKNOWN, macro_area, pooled_ranks, rare_labels
from honesteval.metrics.probability import sigmoid


def probabilities(fields: Fields) -> Floats:
    return sigmoid(fields["logits"]) if "logits" in fields else fields["probs"].astype(np.float64)


def decisions(fields: Fields, thresholds: Floats) -> Array:
    if "logits" in fields:  # the sigmoid of a tiny logit would round to a half
        return fields["logits"] > np.log(thresholds / (1 - thresholds))
    return fields["probs"] > thresholds


def measure_decisions(targets: Array, predicted: Array) -> Fields:
    known, positive = targets != UNKNOWN, targets == 1
    predicted = predicted & known
    hits, labelled, given = (own.sum(axis=1) for own in (predicted & positive, positive, predicted))
    wrong = labelled + given - 2 * hits
    return {
        "targets": targets,
        "predicted": predicted,
        "known": known.sum(axis=1),
        "wrong": wrong,
        "error": wrong > 0,
        "f1": ratio(2 * hits, labelled + given, empty=0),
    }


def measure_scores(fields: Fields) -> Fields:
    targets = fields["targets"]
    scores = fields["logits"] if "logits" in fields else fields["probs"]
    wide = scores.astype(np.float64)
    if "logits" in fields:
        losses = np.logaddexp(0, np.where(targets == 1, -wide, wide))
    else:
        with np.errstate(divide="ignore"):
            losses = -np.log(np.where(targets == 1, wide, 1 - wide).clip(0, 1))
    nll = losses.sum(axis=1, where=targets != UNKNOWN)
    return {"scores": scores, "nll": nll, "lrap": _ranking_precision(scores, targets)}


def _ranking_precision(scores: Array, targets: Array) -> Floats:
    """For each row, the mean over its positives of the precision down to that score."""
    order = np.argsort(-scores, axis=1)
    scores, targets = (np.take_along_axis(own, order, axis=1) for own in (scores, targets))
    positive = targets == 1
    # Tied labels all count as ranked at the last of their places.
    places = np.arange(scores.shape[1], dtype=np.int32)
    ends_a_tie = np.pad(scores[:, 1:] != scores[:, :-1], ((0, 0), (0, 1)), constant_values=True)
    last = np.minimum.accumulate(np.where(ends_a_tie, places, places[-1])[:, ::-1], axis=1)[:, ::-1]
    row = np.nonzero(positive)[0]
    found, ranked = (
        own.cumsum(axis=1, dtype=np.int32)[row, last[positive]]
        for own in (positive, targets != UNKNOWN)
    )
    return ratio(np.bincount(row, found / ranked, len(scores)), positive.sum(axis=1), empty=1)


def columns(rows: Rows) -> tuple[Array, Array]:
    return rows["scores"], rows["targets"]


def _outcomes(rows: Rows) -> Tally:
    """Four cells a label: neither, only labelled, only predicted, both."""
    targets = rows["targets"]
    first = 4 * np.arange(targets.shape[1], dtype=np.int32)
    outcome = (targets == 1) + 2 * rows["predicted"].view(np.int8)
    return Tally(first + outcome, 4 * targets.shape[1])


def _counts(draw: Draw) -> ClassCounts:
    cells = draw.rows.once(_outcomes)(draw)
    missed, false_alarms, hits = (cells[:, outcome::4] for outcome in (1, 2, 3))
    return ClassCounts(hits, hits + missed, hits + false_alarms)


def label_counts(draw: Draw) -> ClassCounts:
    return draw.once(_counts)


def _pooled_counts(draw: Draw) -> ClassCounts:
    return ClassCounts(*(own.sum(axis=1, keepdims=True) for own in label_counts(draw)))


def known_labels(rows: Rows) -> Array:
    known = rows["targets"] != UNKNOWN
    return (known if rows.sample_weights is None else known[rows.sample_weights > 0]).any(axis=0)


def _as_columns(rows: Rows) -> tuple[Array, Array]:
    return rows["predicted"], rows["targets"]


def _micro(name: str, of_counts: Callable[[ClassCounts], Floats], among: str = "") -> Metric:
    """`among` names the count that a share is of."""

    def hits_and_totals(draw: Draw) -> tuple[Floats, Floats]:
        counts = _pooled_counts(draw)
        return counts.hits, getattr(counts, among)

    def positives(rows: Rows) -> int:
        return int(_pooled_counts(rows.unweighted).labelled[0, 0])

    shares: Shares | None = hits_and_totals if among else None
    text = f"{name} of all known cells together; 0 where its denominator is 0."
    return Metric(
        f"ml/Micro{name}",
        Definition(text, "fraction", True),
        lambda draw: np.nan_to_num(of_counts(_pooled_counts(draw))[:, 0]),
        FRACTION,
        form=Form(shares=shares, is_pooled=True, rests_on=positives),
    )


def _macro(name: str, word: str, of_counts: Callable[[ClassCounts], Floats]) -> Metric:
    def reduce(draw: Draw) -> Floats:
        return confusion.mean_over(of_counts(label_counts(draw)), draw.rows.once(known_labels))

    def caution(rows: Rows) -> str | None:
        predicted = label_counts(rows.unweighted).predicted[0, rows.once(known_labels)]
        seldom = int((predicted < confusion.MIN_LABELS).sum()) if name == "Precision" else 0
        few = f"{seldom:,} of the labels are predicted under {confusion.MIN_LABELS} times"
        return rare_labels(rows, _as_columns) or (few if seldom else None)

    text = f"Mean {word} over the labels that have a known cell; 0 where a denominator is 0."
    definition = Definition(text, "fraction", True, "macro")
    return Metric(f"ml/Macro{name}", definition, reduce, FRACTION, form=Form(caution=caution))


def _wrong_and_known(draw: Draw) -> tuple[Floats, Floats]:
    return draw.total("wrong")[:, None], draw.total("known")[:, None]


def _all_right(rows: Rows) -> Array:
    return ~rows["error"]


DECISION_METRICS = [
    _micro("F1", confusion.f1),
    _macro("F1", "F1", confusion.f1),
    mean_of(
        "f1",
        "ml/SampleF1",
        Definition(
            "Mean F1 of each sample's labels; 0 where it is 0/0.", "fraction", True, "samples"
        ),
        bounds=FRACTION,
    ),
    _micro("Precision", confusion.precision, "predicted"),
    _micro("Recall", confusion.recall, "labelled"),
    _macro("Precision", "precision", confusion.precision),
    _macro("Recall", "recall", confusion.recall),
    share_of(
        _all_right,
        "ml/SubsetAcc",
        Definition(
            "Share of samples whose known labels are all right.", "fraction", True, "samples"
        ),
    ),
    pooled_share(
        _wrong_and_known,
        "ml/HammingLoss",
        Definition("Share of the known cells that are wrong.", "fraction", False),
    ),
]


def _why_infinite(rows: Rows) -> str:
    count = int(np.isinf(rows["nll"]).sum())
    return f"a true value has probability 0 in {count:,} of {rows.n:,} rows"


MEAN_AP = macro_area(
    "ml/mAP",
    "Mean average precision of the labels that have positives, without trapezoids.",
    columns,
    is_auroc=False,
)
MACRO_AUROC = macro_area(
    "ml/MacroAUROC",
    "Mean AUROC of the labels that have positives and negatives; a tie counts half.",
    columns,
    is_auroc=True,
)
SCORE_METRICS = [
    MEAN_AP,
    MACRO_AUROC,
    Metric(
        "ml/MicroAP",
        Definition("Average precision of all known cells in one ranking.", "fraction", True),
        lambda draw: roc.average_precision(draw.once(pooled_ranks, columns)),
        FRACTION,
        why=lambda rows: "no cell is positive",
        form=Form(rests_on=lambda rows: int((rows["targets"] == 1).sum())),
    ),
    mean_of(
        "lrap",
        "ml/LRAP",
        Definition(
            "Mean average precision of each sample's ranking of its known labels; 1 for a sample "
            "without positives.",
            "fraction",
            True,
            "samples",
        ),
        bounds=FRACTION,
        form=Form(),
    ),
    Metric(
        "ml/NLL",
        Definition("Mean binary log loss of the known cells.", "nats", False),
        lambda draw: ratio(draw.total("nll"), draw.total("known")),
        NON_NEGATIVE,
        why=_why_infinite,
        form=Form(losses=lambda rows: rows["nll"]),
    ),
]

"""Finding the columns that hold a score for each class, and the classes in their names."""

import shlex
from dataclasses import dataclass

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.core.labels import MAX_CLASSES
from honesteval.sources.class_names import candidates
from honesteval.sources.files import prediction_file as usual
from honesteval.sources.files.column_names import (
    SCORE_WORD,
    class_in,
    says_log_probability,
    score_and_class,
)
from honesteval.sources.files.prediction_file import PredictionFile, Source, stacked

_SUMMARIES = ("max", "min", "mean", "sum", "std", "top", "top1", "margin", "diff", "entropy")
_ROUNDING = 1e-5  # how far above 0 the logarithm of 1 may come out
_SAMPLED_ROWS = 200
_STRAY_COLUMNS = 6  # on either side of the scores


@dataclass
class Scores:
    """`kind` is logits or probs; None where the names do not say."""

    columns: list[str]
    kind: str | None
    values: Array


def find_scores(file: PredictionFile) -> Scores | None:
    """Those that the flags name, or the only ones that the file offers."""
    flags = file.flags
    found: list[tuple[list[str], str | None]]
    if choice := flags.probs or flags.logits:
        found = [(file.chosen(choice), "probs" if flags.probs else "logits")]
    elif flags.pred or flags.confidence:
        return None
    else:
        found = _offered(file)
    if len(found) > 1:
        sets = "; ".join(listed(map(repr, names), 4) for names, _ in found[:5])
        raise file.unclear(
            f"several sets of scores were found ({sets})", "Name one with --probs or --logits"
        )
    if not found:
        return None
    names, kind = found[0]
    refuse_too_many_classes(len(names))
    scores = Scores(names, kind, stacked(file.source, names))
    if scores.values.ndim == 1 and says_log_probability(names[0]):
        return _from_log_probability(file, scores)
    if kind is None and _are_distributions(scores.values):
        scores.kind = "probs"
    return scores


def refuse_too_many_classes(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"there are {count:,} columns for scores, and the limit is {MAX_CLASSES:,} classes.\n"
            "Name the scores with --probs or --logits, or give predicted labels with --pred."
        )


def _from_log_probability(file: PredictionFile, scores: Scores) -> Scores:
    """Those of all classes serve as logits. One alone does not: a logit of 0 means one half."""
    column, largest = scores.columns[0], scores.values.max()
    if file.flags.logits and largest <= _ROUNDING:
        message = (
            f"{column!r} was read as a logit, though its name and its values are those of a "
            f"log-probability. If it is one, give --probs {shlex.quote(column)}; else rename it."
        )
        doubt("ambiguous-columns", message)
    elif largest <= _ROUNDING:
        file.notes.append(f"{column!r} is the natural logarithm of a probability")
        return Scores(scores.columns, "probs", np.exp(np.minimum(scores.values, 0, dtype=float)))
    elif not (file.flags.logits or file.flags.probs):
        message = (
            f"{column!r} has values above 0, which no log-probability has, and was read as a "
            f"logit. If it is one, give --logits {shlex.quote(column)}."
        )
        doubt("ambiguous-columns", message)
    return scores


def _offered(file: PredictionFile) -> list[tuple[list[str], str | None]]:
    source = file.source
    reserved = {*source.find(*usual.COUNTERS, *usual.DEVIATIONS, *usual.IDS), *source.unnamed}
    free = [name for name in file.unused if name not in reserved]
    if not source.find(*usual.PREDICTIONS):  # before each of so many columns is parsed
        refuse_too_many_classes(len(free))
    free = [name for name in free if source.is_numeric(name)]
    labels = file.truth.labels(file.roles["target"][0], file.flags.classes or ())
    found = [str(label) for label in np.unique(labels).tolist()]
    predictions = source.find(*usual.PREDICTIONS, "array")
    families: dict[str, list[str]] = {}
    single = []
    for name in free:
        if SCORE_WORD.fullmatch(name) or name in predictions:
            single.append(name)
        if not SCORE_WORD.fullmatch(name) and (parts := score_and_class(name)):
            families.setdefault(parts["word"].lower(), []).append(name)
    # `pred_label` and `pred_time` share a word, and are no scores for all that.
    sets = [
        names
        for names in families.values()
        if len(names) > 1 and (_kind(names[0]) or not set(names) & set(single))
    ]
    sets += [fewer for names in sets if (fewer := _without_summaries(names, found)) != names]
    sets += [[name] for name in single if source.parsed(name).ndim > 1]
    sets = sets or _unmarked(source, free, found)
    if not sets:
        lone = [names[0] for names in families.values() if names[0] not in single]
        lone = [n for n in lone if _kind(n) or candidates([class_in(n)], found)[0]]
        lone += [name for name in single if name not in predictions]
        lone = lone or [
            name for name in free if len(found) == 2 and _is_share_of(source, name, found)
        ]
        sets = [[name] for name in lone if name not in source.find(*usual.CONFIDENCES)]
    return [(names, _kind(names[0])) for names in sets]


def _without_summaries(names: list[str], found: list[str]) -> list[str]:
    """`logit_max` beside `logit_0` and `logit_1` may be a class, but hardly is."""
    return [
        name
        for name in names
        if (word := class_in(name)).lower() not in _SUMMARIES or candidates([word], found)[0]
    ]


def _is_share_of(source: Source, name: str, classes: list[str]) -> bool:
    return bool(candidates([name], classes)[0]) and _has_fractions(source.parsed(name))


def _has_fractions(values: Array) -> bool:
    return bool((values > np.floor(values)).any())


def _unmarked(source: Source, free: list[str], found: list[str]) -> list[list[str]]:
    """Neighbours that add up to 1 whatever they are called, or columns called as labels are."""
    top = {name: source.parsed(name)[:_SAMPLED_ROWS] for name in free}
    top = {name: values for name, values in top.items() if values.ndim == 1}
    if len({len(values) for values in top.values()}) > 1:
        return []
    names = list(top)
    by_name = [names[at] for at in sorted({at for m in candidates(found, names) for at in m})]
    shares = [name for name in names if np.mean((top[name] >= 0) & (top[name] <= 1)) > 0.7]
    # A class that is never the label has a column too, which only the sum gives away.
    size = len(shares)
    ends = [at for at in range(size + 1) if min(at, size - at) <= _STRAY_COLUMNS]
    runs = [by_name, *(shares[start:end] for start in ends for end in ends if end > start + 1)]
    misses = {}
    for run in runs:
        values = np.array([top[name] for name in run]).T
        # Without fractions it may be a one-hot copy of the labels.
        if len(run) > 1 and _are_distributions(values) and _has_fractions(values):
            misses[tuple(run)] = np.fmin(np.abs(values.sum(axis=1) - 1), 0.05).mean()
    if not misses:
        could_be_scores = len(by_name) > 1 and any(_has_fractions(top[name]) for name in by_name)
        return [by_name] if could_be_scores else []
    best = [run for run, miss in misses.items() if miss < min(misses.values()) + 1e-12]
    best = [tuple(by_name)] if tuple(by_name) in best else best
    return [list(run) for run in misses if run in best or set(best[0]).isdisjoint(run)]


def _are_distributions(values: Array) -> bool:
    """Mostly, so that one bad row is reported as that."""
    top = values[:_SAMPLED_ROWS]
    if top.ndim == 1:
        return bool(np.mean((top >= 0) & (top <= 1)) > 0.99)
    slack = min(0.005 * top.shape[-1] + 1e-3, 0.05)
    return bool(np.mean((top.min(axis=-1) >= 0) & (np.abs(top.sum(axis=-1) - 1) <= slack)) > 0.7)


def _kind(name: str) -> str | None:
    parts = SCORE_WORD.fullmatch(name) or score_and_class(name)
    return next((kind for kind in ("logits", "probs") if parts and parts[kind]), None)

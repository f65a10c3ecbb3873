"""Finding the columns that hold a score for each class, and the classes in their names."""

import re
from dataclasses import dataclass

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.sources.class_names import candidates
from honesteval.sources.predictions import reading as usual
from honesteval.sources.predictions.reading import Reading, Source

_PROB = r"prob(?:s|as?|ability|abilities)?|softmax|p"
_OTHER = r"scores?|pred(?:s|icted|ictions?)?|outputs?|conf(?:idence)?"
_WORD = (
    r"\.?(?:(?:y|pred|predict|predicted|prediction|class)[ _.-]?)?"
    rf"(?:(?P<logits>logits?|log[ _]?probs?)|(?P<probs>{_PROB})|{_OTHER})"
)
_ALONE = re.compile(_WORD, re.IGNORECASE)
_AROUND = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<word>{_WORD}) ?[(\[](?P<name>.+)[)\]]",
        rf"(?P<word>{_WORD})(?:[ _.:]+|-|(?=\d+$))(?:(?:of|class|label)[ _](?=.))?(?P<name>.+)",
        rf"(?P<name>.+?)[ _.-]+(?P<word>{_WORD})",
    )
]
_SUMMARIES = ("max", "min", "mean", "sum", "std", "top", "top1", "margin", "diff", "entropy")
_SAMPLED_ROWS = 200
_STRAY_COLUMNS = 6  # on either side of the scores


@dataclass
class Scores:
    """`kind` is logits or probs; None where the names do not say."""

    columns: list[str]
    kind: str | None
    values: Array


def stacked(source: Source, names: list[str]) -> Array:
    columns = [source.numbers(name) for name in names]
    if len(columns) > 1 and any(column.shape != (len(columns[0]),) for column in columns):
        raise InputError(
            f"{listed(map(repr, names))} in {source.path} do not each hold one number a sample.\n"
            "Name such columns, or one that holds them all."
        )
    return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def find_scores(reading: Reading) -> Scores | None:
    """Those that the flags name, or the only ones that the file offers."""
    request = reading.request
    found: list[tuple[list[str], str | None]]
    if choice := request.probs or request.logits:
        found = [(reading.chosen(choice), "probs" if request.probs else "logits")]
    elif request.pred or request.confidence:
        return None
    else:
        found = _offered(reading)
    if len(found) > 1:
        sets = "; ".join(listed(map(repr, names), 4) for names, _ in found[:5])
        raise reading.unclear(
            f"several sets of scores were found ({sets})", "Name one with --probs or --logits"
        )
    if not found:
        return None
    names, kind = found[0]
    scores = Scores(names, kind, stacked(reading.source, names))
    if kind is None and _are_distributions(scores.values):
        scores.kind = "probs"
    return scores


def _offered(reading: Reading) -> list[tuple[list[str], str | None]]:
    source = reading.source
    reserved = {*source.find(*usual.COUNTERS, *usual.DEVIATIONS, *usual.IDS), *source.unnamed}
    free = [name for name in reading.unused if name not in reserved and source.is_numeric(name)]
    labels = reading.truth.labels(reading.roles["target"][0], reading.request.classes or ())
    found = [str(label) for label in np.unique(labels).tolist()]
    predictions = source.find(*usual.PREDICTIONS, "array")
    families: dict[str, list[str]] = {}
    single = []
    for name in free:
        if _ALONE.fullmatch(name) or name in predictions:
            single.append(name)
        if not _ALONE.fullmatch(name) and (parts := _parts(name)):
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
        return [by_name] * (len(by_name) > 1 and any(_has_fractions(top[n]) for n in by_name))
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


def _parts(name: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(name) for pattern in _AROUND)), None)


def _kind(name: str) -> str | None:
    parts = _ALONE.fullmatch(name) or _parts(name)
    return next((kind for kind in ("logits", "probs") if parts and parts[kind]), None)


def class_in(column: str) -> str:
    """`spam` of `prob_spam`, `.pred_spam`, `P(spam)` or `spam_score`."""
    parts = None if _ALONE.fullmatch(column) else _parts(column)
    return parts["name"] if parts else column


def class_spellings(columns: list[str]) -> list[list[str]]:
    """The ways to read class names from the columns' names, the most stripped first."""
    start = re.sub(r"[^ _.:(\[=]*$", "", _shared_start(columns))
    end = re.sub(r"[^ _.:)\]]*$", "", _shared_start([name[::-1] for name in columns]))
    stripped = [name[len(start) : len(name) - len(end)] for name in columns]
    ways = [[class_in(name) for name in columns], stripped, columns]
    ways = ways[1:] if any(map(str.__eq__, ways[0], columns)) else ways
    numbered = [re.fullmatch(r"(\D*)(\d{1,6})", name) for name in columns]
    numbers = [int(found[2]) for found in numbered if found]
    if sorted(numbers) != numbers and max(numbers) <= len(numbers) == len(columns):
        ways.append(list(map(str, numbers)))  # as in class1, class10, class2
    return [names for names in ways if len(set(names)) == len(names) and all(names)]


def _shared_start(names: list[str]) -> str:
    first, last = min(names), max(names)
    return first[: next((at for at, char in enumerate(first) if char != last[at]), len(first))]

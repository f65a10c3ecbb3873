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
_SAMPLED_ROWS = 1000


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
    if choice := request.probs or request.logits:
        found = [(reading.chosen(choice), "probs" if request.probs else "logits")]
    elif request.pred or request.confidence:
        return None
    else:
        found = _offered(reading)
    if len(found) > 1:
        sets = "; ".join(listed(map(repr, names), 3) for names, _ in found[:5])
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
    families: dict[str, list[str]] = {}
    single = []
    for name in free:
        if _ALONE.fullmatch(name) or name == "array" or name in source.find(*usual.PREDICTIONS):
            single.append(name)
        if (parts := _parts(name)) and not _ALONE.fullmatch(name):
            families.setdefault(parts["word"].lower(), []).append(name)
    sets = [names for names in families.values() if len(names) > 1]
    sets += [[name] for name in single if source.parsed(name).ndim > 1]
    # `pred_label` and `pred_time` share a word, and are no scores for all that.
    sets = [
        names
        for names in sets
        if _kind(names[0]) or len(names) == 1 or not set(names) & set(single) or "0" in names[0]
    ]
    if not sets and (bare := _named_by_class(source, free, found)):
        sets = [bare]
    if not sets:
        lone = [names[0] for names in families.values() if names[0] not in single]
        lone = [n for n in lone if _kind(n) or candidates([class_in(n)], found)[0]]
        lone += [name for name in single if name not in source.find(*usual.PREDICTIONS, "array")]
        sets = [[name] for name in lone if name not in source.find(*usual.CONFIDENCES)]
    return [(names, _kind(names[0])) for names in sets]


def _named_by_class(source: Source, free: list[str], found: list[str]) -> list[str]:
    """Columns that add up to 1 whatever they are called, or that are called as the labels are."""
    top = {name: source.parsed(name)[:_SAMPLED_ROWS] for name in free}
    top = {name: values for name, values in top.items() if values.ndim == 1}
    if len({len(values) for values in top.values()}) > 1:
        return []
    names = list(top)
    matched = sorted({at for match in candidates(found, names) for at in match})
    shares = [name for name in names if np.mean((top[name] >= 0) & (top[name] <= 1)) > 0.7]
    soft = [name for name in shares if np.nansum(top[name] % 1)]
    by_name = [names[at] for at in matched]
    # A class that is never the label has a column too, which only the sum gives away.
    for columns in (shares, [n for n in shares if n in {*soft, *by_name}] if soft else [], by_name):
        if len(columns) > 1 and soft and _are_distributions(np.stack([top[n] for n in columns], 1)):
            return columns
    fractions = any(np.nansum(top[name] % 1) for name in by_name)  # else a one-hot copy of labels
    return by_name if len(by_name) > 1 and fractions else []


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
    return [names for names in ways if len(set(names)) == len(names) and all(names)]


def _shared_start(names: list[str]) -> str:
    first, last = min(names), max(names)
    return first[: next((at for at, char in enumerate(first) if char != last[at]), len(first))]

import numpy as np
import pytest
from contract.case import Case
from contract.oracles import under

import honesteval as he

PREFIXES = {"IOB1": "BI", "IOB2": "BI", "IOBES": "BIES", "BILOU": "BILU"}
PARTS_OF_SPEECH = ("NOUN", "VERB", "X")


def tags_of(scheme, types=("LOC", "PER")):
    return ("O", *(f"{prefix}-{kind}" for kind in types for prefix in PREFIXES[scheme]))


def draw(seed, n_tags, n=40, length=9):
    """Logits, and labels in any order, so that most spans are ill formed. Some are not scored."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_tags, size=(n, length))
    logits = rng.normal(size=(n, length, n_tags)) + 2.5 * np.eye(n_tags)[labels]
    is_padding = np.arange(length) >= rng.integers(1, length + 1, size=(n, 1))
    return logits.round(1), np.where(is_padding | (rng.random(labels.shape) < 0.1), -100, labels)


def as_tags(logits, labels, names):
    """The labelled and the predicted tags of each sentence."""
    best = np.argmax(logits, axis=2)
    return [
        [[names[at] for at in own[row != -100]] for own, row in zip(side, labels, strict=True)]
        for side in (labels, best)
    ]


def of_words(true, found):
    pairs = [pair for own in zip(true, found, strict=True) for pair in zip(*own, strict=True)]
    return {"tok/Acc": sum(label == tag for label, tag in pairs) / len(pairs)}


def of_entities(true, found, strict_scheme=None):
    metrics = pytest.importorskip("seqeval.metrics")
    options, sides = {"zero_division": 0}, (true, found)
    if strict_scheme:
        scheme = getattr(pytest.importorskip("seqeval.scheme"), strict_scheme)
        options |= {"mode": "strict", "scheme": scheme}
    else:  # its lenient mode knows no L and U
        renamed = {"L": "E", "U": "S"}
        sides = [[[renamed.get(t[0], t[0]) + t[1:] for t in own] for own in side] for side in sides]
    return {
        "ent/F1": metrics.f1_score(*sides, **options),
        "ent/Precision": metrics.precision_score(*sides, **options),
        "ent/Recall": metrics.recall_score(*sides, **options),
        "ent/MacroF1": metrics.f1_score(*sides, average="macro", **options),
        **of_words(true, found),
    }


def lenient(sets):
    def values(name):
        return of_entities(*as_tags(*sets[name], tags_of("BILOU")))

    return values("test") | under("shift/", values("shift"))


def strict(scheme):
    names = tags_of(scheme)
    return Case(
        f"strict-{scheme}",
        he.TokenClassification(names, decoding="strict", scheme=scheme),
        lambda: {"test": draw(2, len(names))},
        lambda sets: of_entities(*as_tags(*sets["test"], names), scheme),
        dtypes=(),
        batch_sizes=(7, 1000),
    )


CASES = [
    Case(
        "lenient",
        he.TokenClassification(tags_of("BILOU")),
        lambda: {"test": draw(0, 9), "shift": draw(1, 9, 20)},
        lenient,
    ),
    *map(strict, PREFIXES),
    Case(
        "parts-of-speech",
        he.TokenClassification(PARTS_OF_SPEECH),
        lambda: {"test": draw(3, 3)},
        lambda sets: of_words(*as_tags(*sets["test"], PARTS_OF_SPEECH)),
    ),
]

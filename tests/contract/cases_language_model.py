import math
import re

import numpy as np
from contract.case import Case
from contract.oracles import under

import honesteval as he

VOCABULARY = 6
PIECES = ("sea", " ", "  ", "é", "\n", "港", "s")


def draw(seed, n=40, length=12, shift=1):
    """Logits with ties, and labels that are padded at the end and have gaps."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(VOCABULARY, size=(n, length))
    logits = rng.normal(size=(n, length, VOCABULARY))
    logits += 1.5 * np.eye(VOCABULARY)[np.roll(labels, -shift, axis=1)]
    is_padding = np.arange(length) >= rng.integers(2, length + 1, size=(n, 1))
    is_gap = (rng.random(labels.shape) < 0.1) & (np.arange(length) > 1)
    return (2 * logits).round() / 2, np.where(is_padding | is_gap, -100, labels)


def with_texts(seed):
    """Their characters have one to three bytes, and some begin or end in white space."""
    logits, labels = draw(seed)
    rng = np.random.default_rng(seed)
    return logits, [{"labels": own, "text": "".join(rng.choice(PIECES, 15))} for own in labels]


def of_tokens(logits, labels, shift=1, texts=None):
    losses, hits = [], []
    for outputs, own in zip(logits, labels, strict=True):
        for scores, token in zip(outputs.tolist(), own[shift:], strict=False):
            if token != -100:
                losses.append(math.log(sum(map(math.exp, scores))) - scores[token])
                hits.append(scores.index(max(scores)) == token)
    total = math.fsum(losses)
    found = {
        "lm/NLL": total / len(losses),
        "lm/Perplexity": math.exp(total / len(losses)),
        "lm/TokenAcc": sum(hits) / len(hits),
    }
    if texts is None:
        return found
    return found | {
        "lm/BitsPerByte": total / math.log(2) / sum(len(text.encode()) for text in texts),
        "lm/WordPerplexity": math.exp(total / sum(len(re.split(r"\s+", text)) for text in texts)),
    }


def of_texts(logits, targets):
    labels, texts = ([target[key] for target in targets] for key in ("labels", "text"))
    return of_tokens(logits, labels, texts=texts)


CASES = [
    Case(
        "texts",
        he.LanguageModel(),
        lambda: {"test": with_texts(0), "shift": with_texts(1)},
        lambda sets: of_texts(*sets["test"]) | under("shift/", of_texts(*sets["shift"])),
    ),
    Case(
        "shifted-labels",
        he.LanguageModel(shift_labels=False),
        lambda: {"test": draw(2, shift=0)},
        lambda sets: of_tokens(*sets["test"], shift=0),
    ),
    Case(
        "in-blocks",
        he.LanguageModel(),
        lambda: {"test": draw(3, n=3, length=300)},
        lambda sets: of_tokens(*sets["test"]),
        batch_sizes=(2, 1),
    ),
]

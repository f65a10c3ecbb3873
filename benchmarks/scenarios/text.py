"""Tasks of text: a tagger of entities, a language model, and multiple choice."""

from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

import honesteval as he
from honesteval.metrics.token_scores import DocumentScores, TokenScores
from scenarios import Scenario

TYPES = {"PER": 0.45, "LOC": 0.3, "ORG": 0.22, "MISC": 0.03}  # and how often each occurs
TAGS = ("O", *(f"{prefix}-{name}" for name in TYPES for prefix in "BI"))
HARDNESS = np.array([-1.4, -1.1, -0.8, -0.3])  # of each type: the probit of a mistake
SLOT = 4  # words, which hold at most one entity

LOSS, TOKEN_SPREAD = 3.5, 0.75  # a token's mean loss in nats, and the deviation of its logarithm
HIT_BELOW = -0.3  # of that logarithm, centred
LONGEST_TOKEN, OPENS_WORD = 7, 0.75  # characters; the share of tokens that begin with a space
SHARED = 0.8  # of every variance, between two equal models


def noise(data, model, size):
    shared, own = data.standard_normal(size), model.standard_normal(size)
    return np.sqrt(SHARED) * shared + np.sqrt(1 - SHARED) * own


def tagged(data, model, difficulty, frequencies):
    """Both have an entry for each sentence. An entity is found, missed, mistyped or too long."""
    slots = data.integers(1, 8, len(difficulty))
    sentence = np.repeat(np.arange(len(slots)), slots)
    count = len(sentence)
    types = (data.random((count, 1)) > frequencies.cumsum(axis=1)[sentence, :-1]).sum(axis=1)
    lengths = data.integers(1, SLOT, count) * (data.random(count) < 0.4)
    hardness = np.where(lengths > 0, HARDNESS[types], -1.9) + difficulty[sentence]
    mistake = np.where(noise(data, model, count) < hardness, model.integers(1, 4, count), 0)
    found_types = np.where(mistake == 2, (types + model.integers(1, 4, count)) % 4, types)
    found_lengths = np.where(mistake == 1, 0, lengths + (mistake == 3))

    def tags(types, lengths):
        place = np.arange(SLOT)
        own = np.where(place < lengths[:, None], 1 + 2 * types[:, None] + (place > 0), 0)
        return np.split(own.ravel(), SLOT * slots.cumsum()[:-1])

    return {"targets": tags(types, lengths), "predictions": tags(found_types, found_lengths)}


def sentences(data, model, n):
    return tagged(data, model, 0.3 * noise(data, model, n), np.tile([*TYPES.values()], (n, 1)))


def articles(data, model, n):
    """Each has a difficulty, and a topic that favours some of the types."""
    groups = np.repeat(np.arange(n), data.integers(5, 21, n))
    topics = data.dirichlet(5 * np.array([*TYPES.values()]), n)
    drawn = tagged(data, model, 0.4 * noise(data, model, n)[groups], topics[groups])
    return {**drawn, "groups": groups}


class ScoredAlready(he.LanguageModel):
    """Takes the tokens' losses, since drawing logits would cost more than the intervals."""

    def adopt(self, given):
        return self.read(DocumentScores(given.values), given.targets, given.batch)


def texts(data, model, lengths, difficulty):
    """`difficulty` has an entry for each token, and is added to the logarithm of its loss."""
    count, ends = lengths.sum(), lengths.cumsum()
    logarithms = TOKEN_SPREAD * noise(data, model, count) + difficulty
    edges = np.append(0, data.integers(2, LONGEST_TOKEN + 1, count).cumsum())
    characters = np.full(edges[-1], ord("a"), np.uint8)
    characters[edges[:-1][data.random(count) < OPENS_WORD]] = ord(" ")
    characters[edges[ends - lengths]] = ord("a")
    text, losses = characters.tobytes().decode(), LOSS * np.exp(logarithms)
    spans = list(map(slice, ends - lengths, ends))
    return {
        "targets": {
            "labels": [np.zeros(length, int) for length in lengths],
            "text": [text[edges[span.start] : edges[span.stop]] for span in spans],
            "starts": [edges[span] - edges[span.start] for span in spans],
        },
        "logits": [TokenScores(losses[span], logarithms[span] < HIT_BELOW) for span in spans],
    }


def documents(data, model, n, spread, median):
    lengths = 10 + data.lognormal(np.log(median), 1.0, n).astype(int)
    return texts(data, model, lengths, spread * np.repeat(noise(data, model, n), lengths))


def one_text(data, model, n, spread, memory=1000):
    """Its difficulty drifts: tokens that lie `memory` apart have a correlation of 1/e."""
    kept, steps = np.exp(-1 / memory), noise(data, model, n)
    steps[1:] *= np.sqrt(1 - kept**2)
    return texts(data, model, np.array([n]), spread * lfilter([1], [1, -kept], steps))


def language_model(name, draw, spread, sizes, **options):
    """The truth leaves out that a document's first token always opens a word, under 0.2% of it."""
    deviation = np.hypot(TOKEN_SPREAD, spread)
    nll = LOSS * np.exp(deviation**2 / 2)
    truth = {
        "lm/NLL": nll,
        "lm/Perplexity": np.exp(nll),
        "lm/BitsPerByte": nll / np.log(2) / ((2 + LONGEST_TOKEN) / 2),
        "lm/WordPerplexity": np.exp(nll / OPENS_WORD),
        "lm/TokenAcc": ndtr(HIT_BELOW / deviation),
    }
    return Scenario(
        f"language model, {name}",
        ScoredAlready(),
        partial(draw, spread=spread),
        dict.fromkeys(sizes, 1000),
        population=min(sizes),
        truth=truth,
        yardstick_trials=300,
        **options,
    )


def questions(data, model, n):
    """Four choices. A long one is less likely, which the normalised accuracy makes up for."""
    labels, lengths = data.integers(4, size=n), data.integers(5, 30, (n, 4))
    evidence = noise(data, model, (n, 4)) + 1.5 * np.eye(4)[labels]
    targets = [
        {"choices": ["a" * length for length in own], "label": label}
        for own, label in zip(lengths.tolist(), labels.tolist(), strict=True)
    ]
    return {"targets": targets, "predictions": -lengths * np.exp(-0.3 * evidence)}


TAGGER = he.TokenClassification(TAGS)
SCENARIOS = [
    Scenario("entities, sentences", TAGGER, sentences, yardstick_trials=300),
    Scenario(
        "entities, documents",
        TAGGER,
        articles,
        sizes={30: 1000, 100: 1000},
        population=40_000,
        yardstick_trials=300,
    ),
    language_model("many documents", partial(documents, median=100), 0.15, (20, 50, 200)),
    language_model("a few documents", partial(documents, median=1000), 0.15, (5,)),
    language_model("one text", one_text, 0.0, (40_000,), tame=True),
    language_model("one drifting text", one_text, 0.1, (4000, 40_000)),
    Scenario(
        "multiple choice",
        he.MultipleChoice(),
        questions,
        population=200_000,
        tame=True,
        yardstick_trials=300,
    ),
]

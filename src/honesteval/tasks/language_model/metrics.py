"""The metrics of a language model. Each is a ratio of sums, and never a mean of batches."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from honesteval.core.arrays import Floats, ratio
from honesteval.core.form import Form
from honesteval.core.metric import NON_NEGATIVE, Metric, pooled_share
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows
from honesteval.tasks.language_model import blocks


def all_metrics(reading: Mapping[str, Any], has_text: bool) -> list[Metric]:
    """The window and the tokeniser are in the definitions, so runs that differ are not compared."""
    window = f", in windows of {reading['window']:,} tokens" if "window" in reading else ""
    token = "token" + (f" (vocabulary {reading['vocabulary']})" if "vocabulary" in reading else "")
    of_tokens = [
        _loss(
            "lm/Perplexity",
            Definition(f"Exponential of the mean log loss of a {token}{window}.", "ratio", False),
            "tokens",
            np.exp,
        ),
        _loss(
            "lm/NLL", Definition(f"Mean log loss of a {token}{window}.", "nats", False), "tokens"
        ),
        _accuracy(f"Share of the predictions whose likeliest {token} is right{window}."),
    ]
    if not has_text:
        return of_tokens
    per_word = (
        "Exponential of the log loss for each word, a piece of the text between white space"
        f"{window}."
    )
    return [
        _loss(
            "lm/BitsPerByte",
            Definition(f"Log loss in bits for each UTF-8 byte of text{window}.", "bits", False),
            "bytes",
            lambda nats: nats / np.log(2),
        ),
        *of_tokens,
        _loss("lm/WordPerplexity", Definition(per_word, "ratio", False), "words", np.exp),
    ]


def _loss(
    key: str, definition: Definition, among: str, convert: Callable[[Floats], Floats] = np.asarray
) -> Metric:
    is_perplexity = convert is np.exp
    return Metric(
        key,
        definition,
        lambda draw: convert(ratio(draw.total("nll"), draw.total(among))),
        (1.0, np.inf) if is_perplexity else NON_NEGATIVE,
        why=_why_infinite,
        count=blocks.count_documents,
        form=Form(
            losses=lambda rows: rows["nll"],
            is_pooled=True,
            is_exponential=is_perplexity,
            caution=partial(blocks.caution, total="nll", among=among),
        ),
    )


def _why_infinite(rows: Rows) -> str:
    if impossible := len(np.unique(rows["ids"][np.isinf(rows["nll"])])):
        return f"a token has probability 0 in {impossible:,} of the documents"
    return "it is too large for a float"


def _hits_and_tokens(draw: Draw) -> tuple[Floats, Floats]:
    return draw.total("hits")[:, None], draw.total("tokens")[:, None]


def _accuracy(text: str) -> Metric:
    return pooled_share(
        _hits_and_tokens,
        "lm/TokenAcc",
        Definition(text, "fraction", True),
        Form(caution=partial(blocks.caution, total="hits", among="tokens")),
        count=blocks.count_documents,
    )

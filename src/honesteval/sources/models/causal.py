"""A causal language model of transformers, scoring whole documents and the choices of questions.

The conventions are lm-evaluation-harness's; docs/language_models.md spells them out.
"""

import functools
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from honesteval._utils.text import shortened
from honesteval.core.arrays import Array, cut_at
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.core.predictions.hashing import content_hash
from honesteval.metrics.token_scores import DocumentScores, TokenScores, score_tokens
from honesteval.sources.models.heads import CAUSAL
from honesteval.sources.models.hf_networks import trained_network
from honesteval.sources.models.tokenising import (
    batches_by_length,
    load_tokeniser,
    longest_input,
    plain_tokens,
    refuse_foreign_tokens,
)
from honesteval.sources.parts import ForTask, ModelParts

_MOST_LOGITS = 1 << 26  # in one call of the network, unless a single window has more


def language_model(
    transformers: Any,
    repo: str,
    revision: str | None,
    has_checkpoint: bool,
    tokeniser_repo: str | None,
    max_length: int | None,
    task: ForTask,
) -> ModelParts:
    for option, needed in (("shift_labels", True), ("ignore_index", -100)):
        if task.options.get(option, needed) != needed:
            raise InputError(
                f"model=hf_text makes the labels itself, so evaluator.{option} cannot apply.\n"
                "Leave it out."
            )
    auto = transformers.AutoModelForCausalLM
    parts = trained_network(auto, repo, revision, has_checkpoint, CAUSAL)
    tokeniser = load_tokeniser(tokeniser_repo or repo, None if tokeniser_repo else revision)
    window = longest_input(parts.net, tokeniser, max_length)
    if window is None:
        raise InputError(f"{repo} does not say how many tokens it takes.\nSet model.max_length.")
    start = _start_token(tokeniser, parts.net.config.get_text_config())
    transform = f"{type(tokeniser).__name__}, in windows of {window} tokens"
    if task.target_kind == "tokens":
        parts.collate = Documents(tokeniser, start, window, _vocabulary(tokeniser))
        parts.wrap = functools.partial(DocumentScorer, window=window)
    else:
        parts.collate = Questions(tokeniser, start, window, str(task.options.get("delimiter", " ")))
        parts.wrap = ChoiceScorer
    parts.labels = None
    parts.record["data"] = {"transform": transform}
    return parts


def _start_token(tokeniser: Any, config: Any) -> int:
    names = ("bos_token_id", "eos_token_id")
    for token in (getattr(holder, name, None) for holder in (tokeniser, config) for name in names):
        if isinstance(token, int):
            return token
    raise InputError(
        "the tokeniser has neither a BOS nor an EOS token, from which a text could start.\n"
        "Give it one, and save it again."
    )


def _vocabulary(tokeniser: Any) -> str:
    """Without added tokens, such as the pad token that fine-tuning often adds."""
    own = tokeniser.get_vocab().keys() - tokeniser.get_added_vocab().keys()
    return f"{content_hash(' '.join(sorted(own))):016x}"[:8]


@dataclass(frozen=True)
class Documents:
    """A collate function, of `(text, label)` items."""

    tokeniser: Any
    start: int
    window: int
    vocabulary: str

    def __call__(self, items: list[Any]) -> tuple[list[torch.Tensor], dict[str, Any]]:
        texts = [item if isinstance(item, str) else item[0] for item in items]
        if not all(isinstance(text, str) for text in texts):
            raise InputError("model=hf_text needs texts as inputs.\nUse data=text_table.")
        has_offsets = self.tokeniser.is_fast
        encoded = self.tokeniser(
            texts, add_special_tokens=False, return_offsets_mapping=has_offsets, verbose=False
        )
        target = {
            "labels": [np.array(own, dtype=np.int64) for own in encoded["input_ids"]],
            "text": texts,
            "window": self.window,
            "vocabulary": self.vocabulary,
        }
        if has_offsets:
            offsets = encoded["offset_mapping"]
            target["starts"] = [np.array([start for start, _ in own]) for own in offsets]
        return [torch.tensor([self.start, *own]) for own in encoded["input_ids"]], target


class Window(NamedTuple):
    tokens: torch.Tensor  # the network sees all but the last
    scored: int  # so many at the end are predicted


@dataclass(frozen=True)
class Questions:
    """A collate function, of `((context, choices), label)` items."""

    tokeniser: Any
    start: int
    window: int
    delimiter: str

    def __call__(self, items: list[Any]) -> tuple[list[list[Window]], list[dict[str, Any]]]:
        if not all(isinstance(item[0], tuple | list) and len(item[0]) == 2 for item in items):
            raise InputError("multiple choice needs a context and choices.\nUse data=text_table.")
        windows = [
            [self._window(context, own) for own in choices] for (context, choices), _ in items
        ]
        return windows, [{"choices": choices, "label": label} for (_, choices), label in items]

    @functools.cached_property
    def _always_starts(self) -> bool:
        """Whether the tokeniser begins every text with the start token, as Llama's does."""
        return self.tokeniser("a")["input_ids"][:1] == [self.start]

    def _window(self, context: str, choice: str) -> Window:
        before = plain_tokens(self.tokeniser, context.rstrip())
        answer = plain_tokens(self.tokeniser, context + self.delimiter + choice)[len(before) :]
        if not 0 < len(answer) <= self.window:
            cause = f"is {len(answer):,} tokens long, and the window {self.window:,}"
            remedy = "Raise model.max_length."
            if not answer:
                cause, remedy = "adds no token to it", "Set evaluator.delimiter to a space."
            raise InputError(
                f"the choice {shortened(choice, 60)!r} of the context {shortened(context, 60)!r} "
                f"{cause}.\n{remedy}"
            )
        if not before or (self._always_starts and before[0] != self.start):
            before = [self.start, *before]
        if len(before) + len(answer) > self.window + 1:
            doubt(
                "truncated-inputs",
                f"some questions are longer than {self.window:,} tokens, and their contexts lose "
                "their beginnings. Raise model.max_length, if the model takes more.",
            )
        return Window(torch.tensor((before + answer)[-self.window - 1 :]), len(answer))


class _Scorer(torch.nn.Module):
    """Runs a few windows at a time and reduces their logits at once, whatever the batch size."""

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        self._size = net.config.get_text_config().vocab_size
        self._takes = set(inspect.signature(net.forward).parameters)

    def _score(self, windows: Sequence[Window]) -> list[TokenScores]:
        scores: dict[int, TokenScores] = {}
        lengths = [len(window.tokens) for window in windows]
        for places in batches_by_length(lengths, _MOST_LOGITS // self._size):
            scores.update(zip(places, self._call([windows[at] for at in places]), strict=True))
        return [scores[place] for place in range(len(windows))]

    def _call(self, windows: Sequence[Window]) -> list[TokenScores]:
        tokens = torch.nn.utils.rnn.pad_sequence([own.tokens for own in windows], batch_first=True)
        on_host = tokens.cpu().numpy()
        refuse_foreign_tokens(on_host, self._size)
        # A causal model does not see the padding on the right, and needs no mask.
        options = {"use_cache": False} if "use_cache" in self._takes else {}
        logits = self.net(input_ids=tokens[:, :-1], **options).logits
        counts = np.array([window.scored for window in windows])
        rows = np.repeat(np.arange(len(windows)), counts)
        places = np.concatenate([np.arange(len(own.tokens) - 1)[-own.scored :] for own in windows])
        scores = score_tokens(logits, rows, places, on_host[rows, places + 1])
        return list(map(TokenScores, *(cut_at(own, counts.cumsum()) for own in scores)))


class DocumentScorer(_Scorer):
    def __init__(self, net: Any, window: int) -> None:
        super().__init__(net)
        self.window = window

    def forward(self, documents: Sequence[torch.Tensor]) -> DocumentScores:
        """Each document begins with the start token."""
        windows = [list(self._windows(document)) for document in documents]
        scores = self._score([window for own in windows for window in own])
        ends = np.cumsum(list(map(len, windows)))
        return DocumentScores(map(_joined, cut_at(scores, ends)))

    def _windows(self, document: torch.Tensor) -> Iterator[Window]:
        """Each token is predicted once. The last window is filled backwards with context."""
        count = len(document) - 1
        for start in range(0, count, self.window):
            end = min(start + self.window, count)
            yield Window(document[max(end - self.window, 0) : end + 1], end - start)


def _joined(scores: list[TokenScores]) -> TokenScores:
    nll: list[Array] = [np.zeros(0), *(own.nll for own in scores)]
    hits: list[Array] = [np.zeros(0, dtype=bool), *(own.is_hit for own in scores)]
    return TokenScores(np.concatenate(nll), np.concatenate(hits))


class ChoiceScorer(_Scorer):
    def forward(self, questions: Sequence[Sequence[Window]]) -> Array:
        """(questions, choices) log-likelihoods, padded with -inf."""
        counts = np.array(list(map(len, questions)))
        scores = self._score([window for own in questions for window in own])
        table = np.full((len(counts), counts.max()), -np.inf)
        table[np.arange(counts.max()) < counts[:, None]] = [-own.nll.sum() for own in scores]
        return table

"""A token classifier of transformers, giving each word the logits of its first piece."""

import functools
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch

from honesteval.core.arrays import Array, to_numpy
from honesteval.core.errors import InputError
from honesteval.sources.models.heads import TAGGING, check_evaluator_fits
from honesteval.sources.models.hf_networks import trained_network
from honesteval.sources.models.tokenising import (
    batches_by_length,
    load_tokeniser,
    longest_input,
    plain_tokens,
    refuse_foreign_tokens,
)
from honesteval.sources.parts import ForTask, ModelParts

_MOST_TOKENS = 1 << 14  # in one call of the network, unless a single window has more


def tagger(
    transformers: Any,
    repo: str,
    revision: str | None,
    has_checkpoint: bool,
    tokeniser_repo: str | None,
    max_length: int | None,
    task: ForTask,
) -> ModelParts:
    auto = transformers.AutoModelForTokenClassification
    parts = trained_network(auto, repo, revision, has_checkpoint, TAGGING)
    check_evaluator_fits(parts.head, task.name)  # before the data's tags fail to fit its labels
    saved_as = parts.net.config.architectures or ()
    if not has_checkpoint and any(name.endswith("ForSequenceClassification") for name in saved_as):
        # Its last layer has the name and the shape of a tagger's, and so has loaded.
        raise InputError(
            f"{repo} classifies whole texts, not words.\nUse evaluator=classification."
        )
    tokeniser = load_tokeniser(tokeniser_repo or repo, None if tokeniser_repo else revision)
    limit, frame = longest_input(parts.net, tokeniser, max_length), _frame(tokeniser)
    if limit is not None and limit <= frame.size:
        raise InputError(
            f"a window of {limit} tokens has no room for a word beside the {frame.size} that the "
            "tokeniser adds.\nRaise model.max_length."
        )
    space = " " if _marks_spaces(tokeniser) else ""
    parts.collate = Words(tokeniser, space, task.options.get("ignore_index", -100))
    parts.wrap = functools.partial(Tagger, frame=frame, limit=limit)
    steps = [
        type(tokeniser).__name__,
        "a space before each word" if space else "",
        "each word by its first piece",
        f"in overlapping windows of {limit} tokens" if limit else "",
    ]
    parts.record["data"] = {"transform": ", ".join(filter(None, steps))}
    return parts


def _pieces(tokeniser: Any, texts: list[str]) -> list[list[int]]:
    return plain_tokens(tokeniser, texts) if texts else []


def _marks_spaces(tokeniser: Any) -> bool:
    """Whether a word alone lacks the mark that it has in a sentence, as in RoBERTa and GPT-2.

    Their option add_prefix_space does the same, but not every class of tokeniser heeds it.
    """
    one, two = _pieces(tokeniser, ["a", "a a"])
    return bool(tokeniser.is_fast and two != one + one)


class Frame(NamedTuple):
    """What the tokeniser puts around a text, such as [CLS] and [SEP]."""

    before: list[int]
    after: list[int]
    types: tuple[list[int], int, list[int]] | None  # token_type_ids: before, within and after

    @property
    def size(self) -> int:
        return len(self.before) + len(self.after)


def _frame(tokeniser: Any) -> Frame:
    framed = tokeniser("a", return_special_tokens_mask=True)
    own = [at for at, is_added in enumerate(framed["special_tokens_mask"]) if not is_added]
    ids, types = framed["input_ids"], framed.get("token_type_ids")
    if not own:
        raise InputError(
            "the tokeniser gives no token for the text 'a'.\nSet model.tokenizer to the one that "
            "the model was trained with."
        )
    start, end = own[0], own[-1] + 1
    return Frame(ids[:start], ids[end:], types and (types[:start], types[start], types[end:]))


def _padded(rows: Sequence[Any], value: int) -> torch.Tensor:
    table = np.full((len(rows), max(1, *map(len, rows))), value, dtype=np.int64)
    for row, own in zip(table, rows, strict=True):
        row[: len(own)] = own
    return torch.from_numpy(table)


@dataclass(frozen=True)
class Words:
    """A collate function, of `(words, indices of their tags)` items."""

    tokeniser: Any
    space: str
    ignore_index: int

    def __call__(self, items: list[Any]) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        if not all(map(_is_sentence, items)):
            raise InputError(
                "a tagger needs lists of words as inputs, with the indices of their tags.\n"
                "Use data=conll."
            )
        sentences, labels = zip(*items, strict=True)
        distinct = list(dict.fromkeys(chain.from_iterable(sentences)))
        found = _pieces(self.tokeniser, [self.space + word for word in distinct])
        # A tokeniser drops control characters and odd spaces, and such a word has a tag too.
        of_word = {word: own or self._unknown for word, own in zip(distinct, found, strict=True)}
        pieces = [[of_word[word] for word in words] for words in sentences]
        sizes = _padded([list(map(len, own)) for own in pieces], 0)
        inputs = {
            "pieces": _padded([list(chain.from_iterable(own)) for own in pieces], 0),
            "sizes": sizes,
            "attention_mask": sizes > 0,  # of words, as the logits are; the checks go by it
        }
        return inputs, {"labels": _padded(labels, self.ignore_index), "words": list(sentences)}

    @property
    def _unknown(self) -> list[int]:
        unknown = self.tokeniser.unk_token_id
        return _pieces(self.tokeniser, ["a"])[0] if unknown is None else [unknown]


def _is_sentence(item: Any) -> bool:
    if not (isinstance(item, tuple | list) and len(item) == 2):
        return False
    words, labels = item
    are_words = isinstance(words, tuple | list) and all(isinstance(word, str) for word in words)
    return are_words and np.iterable(labels) and not any(isinstance(tag, str) for tag in labels)


class Window(NamedTuple):
    sentence: int
    pieces: Array
    words: Array  # those that are judged in it
    places: Array  # of their first pieces


def windows(sentence: int, pieces: Array, sizes: Array, room: int | None) -> Iterator[Window]:
    """They begin with a word and overlap by half. A word goes where it is furthest from an end.

    `sizes` are the words' numbers of pieces, and `room` is how many pieces fit a window.
    """
    firsts, total = sizes.cumsum() - sizes, int(sizes.sum())
    if room is None or total <= room:
        yield Window(sentence, pieces[:total], np.arange(len(sizes)), firsts)
        return
    opening = np.searchsorted(firsts, [*range(0, total - room, max(room // 2, 1)), total - room])
    starts = firsts[np.unique(opening[opening < len(firsts)])]
    ends = np.minimum(starts + room, total)
    context, chosen = np.full(len(firsts), -1), np.zeros(len(firsts), int)
    held = [np.arange(*np.searchsorted(firsts, span)) for span in zip(starts, ends, strict=True)]
    for at, words in enumerate(held):
        own = np.minimum(firsts[words] - starts[at], ends[at] - 1 - firsts[words])
        chosen[words[own > context[words]]] = at
        context[words] = np.maximum(context[words], own)
    for at, words in enumerate(held):
        if len(judged := words[chosen[words] == at]):
            start = starts[at]
            yield Window(sentence, pieces[start : ends[at]], judged, firsts[judged] - start)


class Tagger(torch.nn.Module):
    """Pads for itself, on the right, so that a sentence gets the logits that it gets alone."""

    def __init__(self, net: Any, frame: Frame, limit: int | None) -> None:
        super().__init__()
        self.net, self._frame = net, frame
        self._room = None if limit is None else limit - frame.size
        self._takes = set(inspect.signature(net.forward).parameters)
        self._size = getattr(net.config.get_text_config(), "vocab_size", None)

    def forward(self, pieces: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
        """(sentences, words, tags) logits."""
        ids, counts = to_numpy(pieces), to_numpy(sizes)
        refuse_foreign_tokens(ids, self._size)
        waiting = [
            window
            for row, own in enumerate(counts)
            if own.any()
            for window in windows(row, ids[row], own[own > 0], self._room)
        ]
        table = torch.zeros(*sizes.shape, self.net.config.num_labels, device=sizes.device)
        # A network that cannot hide padding gets windows of just one length.
        least_share = 0.5 if "attention_mask" in self._takes else 1
        lengths = [len(window.pieces) for window in waiting]
        for chosen in batches_by_length(lengths, _MOST_TOKENS, least_share):
            together = [waiting[at] for at in chosen]
            logits = self.net(**self._inputs(together, pieces.device)).logits
            rows = np.repeat(np.arange(len(together)), [len(own.words) for own in together])
            sentences = np.array([own.sentence for own in together])[rows]
            words = np.concatenate([own.words for own in together])
            places = np.concatenate([own.places for own in together]) + len(self._frame.before)
            table[sentences, words] = logits[rows, places].to(table)
        return table

    def _inputs(self, together: list[Window], device: torch.device) -> dict[str, torch.Tensor]:
        before, after, types = self._frame
        ids = [[*before, *window.pieces.tolist(), *after] for window in together]
        rows = {"input_ids": ids, "attention_mask": [[1] * len(own) for own in ids]}
        if types is not None:
            rows["token_type_ids"] = [
                [*types[0], *[types[1]] * len(window.pieces), *types[2]] for window in together
            ]
        return {key: _padded(own, 0).to(device) for key, own in rows.items() if key in self._takes}

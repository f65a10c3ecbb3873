"""Texts to batches of tokens, padded and cut as the model needs."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, import_extra, warn
from honesteval.sources.models.hub import loading

_NO_LIMIT = 10**9  # a tokeniser without one says 1e30
_POSITION_TABLES = ("position_embeddings", "wpe", "embed_positions")
_NAME_A_TOKENISER = (
    "Save the tokeniser beside the model with save_pretrained, or set model.tokenizer to its "
    "repo or folder."
)


@dataclass(frozen=True)
class Tokenise:
    """A collate function."""

    tokeniser: Any
    limit: int | None
    can_be_raised: bool  # whether the model takes more than `limit`
    with_mask: bool
    pad_is_borrowed: bool  # the model was not trained to pass over this token

    def __call__(self, items: list[Any]) -> tuple[dict[str, Any], Any]:
        texts, labels = zip(*items, strict=True)
        if not isinstance(texts[0], str | tuple):
            raise InputError("model=hf_text needs texts as inputs.\nUse data=text_table.")
        parts = [texts] if isinstance(texts[0], str) else zip(*texts, strict=True)
        columns = [list(part) for part in parts]
        tokens = self.tokeniser(
            *columns,
            padding=True,
            truncation=self.limit is not None,
            max_length=self.limit,
            return_attention_mask=self.with_mask or None,
            return_tensors="pt",
        )
        if tokens["input_ids"].shape[1] == self.limit or self.pad_is_borrowed:
            self._doubt(self.tokeniser(*columns, verbose=False)["input_ids"])
        dtype = torch.float64 if isinstance(labels[0], float) else None
        return dict(tokens), torch.as_tensor(labels, dtype=dtype)

    def _doubt(self, whole_texts: list[list[int]]) -> None:
        if self.limit is not None and max(map(len, whole_texts)) > self.limit:
            kept = "end" if self.tokeniser.truncation_side == "left" else "start"
            remedy = "Raise model.max_length."
            if not self.can_be_raised:
                remedy = "That is the most it takes, whatever model.max_length: split the texts."
            doubt(
                "truncated-inputs",
                f"some texts are longer than {self.limit:,} tokens; the model sees their {kept}. "
                f"{remedy}",
            )
        pad = self.tokeniser.pad_token_id
        if self.pad_is_borrowed and any(ids[-1:] == [pad] for ids in whole_texts):
            doubt(
                "preprocessing",
                f"some texts end in {self.tokeniser.pad_token!r}, which the model takes for "
                "padding, since its config has no pad_token_id. Set one that no text ends in.",
            )

    def describe(self) -> str:
        cut = "not cut" if self.limit is None else f"cut at {self.limit} tokens"
        return f"{type(self.tokeniser).__name__}, {cut}"


def tokenise_for(net: Any, repo: str, revision: str | None, max_length: int | None) -> Tokenise:
    """With the tokeniser of `repo`. A network that has no pad token is given one."""
    tokeniser = load_tokeniser(repo, revision)
    pad_is_borrowed = _agree_on_padding(net.config.get_text_config(), tokeniser)
    limit = longest_input(net, tokeniser, max_length)
    return Tokenise(
        tokeniser,
        limit,
        can_be_raised=limit != _rows_for_positions(net),
        with_mask="attention_mask" in inspect.signature(net.forward).parameters,
        pad_is_borrowed=pad_is_borrowed,
    )


def load_tokeniser(repo: str, revision: str | None) -> Any:
    transformers = import_extra("transformers", "hf")
    with loading(repo, "the tokeniser of", _NAME_A_TOKENISER):
        tokeniser = transformers.AutoTokenizer.from_pretrained(
            repo, revision=revision, trust_remote_code=False
        )
    # Without its files, transformers 5 makes one of special tokens and perhaps a mark for spaces.
    words = tokeniser.get_vocab().keys() - {*tokeniser.all_special_tokens, "▁"}
    if not words:
        raise InputError(
            f"{repo} has no tokeniser files, so every word would be unknown.\n{_NAME_A_TOKENISER}"
        )
    return tokeniser


def plain_tokens(tokeniser: Any, texts: str | list[str]) -> Any:
    """The ids of a text, or of each, without special tokens and of any length."""
    return tokeniser(texts, add_special_tokens=False, verbose=False)["input_ids"]


def refuse_foreign_tokens(ids: Array, vocabulary_size: int | None) -> None:
    if vocabulary_size is not None and ids.max() >= vocabulary_size:
        raise InputError(
            f"the tokeniser gives the id {ids.max():,}, and the model has {vocabulary_size:,} "
            "tokens.\nSet model.tokenizer to the one that it was trained with."
        )


def batches_by_length(
    lengths: Sequence[int], most_tokens: int, least_share: float = 0.5
) -> Iterator[list[int]]:
    """The places of each batch's sequences: at least one, and none far shorter than its longest."""
    waiting = sorted(range(len(lengths)), key=lambda place: -lengths[place])
    while waiting:
        longest = lengths[waiting[0]]
        fitting = waiting[: max(1, most_tokens // longest)]
        together = [place for place in fitting if lengths[place] >= least_share * longest]
        yield together
        waiting = waiting[len(together) :]


def longest_input(net: Any, tokeniser: Any, max_length: int | None) -> int | None:
    """In tokens: `max_length` as far as the model has positions, or else what it says."""
    most = _rows_for_positions(net)
    if max_length is None:
        positions = getattr(net.config.get_text_config(), "max_position_embeddings", None)
        stated = (tokeniser.model_max_length, positions, most)
        limit = min((int(n) for n in stated if n and 0 < n < _NO_LIMIT), default=None)
    else:
        limit = min(max_length, most or max_length)
        if limit < max_length:
            warn(f"model.max_length is {max_length:,}, and the model has {limit:,} positions.")
    return limit


def _agree_on_padding(config: Any, tokeniser: Any) -> bool:
    """Pad so that each text gets the answer that it gets alone. Says if the model had no pad."""
    # On the left, padding would shift the positions. Only XLNet reads the very last one.
    tokeniser.padding_side = "left" if getattr(config, "summary_type", None) == "last" else "right"
    # A decoder reads the last token that is not its config's pad, whatever the mask says.
    pad = getattr(config, "pad_token_id", None)
    is_borrowed = pad is None or not 0 <= pad < len(tokeniser)
    if is_borrowed:
        appended = tokeniser("")["input_ids"]
        last = min(len(tokeniser), config.vocab_size) - 1
        choices = (tokeniser.pad_token_id, tokeniser.eos_token_id, tokeniser.bos_token_id, last)
        ending = appended[-1:] if tokeniser("a")["input_ids"][-1:] == appended[-1:] else []
        pad = next(n for n in choices if n is not None and n <= last and n not in ending)
        config.pad_token_id = pad
    if tokeniser.pad_token_id != pad:
        tokeniser.pad_token = tokeniser.convert_ids_to_tokens(pad)
    return is_borrowed


def _rows_for_positions(net: Any) -> int | None:
    """How many tokens fit its table of positions. A model with relative positions has none."""
    for name, table in net.named_modules():
        if name.endswith(_POSITION_TABLES) and isinstance(table, torch.nn.Embedding):
            # RoBERTa counts from after its pad token, and BART from an offset.
            after_pad = 0 if table.padding_idx is None else table.padding_idx + 1
            return table.num_embeddings - getattr(table, "offset", after_pad)
    return None

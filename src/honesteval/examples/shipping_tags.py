"""Ports, goods and dates in made-up shipping notes, and a small tagger that finds them."""

import zlib
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from honesteval.examples import CHECKPOINTS
from honesteval.examples import shipping_notes as notes
from honesteval.examples.recipe import Recipe
from honesteval.examples.shipping_notes import TAGS
from honesteval.sources.parts import DataParts, ModelParts
from honesteval.tasks.token_classification.task import TokenClassification

_MOST, _BUCKETS = 600, 512  # sentences of a split; ids that the words are hashed to
# Training sees none of these, so the tagger must go by their neighbours, as with any new name.
_UNSEEN = {"Orleans", "Málaga", "Cork", "salmon", "beans", "August"}


class Tagger(nn.Module):
    """It sees a word, in lower case, and one on each side."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(_BUCKETS, 12, padding_idx=0)
        self.window = nn.Conv1d(12, 32, 3, padding=1)
        self.head = nn.Linear(32, len(TAGS))

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        return self.head(self.window(self.embedding(words).mT).relu().mT)


def collate(sentences: list[tuple[list[str], Any]]) -> tuple[torch.Tensor, dict[str, Any]]:
    """With the words in the target, the report shows each mistake in its sentence."""
    ids = [torch.tensor(list(map(_bucket, words))) for words, _ in sentences]
    labels = [torch.tensor(tags) for _, tags in sentences]
    target = {
        "labels": pad_sequence(labels, batch_first=True, padding_value=-100),
        "words": [words for words, _ in sentences],
    }
    return pad_sequence(ids, batch_first=True), target


def _bucket(word: str) -> int:
    return 1 + zlib.crc32(word.lower().encode()) % (_BUCKETS - 1)


def model() -> ModelParts:
    checkpoint = CHECKPOINTS / "shipping_tagger.safetensors"
    return ModelParts(Tagger(), checkpoint, labels=TAGS, collate=collate)


def data(split: str) -> DataParts:
    """Items are the words and the indices of their tags, as those of a CoNLL file are."""
    items = [(words, list(map(TAGS.index, tags))) for words, tags in notes.sentences(split)[:_MOST]]
    if split == "train":
        items = [(words, tags) for words, tags in items if _UNSEEN.isdisjoint(words)]
    return DataParts(items, class_names=TAGS, record=dict(notes.RECORD))


def _loss(net: nn.Module, batch: Any) -> torch.Tensor:
    return nn.functional.cross_entropy(net(batch[0]).mT, batch[1]["labels"])


def recipes() -> dict[str, Recipe]:
    def batched(split: str) -> DataParts:
        return replace(data(split), collate=collate)

    task = TokenClassification(TAGS)
    return {"shipping_tagger": Recipe(Tagger, batched, task, _loss, epochs=12, batch_size=32)}

"""Made-up shipping notes as short documents, and a small language model of their bytes."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from honesteval.examples import CHECKPOINTS
from honesteval.examples import shipping_notes as notes
from honesteval.examples.recipe import Recipe
from honesteval.sources.parts import DataParts, ModelParts
from honesteval.tasks.language_model.task import LanguageModel

CHECKPOINT = CHECKPOINTS / "shipping_lm.safetensors"
_START = 0xFF  # a byte that UTF-8 never uses
_SENTENCES = 3  # of a document


class ByteModel(nn.Module):
    """Its output layer is its embedding, which keeps the checkpoint small."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(256, 24)
        self.memory = nn.GRU(24, 56, batch_first=True)
        self.head = nn.Linear(56, 24)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        states, _ = self.memory(self.embedding(tokens))
        return self.head(states) @ self.embedding.weight.T


def tokens_of(text: str) -> torch.Tensor:
    """After a start token, so that the first byte is predicted too."""
    return torch.tensor([_START, *text.encode()])


def collate(items: list[tuple[str, Any]]) -> tuple[torch.Tensor, dict[str, Any]]:
    """With the text in the target, there are bits per byte."""
    texts = [text for text, _ in items]
    labels = pad_sequence(list(map(tokens_of, texts)), batch_first=True, padding_value=-100)
    return labels.clamp(min=0), {"labels": labels, "text": texts}


def model() -> ModelParts:
    return ModelParts(ByteModel(), CHECKPOINT, collate=collate)


def data(split: str) -> DataParts:
    """Items are `(text, label)`, as those of a table are. The label means nothing."""
    lines = [notes.as_text(words) for words, _ in notes.sentences(split)]
    starts = range(0, len(lines), _SENTENCES)
    items = [(" ".join(lines[start : start + _SENTENCES]), 0) for start in starts]
    return DataParts(items, record=dict(notes.RECORD))


def _loss(net: nn.Module, batch: Any) -> torch.Tensor:
    logits, labels = net(batch[0][:, :-1]), batch[1]["labels"][:, 1:]
    return nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def recipes() -> dict[str, Recipe]:
    def batched(split: str) -> DataParts:
        return replace(data(split), collate=collate)

    recipe = Recipe(
        ByteModel, batched, LanguageModel(), _loss, epochs=12, batch_size=32, learning_rate=2e-2
    )
    return {"shipping_lm": recipe}

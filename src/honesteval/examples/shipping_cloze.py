"""What did the ship carry? Made-up cloze questions for the language model of `shipping_logs`."""

import functools
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from honesteval.examples import shipping_notes as notes
from honesteval.examples.shipping_logs import CHECKPOINT, ByteModel, tokens_of
from honesteval.sources.parts import ANY_TASK, DataParts, ForTask, ModelParts
from honesteval.tasks.multiple_choice.task import MultipleChoice

Question = tuple[tuple[str, list[str]], int]  # the context and the choices, and the right one


class Chooser(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, tokens: torch.Tensor, is_answer: torch.Tensor) -> torch.Tensor:
        """From (questions, choices, T) to each choice's log-likelihood; -inf for padding."""
        logits = self.net(tokens[..., :-1].flatten(0, 1)).float()
        wanted = tokens[..., 1:]
        losses = nn.functional.cross_entropy(logits.mT, wanted.flatten(0, 1), reduction="none")
        totals = (losses.view_as(wanted) * is_answer[..., 1:]).sum(dim=2)
        return (-totals).masked_fill(~is_answer.any(dim=2), -torch.inf)


def collate(questions: list[Question], delimiter: str) -> tuple[dict[str, Any], list[Any]]:
    counts = [len(choices) for (_, choices), _ in questions]
    tokens, is_answer = [], []
    for (context, choices), _ in questions:
        for choice in choices:
            tokens.append(tokens_of(context + delimiter + choice))
            is_answer.append(torch.arange(len(tokens[-1])) >= len(tokens_of(context.rstrip())))

    def padded(rows: list[torch.Tensor]) -> torch.Tensor:
        return pad_sequence([*pad_sequence(rows, batch_first=True).split(counts)], batch_first=True)

    targets = [{"choices": choices, "label": label} for (_, choices), label in questions]
    return {"tokens": padded(tokens), "is_answer": padded(is_answer)}, targets


def model(task: ForTask = ANY_TASK) -> ModelParts:
    delimiter = str(task.options.get("delimiter", MultipleChoice.delimiter))
    batched = functools.partial(collate, delimiter=delimiter)
    return ModelParts(ByteModel(), CHECKPOINT, collate=batched, wrap=Chooser)


def data(split: str) -> DataParts:
    """From the sentences that name a port and then its goods, which are left open."""
    random = np.random.RandomState(0)
    questions: dict[str, Question] = {}
    for words, tags in notes.sentences(split):
        start = tags.index("B-GOODS") if "B-GOODS" in tags else 0
        if "B-LOC" not in tags[:start]:
            continue
        right = " ".join(word for word, tag in zip(words, tags, strict=True) if "GOODS" in tag)
        wrong = [goods for goods in notes.GOODS if goods != right]
        choices, label = random.permutation(wrong)[:3].tolist(), int(random.randint(4))
        choices.insert(label, right)
        context = notes.as_text(words[:start])
        questions.setdefault(repr((context, choices)), ((context, choices), label))
    return DataParts(list(questions.values()), record=dict(notes.RECORD))

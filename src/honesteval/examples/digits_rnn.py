"""A small recurrent network for the digits, with two kinds of recurrence to compare."""

from functools import partial
from typing import Any, Literal

import torch
from torch import nn

from honesteval.examples import CHECKPOINTS, digits
from honesteval.examples.recipe import Recipe
from honesteval.sources.parts import DataParts, ModelParts
from honesteval.temporal.stimuli import StimulusDuration
from honesteval.temporal.task import Temporal

Recurrence = Literal["full", "self"]
RATE = 0.5  # the share of an area's state that one step renews


class Area(nn.Module):
    """Leaky units. With `full` recurrence they hear their neighbours; with `self`, themselves."""

    def __init__(self, inputs: int, channels: int, rctype: Recurrence) -> None:
        super().__init__()
        self.forward_drive = nn.Conv2d(inputs, channels, 3, stride=2, padding=1)
        size, groups = (3, 1) if rctype == "full" else (1, channels)
        self.recurrence = nn.Conv2d(channels, channels, size, padding="same", groups=groups)

    def forward(self, below: torch.Tensor, state: torch.Tensor | None) -> torch.Tensor:
        drive = self.forward_drive(below)
        state = torch.zeros_like(drive) if state is None else state
        return torch.lerp(state, torch.tanh(drive + self.recurrence(state)).relu(), RATE)


class DigitsRNN(nn.Module):
    """(N, T, 1, 8, 8) to (N, T, 10)."""

    def __init__(self, rctype: Recurrence) -> None:
        super().__init__()
        self.V1, self.IT = Area(1, 12, rctype), Area(12, 24, rctype)
        self.classifier = nn.Linear(24 * 2 * 2, 10)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        early, late, logits = None, None, []
        for frame in inputs.unbind(1):
            early = self.V1(frame, early)
            late = self.IT(early, late)
            logits.append(self.classifier(late.flatten(1)))
        return torch.stack(logits, dim=1)


def model(rctype: Recurrence, epoch: Literal[2] | None = None) -> ModelParts:
    """The weights that were best on the validation split, or those after an early epoch."""
    stage = "" if epoch is None else f"_epoch{epoch}"
    return ModelParts(DigitsRNN(rctype), CHECKPOINTS / f"digits_rnn_{rctype}{stage}.safetensors")


def _shown(split: str) -> DataParts:
    return DataParts(StimulusDuration(digits.data(split).dataset, dsteps=14, intro=3, stim=6), 10)


def _loss(net: nn.Module, batch: Any) -> torch.Tensor:
    """From the onset on, so that the network also learns to hold its answer."""
    inputs, labels = batch
    logits = net(inputs)[:, 3:]
    return nn.functional.cross_entropy(logits.mT, labels[:, 3:4].expand(-1, logits.shape[1]))


def recipes() -> dict[str, Recipe]:
    recipe = partial(Recipe, data=_shown, task=Temporal(10), loss=_loss, keep_epochs=(2,))
    return {
        f"digits_rnn_{rctype}": recipe(partial(DigitsRNN, rctype), epochs=20, batch_size=32)
        for rctype in ("full", "self")
    }

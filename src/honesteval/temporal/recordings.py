"""One test of one model, from a run of ours or from DynVision's pair of files, in one form."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.errors import InputError
from honesteval.core.predictions.store import METADATA, TEST, Predictions
from honesteval.core.result import Result
from honesteval.runs.run import Run
from honesteval.temporal import parameters
from honesteval.temporal.measures import CLASSIFIER, RESPONSES

INDICES = ("sample_index", "times_index", "label_index", "guess_index")
GROUP = "group"


class Responses(Protocol):
    """An array of (samples, steps, ...) that is read in pieces."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def pieces(self, elements: int, samples: int | None) -> Iterator[tuple[Array, Array]]:
        """Frames, about so many elements or samples at once, after their places in the array."""


@dataclass(frozen=True)
class Recording:
    """`outputs` has a row for each step of each sample, in that order."""

    name: str  # its files, for messages
    outputs: Fields
    steps: int
    responses: Mapping[str, Responses]
    settings: Callable[[Sequence[str]], parameters.Settings]

    @property
    def samples(self) -> int:
        return len(self.outputs["sample_index"]) // self.steps


@dataclass(frozen=True)
class _SavedField:
    saved: Predictions
    field: str
    ids: Array
    shape: tuple[int, ...]

    def pieces(self, elements: int, samples: int | None) -> Iterator[tuple[Array, Array]]:
        steps = self.shape[1]
        for shard in self.saved.shards(TEST):
            places = np.searchsorted(self.ids, shard["ids"])[:, None] * steps + np.arange(steps)
            yield places.ravel(), shard[self.field].reshape(-1, *self.shape[2:])


@dataclass(frozen=True)
class _Held:
    values: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def pieces(self, elements: int, samples: int | None) -> Iterator[tuple[Array, Array]]:
        yield np.arange(self.values.size), self.values.ravel()


def of_run(result: Result) -> Recording:
    name = str(result.path or "the run")
    if result.task != "temporal":
        raise InputError(f"{name} is a run of the {result.task} task.\nName a temporal run.")
    settings = parameters.of_run(result.provenance)
    return of_saved(
        Run.of(result).predictions, name, lambda names: parameters.pick(settings, names)
    )


def of_saved(
    saved: Predictions,
    name: str = "the run",
    settings: Callable[[Sequence[str]], parameters.Settings] = lambda names: {},
) -> Recording:
    """Samples are numbered in id order, and keep their id as `image_index`."""
    shapes = {}

    def small(fields: Fields) -> Fields:
        arrays = {k: v for k, v in fields.items() if k == "logits" or k.startswith(RESPONSES)}
        shapes.update({key: array.shape[1:] for key, array in arrays.items()})
        measured = {key: array for key, array in arrays.items() if array.ndim == 2}
        return {"targets": fields["targets"], "guesses": fields["logits"].argmax(-1), **measured}

    table = saved.table(TEST, small)
    samples, steps = table["targets"].shape
    indices = (*np.indices((samples, steps)), table["targets"], table["guesses"])
    outputs = {key: values.ravel() for key, values in zip(INDICES, indices, strict=True)}
    of_sample = {"image_index": table["ids"], GROUP: table.get("groups")}
    of_sample |= {key.replace("/", "_", 1): table[key] for key in table if key.startswith(METADATA)}
    outputs |= {key: np.repeat(v, steps) for key, v in of_sample.items() if v is not None}
    responses: dict[str, Responses] = {
        CLASSIFIER if key == "logits" else key.removeprefix(RESPONSES): (
            _Held(table[key])
            if key in table
            else _SavedField(saved, key, table["ids"], (samples, *shapes[key]))
        )
        for key in sorted(shapes, key=lambda key: _order(saved, key))
    }
    return Recording(name, outputs, steps, responses, settings)


def _order(saved: Predictions, key: str) -> int:
    """Layers in the order that they were named in; a shard keeps none. The logits come last."""
    layers = saved.facts["task"]["layers"]
    fits = (at for at, layer in enumerate(layers) if key.startswith(f"{RESPONSES}{layer}"))
    return next(fits, len(layers))

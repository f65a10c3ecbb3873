"""One test of one model, from a run of ours or from DynVision's pair of files, in one form."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from honesteval.core.arrays import Array, Fields, take
from honesteval.core.errors import InputError, warn
from honesteval.core.result import Result
from honesteval.core.store import METADATA, TEST, Predictions
from honesteval.temporal import parameters
from honesteval.temporal.archive import stored_tensors
from honesteval.temporal.measures import CLASSIFIER, CONFIDENCES, RESPONSES

INDICES = ("sample_index", "times_index", "label_index", "guess_index")
GROUP = "group"
_KNOWN = ("image_index", "first_label_index", "accuracy", *CONFIDENCES)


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


def of_files(responses: Path, outputs: Path, decimal: str | None = None) -> Recording:
    columns, steps = _complete(_read_outputs(outputs, decimal), outputs)
    return Recording(
        f"{responses} with {outputs}",
        columns,
        steps,
        stored_tensors(responses),
        lambda names: parameters.of_files(responses, outputs, names),
    )


def _read_outputs(path: Path, decimal: str | None) -> Fields:
    from honesteval.sources.tables import read_table

    table = read_table(path, decimal=decimal)
    columns: Fields = {}
    for name in INDICES:
        values = table.numbers(name)
        least = 0 if name in INDICES[:2] else -(2**31)
        bad = (values != np.rint(values)) | (values < least) | (values >= 2**31) | (values.ndim > 1)
        table.refuse(bad, name, "which is not an index.\nCorrect it.")
        columns[name] = values.astype(np.int64)
    spelt = {table.name(name): name for name in (*INDICES, *_KNOWN) if name in table}
    for name in table.names:
        if name not in table.unnamed and (key := spelt.get(name, name)) not in INDICES:
            values = table.numbers(name, missing=True) if key in CONFIDENCES else table.values(name)
            columns[key] = values if values.ndim == 1 else np.array(table.text(name, missing=True))
    return columns


def _complete(columns: Fields, path: Path) -> tuple[Fields, int]:
    """In order, each sample at each step once."""
    samples, steps = (int(columns[name].max()) + 1 for name in INDICES[:2])
    places = columns["sample_index"] * steps + columns["times_index"]
    distinct, first, place = np.unique(places, return_index=True, return_inverse=True)
    if len(distinct) < samples * steps:
        gap = int(np.append(distinct != np.arange(len(distinct)), True).argmax())
        raise InputError(
            f"{path} lacks {samples * steps - len(distinct):,} of {samples * steps:,} rows, the "
            f"first for sample {gap // steps:,} at step {gap % steps:,}.\n"
            "Run the test again if it ended early; samples and steps count from 0."
        )
    if len(distinct) < len(places):
        for name, column in columns.items():
            if (differs := column.astype(str) != column[first][place].astype(str)).any():
                sample, step = divmod(int(places[differs.argmax()]), steps)
                raise InputError(
                    f"{path} has several rows for sample {sample:,} at step {step:,}, which "
                    f"differ in {name}.\nKeep one row for each sample and step."
                )
        warn(f"{path} repeats {len(places) - len(distinct):,} rows; each was counted once.")
    return take(columns, first), steps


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
    return of_saved(result._saved, name, lambda names: parameters.pick(settings, names))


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

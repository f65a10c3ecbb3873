"""A class at each step of a stimulus, and what named layers did meanwhile.

Saved fields: `targets` (N, T), where -1 is a void step; `logits` (N, T, C);
`responses/LAYER_MEASURE` (N, T); and on request `responses/LAYER` (N, T, ...).
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Interval

from honesteval.core import batches
from honesteval.core import labels as checked
from honesteval.core.arrays import Array, Fields, refuse, to_numpy
from honesteval.core.batches import Batch, Step
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Confusion, Figure
from honesteval.core.metric import FRACTION, Metric, Panel, mean_of, share_of
from honesteval.core.result import Check, Definition, Result
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis, Given, Task
from honesteval.core.weights import Rows
from honesteval.metrics.confusion import label_counts
from honesteval.tasks.shared import class_checks
from honesteval.temporal import capture
from honesteval.temporal.measures import IDLE, RESPONSES, VOID, LayerMeasure, Measures, first_labels


@dataclass(frozen=True)
class Temporal(Task):
    """`keep_responses` also saves the layers whole; `export` adds DynVision's files to a run."""

    name: ClassVar[str] = "temporal"
    class_axis: ClassVar[int | None] = -1

    n_classes: Annotated[int, Interval(ge=2, le=checked.MAX_CLASSES)]
    _: KW_ONLY
    layers: tuple[str, ...] | str = ()
    measures: tuple[LayerMeasure, ...] | LayerMeasure = ("response_avg", "response_std")
    class_names: tuple[str, ...] | None = None
    keep_responses: bool = False
    export: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in ("layers", "measures"):
            given = getattr(self, option)
            names = (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))
            object.__setattr__(self, option, names)
        checked.class_names(self.class_names, self.n_classes)

    @property
    def headline(self) -> str:
        return "time/StimulusAcc"

    @property
    def names(self) -> Sequence[str]:
        return checked.class_names(self.class_names, self.n_classes)

    def describe(self) -> dict[str, Any]:
        return {"classes": list(self.names), "ignored_labels": []}

    def predict(self, model: Any, batch: Batch, step: Step) -> Fields:
        samples, idle = len(batch.ids), _idle_steps(batch)
        raw = _after_void(batch.raw, idle)
        steps = _count_steps(raw) if self.layers else 0
        kept = [*self.measures, *[capture.WHOLE] * self.keep_responses]
        with capture.recording(model, self.layers, samples, steps, kept) as recorders:
            fields = self.read(*step(model, raw), batch)

        def run_alone(row: int) -> None:
            def cut(value: Any) -> Any:
                return value[row : row + 1] if np.shape(value)[:1] == (samples,) else value

            step(model, batches.map_leaves(cut, raw))

        for recorder in recorders:
            for measure, values in capture.responses(recorder, model, run_alone).items():
                suffix = "" if measure == capture.WHOLE else f"_{measure}"
                fields[f"{RESPONSES}{recorder.name}{suffix}"] = values[:, idle:]
        return fields

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        target = batches.required_target(target)
        return self._fields(batches.main_output(output), target, batch.ids, _idle_steps(batch))

    def adopt(self, given: Given) -> Fields:
        if given.kind != "logits":
            raise InputError(
                f"the temporal task was given {given.kind}.\nGive logits of shape (samples, steps, "
                "classes); for probabilities, their logarithm."
            )
        return self._fields(given.values, given.targets, given.ids, idle=0)

    def _fields(self, output: Any, target: Any, ids: Array, idle: int) -> Fields:
        labels, logits = to_numpy(target), to_numpy(output)
        if labels.ndim != 2 or len(labels) != len(ids) or not labels.size:
            raise InputError(
                f"the labels have shape {labels.shape}, where ({len(ids)}, steps) is needed.\n"
                "Show the dataset through a stimulus such as StimulusDuration (data.stimulus.name)."
            )
        steps = labels.shape[1]
        wanted = (len(ids), idle + steps, self.n_classes)
        if logits.shape == tuple(size for size in wanted if size != 1):
            logits = logits.reshape(wanted)  # the model squeezed a batch of one
        if logits.shape != wanted or logits.dtype.kind not in "iuf":
            raise InputError(
                f"the outputs are {logits.dtype} of shape {logits.shape}, where {wanted} is needed."
                "\nReturn logits as (samples, steps, classes), idle steps too, or set n_classes."
            )
        logits = logits[:, idle:] if logits.dtype.kind == "f" else logits[:, idle:].astype(float)
        checked.refuse_bad_logits(logits.max(axis=-1), ids, single=False)
        bad = ~np.isin(labels, np.arange(VOID, self.n_classes))
        refuse(
            bad,
            ids,
            lambda row, sample: (
                f"label {labels[row][bad[row]][0]} at step {bad[row].argmax():,} of {sample} is "
                f"outside 0..{self.n_classes - 1}.\nMark void steps with -1, or correct n_classes."
            ),
        )
        return {"targets": labels.astype(np.int64), "logits": logits}

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        self.prepare((), extras)
        if self.keep_responses and not saved.facts["task"]["keep_responses"]:
            raise InputError(
                "this run kept no whole responses.\nEvaluate again with keep_responses."
            )
        every = Rows(saved.table(TEST, _measure))
        rows = every.take(every["targets"] != VOID)
        metrics = _metrics(every["correct"].shape[1])
        # A blank stimulus has no accuracy, but is a fair control for the responses.
        scored = (rows, metrics) if rows.n else (every, list(map(_undefined, metrics)))
        return Analysis(
            panels=[Panel(*scored, TEST)],
            confusion=Confusion.of(rows["targets"], rows["predicted"], self.names),
            checks=lambda: self._checks(saved, rows),
            figures=lambda scores: _figures(saved),
            files=self._export,
        )

    def _checks(self, saved: Predictions, rows: Rows) -> list[Check]:
        checks = []
        if rows.n:
            counts = label_counts(rows.whole, self.n_classes)
            # A model may answer late, so only one that beats the majority at no step is doubted.
            if rows["correct"].sum(axis=0).max() <= counts.labelled.max():
                checks += class_checks.no_better_than_majority(counts, self.names)
        if all(class_checks.look_like_probabilities(part["logits"]) for part in saved.shards(TEST)):
            message = (
                "every output is a probability vector, but they are read as logits, so all "
                "confidences are wrong. Return the logits, or the logarithm of the probabilities."
            )
            checks.append(Check("probabilities-as-logits", message))
        return checks

    def _export(self, result: Result, folder: Path) -> None:
        if self.export:
            from honesteval.temporal.exports import export

            export(result, folder)


def _idle_steps(batch: Batch) -> int:
    asked = batches.find(batch.raw, [IDLE])
    counts = np.unique(to_numpy(0 if asked is None else asked))
    if len(counts) != 1 or counts.dtype.kind not in "iu" or counts[0] < 0:
        raise InputError(f"a batch has idle={counts}.\nGive all samples one number of idle steps.")
    return int(counts[0])


def _after_void(raw: Any, idle: int) -> Any:
    """The batch with void steps before each input of (samples, steps, ...)."""
    import torch

    def delayed(value: Any) -> Any:
        if getattr(value, "ndim", 0) < 3:
            return value
        value = torch.as_tensor(value)
        return torch.cat([value.new_zeros((len(value), idle, *value.shape[2:])), value], dim=1)

    return batches.map_leaves(delayed, raw) if idle else raw


def _count_steps(raw: Any) -> int:
    shape: Sequence[int] = max((leaf.shape for leaf in batches.leaves(raw)), key=len, default=())
    return shape[1] if len(shape) > 1 else 1


def _measure(fields: Fields) -> Fields:
    labels, guesses = fields["targets"], fields["logits"].argmax(axis=-1)
    first, shown = first_labels(labels), labels != VOID
    correct = guesses == first[:, None]
    offset = labels.shape[1] - 1 - shown[:, ::-1].argmax(axis=1)
    return {
        "targets": first,
        "predicted": guesses[np.arange(len(guesses)), offset],
        "correct": correct,
        "while_shown": (correct & shown).sum(axis=1) / np.maximum(shown.sum(axis=1), 1),
    }


def _metrics(steps: int) -> list[Metric]:
    def accuracy(when: str) -> Definition:
        text = f"Share of samples whose first label is predicted, {when}."
        return Definition(text, "fraction", True)

    def at(step: int, key: str, when: str) -> Metric:
        return share_of(lambda rows: rows["correct"][:, step], key, accuracy(when))

    shown = accuracy("averaged over each sample's steps that are not void")
    offset = accuracy("at each sample's last step that is not void")
    return [
        mean_of("while_shown", "time/StimulusAcc", shown, bounds=FRACTION),
        share_of(lambda rows: rows["predicted"] == rows["targets"], "time/OffsetAcc", offset),
        at(-1, "time/FinalAcc", "at the last step, void or not"),
        *(at(step, f"time/Acc/t{step}", "at step N of /tN, void or not") for step in range(steps)),
    ]


def _undefined(metric: Metric) -> Metric:
    return Metric(
        metric.key,
        metric.definition,
        lambda draw: draw.size * np.nan,
        why=lambda rows: "every step of every sample is void",
        count=lambda rows: 0,
    )


def _figures(saved: Predictions) -> list[Figure]:
    import pandas as pd

    from honesteval.temporal import columns, figures, recordings

    table = columns.sample_columns(recordings.of_saved(saved), Measures(), columns.Budget())
    return figures.over_time(pd.DataFrame(table, copy=False), None, ())

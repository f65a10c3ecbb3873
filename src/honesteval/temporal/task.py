"""The temporal task.

Saved fields: `targets` (N, T), where -1 is a void step; `logits` (N, T, C);
`responses/LAYER_MEASURE` (N, T); and on request `responses/LAYER` (N, T, ...).
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from honesteval.core import batches
from honesteval.core import labels as checked
from honesteval.core.arrays import Fields, refuse, to_numpy
from honesteval.core.batches import Step
from honesteval.core.checks import LATER_CHECKS
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Confusion, Figure, Table
from honesteval.core.metric import FRACTION, Metric, Panel, mean_of, share_of
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.reading import Batch
from honesteval.core.result import Result
from honesteval.core.score import Check, Definition, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Given
from honesteval.core.weights import Rows
from honesteval.metrics.confusion import label_counts
from honesteval.tasks._common import class_checks
from honesteval.tasks._common.class_tables import class_samples
from honesteval.tasks._common.class_task import TaskWithClasses, TwoClassesOrMore
from honesteval.temporal import capture
from honesteval.temporal.measures import IDLE, RESPONSES, VOID, LayerMeasure, Measures, first_labels


@dataclass(frozen=True)
class Temporal(TaskWithClasses):
    """Classification at each step of a stimulus, and what named layers did meanwhile.

    The output is (N, steps, C) logits, and the target (N, steps), where -1 is a void step.

    Args:
        n_classes, class_names: As for `Classification`.
        layers: The modules whose responses are measured at each step.
        measures: Of each layer: "response_avg", "response_std", "spatial_variance" and
            "feature_variance".
        keep_responses: Also save the layers' whole responses.
        export: Add DynVision's files to the run folder.

    Example:
        >>> logits = 3 * np.eye(2)[[[1, 0, 0], [1, 1, 1]]]
        >>> result = he.score(he.Temporal(2), targets=[[0, 0, -1], [1, 1, -1]], logits=logits)
        >>> result.metrics["time/Acc/t0"].value, result.metrics["time/FinalAcc"].value
        (0.5, 1.0)
    """

    name = "temporal"
    lead = ("time/StimulusAcc", "time/OffsetAcc", "time/FinalAcc")
    families = {"time/": "Over time"}
    lenient_checks = LATER_CHECKS

    n_classes: TwoClassesOrMore
    _: KW_ONLY
    layers: tuple[str, ...] | str = ()
    measures: tuple[LayerMeasure, ...] | LayerMeasure = ("response_avg", "response_std")
    keep_responses: bool = False
    export: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in ("layers", "measures"):
            given = getattr(self, option)
            names = (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))
            object.__setattr__(self, option, names)

    @property
    def output_kind(self) -> str:
        return "logits"

    def idle_options(self, roles: Sequence[str]) -> Mapping[str, str]:
        of_layers = dict.fromkeys(("measures", "keep_responses"), "without layers")
        return {} if self.layers else of_layers

    def fixed_options(self, saved: Predictions) -> Mapping[str, str]:
        fixed = ["n_classes", "layers", "measures"]
        if self.keep_responses:
            fixed.append("keep_responses")
        return dict.fromkeys(fixed, "")

    def predict(self, model: Any, batch: Batch, step: Step) -> Fields:
        samples, idle = len(batch.ids), _idle_steps(batch)
        raw = _after_void(batch.raw, idle)
        steps = _count_steps(raw) if self.layers else 0
        kept = [*self.measures, capture.WHOLE] if self.keep_responses else self.measures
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
        return self._fields(batch.prediction(output), target, batch, _idle_steps(batch))

    def adopt(self, given: Given) -> Fields:
        if given.kind != "logits":
            raise InputError(
                f"the temporal task was given {given.kind}.\nGive logits of shape (samples, steps, "
                "classes); for probabilities, their logarithm."
            )
        return self._fields(given.values, given.targets, given.batch, idle=0)

    def _fields(self, output: Any, target: Any, batch: Batch, idle: int) -> Fields:
        batch.settle("class_axis", -1)
        ids, labels, logits = batch.ids, to_numpy(target), to_numpy(output)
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

    def measure(self, fields: Fields, sets: Sets) -> Fields:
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

    def select_rows(self, rows: Rows, name: str, sets: Sets) -> Rows:
        return rows.take(rows["targets"] != VOID)

    def metrics(self, sets: Sets) -> list[Metric]:
        return _metrics(steps=sets.test["correct"].shape[1])

    def panels(self, sets: Sets) -> list[Panel]:
        if sets.test.n:
            return super().panels(sets)
        # A blank stimulus has no accuracy, but is a fair control for the responses.
        return [Panel(sets.all_rows(TEST), list(map(_undefined, self.metrics(sets))), TEST)]

    def checks(self, sets: Sets) -> list[Check]:
        rows, checks = sets.test, []
        if rows.n:
            counts = label_counts(rows.observed, self.n_classes)
            # A model may answer late, so only one that beats the majority at no step is doubted.
            if rows.observed.total("correct").max() <= counts.labelled.max():
                checks += class_checks.no_better_than_majority(counts, self.names)
        shards = sets.predictions.shards(TEST)
        if all(class_checks.look_like_probabilities(part["logits"]) for part in shards):
            message = (
                "every output is a probability vector, but they are read as logits, so all "
                "confidences are wrong. Return the logits, or the logarithm of the probabilities."
            )
            checks.append(Check("probabilities-as-logits", message))
        return checks

    def sample_table(self, sets: Sets) -> Table:
        """`predicted` is the answer at the stimulus's last step."""
        return class_samples(sets.test, self.names) | {"while_shown": sets.test["while_shown"]}

    def confusion(self, sets: Sets) -> Confusion:
        return Confusion.of(sets.test["targets"], sets.test["predicted"], self.names)

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        figures = _figures(sets.predictions)
        if sets.test.sample_weights is None:
            return figures
        return [replace(figure, title=f"{figure.title} (unweighted)") for figure in figures]

    def write_files(self, result: Result, folder: Path) -> None:
        if self.export:
            from honesteval.temporal.dynvision.exports import export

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

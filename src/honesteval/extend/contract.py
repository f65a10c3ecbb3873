"""`check_task`: what every task must do, whatever it measures."""

import copy
import dataclasses
import inspect
import math
import tempfile
import typing
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from honesteval.comparison.compare import compare
from honesteval.core.arrays import Array
from honesteval.core.errors import EvaluationWarning, InputError, listed
from honesteval.core.predictions.hashing import content_hash
from honesteval.core.result import Result
from honesteval.core.task import Task, declared_lead
from honesteval.core.weights import Draw
from honesteval.engine.accumulator import Accumulator
from honesteval.engine.loading.given_arrays import as_arrays, count_targets, rows_of
from honesteval.engine.score import score
from honesteval.runs.rescore import rescore
from honesteval.runs.run import Run, load
from honesteval.runs.verify import verify

_KINDS = ("logits", "probs", "predictions")
_FEWEST_SAMPLES = 4
_TOLERANCE = 1e-6


def check_task(task: Task, example: Mapping[str, Any]) -> None:
    """Test that a task keeps the contract, as honesteval's own tests do for its tasks.

    Its values must not depend on batches, merges, the order of the samples or the pipeline; slices
    and sample weights must equal leaving samples out and repeating them; and its run folder must
    open, verify, compare and rescore. Whether the values are *right* is for a test of your own,
    against an independent computation.

    Args:
        task: The task, with the options to test. It must be one that `score` takes.
        example: Arguments of `score`: `targets`, and one of `logits`, `probs` and `predictions`.
            Give a few dozen samples, with mistakes and ties among them.

    Raises:
        AssertionError: With a line for each thing that is wrong.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> example = {"targets": rng.normal(size=30), "predictions": rng.normal(size=30)}
        >>> he.extend.check_task(he.Regression(), example)
    """
    with warnings.catch_warnings(action="ignore", category=EvaluationWarning):
        trial = _Trial(task, example)
        faults = [*trial.declarations()]
        for test in (trial.batches, trial.live_run, trial.subsets, trial.folder, trial.options):
            try:
                faults += test()
            except Exception as error:
                faults.append(f"{test.__doc__} raised {type(error).__name__}: {error}")
    if faults:
        lines = "".join(f"\n- {fault}" for fault in faults)
        raise AssertionError(f"the {task.name} task breaks the contract:{lines}")


class _Trial:
    """Each test gives its faults, and its docstring says what it does, for the message."""

    def __init__(self, task: Task, example: Mapping[str, Any]) -> None:
        keys = set(example) if isinstance(example, Mapping) else set()
        if len(keys) != 2 or "targets" not in keys or not keys & set(_KINDS):
            raise InputError(
                f"the example is {example!r:.60}.\n"
                f"Give a dict with `targets` and one of {listed(_KINDS)}."
            )
        self.task, self.kind = task, (keys - {"targets"}).pop()
        self.arrays = {name: as_arrays(value, name, {}) for name, value in example.items()}
        self.n = count_targets(self.arrays["targets"])
        if self.n < _FEWEST_SAMPLES:
            raise InputError(f"the example has {self.n} samples.\nGive {_FEWEST_SAMPLES} or more.")
        self.result = self.score()
        self.metrics = [m for panel in Run.of(self.result).analysis.panels for m in panel.metrics]

    def rows(self, index: Any) -> dict[str, Any]:
        """A copy of some samples."""
        return copy.deepcopy({name: rows_of(value, index) for name, value in self.arrays.items()})

    def score(self, index: Any = slice(None), task: Task | None = None, **options: Any) -> Result:
        return score(task or self.task, **self.rows(index), **{"intervals": False, **options})

    def stretches(self, size: int) -> Iterator[tuple[Any, Any]]:
        for start in range(0, self.n, size):
            part = self.rows(slice(start, start + size))
            yield part[self.kind], part["targets"]

    def differences(self, found: Any, wanted: Any, when: str, keys: Any = None) -> list[str]:
        found, wanted = (getattr(scores, "metrics", scores) for scores in (found, wanted))
        faults = []
        for key in [metric.key for metric in self.metrics] if keys is None else keys:
            first, second = (own[key].value if key in own else None for own in (found, wanted))
            if not _close(first, second):
                faults.append(f"{key} is {first} {when}, where {second} is right")
        return faults

    def declarations(self) -> Iterator[str]:
        kind = type(self.task)
        if inspect.get_annotations(kind) and "__dataclass_fields__" not in vars(kind):
            yield "its class lacks @dataclass(frozen=True), so its options are not recorded"
        if (lead := declared_lead(self.task)) and lead[0] not in self.result.metrics:
            yield f"its first leading metric, {lead[0]!r}, is none of its metrics"
        if not any(found.value is not None for found in self.result.metrics.values()):
            yield "no metric has a value on the example"
        for metric in self.metrics:
            value, (low, high) = self.result.metrics[metric.key].value, metric.bounds
            if not metric.definition.text.strip():
                yield f"{metric.key} has no definition"
            if value is not None and not low - _TOLERANCE <= value <= high + _TOLERANCE:
                yield f"{metric.key} is {value}, outside its bounds {metric.bounds}"

    def batches(self) -> Iterator[str]:
        """Accumulating it in batches"""
        if self.kind != self.task.output_kind:  # no model would give this example
            return
        for size in (1, 3):
            whole, other = (Accumulator(self.task, intervals=False) for _ in range(2))
            for number, (output, target) in enumerate(self.stretches(size)):
                before = content_hash([output, target])
                (whole if number < 2 else other).update(output, target)
                if content_hash([output, target]) != before:
                    yield "it changes the arrays that it is given"
                    return
            merged = whole.merge(other).compute()
            yield from self.differences(merged, self.result, f"in batches of {size}")

    def live_run(self) -> Iterator[str]:
        """Running it through an Evaluator, which gives it tensors,"""
        from honesteval.engine.evaluator import Evaluator  # imports torch

        if self.kind == self.task.output_kind:
            evaluator = Evaluator(self.task, intervals=False, step=lambda model, batch: batch)
            found = evaluator.run(lambda inputs: inputs, list(self.stretches(self.n)))
            yield from self.differences(found, self.result, "through an Evaluator")

    def subsets(self) -> Iterator[str]:
        """Scoring it in another order, in slices and under weights"""
        generator, samples = np.random.default_rng(0), np.arange(self.n)
        shuffled = self.score(generator.permutation(self.n))
        yield from self.differences(shuffled, self.result, "with the samples in another order")
        sliced = self.score(metadata={"half": samples % 2}).slices["half"]["0"]
        yield from self.differences(sliced, self.score(samples[::2]), "on a slice")
        counts = samples % 3 + 1
        repeated = self.score(np.repeat(samples, counts))
        yield from self.resampled(counts, repeated)
        keys = [metric.key for metric in self.metrics if metric.weighted]
        weighted = self.score(sample_weight=counts / 7)
        when = "under weights that stand for repeats (use draw.weights, or set weighted=False)"
        yield from self.differences(weighted, repeated, when, keys)

    def resampled(self, counts: Array, repeated: Result) -> Iterator[str]:
        """A metric that passes over the draw has the right value, and an interval of no width."""
        panel = Run.of(self.result).analysis.panels[0]
        draw = Draw(panel.rows, np.stack([np.ones(panel.rows.n), counts[panel.rows["ids"]]]))
        for metric in panel.metrics:
            if metric.residuals is not None:  # its bins stay those of the whole set, on purpose
                continue
            found, wanted = metric.reduce(draw)[-1], repeated.metrics[metric.key].value
            if wanted is not None and not _close(found, wanted):
                yield f"{metric.key} is {found} under a resample, where {wanted} is right"

    def folder(self) -> Iterator[str]:
        """Writing, opening and comparing its run folder"""
        with tempfile.TemporaryDirectory() as scratch:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", EvaluationWarning)
                self.score(intervals=True, checks=False, out=Path(scratch, "run"))
            for warning in caught:
                if "could not be" in str(warning.message):
                    yield f"its report is not whole: {warning.message}"
            stored = load(Path(scratch, "run"))
            yield from verify(stored).problems
            yield from self.differences(rescore(stored), self.result, "once rescored")
            for key, found in compare(stored, self.result).metrics.items():
                if not _close(found.value, found.baseline) or found.verdict != "cannot tell":
                    yield f"{key} differs between a run and its own folder"

    def options(self) -> Iterator[str]:
        """Rescoring it with other options"""
        for option, value in _other_options(self.task):
            try:
                wanted = self.score(task=dataclasses.replace(self.task, **{option: value}))
                found = rescore(self.result, **{option: value})
            except InputError:  # the example does not allow that value, or rescore refuses it
                continue
            when = f"when rescored with {option}={value!r} ({option} is not rescorable)"
            yield from self.differences(found, wanted, when, wanted.metrics)[:1]
            if option in self.task.rescorable:
                yield from self.undefined_by(option, wanted)

    def undefined_by(self, option: str, other: Result) -> Iterator[str]:
        """`compare` goes by definitions, and would credit the model with what the option did."""
        for key in self.result.metrics.keys() & other.metrics.keys():
            ours, theirs = self.result.metrics[key], other.metrics[key]
            if ours.definition == theirs.definition and not _close(ours.value, theirs.value):
                yield f"{key} changes with {option}, and its definition does not say so"


def _other_options(task: Task) -> Iterator[tuple[str, Any]]:
    """Another value for each option that is a switch, a number or a choice."""
    hints = typing.get_type_hints(type(task))
    for field in dataclasses.fields(task):
        value, hint = getattr(task, field.name), hints[field.name]
        if typing.get_origin(hint) is Literal:
            yield from ((field.name, other) for other in typing.get_args(hint) if other != value)
        elif isinstance(value, bool):
            yield field.name, not value
        elif isinstance(value, int | float):
            yield field.name, value + 1 if isinstance(value, int) else (value / 2 or 0.5)


def _close(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)

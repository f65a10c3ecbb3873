"""`compute_metrics`: a task's metrics, as the function that the Hugging Face `Trainer` calls."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from honesteval.core.arrays import to_numpy
from honesteval.core.doubts import collecting_doubts
from honesteval.core.errors import InputError, listed, warn
from honesteval.core.predictions.hashing import fingerprint
from honesteval.core.predictions.store import TEST
from honesteval.core.reading import Batch
from honesteval.core.result import Result
from honesteval.core.score import Check, Scores
from honesteval.core.task import TEXT_KINDS, Given, Task
from honesteval.engine.collector import Collector, Unread, reading_for
from honesteval.runs.conclude import conclude
from honesteval.runs.plan import MetricChoice, Plan
from honesteval.tracking.records import legal_keys
from honesteval.training.validation import _PREMATURE

_PADDING = -100  # with which the Trainer brings batches to one length, logits and labels alike


def compute_metrics(
    task: Task, *, metrics: MetricChoice = (), intervals: bool = False
) -> Callable[..., dict[str, float]]:
    """The function that the Hugging Face `Trainer` takes as its `compute_metrics`.

    It gives the values of `score` under keys that MLflow accepts, and leaves out those that are
    undefined. Each check warns once for each evaluation set. For a language model, set
    `batch_eval_metrics=True` in the `TrainingArguments`, so that its logits do not pile up.

    Args:
        task: What the model does, such as `Classification(10)`.
        metrics: As for `score`.
        intervals: Also give the ends of each interval, as `ci_low/KEY` and `ci_high/KEY`.

    Example:
        >>> from types import SimpleNamespace as EvalPrediction
        >>> compute = he.training.compute_metrics(he.Classification(2))
        >>> logits, labels = np.array([[2.0, 0], [0, 1], [3, 1], [0, 2]]), np.array([0, 1, 1, 1])
        >>> compute(EvalPrediction(predictions=logits, label_ids=labels))["cls/Acc"]
        0.75
    """
    plan = Plan.of(task, metrics=metrics, intervals=intervals)
    task.prepare((), plan.named_metrics)
    return _ComputeMetrics(plan)


class _ComputeMetrics:
    """It feeds a `Collector`, since an `Accumulator` sees no inputs and repeats every warning."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._warned: set[tuple[str, str]] = set()  # an evaluation set, and a code or a key
        self._pass = _loader_pass()
        self._reset()

    def _reset(self) -> None:
        self._collector = Collector(self._plan.task, reading_for(self._plan.task))
        self._count = 0

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Under `batch_eval_metrics`, the Trainer sets `compute_result` for the last batch."""
        earlier, self._pass = self._pass, _loader_pass()
        if self._count and earlier != self._pass:
            warn(f"the {self._count:,} samples of an interrupted evaluation were dropped.")
            self._reset()
        goes_on = False
        try:
            with collecting_doubts():
                for output, labels, inputs in _batches(prediction):
                    self._add(output, labels, inputs)
                self._collector.keep_doubts()
            goes_on = not compute_result
            return {} if goes_on else self._conclude()
        finally:
            if not goes_on:  # also after an error, or the next evaluation would count these too
                self._reset()

    def _add(self, output: Any, labels: Any, inputs: Any) -> None:
        task, reading = self._plan.task, self._collector.reading
        if isinstance(labels, tuple):
            raise InputError(
                f"the Trainer gave {len(labels)} kinds of labels, and a task takes one.\n"
                "Name it as label_names in the TrainingArguments."
            )
        ids = self._count + np.arange(len(labels))
        raw = _own_inputs(inputs, labels) if task.target_kind in TEXT_KINDS else None
        batch = Batch(raw, ids, TEST, self._plan.seed, reading)
        output, labels = _without_padding(task, _prediction(output, batch), labels)
        self._collector.add(Unread(batch, {"ids": ids}, self._read, (output, labels)))
        self._count += len(ids)

    def _read(self, output: Any, labels: Any, batch: Batch) -> Mapping[str, Any]:
        task = self._plan.task
        if not _are_decisions(output) or task.target_kind == "tags":
            return task.read(output, labels, batch)
        is_numeric = task.target_kind == "value" and task.output_kind == "predictions"
        if is_numeric or task.target_kind in TEXT_KINDS:
            raise InputError(
                f"the predictions are whole numbers, as from an argmax, and the {task.name} task "
                "needs the model's own outputs.\nLeave out preprocess_logits_for_metrics. To save "
                "memory, set batch_eval_metrics=True."
            )
        targets, values = to_numpy(labels), to_numpy(output)
        return task.adopt(
            Given(batch.ids, targets, "predictions", values, None, batch.seed, batch.reading)
        )

    def _conclude(self) -> dict[str, float]:
        saved = self._collector.finish()
        result = conclude(self._plan, saved, {})
        self._warn_of_news(result, fingerprint(saved.identity(TEST)))
        return _numbers(result.metrics)

    def _warn_of_news(self, result: Result, samples: str) -> None:
        """Checks run every time, since some can only fire once the model has learnt something."""
        checks = [check for check in result.checks if check.code not in _PREMATURE]
        for check in checks:
            if (samples, check.code) not in self._warned:
                warn(f"[{check.code}] {check.message}")
        self._warned |= {(samples, check.code) for check in checks}
        cautioned: dict[str, list[str]] = {}
        for key, score in result.metrics.items():
            if score.caution and (samples, key) not in self._warned:
                cautioned.setdefault(score.caution, []).append(key)
                self._warned.add((samples, key))
        for caution, keys in cautioned.items():
            warn(f"the interval of {listed(keys)} may cover less than it says: {caution}.")


def _loader_pass() -> tuple[int, int] | None:
    """Differs between a pass over a loader that was interrupted, and the next.

    The Trainer never says that a batch is the first. But accelerate keeps a stack of the loaders
    that have begun and not ended.
    """
    if (state := sys.modules.get("accelerate.state")) is None:
        return None
    loaders = state.GradientState().dataloader_references
    return len(loaders), id(loaders[-1])


def _batches(prediction: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Output, labels and inputs. Under `eval_do_concat_batches=False` each is a list of batches."""
    output, labels = prediction.predictions, prediction.label_ids
    inputs = getattr(prediction, "inputs", None)
    if isinstance(labels, list) and labels and not isinstance(labels[0], Mapping):
        yield from zip(output, labels, inputs or [None] * len(labels), strict=True)
    else:
        yield output, labels, inputs


def _own_inputs(inputs: Any, labels: Any) -> Any:
    """Among several processes, a batch's labels are gathered from all, and its inputs are not."""
    if isinstance(inputs, Mapping) and "labels" in inputs:
        return inputs if np.array_equal(to_numpy(inputs["labels"]), to_numpy(labels)) else None
    return inputs


def _prediction(output: Any, batch: Batch) -> Any:
    """Of a tuple, the first part with a row a sample. A mixture of experts puts a loss before."""
    if not isinstance(output, tuple):
        return output
    parts = [part for part in output if getattr(part, "shape", ())[:1] == batch.ids.shape]
    remedy = "Return the prediction alone from preprocess_logits_for_metrics."
    if not parts:
        raise InputError(f"no part of the model's output has a row for each sample.\n{remedy}")
    if any(other.shape == parts[0].shape for other in parts[1:]):
        message = "the model's output has several parts of one shape, and the first was scored."
        batch.reading.doubt(Check("ambiguous-output", f"{message} {remedy}"))
    return parts[0]


def _are_decisions(output: Any) -> bool:
    return hasattr(output, "shape") and to_numpy(output[:0]).dtype.kind in "biu"


def _without_padding(task: Task, output: Any, labels: Any) -> tuple[Any, Any]:
    """The Trainer's padding, as the task marks it."""
    if task.target_kind in ("tags", "tokens"):
        labels = to_numpy(labels)
        return output, np.where(labels == _PADDING, getattr(task, "ignore_index", _PADDING), labels)
    if task.target_kind == "choices" and getattr(output, "ndim", 0) == 2:
        # Or a choice that a question lacks would beat log-likelihoods below -100.
        output = to_numpy(output)
        is_padding = np.logical_and.accumulate(output[:, ::-1] == _PADDING, axis=1)[:, ::-1]
        return np.where(is_padding, -np.inf, output), labels
    return output, labels


def _numbers(scores: Scores) -> dict[str, float]:
    names, numbers = legal_keys(scores, colons=False), {}
    for key, score in scores.items():
        low, high = score.ci or (None, None)
        for prefix, value in (("", score.value), ("ci_low/", low), ("ci_high/", high)):
            if value is not None and math.isfinite(value):
                numbers[prefix + names[key]] = float(value)
    return numbers

"""`score`: a full evaluation of predictions that are already made."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from honesteval._utils.files import PathLike
from honesteval.core.arrays import Fields, key_column, size_in_bytes, take
from honesteval.core.doubts import collecting_doubts
from honesteval.core.errors import InputError
from honesteval.core.predictions.ids import refuse_repeats
from honesteval.core.predictions.store import CALIBRATION, SHARD_BYTES, TEST, Predictions
from honesteval.core.reading import Batch
from honesteval.core.result import Result
from honesteval.core.task import TEXT_KINDS, Given, Task
from honesteval.engine.calibration_arrays import hold_apart, refuse_bad_calibration
from honesteval.engine.collector import Collector, Unread, reading_for
from honesteval.engine.loading.given_arrays import (
    as_arrays,
    as_sequences,
    doubt_column_order,
    rows_of,
)
from honesteval.engine.loading.sample_columns import refuse_other_length, sample_columns
from honesteval.runs import folder
from honesteval.runs.conclude import conclude
from honesteval.runs.plan import CheckChoice, LeadChoice, MetricChoice, Plan
from honesteval.runs.provenance import new_record

# A row a sample; a list where they differ in size; a dict of these for a distribution's parameters.
Arrays = ArrayLike | Sequence[Any] | Mapping[str, Any]
IN_CALIBRATION = "in the calibration set, "


def score(
    task: Task,
    *,
    targets: Arrays,
    logits: Arrays | None = None,
    probs: Arrays | None = None,
    predictions: Arrays | None = None,
    confidence: Arrays | None = None,
    ids: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    metadata: Mapping[str, ArrayLike] | None = None,
    sample_weight: ArrayLike | None = None,
    calibration: Mapping[str, Arrays] | None = None,
    metrics: MetricChoice = (),
    intervals: bool = True,
    checks: CheckChoice = True,
    strict: CheckChoice = False,
    seed: int = 0,
    lead: LeadChoice = None,
    split: str | None = None,
    out: PathLike | None = None,
    tracking: folder.TrackingChoice = None,
    provenance: Mapping[str, Any] | None = None,
) -> Result:
    """A full evaluation of predictions that are already made: arrays or tensors, a row a sample.

    Args:
        task: What was predicted, such as `Classification(10)`.
        targets: The true labels or values.
        logits: Scores before the softmax. Give one of this, `probs` and `predictions`.
        probs: Probabilities of the classes; for two classes, that of class 1 will do.
        predictions: Predicted labels or values.
        confidence: The probability of each predicted label.
        ids: A number or a name for each sample, by which `compare` pairs two runs. By default,
            their positions.
        groups: A patient or a document for each sample. Intervals then resample whole groups.
        metadata: Columns, each of whose values is scored as a slice.
        sample_weight: A weight for each sample, as in scikit-learn.
        calibration: The set that a post-processing is fitted on: a dict of its `targets` and its
            `probs` or `logits`, and perhaps its `ids`, `groups` and `sample_weight`.
        metrics, intervals, checks, strict, seed, lead, tracking: As for `Evaluator`.
        split: The name to record for these samples, such as "test".
        out: The run folder. Without one, nothing is written.
        provenance: Adds to what is recorded, such as `{"model": {"name": "baseline"}}`.

    Example:
        >>> task, labels, probs = he.Classification(2), [0, 1, 1], [0.2, 0.9, 0.4]
        >>> round(he.score(task, targets=labels, probs=probs).metrics["cls/Acc"].value, 2)
        0.67
        >>> weighted = he.score(task, targets=labels, probs=probs, sample_weight=[1, 1, 2])
        >>> round(weighted.metrics["cls/Acc"].value, 2)
        0.5
    """
    plan = Plan.of(
        task,
        metrics=metrics,
        intervals=intervals,
        checks=checks,
        strict=strict,
        seed=seed,
        lead=lead,
    )
    if out is not None:
        folder.refuse_taken(out)
    saved = collect_arrays(
        plan,
        targets=targets,
        logits=logits,
        probs=probs,
        predictions=predictions,
        confidence=confidence,
        ids=ids,
        groups=groups,
        metadata=metadata,
        sample_weight=sample_weight,
        calibration=calibration,
    )
    result = conclude(plan, saved, new_record(split, provenance))
    folder.publish_result(result, out, tracking)
    return folder.announce(result)


@collecting_doubts()
def collect_arrays(plan: Plan, *, calibration: Any = None, **test: Any) -> Predictions:
    """`test`, and the dict `calibration`, hold the arrays as `score` takes them."""
    collector = Collector(plan.task, reading_for(plan.task))
    if calibration is not None:
        refuse_bad_calibration(plan.task, calibration)
    doubt_column_order(plan.task.describe().get("classes"), test, calibration or {})
    _collect(plan, collector, TEST, **test)
    if calibration is not None:
        try:
            _collect(plan, collector, CALIBRATION, **calibration)
        except InputError as error:
            raise InputError(f"{IN_CALIBRATION}{error}") from error.__cause__
        collector.saved.flush()
        hold_apart(collector.saved)
    return collector.finish()


def _collect(
    plan: Plan,
    collector: Collector,
    name: str,
    *,
    targets: Any,
    confidence: Any = None,
    ids: Any = None,
    groups: Any = None,
    metadata: Any = None,
    sample_weight: Any = None,
    **offered: Any,
) -> None:
    """`offered` holds one of `logits`, `probs` and `predictions`."""
    kinds = [kind for kind, values in offered.items() if values is not None]
    if len(kinds) != 1:
        raise InputError(
            f"score got {' and '.join(kinds) or 'no predictions'}.\n"
            "Give exactly one of logits, probs and predictions."
        )
    kind = kinds[0]
    if confidence is not None and kind != "predictions":
        raise InputError("confidence goes with predicted labels.\nLeave it out.")
    columns = sample_columns(groups, metadata, sample_weight)
    arrays: Fields = {}
    given = {"targets": targets, kind: offered[kind], "confidence": confidence}
    convert = as_sequences if plan.task.target_kind in TEXT_KINDS else as_arrays
    nested = [convert(value, key, arrays) for key, value in given.items()]
    n = len(next(iter(arrays.values())))
    if n == 0:
        raise InputError("there are no samples.\nGive at least one target and its prediction.")
    columns = {"ids": np.arange(n) if ids is None else key_column(ids, "ids"), **columns}
    refuse_other_length({**arrays, **columns}, n)
    refuse_repeats(columns["ids"])

    def adopt(targets: Any, values: Any, confidence: Any, batch: Batch) -> Mapping[str, Any]:
        stretch = Given(batch.ids, targets, kind, values, confidence, batch.seed, batch.reading)
        return plan.task.adopt(stretch)

    rows_in_shard = math.ceil(SHARD_BYTES * n / max(size_in_bytes(arrays), 1))
    for start in range(0, n, rows_in_shard):
        rows = slice(start, start + rows_in_shard)
        own = take(columns, rows)
        batch = Batch(None, own["ids"], name, plan.seed, collector.reading)
        collector.add(Unread(batch, own, adopt, tuple(rows_of(part, rows) for part in nested)))
    collector.add_waiting()

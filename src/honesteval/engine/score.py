"""`score`: a full evaluation of predictions that are already made."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, key_column, ragged, size_in_bytes, take, to_numpy
from honesteval.core.environment import environment
from honesteval.core.errors import InputError
from honesteval.core.files import PathLike
from honesteval.core.options import to_spec
from honesteval.core.plan import Plan
from honesteval.core.result import Result
from honesteval.core.secrets import masked
from honesteval.core.store import SHARD_BYTES, TEST, Predictions
from honesteval.core.task import Given, Task
from honesteval.engine import folder
from honesteval.engine.columns import refuse_other_length, sample_columns
from honesteval.engine.scoring import base_provenance, conclude, merged, users_provenance


def score(
    task: Task,
    *,
    targets: Any,
    logits: Any = None,
    probs: Any = None,
    predictions: Any = None,
    confidence: Any = None,
    ids: Any = None,
    groups: Any = None,
    metadata: Any = None,
    metrics: Any = (),
    intervals: bool = True,
    checks: Any = True,
    strict: Any = False,
    seed: int = 0,
    split: str | None = None,
    out: PathLike | None = None,
    tracking: Any = None,
    provenance: Mapping[str, Any] | None = None,
) -> Result:
    """Score arrays or tensors, a row a sample: one of `logits`, `probs` and `predictions`.

    `provenance` adds to what is recorded, such as `{"model": {"name": "baseline"}}`.
    """
    plan = Plan.of(task, metrics, intervals, checks, strict, seed)
    offered = {"logits": logits, "probs": probs, "predictions": predictions}
    kinds = [kind for kind, values in offered.items() if values is not None]
    if len(kinds) != 1:
        raise InputError(
            f"score got {' and '.join(kinds) or 'no predictions'}.\n"
            "Give exactly one of logits, probs and predictions."
        )
    if confidence is not None and predictions is None:
        raise InputError("confidence goes with predicted labels.\nLeave it out.")
    if out is not None:
        folder.refuse_taken(out)
    given = {"targets": targets, kinds[0]: offered[kinds[0]], "confidence": confidence}
    saved = _adopt(plan, kinds[0], given, ids, sample_columns(groups, metadata))
    record = merged(base_provenance(split), environment(), users_provenance(provenance))
    result = conclude(plan, saved, masked(record))
    with folder.claimed(out) as claimed, folder.publishing(tracking, record["id"]) as publish:
        publish(result, claimed)
    return folder.announce(result)


def _adopt(plan: Plan, kind: str, given: dict[str, Any], ids: Any, columns: Any) -> Predictions:
    arrays: dict[str, Array] = {}
    nested = {name: _by_unit(value, name, arrays) for name, value in given.items()}
    n = len(next(iter(arrays.values())))
    if n == 0:
        raise InputError("there are no samples.\nGive at least one target and its prediction.")
    ids = np.arange(n) if ids is None else key_column(ids, "ids")
    refuse_other_length({**arrays, **columns, "ids": ids}, n)
    if not (ids[1:] > ids[:-1]).all():
        distinct, counts = np.unique(ids, return_counts=True)
        if counts.max() > 1:
            raise InputError(
                f"the id {distinct[counts.argmax()]} occurs {counts.max():,} times.\n"
                "Give each sample an id of its own; pass a patient or a document as groups."
            )
    saved = Predictions()
    saved.facts["task"] = to_spec(plan.task)
    step = -(-SHARD_BYTES * n // max(size_in_bytes(arrays), 1))
    for start in range(0, n, step):
        rows = slice(start, start + step)
        part = {name: _rows(value, rows) for name, value in nested.items()}
        values = part["targets"], kind, part[kind], part["confidence"]
        fields = plan.task.adopt(Given(ids[rows], *values, plan.seed))
        saved.add(TEST, {"ids": ids[rows], **take(columns, rows), **fields})
    saved.close()
    return saved


def _by_unit(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """An array with a row a unit, or a dict of them; each is also entered in `arrays`."""
    if value is None and name != "targets":
        return None
    if isinstance(value, Mapping):
        return {key: _by_unit(item, f"{name}[{key!r}]", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple) and value and np.ndim(value[0]):
        items = [to_numpy(item) for item in value]
        value = items if len({item.shape for item in items}) == 1 else ragged(items)
    array = arrays[name] = to_numpy(value)
    if array.ndim == 0:
        raise InputError(f"{name} is a single value.\nGive one for each sample.")
    if array.dtype == object and len(array) and not hasattr(array[0], "shape"):
        array = arrays[name] = to_numpy(array.tolist())  # as pandas holds text and mixed columns
    return array


def _rows(value: Any, rows: slice) -> Any:
    if isinstance(value, dict):
        return {key: _rows(item, rows) for key, item in value.items()}
    return None if value is None else value[rows]

"""Which of a method's runs count as repeats of its training."""

from collections.abc import Mapping

import numpy as np

from honesteval._utils.nested import recorded
from honesteval.comparison.sample_sets import Named, split_by
from honesteval.core.arrays import Array, holds_texts
from honesteval.core.errors import listed
from honesteval.core.predictions.store import TEST
from honesteval.core.result import Result
from honesteval.runs.run import Run
from honesteval.runs.settings import varied_keys

# No training seed changes these, so runs that differ in them are no repeats.
_OF_THE_METHOD = ("model.class", "model.layers", "evaluation.task", "hardware.precision")


def kinds_of(runs: Mapping[str, Result]) -> list[Named]:
    """The runs that could be repeats of one another."""

    def kind(name: str) -> str:
        return repr([recorded(runs[name].provenance, key) for key in _OF_THE_METHOD])

    return list(split_by(runs, kind).values())


def fold_keys_of(runs: Mapping[str, Result]) -> list[str]:
    return [key for key in varied_keys(runs.values()) if key.rpartition(".")[2] == "fold"]


def distinct_runs(runs: Mapping[str, Result]) -> tuple[dict[str, Result], list[str]]:
    """The first run of each network, and notices of the others, which would shrink the spread."""
    kept: dict[str, Result] = {}
    twins: dict[str, list[str]] = {}
    for name, run in runs.items():
        first = next((own for own in kept if _is_same_network(kept[own], run)), None)
        if first is None:
            kept[name] = run
        else:
            twins.setdefault(first, []).append(name)
    notices = [
        f"Not counted: {listed(others)}. They have the identical "
        f"{'weights' if _weights(kept[first]) else 'predictions'} as {first}, and so are no "
        "repeats of its training. `seed` does not retrain a model: give each run its checkpoint."
        for first, others in twins.items()
    ]
    if len(kinds := kinds_of(kept)) > 1:
        notices.append(
            f"{listed(next(iter(kind)) for kind in kinds)} differ in their network, precision or "
            "task options, and yet are averaged as repeats of one method."
        )
    if keys := fold_keys_of(kept):
        notices.append(
            f"{listed(kept, 3)} differ in {keys[0]}. Folds share training data, so a verdict that "
            "takes them for repeats is too sure. honesteval table shows them without a test."
        )
    return kept, notices


def _weights(run: Result) -> str | None:
    return recorded(run.provenance, "model.weights_sha256")


def _is_same_network(a: Result, b: Result) -> bool:
    if _weights(a) and _weights(b):
        return _weights(a) == _weights(b)
    shared = [key for key in a.lead if key in b.metrics]
    if any(a.metrics[key].value != b.metrics[key].value for key in shared):
        return False  # which spares reading the predictions
    first, second = (Run.of(run).predictions.table(TEST) for run in (a, b))
    return first.keys() == second.keys() and all(_are_equal(first[k], second[k]) for k in first)


def _are_equal(first: Array, second: Array) -> bool:
    if first.dtype == second.dtype == object and not holds_texts(first):  # an array for each sample
        return len(first) == len(second) and all(map(_are_equal, first, second))
    return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")

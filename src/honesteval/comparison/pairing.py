"""Whether two runs saw the same samples, and what else differs between them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from honesteval._utils.nested import flatten, recorded
from honesteval.comparison.thresholds import threshold_notices
from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed, sample_name
from honesteval.core.folds import fold_column
from honesteval.core.predictions.store import TEST
from honesteval.core.result import Result
from honesteval.core.score import without_threshold
from honesteval.core.weights import BLOCK, Rows
from honesteval.runs.run import Run

Samples = Mapping[str, Array]
# These differ between any two runs.
_INCIDENTAL = ("id", "time", "command", "name", "overrides", "files", "lead", "sweep")


def names_of(runs: Sequence[Result]) -> list[str]:
    """A name for each run, each of its own: the first kind of name that tells them all apart."""
    kinds = [
        [run.provenance.get("name") for run in runs],
        [recorded(run.provenance, "model.name") for run in runs],
        [run.path and run.path.name for run in runs],
        [run.path and f"{run.path.parent.name}/{run.path.name}" for run in runs],
    ]
    for names in kinds:
        if all(names) and len(set(map(str, names))) == len(runs):
            return [str(name) for name in names]
    known = [next(filter(None, names), "run") for names in zip(*kinds, strict=True)]
    counts = Counter(map(str, known))
    return [
        f"{name} {i + 1}" if counts[str(name)] > 1 else str(name) for i, name in enumerate(known)
    ]


def refusal(a: Result, b: Result) -> str | None:
    """Why the two runs cannot be paired, and the remedy; None if they can."""
    if a.task != b.task:
        return f"one is {a.task} and the other {b.task}.\nCompare runs of one task."
    ours, theirs = (recorded(run.provenance, "data.classes") or [] for run in (a, b))
    moved = [name for name, other in zip(ours, theirs, strict=False) if name != other]
    first, second = _test_samples(a), _test_samples(b)
    cause = other_samples(first, second)
    shifted = cause and "labels" in cause and set(moved) & set(theirs)
    if moved and (shifted or sorted(ours) == sorted(theirs)):
        return (
            f"they number the same classes differently ({listed(moved)}).\n"
            "Evaluate both with one list of the classes; for files, that is --classes."
        )
    # Two splits that are sorted by class can agree in every position and label.
    if not cause and _changed_inputs(first, second) and (splits := _two_splits(a, b)):
        cause = f"their inputs differ, and their splits are {splits}"
    if cause:
        return (
            f"they were measured on different samples: {cause}.\n"
            "Evaluate both on the same samples, with the same ids or in the same order."
        )
    if "groups" in first and "groups" in second and not _same_partition(first, second):
        return "they divide the samples into different groups.\nGive both the same groups."
    if not _same_weights(first, second):
        return "they weigh the samples differently.\nGive both the same sample_weight, or neither."
    return None


def representatives(runs: Mapping[str, Result]) -> dict[str, Result]:
    """One of each kind. A run without groups or inputs pairs with two that do not pair."""
    kinds: dict[tuple[Any, Any], str] = {}
    for name, run in runs.items():
        data = run.provenance["data"]
        kinds.setdefault((data["fingerprint"], data.get("n_groups")), name)
    return {name: runs[name] for name in kinds.values()}


def first_refusal(runs: Mapping[str, Result]) -> str | None:
    for other, first in representatives(runs).items():
        for name, run in runs.items():
            if cause := refusal(first, run):
                return f"{other} and {name} cannot be compared: {cause}"
    return None


def inputs_differ(a: Result, b: Result) -> bool:
    return _changed_inputs(_test_samples(a), _test_samples(b)) > 0


def incomparable(a: Result, b: Result, key: str) -> str | None:
    """Why two runs' values of one metric may not be set side by side."""
    if key not in a.metrics or key not in b.metrics:
        return "only one of the runs has it"
    first, second = a.metrics[key], b.metrics[key]
    ours, theirs = (asdict(without_threshold(own.definition)) for own in (first, second))
    if part := next((part for part in ours if ours[part] != theirs[part]), None):
        return f"its definitions differ in their {part}: {ours[part]!r} and {theirs[part]!r}"
    sizes = [len(recorded(run.provenance, "data.classes") or ()) for run in (a, b)]
    is_over_others = first.definition.averaging == "macro" and sizes[0] != sizes[1]
    # A mean over objects' classes is over those that are labelled, however many have names.
    if is_over_others and Run.of(a).plan.task.target_kind != "objects":
        return f"it is a mean over {sizes[0]:,} classes in one run and {sizes[1]:,} in the other"
    if first.value is None or second.value is None:
        return f"it has no value in a run ({first.reason or second.reason})"
    return None


def other_samples(a: Samples, b: Samples) -> str | None:
    """What shows that two tables in id order are not of the same samples."""
    ids = a["ids"]
    if len(ids) != len(b["ids"]):
        return f"one has {len(ids):,} and the other {len(b['ids']):,}"
    if not np.array_equal(ids, b["ids"]):
        alone = set(ids.tolist()) - set(b["ids"].tolist())
        return f"only one has {sample_name(min(alone))}" if alone else "their ids differ"
    for column, what in (("label_hashes", "labels"), ("strata", "sets")):
        if column in a and column in b and (differ := a[column] != b[column]).any():
            first = sample_name(ids[differ.argmax()])
            return f"{differ.sum():,} of {len(ids):,} differ in their {what}, first {first}"
    if _changed_inputs(a, b) and (np.sort(a["input_hashes"]) == np.sort(b["input_hashes"])).all():
        return "the same inputs stand in another order"
    return None


def other_set(a: Result, b: Result, first: Rows, second: Rows) -> str | None:
    """As `other_samples`, for any panel of two runs whose test sets pair."""
    tests = _test_samples(a), _test_samples(b)
    # Where the test inputs are the same, no preprocessing explains a change in another set.
    if _changed_inputs(first, second) and not _changed_inputs(*tests):
        return "their inputs differ"
    if (BLOCK in first) != (BLOCK in second):
        return "one run has groups, and the other resamples blocks; give both the same groups"
    return other_samples(first, second)


def other_severity(a: Result, b: Result, key: str) -> str | None:
    first, second = (Run.of(run).predictions.facts.get("severity", {}) for run in (a, b))
    for name in first.keys() & second.keys():
        if key.startswith(f"{name}/") and first[name] != second[name]:
            return f"their severities are {first[name]} and {second[name]}"
    return None


def notices(a: Result, b: Result) -> list[str]:
    """What the pairing has to take on trust."""
    first, second = _test_samples(a), _test_samples(b)
    n, found = len(first["ids"]), []
    by_position = np.array_equal(first["ids"], np.arange(n))
    matched = f"Only {'position' if by_position else 'id'} and label match"
    if changed := _changed_inputs(first, second):
        found.append(
            f"{matched}: {changed:,} of {n:,} inputs differ, as they do under other "
            "preprocessing. Make sure that they are the same samples."
        )
        further = [*Run.of(a).predictions.named("ood"), *Run.of(a).predictions.named("shift")]
        if further := [name for name in further if name in Run.of(b).predictions.sets]:
            found.append(f"So nothing shows that these sets are the same: {listed(further)}.")
    elif by_position and not ("input_hashes" in first and "input_hashes" in second):
        found.append(
            f"{matched}: the inputs were not recorded. Make sure that they are the same samples "
            "in the same order, or give them ids."
        )
    if misnamed := one_set_as_two_splits(a, b):
        found.append(misnamed)
    if not ({"label_hashes", "input_hashes"} & first.keys() & second.keys()):
        found.append("The task saved no `targets`, so nothing shows that the labels are the same.")
    found += Run.of(a).plan.task.pairing_notices(_test_rows(a), _test_rows(b))
    found += threshold_notices(a, b)
    if fold_column(a.provenance) or fold_column(b.provenance):
        found.append(
            "The predictions are cross-validated. The test is of the pooled samples, and does not "
            "cover how the folds' models would vary with other training data."
        )
    if ("groups" in first) != ("groups" in second):
        found.append("Only one of the runs was given groups; they are used for both.")
    if recorded(a.provenance, "data.classes") != recorded(b.provenance, "data.classes"):
        found.append("The runs name their classes differently; labels were matched by number.")
    return found


def flips(a: Result, b: Result) -> dict[str, int]:
    return Run.of(a).plan.task.flips(_test_rows(a), _test_rows(b))


def one_set_as_two_splits(a: Result, b: Result) -> str | None:
    """A notice if the runs name different splits, though the model saw the same inputs."""
    splits = _two_splits(a, b)
    if splits is None:
        return None
    first, second = (_test_samples(run).get("input_hashes") for run in (a, b))
    if first is None or second is None or not np.array_equal(first, second):
        return None
    return (
        f"The splits {splits} hold the same inputs. For your own data, a split is only a label: "
        "choose the samples with data.path or the arguments of data.dataset."
    )


def provenance_differences(a: Result, b: Result) -> dict[str, tuple[Any, Any]]:
    first, second = flatten(a.provenance), flatten(b.provenance)
    values = {key: (first.get(key), second.get(key)) for key in {**first, **second}}
    return {
        key: pair
        for key, pair in values.items()
        if pair[0] != pair[1]
        and key.partition(".")[0] not in _INCIDENTAL
        # A library is recorded only if it happened to be imported.
        and not (key.startswith("versions.") and None in pair)
    }


def _test_samples(result: Result) -> Samples:
    return Run.of(result).predictions.identity(TEST)


def _test_rows(result: Result) -> Rows:
    return Run.of(result).analysis.panels[0].rows


def _two_splits(a: Result, b: Result) -> str | None:
    """Words such as "val and test", if both runs name a split and the names differ."""
    first, second = (recorded(run.provenance, "data.split") for run in (a, b))
    if first == second or "unspecified" in (first, second):
        return None
    return f"{first} and {second}"


def _same_weights(a: Samples, b: Samples) -> bool:
    """Up to their scale, and to the rounding of a file or of single precision."""
    first, second = Rows(a).sample_weights, Rows(b).sample_weights
    if first is None or second is None:
        return first is second
    return bool(np.allclose(first, second, rtol=1e-6, atol=0))


def _changed_inputs(a: Samples, b: Samples) -> int:
    if "input_hashes" not in a or "input_hashes" not in b or len(a["ids"]) != len(b["ids"]):
        return 0
    return int((a["input_hashes"] != b["input_hashes"]).sum())


def _same_partition(a: Samples, b: Samples) -> bool:
    def first_member(groups: Array) -> Array:
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        return first[group]

    return np.array_equal(first_member(a["groups"]), first_member(b["groups"]))


def refuse_non_results(runs: Sequence[object]) -> None:
    for run in runs:
        if not isinstance(run, Result):
            raise InputError(
                f"{run!r:.80} is not a result.\n"
                "Pass what Evaluator.run or score returned, or open a folder with load."
            )

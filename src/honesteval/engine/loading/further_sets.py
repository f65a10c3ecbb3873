"""The loaders of one evaluation, under the names that their predictions are saved by."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from honesteval.core.arrays import Fields
from honesteval.core.batches import count_samples
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, unknown
from honesteval.core.options import conform
from honesteval.core.predictions.hashing import content_hash
from honesteval.core.predictions.store import TEST, Predictions, is_copy
from honesteval.core.task import Task
from honesteval.engine.loading.input_hashes import input_of
from honesteval.engine.loading.loader_pass import LoaderPass

ROLES = ("pretrain", "train", "calibration", "ood", "shift")  # of the sets beside the test set


def named_loaders(task: Task, test: Any, further: Mapping[str, Any]) -> dict[str, Any]:
    """In the order that they are run: what is fitted on comes first."""
    loaders: dict[str, Any] = {}
    for role in ("pretrain", "train", "calibration", TEST, "ood", "shift"):
        given = test if role == TEST else further.get(role)
        if given is None and role != TEST:
            continue
        if role not in (TEST, "pretrain", "train", *task.roles):
            raise InputError(f"the {task.name} task has no use for a {role} set.\nLeave it out.")
        if isinstance(given, Mapping) and role in ("ood", "shift"):
            loaders |= {f"{role}/{name}": loader for name, loader in given.items()}
        else:
            loaders[role] = given
    if loaders.get("calibration", loaders) is test:
        raise InputError(
            "the calibration loader is the test loader, so what is fitted would be scored on its "
            "own data.\nGive a calibration set that shares no samples with the test set."
        )
    return loaders


def severities(severity: Any, loaders: Mapping[str, Any]) -> dict[str, float]:
    """One severity for every shifted set, or a dict of them by the sets' names."""
    shifted = [name for name in loaders if name.partition("/")[0] == "shift"]
    if severity is None:
        return {}
    if not shifted:
        raise InputError("severity describes a shifted set, and none is given.\nPass one as shift.")
    if not isinstance(severity, Mapping):
        return dict.fromkeys(shifted, conform(severity, int | float, "severity"))
    for name in severity:
        if f"shift/{name}" not in shifted:
            raise unknown("shifted set", name, [key.removeprefix("shift/") for key in shifted])
    return {f"shift/{n}": conform(level, int | float, "severity") for n, level in severity.items()}


def groups_by_set(groups: Any, loaders: Mapping[str, Any]) -> dict[str, Any]:
    """`groups` are the test set's, or a dict of them by the sets' names."""
    if not isinstance(groups, Mapping):
        return {} if groups is None else {TEST: groups}
    scored = [name for name in loaders if name.partition("/")[0] in (TEST, "ood", "shift")]
    for name in groups:
        if name not in scored:
            raise unknown("set in groups", name, scored)
    return {name: own for name, own in groups.items() if own is not None}


def differs_by_collation(own: LoaderPass, test: LoaderPass) -> bool:
    """Whether the same items came out as other inputs, which their hashes cannot show."""
    if not own.seen or not test.seen or not own.batched or not test.batched:
        return False
    same_items = np.array_equal(np.asarray(own.seen[0][2]), np.asarray(test.seen[0][2]))
    if not same_items or own.loader.collate_fn is test.loader.collate_fn:
        return False
    return content_hash(input_of(own.first)) != content_hash(input_of(test.first))


def inherited_groups(name: str, loader_pass: LoaderPass, test_columns: Fields) -> Fields:
    """A shifted set without groups, and as long as the test set, may be its copy."""
    if "groups" not in test_columns or not name.startswith("shift"):
        return {}
    in_a_list = isinstance(loader_pass.loader, Sequence)
    size = sum(map(count_samples, loader_pass.loader)) if in_a_list else loader_pass.size
    groups = test_columns["groups"]
    return {"groups": groups} if size == len(groups) else {}


def doubt_inherited_groups(name: str, saved: Predictions) -> None:
    """After its pass: only a set with the test set's ids and labels is known to be its copy."""
    test, own = saved.identity(TEST), saved.identity(name)
    if "groups" in own and is_copy(own, test):
        return
    if "groups" in own:
        cause = (
            f"the {name} set was given the test set's groups since it is as long, but its ids or "
            "labels differ, so its intervals may be wrong"
        )
    else:
        cause = (
            f"the test set has groups and the {name} set has none, so its intervals take every "
            "sample as independent, and may be far too narrow"
        )
    doubt(
        "ungrouped-samples",
        f'{cause}. Give its own: groups={{"test": ..., "{name}": ...}}, or under Hydra '
        f"data.{name.replace('/', '.')}.groups.",
    )

"""The loaders of one evaluation, under the names that their predictions are saved by."""

from collections.abc import Mapping
from typing import Any

from honesteval.core.errors import InputError, unknown
from honesteval.core.options import conform
from honesteval.core.store import TEST
from honesteval.core.task import Task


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

"""Finding a task by its name, and building it again from what a run recorded.

A run folder may be a stranger's, so nothing that it names is ever imported. A name only chooses
among the tasks that are built in, installed, or already defined in this process.
"""

import dataclasses
import importlib
from collections.abc import Mapping
from importlib.metadata import EntryPoint
from typing import Any

from honesteval.core import task_names
from honesteval.core.errors import InputError, MissingCode, listed, unknown, warn
from honesteval.core.options import build, with_user_code
from honesteval.core.task import Task
from honesteval.core.task_names import DEFINED, class_path, package_of

# A subclass may override these and still be scored as its base is.
_BEFORE_SAVING = {"predict", "read", "adopt", "measure_on_device", "complete_options", "read_file"}
_SCORES_NOTHING = {"lead", "headline", "families", "metric_words", "_abc_impl", *_BEFORE_SAVING}


def task_class(name: str) -> type[Task]:
    kind = _named(name)
    if kind is None:
        known = {**task_names.built_in_tasks(), **task_names.installed_tasks()}
        raise unknown("task", name, known)
    return kind


def _named(name: str) -> type[Task] | None:
    entries = task_names.installed_tasks().get(name, [])
    module = task_names.built_in_tasks().get(name)
    if module is not None:
        for entry in entries:
            warn(
                f"the package {package_of(entry)} installs a task called {name!r}, as honesteval's "
                "own is. Ours is used: give the other a name of its own."
            )
        importlib.import_module(module)
        return next(kind for kind in _defined(name) if task_names.is_built_in(kind))
    if len({entry.value for entry in entries}) > 1:
        raise InputError(
            f"the packages {listed(sorted(map(package_of, entries)))} each install a task called "
            f"{name!r}.\nUninstall all but one, or rename their tasks."
        )
    if entries:
        return _loaded(entries[0])
    return next((kind for kind in _defined(name) if "name" in vars(kind)), None)


def _defined(name: str) -> list[type[Task]]:
    """The classes of this process that have or inherit the name, the latest first."""
    kinds = [kind for kind in DEFINED.values() if issubclass(kind, Task)]
    return [kind for kind in reversed(kinds) if getattr(kind, "name", None) == name]


def _loaded(entry: EntryPoint) -> type[Task]:
    source = f"the task {entry.name!r} of the package {package_of(entry)} ({entry.value})"
    try:
        kind = entry.load()
    except Exception as error:
        raise MissingCode(
            f"{source} cannot be imported ({type(error).__name__}: {error}).\n"
            "Install that package again, with what it depends on."
        ) from error
    is_task = isinstance(kind, type) and issubclass(kind, Task)
    if not is_task or getattr(kind, "name", None) != entry.name:
        raise InputError(
            f"{source} is not a subclass of honesteval.extend.Task with name = {entry.name!r}.\n"
            "Correct the entry point, or the class."
        )
    return kind


def describe_class(kind: type[Task]) -> dict[str, Any] | None:
    """What tells a later process whether the task's name is enough to score the run again."""
    if task_names.is_built_in(kind):
        return None
    base = next(parent for parent in kind.__mro__ if "name" in vars(parent))
    between = [parent for parent in kind.__mro__ if parent not in base.__mro__]
    overridden = {name for parent in between for name in vars(parent) if hasattr(base, name)}
    overridden -= _SCORES_NOTHING | _options(kind)
    own_code = any(not name.startswith("__") for name in overridden)
    return {
        "class": class_path(kind),
        "needed": own_code or task_names.other_owner(base) is not None,
        "own_options": sorted(_options(kind) - _options(base)),
    }


def stored_class(evaluation: Mapping[str, Any]) -> type[Task]:
    """The class that made a run, or one that scores it in the same way."""
    name, record = evaluation["task"]["name"], evaluation.get("task_class") or {}
    for kind in _defined(name):
        if class_path(kind) == record.get("class"):
            return kind
    options = set(evaluation["task"]) - {"name", *record.get("own_options", ())}
    owner = None if record.get("needed") else _named(name)
    # Runs of the first release do not say that a subclass made them, but its options show it.
    for kind in [] if owner is None else [owner, *_defined(name)]:
        if options <= _options(kind):
            return kind
    if owner is not None:
        cause = (
            f"the run has options that this {name} task lacks ({listed(options - _options(owner))})"
        )
        raise MissingCode(
            f"{cause}.\nUpgrade the task's package, or import the class that made it."
        )
    if record.get("needed"):
        raise MissingCode(
            f"the run was made by the class {record['class']}, which is not imported here.\n"
            "Import it, and do this from Python."
        )
    raise MissingCode(
        f"the task {name!r} is not installed.\nInstall its package, or in Python import its class."
    )


def rebuild_task(
    kind: type[Task], evaluation: Mapping[str, Any], changes: Mapping[str, Any] | None = None
) -> Task:
    stored = with_user_code(evaluation["task"])
    options = {key: value for key, value in stored.items() if key in _options(kind)}
    return build(kind, {**options, **with_user_code(changes or {})}, f"the {kind.name} task")


def _options(kind: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(kind) if field.init}

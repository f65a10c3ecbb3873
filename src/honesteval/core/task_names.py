"""Who has which task name: honesteval, an installed package, or a class of this process."""

import functools
import pkgutil
from importlib import metadata
from pathlib import Path

from honesteval.core.errors import warn

ENTRY_POINTS = "honesteval.tasks"
# Every subclass of Task so far, under its `class_path`, the latest last.
DEFINED: dict[str, type] = {}


@functools.cache
def built_in_tasks() -> dict[str, str]:
    """The module of each: `task`, in a package of the task's name."""
    packages = pkgutil.iter_modules([str(Path(__file__).parents[1] / "tasks")])
    names = [found.name for found in packages if found.ispkg and not found.name.startswith("_")]
    modules = {name: f"honesteval.tasks.{name}.task" for name in names}
    return {**modules, "temporal": "honesteval.temporal.task"}


def installed_tasks() -> dict[str, list[metadata.EntryPoint]]:
    """The entry points under each name. None of them is imported."""
    found: dict[str, list[metadata.EntryPoint]] = {}
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        found.setdefault(entry.name, []).append(entry)
    return found


def package_of(entry: metadata.EntryPoint) -> str:
    return entry.module if entry.dist is None else entry.dist.name


def class_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def is_built_in(kind: type) -> bool:
    return built_in_tasks().get(vars(kind).get("name", "")) == kind.__module__


def other_owner(kind: type) -> str | None:
    """Who has the name that this class gives itself, if that is honesteval or another package."""
    name = vars(kind).get("name")
    if name is None or is_built_in(kind):
        return None
    if name in built_in_tasks():
        return "honesteval"
    entries = installed_tasks().get(name, [])
    own_package = kind.__module__.partition(".")[0]
    if not entries or any(entry.module.partition(".")[0] == own_package for entry in entries):
        return None
    return f"the package {package_of(entries[0])}"


def register(kind: type) -> None:
    """A class that is defined again, as in a notebook, takes the place of its earlier self."""
    path, name = class_path(kind), vars(kind).get("name")
    DEFINED.pop(path, None)
    if name is not None and not is_built_in(kind):
        namesakes = [other for other, known in DEFINED.items() if vars(known).get("name") == name]
        if owner := other_owner(kind) or next(iter(namesakes), None):
            warn(
                f"{path} takes the task name {name!r}, which {owner} already has. Each run keeps "
                "to the class that made it, but they look alike: give this one a name of its own."
            )
    DEFINED[path] = kind

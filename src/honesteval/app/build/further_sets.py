"""The config of each set beside the test set: what it inherits, and which of its keys count."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from honesteval.app.build.config import DataConfig
from honesteval.app.build.targets import source_named
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, warn
from honesteval.engine.loading.further_sets import ROLES

_UNLABELLED = ("ood", "pretrain")
_SCORED = ("ood", "shift")  # these have intervals, and may be several
_KEPT_ACROSS_SOURCES = (
    "batch_size",
    "num_workers",
    "transform",
    "class_names",
    "stimulus",
    "groups",
)
_OF_THE_TEST_SET = ("name", "revision", "n_classes", "metadata", "severities", *ROLES)
_CHANGE_THE_SAMPLES = {"transform", "collate", "limit", "keep_classes", "stimulus"}


@dataclass(frozen=True)
class FurtherSet:
    name: str  # such as `calibration` or `ood/photos`
    given: Mapping[str, Any]  # the keys that the user set for it
    config: DataConfig  # with those that it inherits

    @property
    def key(self) -> str:
        return _key(self.name)

    @property
    def is_labelled(self) -> bool:
        return self.name.partition("/")[0] not in _UNLABELLED


def further_sets(test: DataConfig, task_roles: Sequence[str]) -> Iterator[FurtherSet]:
    for role in ROLES:
        if (node := getattr(test, role)) is None:
            continue
        # An OOD set's labels are no classes, and a search for overlap needs the whole set.
        base = replace(
            test,
            keep_classes=None if role in _UNLABELLED else test.keep_classes,
            limit=test.limit if role in task_roles else None,
            severity=None,
        )
        nodes = {role: node}
        if role in _SCORED and _names_sets(node, test):
            nodes = {f"{role}/{name}": own for name, own in node.items()}
        for name, own in nodes.items():
            given = {"split": own} if isinstance(own, str) else own
            _refuse_misleading_keys(_key(name), given, base)
            _doubt_kept_classes(_key(name), given, base)
            idle = _idle_keys(role)
            for option in idle:
                if given.get(option) not in (None, getattr(base, option)):
                    warn(f"{_key(name)}.{option} has no effect on a {role} set.")
            merged = {**_with_inherited(given, base), **dict.fromkeys(["sample_weight", *idle])}
            del merged["severities"]
            yield FurtherSet(name, given, DataConfig.of(merged, _key(name)))


def run_arguments(
    loaders: Mapping[str, Any],
    groups: Mapping[str, Any],
    severities: Mapping[str, Any],
    declared_severity: float | Mapping[str, float] | None,
) -> dict[str, Any]:
    """From dicts by the sets' names to the arguments of `Evaluator.run`."""
    several_shifted = any(name.startswith("shift/") for name in loaders)
    # Beside corruptions, a shifted set needs a name too.
    renamed = {"shift": "shift/given"} if several_shifted else {}
    arguments: dict[str, Any] = {
        "groups": {renamed.get(name, name): own for name, own in groups.items()}
    }
    levels = dict(declared_severity) if isinstance(declared_severity, Mapping) else {}
    for name, loader in loaders.items():
        role, _, own_name = renamed.get(name, name).partition("/")
        if own_name:
            arguments.setdefault(role, {})[own_name] = loader
        else:
            arguments[role] = loader
        if name in severities:
            levels[own_name] = severities[name]
        elif role == "shift" and isinstance(declared_severity, int | float):
            levels[own_name] = declared_severity
    severity = levels if several_shifted else severities.get("shift", declared_severity)
    return {**arguments, "severity": severity}


def _key(name: str) -> str:
    return f"data.{name.replace('/', '.')}"


def _idle_keys(role: str) -> list[str]:
    idle = list(_OF_THE_TEST_SET)
    if role not in _SCORED:
        idle.append("groups")
    if role != "shift":
        idle.append("severity")
    return idle


def _refuse_misleading_keys(key: str, given: Mapping[str, Any], test: DataConfig) -> None:
    """Were these passed over, other samples would be scored than the config says."""
    if given.get("sample_weight") not in (None, test.sample_weight):
        raise InputError(
            f"{key}.sample_weight is set, and only the test set has weights of its own.\n"
            "Evaluate that set as a test set, with data.sample_weight."
        )
    if given.get("corruptions") not in (None, test.corruptions):
        raise InputError(
            f"{key}.corruptions is set, and only the test set can be corrupted.\n"
            "Set data.corruptions, which adds the shifted sets by itself."
        )
    source = given.get("source", test.source)
    if "split" not in given or "split" in _parameters(source):
        return
    if source != test.source or any(name not in test.common_keys() for name in given):
        return
    cause = f"{key} names a split, and data={source} has none, so it is made of the test set."
    example = f"dataset.split={given['split']}" if source == "custom" else "path=..."
    remedy = f"Give what differs from the test set, such as {key}.{example}"
    if not given.keys() & _CHANGE_THE_SAMPLES:
        raise InputError(f"{cause}\n{remedy}")
    doubt("ambiguous-split", f"{cause} {remedy}")


def _doubt_kept_classes(key: str, given: Mapping[str, Any], test: DataConfig) -> None:
    has_own_source = given.get("source", test.source) != test.source
    if test.keep_classes and has_own_source and "keep_classes" not in given:
        doubt(
            "ambiguous-classes",
            f"{key} has a source of its own, so it keeps all its classes, and the test set "
            f"only some. Set {key}.keep_classes, to the same or to null.",
        )


def _with_inherited(given: Mapping[str, Any], test: DataConfig) -> dict[str, Any]:
    keys = {name: getattr(test, name) for name in _KEPT_ACROSS_SOURCES}
    if given.get("source", test.source) == test.source:
        keys = {**{name: getattr(test, name) for name in test.common_keys()}, **test.options}
    for name, value in given.items():
        old = keys.get(name)
        is_partial = isinstance(value, dict) and "_target_" not in value
        keys[name] = {**old, **value} if is_partial and isinstance(old, dict) else value
    return keys


def _parameters(source: str) -> list[str]:
    return list(inspect.signature(source_named("data", source)).parameters)


def _names_sets(node: Any, config: DataConfig) -> bool:
    keys = {*config.common_keys(), *_parameters(config.source), "_target_"}
    return isinstance(node, dict) and all(
        name not in keys and isinstance(value, dict | str) for name, value in node.items()
    )

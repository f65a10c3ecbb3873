"""What a run was set to, by the keys that users type. Nothing heavy is imported."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from honesteval._utils.nested import flatten, recorded
from honesteval.core.errors import InputError, did_you_mean, listed
from honesteval.core.result import Result

NOT_SET = "null"


def overrides_of(run: Result) -> dict[str, str]:
    """As they were typed, without their quotes."""
    words = (str(word).lstrip("+").partition("=") for word in run.provenance.get("overrides") or ())
    return {key: value.strip("'\"") for key, _, value in words}


def varied_keys(runs: Iterable[Result]) -> list[str]:
    """The overrides in which the runs differ."""
    overrides = [overrides_of(run) for run in runs]
    keys = dict.fromkeys(key for own in overrides for key in own)
    varied = [key for key in keys if len({own.get(key) for own in overrides}) > 1]
    return [key for key in varied if not key.startswith(("tracking", "resume"))]


def values_of(runs: Mapping[str, Result], key: str) -> dict[str, str]:
    """`key` is an override, or a dotted key of the config or the provenance."""
    overrides = {name: overrides_of(run).get(key) for name, run in runs.items()}
    if all(value is not None and "$" not in value for value in overrides.values()):  # no ${...}
        return {name: str(value) for name, value in overrides.items()}
    values = {name: _recorded(run, key) for name, run in runs.items()}
    if all(value is None for value in values.values()):
        known = {own for run in runs.values() for own in _keys(run)}
        hint = did_you_mean(key, sorted(known))
        raise InputError(
            f"no run records {key!r} ({listed(runs, 3)}).\n{hint}Name a swept key, or a dotted key "
            "of config.yaml or provenance.json, such as model.name."
        )
    return {name: _text(value) for name, value in values.items()}


def model_name(run: Result) -> str | None:
    name = recorded(run.provenance, "model.name")
    return None if name is None else str(name)


def data_name(run: Result) -> str:
    """With its split; empty where neither is known."""
    name, split = (recorded(run.provenance, f"data.{key}") for key in ("name", "split"))
    # A file that holds both predictions and labels is named after its model, not its data.
    if "file" in run.provenance and "labels_file" not in run.provenance:
        name = None
    return " ".join(str(word) for word in (name, split) if word not in (None, "unspecified"))


def _recorded(run: Result, key: str) -> Any:
    found = (recorded(run.provenance, path) for path in (f"choices.{key}", f"config.{key}", key))
    return next((value for value in found if value is not None), None)


def _keys(run: Result) -> list[str]:
    paths = flatten(run.provenance)
    return [path.removeprefix("config.").removeprefix("choices.") for path in paths]


def _text(value: Any) -> str:
    if isinstance(value, dict):  # a whole section, whose checkpoint differs from seed to seed
        value = value.get("name") or value.get("source") or value
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)

"""Mean and spread over repeated runs: the variation that an interval leaves out."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from honesteval._utils.nested import recorded
from honesteval.comparison.compare import families, incomparable
from honesteval.comparison.differences import Group, Summary
from honesteval.core.errors import InputError
from honesteval.core.result import Result


def group_by(runs: Sequence[Result], key: str) -> list[Group]:
    """`key` is an override of a sweep, or a dotted key of the config or the provenance."""
    values = {id(run): value for run, value in zip(runs, _values(runs, key), strict=True)}
    groups = []
    for family in families(runs):
        members: dict[str, dict[str, Result]] = defaultdict(dict)
        for name, run in family.items():
            members[values[id(run)]][name] = run
        groups += [_group(key, value, named) for value, named in members.items()]
    return groups


def _group(key: str, value: str, named: Mapping[str, Result]) -> Group:
    runs = list(named.values())
    metrics, left_out = {}, {}
    for metric in dict.fromkeys(metric for run in runs for metric in run.metrics):
        reasons = (incomparable(runs[0], run, metric) for run in runs)
        if reason := next(filter(None, reasons), None):
            left_out[metric] = reason
            continue
        numbers = [run.metrics[metric].value or 0 for run in runs]
        spread = stdev(numbers) if len(runs) > 1 else None
        metrics[metric] = Summary(fmean(numbers), spread, min(numbers), max(numbers))
    split = recorded(runs[0].provenance, "data.split")
    return Group(key, value, split, list(named), metrics, left_out)


def _values(runs: Sequence[Result], key: str) -> list[str]:
    def overridden(run: Result) -> str | None:
        given = (text.partition("=") for text in run.provenance.get("overrides") or ())
        return {name.lstrip("+"): value for name, _, value in given}.get(key)

    overrides = [overridden(run) for run in runs]
    if None not in overrides:
        return [str(value) for value in overrides]
    for path in (f"choices.{key}", f"config.{key}", key):
        values = [recorded(run.provenance, path) for run in runs]
        if any(value is not None for value in values):
            return [_text(value) for value in values]
    raise InputError(
        f"no run records {key!r}.\nName a swept key, or a dotted key of config.yaml or "
        "provenance.json, such as model.name."
    )


def _text(value: Any) -> str:
    if isinstance(value, dict):  # a whole section, whose checkpoint differs from seed to seed
        value = value.get("name") or value.get("source") or value
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)

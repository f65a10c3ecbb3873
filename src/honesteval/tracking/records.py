"""A result as MLflow's metrics, params and tags."""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any

from honesteval._utils.nested import flatten, recorded
from honesteval._utils.text import interval, number
from honesteval.core.folds import folds_of
from honesteval.core.result import Result
from honesteval.core.score import Scores
from honesteval.core.summary import ranking_key, slice_key

Directions = dict[str, bool | None]  # for each metric, whether higher is better

ID_TAG = "honesteval.id"
TASK_TAG = "honesteval.task"
DIRECTIONS_TAG = "honesteval.higher_is_better"
LEAD = "lead."  # before a leading metric's key: the tag with its value and interval, as text
# Before a swept key. The comparison plot starts from the params that sort first, as capitals do.
SWEPT = "Swept."
_LONGEST_KEY = 240  # of MLflow's 250, leaving room for ci_high/
_LONGEST_VALUE = 6000
_FROM_PROVENANCE = (
    "checkpoint.sha256",
    "checkpoint.path",
    "model.name",
    "model.weights_sha256",
    "model.revision",
    "data.name",
    "data.split",
    "data.fingerprint",
    "data.n_samples",
    "data.revision",
    "hardware.device",
    "hardware.precision",
    "seed",
)


def legal_keys(keys: Iterable[str], colons: bool = True) -> dict[str, str]:
    """Each key as MLflow allows it. One that is changed beyond `@` gets a mark of its own."""
    keys = list(keys)
    taken = set(keys)

    def legal(key: str) -> str:
        plain = key.replace("@", "_at_")
        name = re.sub(r"[^/\w.\- :]", "_", plain if colons else plain.replace(":", "_"))
        if name != posixpath.normpath(name) or name.startswith(("/", ".")):
            name = re.sub(r"[/.]", "_", name)  # MLflow takes keys for paths
        if name == plain and len(name) <= _LONGEST_KEY and (name == key or name not in taken):
            return name
        mark = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:6]
        return f"{name[: _LONGEST_KEY - 7]}_{mark}"

    return {key: legal(key) for key in keys}


def metric_points(result: Result, colons: bool = True) -> Iterator[tuple[str, float, int]]:
    """Key, value and step. Keys that end in /tN are one curve; undefined values are left out."""
    scores: Scores = dict(result.metrics)
    for column, values in result.slices.items():
        for key in dict.fromkeys([ranking_key(values, result.lead), *result.lead]):
            slices = {value: own[key] for value, own in values.items() if key in own}
            scores |= {slice_key(column, value, key): score for value, score in slices.items()}
    numbers = {key: (score.value, score.ci) for key, score in scores.items()}
    if folds := folds_of(result.slices, result.provenance):
        for key, spread in folds.spreads.items():
            numbers[f"folds/mean/{key}"] = spread.mean, None
            numbers[f"folds/std/{key}"] = spread.std, None
    curves = {key: re.fullmatch(r"(.+)/t(\d+)", key) for key in numbers}
    names = legal_keys({match[1] if match else key for key, match in curves.items()}, colons)
    for key, (centre, ci) in numbers.items():
        match = curves[key]
        name, step = (names[match[1]], int(match[2])) if match else (names[key], 0)
        low, high = ci or (None, None)
        for prefix, value in (("", centre), ("ci_low/", low), ("ci_high/", high)):
            if value is not None:
                yield prefix + name, float(value), step


def params(result: Result, colons: bool = True) -> dict[str, str]:
    provenance = result.provenance
    task = {k: v for k, v in provenance["evaluation"]["task"].items() if k != "class_names"}
    values = flatten({**provenance.get("config", {}), "task": task})
    known = {key: recorded(provenance, key) for key in _FROM_PROVENANCE}
    values |= {key: value for key, value in known.items() if value is not None}
    values.setdefault("checkpoint.sha256", "none")
    values |= {SWEPT + key: value for key, value in sweep_of(result).get("values", {}).items()}
    means = {score.definition.averaging for score in result.metrics.values()}
    rule = task.get("absent_classes")
    values["averaging"] = "macro" if "macro" in means else min(means - {"none"}, default="none")
    if rule is not None:
        values["averaging.absent_classes"] = rule
    names = legal_keys(values, colons)
    return {names[key]: _text(value) for key, value in values.items() if value is not None}


def tags(result: Result, colons: bool = True) -> dict[str, str]:
    provenance = result.provenance
    values = {
        TASK_TAG: result.task,
        "honesteval.version": recorded(provenance, "versions.honesteval"),
        "honesteval.lead": ", ".join(result.lead),
        "honesteval.folder": result.path,
        "checks": ", ".join(dict.fromkeys(check.code for check in result.checks)) or "none",
        "cautions": ", ".join(k for k, score in result.metrics.items() if score.caution) or None,
        "mlflow.source.name": " ".join(provenance.get("command", ())),
        "mlflow.source.type": "LOCAL",
        "mlflow.source.git.commit": recorded(provenance, "git.commit"),
        "git.dirty": recorded(provenance, "git.dirty"),
    }
    for check in result.checks:
        key = f"check.{check.code}"
        values[key] = f"{values.get(key, '')} {check.message}".strip()
    names = legal_keys(values, colons)
    found = {names[key]: _text(value)[:5000] for key, value in values.items() if value is not None}
    return found | _lead_tags(result, colons)


def _lead_tags(result: Result, colons: bool) -> dict[str, str]:
    """For the leaderboard: MLflow's table cuts a metric off unrounded, and knows no interval."""
    names = legal_keys(result.metrics, colons)
    scores = {names[key]: result.metrics[key] for key in result.lead}
    directions = {name: score.definition.higher_is_better for name, score in scores.items()}
    found = {DIRECTIONS_TAG: json.dumps(directions)}
    for name, score in scores.items():
        words = [number(score.value), interval(score.ci), "caution" if score.caution else ""]
        found[LEAD + name] = " ".join(filter(None, words))
    return found


def sweep_of(result: Result) -> dict[str, Any]:
    """Empty unless it is a sweep's job. A rescored copy is none: a swept key may have changed."""
    sweep = result.provenance.get("sweep")
    if not isinstance(sweep, dict) or "rescored" in result.provenance:
        return {}
    return sweep if sweep.keys() >= {"id", "job", "values"} else {}  # else the user's own notes


def run_name(result: Result) -> str:
    parts = [recorded(result.provenance, key) for key in ("model.name", "data.name", "data.split")]
    name = " ".join(str(part) for part in parts if part not in (None, "unspecified"))
    return result.provenance.get("name") or name or result.task


def _text(value: Any) -> str:
    text = json.dumps(value) if isinstance(value, list | bool) else str(value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."

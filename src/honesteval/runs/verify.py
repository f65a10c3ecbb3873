"""Proof that a run folder's numbers follow from its predictions."""

import math
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from honesteval._utils.files import file_sha256
from honesteval._utils.nested import recorded
from honesteval.core.errors import EvaluationWarning, InputError, MissingCode
from honesteval.core.format import inside, seal
from honesteval.core.predictions.store import FOLDER
from honesteval.core.result import PROVENANCE, Result
from honesteval.core.score import Score, Scores
from honesteval.runs.conclude import conclude
from honesteval.runs.plan import Plan, is_custom
from honesteval.runs.run import Run
from honesteval.stats.intervals import METHODS_VERSION

_TOLERANCE = 1e-6  # what another processor or library version may change
_DERIVED = ("data.fingerprint", "data.n_samples", "data.classes", "data.sets")


@dataclass
class Verification:
    """`problems` and `unchecked` are sentences; the counts are of what was found in order."""

    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    files: int = 0
    numbers: int = 0

    def check_hash(self, path: Path, sha256: str, name: str) -> bool:
        if not path.is_file():
            self.problems.append(f"{name} is missing")
        elif file_sha256(path) != sha256:
            self.problems.append(f"{name} has changed: its SHA-256 is not the recorded one")
        else:
            self.files += 1
            return True
        return False


def verify(result: Result, checkpoint: Path | None = None) -> Verification:
    """`checkpoint` is where the weights are now, if they have moved."""
    assert result.path is not None
    found = Verification()
    files = dict(result.provenance["files"])
    if files.pop(PROVENANCE, None) != seal(result.provenance, PROVENANCE):
        found.problems.append(f"{PROVENANCE} has changed: its SHA-256 is not the recorded one")
    for name, sha256 in files.items():
        found.check_hash(inside(result.path, name), sha256, name)
    _check_checkpoints(found, result, checkpoint)
    try:
        shards = [shard for own in Run.of(result).predictions.sets.values() for shard in own]
        names = [f"{FOLDER}/{shard['file']}" for shard in shards]
        intact = [
            found.check_hash(inside(result.path, name), shard["sha256"], name)
            for name, shard in zip(names, shards, strict=True)
        ]
        if all(intact):
            _recompute(found, result)
        else:
            found.unchecked.append("the numbers, since the predictions are not intact")
    except MissingCode as error:
        found.unchecked.append(f"the numbers, since {str(error).splitlines()[0].rstrip('.')}")
    except (InputError, KeyError, TypeError, IndexError) as error:
        found.problems.append(f"the numbers cannot be recomputed: {str(error).splitlines()[0]}")
    return found


def _check_checkpoints(found: Verification, result: Result, moved: Path | None) -> None:
    own = result.provenance["checkpoint"]
    for record in own.get("members") or own.get("shards") or [own]:
        if record.get("sha256") is not None:
            path = moved if moved is not None and record is own else Path(record["path"])
            if path.is_file() or path is moved:
                found.check_hash(path, record["sha256"], f"the checkpoint {path}")
            else:
                found.unchecked.append(f"the checkpoint, which is no longer at {path}")


def _recompute(found: Verification, result: Result) -> None:
    stored, saved = result.provenance["evaluation"], Run.of(result).predictions
    plan = Plan.from_json(stored)
    same_methods = result.provenance.get("interval_methods") == METHODS_VERSION
    if plan.intervals and not same_methods:
        found.unchecked.append("the intervals, which another release made by other methods")
        plan = replace(plan, intervals=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EvaluationWarning)
        again = conclude(plan, saved, {})
    # Numbers that a later release adds are no fault of the run; the hash guards against removals.
    groups: list[tuple[str, Scores, Scores]] = [("", result.metrics, again.metrics)]
    for column, values in result.slices.items():
        recomputed = again.slices.get(column, {})
        groups += [(f" for {column}={v}", own, recomputed.get(v, {})) for v, own in values.items()]
    for where, scores, fresh in groups:
        for key, score in scores.items():
            if key not in fresh and is_custom(key, stored):
                found.unchecked.append(f"{key}{where}, which needs the user's code")
            elif fault := _difference(score, fresh.get(key), same_methods):
                found.problems.append(f"{key}{where} {fault}")
            elif key in saved.facts.get("metrics", {}):
                found.unchecked.append(f"{key}, which needs the model")
            else:
                found.numbers += 1
    for key in _DERIVED:
        if recorded(again.provenance, key) not in (None, recorded(result.provenance, key)):
            found.problems.append(f"{key} in provenance.json is not that of the predictions")
    # Checks that a later release adds are none either.
    fired = {check.code for check in again.checks} & set(stored["checks"])
    for code in sorted(fired - {check.code for check in result.checks}):
        found.problems.append(f"the check {code} fires, and results.json does not hold it")


def _difference(stored: Score, fresh: Score | None, with_interval: bool) -> str | None:
    if fresh is None:
        return "does not follow from the predictions"
    pairs: dict[str, tuple[Any, Any]] = {
        "is": (stored.value, fresh.value),
        "has n": (stored.n, fresh.n),
        "has the noise floor": (stored.noise_floor, fresh.noise_floor),
    }
    if with_interval:
        pairs["has the interval"] = stored.ci, fresh.ci
    for what, (old, new) in pairs.items():
        if not _close(old, new):
            return f"{what} {old} in results.json, and the predictions give {new}"
    if with_interval and fresh.caution and not stored.caution:
        return f"has no caution in results.json, though {fresh.caution}"
    return None


def _close(old: Any, new: Any) -> bool:
    if old is None or new is None or isinstance(new, int):
        return bool(old == new)
    if isinstance(new, tuple):
        return len(old) == len(new) and all(map(_close, old, new))
    return math.isclose(old, new, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE / 1000)

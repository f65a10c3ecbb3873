"""Whether a rerun gave the old run's numbers, and what else has changed between the two."""

import math
from collections.abc import Mapping
from typing import Any

from honesteval._utils.nested import recorded
from honesteval._utils.tables import aligned
from honesteval._utils.text import number
from honesteval.core.errors import listed, warn
from honesteval.core.result import Result
from honesteval.runs.run import Run

_TOLERANCE = 1e-6
_BASIS = {
    "checkpoint.sha256": "the checkpoint",
    "model.weights_sha256": "the weights",
    "data.fingerprint": "the data",
    "data.sets": "the further sets",
    "evaluation": "the options of the evaluation",
}


def compared(old: Result, new: Result, code: str) -> dict[str, Any]:
    before, after = _numbers(old), _numbers(new)
    keys = [key for key in {**before, **after} if not _agree(before.get(key), after.get(key))]
    was, now = _sources(old), _sources(new)
    edited = sorted(file for file in now if now[file] != was.get(file)) if was else []
    if code == "snapshot" and edited:
        warn(f"the snapshot lacks {listed(edited)}, so today's source was used for that.")

    def differs(path: str) -> bool:
        if path == "evaluation":  # a later release records more of it
            return not Run.of(new).plan.is_as(old.provenance["evaluation"])
        return bool(recorded(old.provenance, path) != recorded(new.provenance, path))

    return {
        "of": str(old.path),
        "out": str(new.path),
        "code": code,
        "same": not keys,
        "identical": before == after,
        "n_numbers": len(before),
        "differences": {key: {"old": before.get(key), "new": after.get(key)} for key in keys},
        "changed": [path for path in _BASIS if differs(path)],
        "changed_source": edited,
        "changed_environment": [
            f"{part}.{key}"
            for part in ("versions", "hardware")
            for key in new.provenance.get(part, ())
            if differs(f"{part}.{key}")
        ],
    }


def _numbers(result: Result) -> dict[str, float | None]:
    numbers = {key: score.value for key, score in result.metrics.items()}
    for column, slices in result.slices.items():
        for value, scores in slices.items():
            numbers |= {f"{key} [{column}={value}]": score.value for key, score in scores.items()}
    return numbers


def _agree(old: float | None, new: float | None) -> bool:
    if old is None or new is None:
        return old is new
    return math.isclose(old, new, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)


def _sources(result: Result) -> dict[str, str]:
    return {e["file"]: e["sha256"] for e in recorded(result.provenance, "snapshot.files") or ()}


def in_words(report: Mapping[str, Any]) -> str:
    code = "the saved code" if report["code"] == "snapshot" else "the current code"
    if report["same"]:
        closeness = "to the last bit" if report["identical"] else f"to within {_TOLERANCE:g}"
        lines = [f"With {code}, all {report['n_numbers']:,} numbers are the same, {closeness}."]
    else:
        pairs = report["differences"].items()
        rows = [(key, number(pair["old"]), number(pair["new"])) for key, pair in pairs]
        lines = [f"With {code}, {len(rows):,} of {report['n_numbers']:,} numbers differ."]
        lines.append(aligned([("metric", "old", "new"), *rows], right=(1, 2)))
    lines += [f"Changed: {_BASIS[path]} ({path})." for path in report["changed"]]
    others = list(report["changed_source"])
    if not report["same"]:  # the environment is of interest only as a possible cause
        others += report["changed_environment"]
    if others:
        lines.append(f"Changed: {listed(others, 10)}.")
    return "\n".join(lines)

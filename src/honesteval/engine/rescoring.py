"""`rescore`: other numbers from the same saved predictions, without the model."""

from collections.abc import Mapping
from typing import Any

from honesteval.core.environment import environment
from honesteval.core.errors import InputError, listed, unknown, warn
from honesteval.core.files import PathLike
from honesteval.core.options import to_spec
from honesteval.core.plan import Plan
from honesteval.core.result import Result, load
from honesteval.core.secrets import masked
from honesteval.core.store import TEST
from honesteval.core.task import Task, task_from_spec
from honesteval.engine import folder
from honesteval.engine.scoring import conclude

_OF_THE_PLAN = ("metrics", "intervals", "checks", "strict", "seed")
# These decided how outputs were read and what was kept of them.
_OF_THE_SAVING = ("n_classes", "output", "ensemble", "dist_family", "layer", "layers", "measures")


def rescore(
    run: Result | PathLike, *, out: PathLike | None = None, tracking: Any = None, **options: Any
) -> Result:
    """`options` are the task's, or `metrics` to add, `intervals`, `checks`, `strict` and `seed`."""
    old = run if isinstance(run, Result) else load(run)
    if out is not None:
        target = folder.refuse_taken(out)
        if old.path is not None and target.is_relative_to(old.path):
            raise InputError(f"{target} is inside the old run.\nName a folder beside it.")
    plan = _changed(old.provenance["evaluation"], options)
    plan.task.prepare([name for name in old._saved.sets if name != TEST], plan.named_metrics)
    now = masked(environment())
    record = {
        **{key: value for key, value in old.provenance.items() if key not in ("files", "snapshot")},
        **{key: now[key] for key in ("id", "time")},
        "rescored": {
            "from": {"id": old.provenance["id"], "time": old.provenance["time"]},
            "options": masked(to_spec(options)),
            **{key: now[key] for key in ("command", "versions")},
        },
    }
    del record["evaluation"]
    if plan.seed != record["seed"]:  # what was drawn while the model ran is not drawn again
        record.setdefault("seed_of_predictions", record["seed"])
    if "name" in record:
        record["name"] = f"{record['name'].removesuffix(' rescored')} rescored"
    if "config" in record:
        settings = {**plan.to_json(), **to_spec(plan.task), "metrics": plan.named_metrics}
        changes = {key: settings[key] for key in options if key != "seed"}
        evaluator = {**record["config"].get("evaluator", {}), **changes}
        record["config"] = {**record["config"], "evaluator": evaluator, "seed": plan.seed}
    result = conclude(plan, old._saved, record)
    with folder.claimed(out) as claimed, folder.publishing(tracking, record["id"]) as publish:
        publish(result, claimed)
    return folder.announce(result)


def _changed(stored: Mapping[str, Any], options: Mapping[str, Any]) -> Plan:
    old = Plan.from_json(stored)
    known = [*_OF_THE_PLAN, *(key for key in stored["task"] if key != "name")]
    for key in options:
        if key not in known:
            raise unknown("option", key, known)
    changes = {key: value for key, value in options.items() if key not in _OF_THE_PLAN}
    for key, value in changes.items():  # one option of a stored object leaves it its others
        if (
            isinstance(value, dict)
            and "name" not in value
            and isinstance(stored["task"][key], dict)
        ):
            changes[key] = {**stored["task"][key], **value}
    task = task_from_spec({**stored["task"], **changes})
    _refuse_resaving(old.task, task)
    _warn_of_names(changes, task.describe().get("classes") or [])
    settings = {**vars(old), **{key: options[key] for key in _OF_THE_PLAN if key in options}}
    plan = Plan.of(**{**settings, "task": task})
    passed = {getattr(metric, "name", None) for metric in plan.metrics}
    functions = [metric["name"] for metric in stored["metrics"] if not isinstance(metric, str)]
    if lost := [name for name in functions if name not in passed]:
        warn(f"{listed(lost)} is left out: a run holds no code. Pass it again from Python.")
    kept = tuple(name for name in old.metrics if name not in plan.metrics)
    return Plan(**{**vars(plan), "metrics": kept + plan.metrics})


def _warn_of_names(changes: Mapping[str, Any], names: list[str]) -> None:
    for key in ("ignore_index", "positive"):
        index: Any = changes.get(key)
        if index in range(len(names)) and str(index) in names and names[index] != str(index):
            warn(
                f"{key}={index} is an index, and means class {names[index]!r}. For the class that "
                f"is called '{index}', give {key}={names.index(str(index))}."
            )


def _refuse_resaving(old: Task, new: Task) -> None:
    # A task with a `save` option knows itself whether what it kept can answer.
    ignoring = getattr(old, "ignore_index", None) is not None and not hasattr(old, "save")
    fixed = [*_OF_THE_SAVING, *["ignore_index"] * ignoring]
    for key in fixed:
        if getattr(old, key, None) != getattr(new, key, None):
            raise InputError(
                f"the predictions were read and saved with {key}={getattr(old, key)!r}, so they "
                "cannot answer for another.\nEvaluate again with the new value."
            )

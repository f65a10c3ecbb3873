"""`rescore`: other numbers from the same saved predictions, without the model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from honesteval._utils.environment import environment
from honesteval._utils.files import PathLike
from honesteval._utils.secrets import masked
from honesteval.core.doubts import collecting_doubts
from honesteval.core.errors import InputError, listed, unknown, warn
from honesteval.core.options import to_spec
from honesteval.core.predictions.store import TEST
from honesteval.core.registry import rebuild_task
from honesteval.core.result import Result
from honesteval.core.task import Task
from honesteval.runs import folder
from honesteval.runs.conclude import conclude
from honesteval.runs.folder import TrackingChoice
from honesteval.runs.plan import Plan
from honesteval.runs.run import Run, load

_OF_THE_PLAN = ("metrics", "intervals", "checks", "strict", "seed", "lead")


@collecting_doubts()
def rescore(
    run: Result | PathLike,
    *,
    out: PathLike | None = None,
    tracking: TrackingChoice = None,
    **options: Any,
) -> Result:
    """Other numbers from a run's saved predictions, without its model. The run stays as it is.

    Args:
        run: A result, or a run folder.
        out: A folder for the new run.
        tracking: As for `Evaluator`.
        **options: Options of the task to change; `metrics` to add; and `intervals`, `checks`,
            `strict`, `seed` and `lead`. An option that shaped what was saved is refused.

    Example:
        >>> first = he.score(he.Classification(2), targets=[0, 1, 1], probs=[0.2, 0.9, 0.4])
        >>> he.rescore(first, threshold=0.3).metrics["cls/Acc"].value
        1.0
    """
    old = run if isinstance(run, Result) else load(run)
    if out is not None:
        target = folder.refuse_taken(out)
        if old.path is not None and target.is_relative_to(old.path):
            raise InputError(f"{target} is inside the old run.\nName a folder beside it.")
    saved = Run.of(old).predictions
    plan = _changed(old.provenance["evaluation"], type(Run.of(old).plan.task), options)
    plan.task.prepare([name for name in saved.sets if name != TEST], plan.named_metrics)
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
    result = conclude(plan, saved, record)
    folder.publish_result(result, out, tracking)
    return folder.announce(result)


def _changed(stored: Mapping[str, Any], kind: type[Task], options: Mapping[str, Any]) -> Plan:
    old = Plan.from_json(stored, kind)
    stored_options = to_spec(old.task)
    known = [*_OF_THE_PLAN, *(key for key in stored_options if key != "name")]
    for key in options:
        if key not in known:
            raise unknown("option", key, known)
    changes = {key: value for key, value in options.items() if key not in _OF_THE_PLAN}
    for key, value in changes.items():  # one option of a stored object leaves it its others
        is_partial = isinstance(value, dict) and "name" not in value
        if is_partial and isinstance(stored_options[key], dict):
            changes[key] = {**stored_options[key], **value}
    task = rebuild_task(kind, stored, changes)
    task.warn_of_changes(changes)
    given = Plan.of(task, **{key: options[key] for key in _OF_THE_PLAN if key in options})
    plan = replace(
        old, task=task, **{key: getattr(given, key) for key in _OF_THE_PLAN if key in options}
    )
    # A check that is named as strict runs, whatever `checks` says.
    named_strict = () if options.get("strict") is True or given.all_strict else plan.strict
    passed = {getattr(metric, "name", None) for metric in given.metrics}
    functions = [metric["name"] for metric in stored["metrics"] if not isinstance(metric, str)]
    if lost := [name for name in functions if name not in passed]:
        warn(f"{listed(lost)} is left out: a run holds no code. Pass it again from Python.")
    return replace(
        plan,
        metrics=(*(name for name in old.metrics if name not in given.metrics), *given.metrics),
        checks=tuple(dict.fromkeys([*plan.checks, *named_strict])),
        all_strict=given.all_strict,
        lost_metrics=(),
    )

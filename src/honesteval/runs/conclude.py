"""From saved predictions to a result: the one path of every evaluation, `rescore` and `verify`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from honesteval._utils.nested import merged
from honesteval._utils.progress import Advance, part_of, slow_progress
from honesteval.core.analysis import Analysis
from honesteval.core.doubts import collecting_doubts, take_doubts
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.predictions.store import Predictions
from honesteval.core.result import Result
from honesteval.core.score import Check, Score
from honesteval.core.task import Task, declared_lead
from honesteval.runs.plan import Plan, known_checks
from honesteval.runs.provenance import describe_samples
from honesteval.runs.run import Run
from honesteval.runs.sample_checks import sample_checks
from honesteval.runs.scoring import score_panels
from honesteval.runs.slices import score_slices, slice_columns

_LEADING = 3  # metrics, for a task that names none


@collecting_doubts()
def conclude(plan: Plan, saved: Predictions, provenance: dict[str, Any]) -> Result:
    """`provenance` holds what the caller knows; what the predictions show is added to it."""
    with slow_progress("metrics and intervals") as advance:
        return _conclude(plan, saved, provenance, advance)


def _conclude(
    plan: Plan, saved: Predictions, provenance: dict[str, Any], advance: Advance
) -> Result:
    plan, analysis = analyse_with_lead(plan, saved)
    whole_set = 1 / (1 + len(list(slice_columns(analysis.panels[0].rows))))  # of the work
    metrics = score_panels(analysis.panels, plan, part_of(advance, whole_set))
    of_model = {key: Score.from_json(s) for key, s in saved.facts.get("metrics", {}).items()}
    if taken := metrics.keys() & {*analysis.exact, *of_model}:
        raise InputError(f"two metrics have the key {min(taken)!r}.\nRename one.")
    metrics |= analysis.exact | of_model
    metrics = {key: metrics[key] for key in (*plan.lead, *metrics)}
    lead = list(plan.lead) or [key for key in analysis.lead if key in metrics]
    lead = lead or default_lead(plan.task, metrics)
    plan, checks = run_checks(plan, saved, analysis)
    record = merged(provenance, describe_samples(plan, saved), {"lead": lead})
    return Result(
        task=plan.task.name,
        metrics=metrics,
        checks=checks,
        slices=score_slices(analysis.panels, plan, lead, part_of(advance, 1 - whole_set)),
        provenance=record,
        _run=Run(record, predictions=saved, plan=plan, analysis=analysis),
    )


def analyse_with_lead(plan: Plan, saved: Predictions) -> tuple[Plan, Analysis]:
    """A leading metric that the task gives only on request is added to the plan."""
    analysis = plan.analyse(saved)
    keys = [*analysis.metric_keys, *saved.facts.get("metrics", {})]
    missing = [key for key in plan.lead if key not in keys]
    if not missing:
        return plan, analysis
    for key in missing:
        try:
            plan.task.prepare(list(saved.sets), [key])
        except InputError:
            raise unknown("leading metric", key, keys) from None
    plan = replace(plan, metrics=(*plan.metrics, *missing))
    analysis = plan.analyse(saved)
    for key in missing:
        if key not in analysis.metric_keys:
            raise unknown("leading metric", key, keys)
    return plan, analysis


def default_lead(task: Task, metrics: Mapping[str, Score]) -> list[str]:
    """The task's own; else its first metric, its headline, and the next that have a direction."""
    if declared := [key for key in declared_lead(task) if key in metrics]:
        return declared
    first, *others = metrics
    keys = [first, task.headline] if task.has_headline and task.headline in metrics else [first]
    keys += [key for key in others if metrics[key].definition.higher_is_better is not None]
    return list(dict.fromkeys(keys))[:_LEADING]


def run_checks(plan: Plan, saved: Predictions, analysis: Analysis) -> tuple[Plan, list[Check]]:
    """The checks that fired and are on, and the plan with any that the task did not declare."""
    facts = saved.facts
    doubts = [Check(**doubt) for doubt in facts.get("reading", {}).get("doubts", ())]
    doubts += [doubt for doubt in take_doubts() if doubt not in doubts]  # those of a fit
    found = [Check(**check) for check in facts.get("checks", ())] + doubts
    if plan.checks:
        found += sample_checks(saved) + analysis.checks() + _slice_checks(analysis)
    known = known_checks(plan.task)
    codes = dict.fromkeys(check.code for check in (*found, *analysis.warnings))
    undeclared = [code for code in codes if code not in (*known, *plan.checks)]
    if set(known) <= set(plan.checks):  # all checks are on, so these are too
        plan = replace(plan, checks=(*plan.checks, *undeclared))
    if plan.all_strict:
        plan = replace(plan, strict=(*plan.strict, *undeclared))
    reported = [check for code in plan.checks for check in found if check.code == code]
    # A guess of ours is never silent: it is settled by declaring, not by turning checks off.
    reported += [doubt for doubt in doubts if doubt.code not in plan.checks]
    return plan, reported + analysis.warnings


def _slice_checks(analysis: Analysis) -> list[Check]:
    """One check for each metadata column, with the message of the first slice that fires."""
    rows, found = analysis.panels[0].rows, []
    for name, column in slice_columns(rows):
        fired = {}
        for value in np.unique(rows[column]):
            if checks := analysis.slice_checks(rows.take(rows[column] == value)):
                fired[str(value)] = checks[0]
        if fired:
            value, first = next(iter(fired.items()))
            where = f"in the slices {listed(fired)} of {name}. In {value}"
            found.append(Check(first.code, f"{where}, {first.message}"))
    return found

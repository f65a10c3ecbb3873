"""Everything besides the predictions that decides the numbers."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from honesteval.core import registry
from honesteval.core.analysis import Analysis
from honesteval.core.checks import CHECK_CODES, FIRST_CHECKS, LATER_CHECKS
from honesteval.core.custom import (
    CustomMetric,
    custom_panels,
    with_custom_columns,
    without_displaced,
)
from honesteval.core.errors import InputError, unknown
from honesteval.core.metric import Panel
from honesteval.core.options import Seed, conform, to_spec
from honesteval.core.predictions.store import Predictions
from honesteval.core.task import Task

# The forms in which users give these options.
MetricChoice = str | CustomMetric | Sequence[str | CustomMetric]
CheckChoice = bool | str | Collection[str]
LeadChoice = str | Sequence[str] | None


@dataclass(frozen=True)
class Plan:
    task: Task
    metrics: tuple[str | CustomMetric, ...]  # beyond the task's own
    intervals: bool
    checks: tuple[str, ...]
    strict: tuple[str, ...]
    seed: int
    lead: tuple[str, ...] = ()  # the user's, in place of the task's
    all_strict: bool = False  # also checks whose codes the task did not declare
    lost_metrics: tuple[str, ...] = ()  # the names of users' functions, which a folder lacks

    @classmethod
    def of(
        cls,
        task: Task,
        *,
        metrics: MetricChoice = (),
        intervals: bool = True,
        checks: CheckChoice = True,
        strict: CheckChoice = False,
        seed: int = 0,
        lead: LeadChoice = None,
    ) -> "Plan":
        """From the arguments as users give them."""
        if not isinstance(task, Task):
            raise InputError(f"{task!r:.80} is not a task.\nPass one such as Classification(10).")
        if not isinstance(getattr(task, "name", None), str):
            raise InputError(f'{type(task).__name__} has no name.\nGive the class `name = "..."`.')
        for metric in _as_tuple(metrics):
            if not isinstance(metric, str | CustomMetric):
                raise InputError(
                    f"{metric!r:.80} is not a metric.\nName one, or wrap a function as "
                    "CustomMetric(name, function, definition)."
                )
        known = known_checks(task)
        wanted = _codes(checks, known)
        all_strict = _as_tuple(strict) == ("all",)
        if strict is True:
            strict_codes = tuple(code for code in known if code not in _lenient_checks(task))
        elif all_strict:
            strict_codes = known
        else:
            strict_codes = _codes(strict, known)
            wanted += strict_codes  # a check that is named as strict runs, whatever `checks` says
        lead_keys = conform(() if lead is None else _as_tuple(lead), tuple[str, ...], "lead")
        return cls(
            task=task,
            metrics=_as_tuple(metrics),
            intervals=conform(intervals, bool, "intervals"),
            checks=tuple(code for code in known if code in wanted),
            strict=strict_codes,
            seed=conform(seed, Seed, "seed"),
            lead=tuple(dict.fromkeys(lead_keys)),
            all_strict=all_strict,
        )

    @property
    def named_metrics(self) -> list[str]:
        return [metric for metric in self.metrics if isinstance(metric, str)]

    def analyse(self, saved: Predictions) -> Analysis:
        self._refuse_changed_options(saved)
        analysis = self.task.analyse(saved, self.named_metrics, self.seed)
        custom = [metric for metric in self.metrics if isinstance(metric, CustomMetric)]
        made = custom_panels(custom, analysis.panels, saved)
        if made:
            keys = {metric.name for metric in custom}
            _show_in_tables(analysis, [panel for panel in made if panel.metrics[0].key in keys])
        analysis.panels += made
        analysis.panels = without_displaced(analysis.panels, self.lost_metrics)
        return analysis

    def _refuse_changed_options(self, saved: Predictions) -> None:
        """The one rule of what `rescore` cannot do."""
        now = to_spec(self.task)
        before = self._with_later_options(saved.facts.get("task", now))
        if before == now:
            return
        for option, remedy in self.task.fixed_options(saved).items():
            if before[option] != now[option]:
                afterwards = f"; with {remedy}, that run can be rescored this way" if remedy else ""
                raise InputError(
                    f"the predictions were saved with {option}={before[option]}, and cannot answer "
                    f"for {option}={now[option]}.\nEvaluate the model again{afterwards}."
                )

    def _with_later_options(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        """A stored task, with the defaults of options that were added since it was stored."""
        options = [field for field in dataclasses.fields(self.task) if field.init]
        now = to_spec(self.task)
        defaults = {
            field.name: now[field.name]
            if field.default is dataclasses.MISSING
            else to_spec(field.default)
            for field in options
        }
        return {**defaults, **spec}

    def is_as(self, stored: Mapping[str, Any]) -> bool:
        """Whether it gives the numbers of a stored plan, which an earlier release may have made."""
        now = self.to_json()

        def first_checks(codes: Sequence[str]) -> set[str]:
            return set(codes) & set(FIRST_CHECKS)

        def with_bounds(metrics: Sequence[Any]) -> list[Any]:
            return [m if isinstance(m, str) else {"bounds": None, **m} for m in metrics]

        return (
            self._with_later_options(stored["task"]) == now["task"]
            and with_bounds(stored["metrics"]) == now["metrics"]
            and all(stored[key] == now[key] for key in ("intervals", "seed"))
            and all(first_checks(stored[k]) == first_checks(now[k]) for k in ("checks", "strict"))
        )

    def to_json(self) -> dict[str, Any]:
        keys = ("task", "metrics", "intervals", "checks", "strict", "seed", "lead")
        document = to_spec({key: getattr(self, key) for key in keys})
        if (task_class := registry.describe_class(type(self.task))) is not None:
            document["task_class"] = task_class
        return document

    @classmethod
    def from_json(cls, document: Mapping[str, Any], kind: type[Task] | None = None) -> "Plan":
        """Metrics that were users' functions are left out: a run folder holds no code."""
        task = registry.rebuild_task(kind or registry.stored_class(document), document)
        checks = tuple(document["checks"])
        if set(FIRST_CHECKS) <= set(checks):  # all were on, and so are those added since
            checks = tuple(dict.fromkeys([*known_checks(task), *checks]))
        return cls(
            task=task,
            metrics=tuple(metric for metric in document["metrics"] if isinstance(metric, str)),
            intervals=conform(document["intervals"], bool, "intervals"),
            checks=checks,
            strict=tuple(document["strict"]),
            seed=conform(document["seed"], Seed, "seed"),
            lead=tuple(key for key in document.get("lead", ()) if not is_custom(key, document)),
            lost_metrics=tuple(m["name"] for m in document["metrics"] if not isinstance(m, str)),
        )


def _show_in_tables(analysis: Analysis, custom: Sequence[Panel]) -> None:
    """Users' metrics become columns of the task's tables of samples."""
    tables, sample_table = analysis.tables, analysis.sample_table
    analysis.tables = lambda: {
        name: with_custom_columns(table, custom) for name, table in tables().items()
    }
    analysis.sample_table = lambda: with_custom_columns(sample_table(), custom)


def known_checks(task: Task) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*CHECK_CODES, *task.check_codes]))


def is_custom(key: str, evaluation: Mapping[str, Any]) -> bool:
    """Whether a stored run's metric was a user's function, on the test set or a shifted one."""
    names = [metric["name"] for metric in evaluation["metrics"] if not isinstance(metric, str)]
    return any(key == name or key.endswith(f"/{name}") for name in names)


def _lenient_checks(task: Task) -> tuple[str, ...]:
    # A task that overrides `analyse` may be as old as the first release, and must still pass.
    in_first_form = type(task).analyse is not Task.analyse
    return (*task.lenient_checks, *LATER_CHECKS) if in_first_form else task.lenient_checks


def _as_tuple(choice: Any) -> tuple[Any, ...]:
    return tuple(choice) if isinstance(choice, list | tuple | set) else (choice,)


def _codes(choice: Any, known: tuple[str, ...]) -> tuple[str, ...]:
    if isinstance(choice, bool) or choice is None:
        return known if choice else ()
    for code in _as_tuple(choice):
        if code not in known:
            raise unknown("check", code, known)
    return _as_tuple(choice)

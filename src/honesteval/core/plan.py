"""Everything besides the predictions that decides the numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Interval

from honesteval.core.custom import CustomMetric, custom_panels
from honesteval.core.errors import InputError, unknown
from honesteval.core.options import conform, to_spec
from honesteval.core.store import Predictions
from honesteval.core.task import Analysis, Task, task_from_spec

CHECK_CODES = (
    "dropped-samples",
    "repeated-samples",
    "absent-classes",
    "untrained-weights",
    "nondeterministic-model",
    "batch-dependent-model",
    "weights-changed",
    "random-test-data",
    "probabilities-as-logits",
    "class-order",
    "no-better-than-baseline",
    "duplicate-samples",
    "train-overlap",
    "selected-on-test",
    "post-processing",
    "ood-criterion",
)
Seed = Annotated[int, Interval(ge=0, lt=2**32)]


@dataclass(frozen=True)
class Plan:
    task: Task
    metrics: tuple[str | CustomMetric, ...]  # beyond the task's own
    intervals: bool
    checks: tuple[str, ...]
    strict: tuple[str, ...]
    seed: int

    @classmethod
    def of(
        cls,
        task: Task,
        metrics: Any = (),
        intervals: bool = True,
        checks: Any = True,
        strict: Any = False,
        seed: int = 0,
    ) -> "Plan":
        """From the arguments as users give them."""
        if not isinstance(task, Task):
            raise InputError(f"{task!r:.80} is not a task.\nPass one such as Classification(10).")
        metrics = tuple(metrics) if isinstance(metrics, list | tuple | set) else (metrics,)
        for metric in metrics:
            if not isinstance(metric, str | CustomMetric):
                raise InputError(
                    f"{metric!r:.80} is not a metric.\nName one, or wrap a function as "
                    "CustomMetric(name, function, definition)."
                )
        strict_codes = _codes(strict)
        # A check that is named as strict runs, whatever `checks` says.
        wanted = {*_codes(checks), *(() if strict is True else strict_codes)}
        return cls(
            task,
            metrics,
            conform(intervals, bool, "intervals"),
            tuple(code for code in CHECK_CODES if code in wanted),
            strict_codes,
            conform(seed, Seed, "seed"),
        )

    @property
    def named_metrics(self) -> list[str]:
        return [metric for metric in self.metrics if isinstance(metric, str)]

    def analyse(self, saved: Predictions) -> Analysis:
        analysis = self.task.analyse(saved, self.named_metrics, self.seed)
        custom = [metric for metric in self.metrics if isinstance(metric, CustomMetric)]
        analysis.panels += custom_panels(custom, analysis.panels, saved)
        return analysis

    def to_json(self) -> dict[str, Any]:
        return to_spec(vars(self))

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Plan":
        """Metrics that were users' functions are left out: a run folder holds no code."""
        named = [metric for metric in document["metrics"] if isinstance(metric, str)]
        options = {key: document[key] for key in ("intervals", "checks", "strict", "seed")}
        return cls.of(task_from_spec(document["task"]), named, **options)


def _codes(choice: Any) -> tuple[str, ...]:
    if isinstance(choice, bool) or choice is None:
        return CHECK_CODES if choice else ()
    codes = tuple(choice) if isinstance(choice, list | tuple | set) else (choice,)
    for code in codes:
        if code not in CHECK_CODES:
            raise unknown("check", code, CHECK_CODES)
    return codes

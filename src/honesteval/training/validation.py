"""`EvaluatorHook`: a light evaluation while the model trains."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from honesteval.core.analysis import Analysis
from honesteval.core.doubts import take_doubts
from honesteval.core.errors import InputError, unknown
from honesteval.core.metric import Panel
from honesteval.core.options import conform
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.result import Result
from honesteval.core.score import Scores
from honesteval.engine.evaluator import Evaluator
from honesteval.engine.loading.further_sets import ROLES, named_loaders
from honesteval.engine.loading.sample_columns import sample_columns
from honesteval.engine.loop import running
from honesteval.engine.model.eval_mode import random_state_kept
from honesteval.engine.model.forward import Model
from honesteval.runs.conclude import analyse_with_lead, run_checks
from honesteval.runs.folder import announce
from honesteval.runs.scoring import score_panels
from honesteval.training.hooks import (
    Count,
    EvaluatingHook,
    Hook,
    LazyLoader,
    Moment,
    Occasion,
    Validation,
    is_first_rank,
)

# A model that has barely begun to learn would set these off.
_PREMATURE = ("no-better-than-baseline", "class-order")


class EvaluatorHook(EvaluatingHook):
    """Evaluates while the model trains, without intervals or files.

    It computes `select`, the family of the task's headline, the leading metrics, and those that the
    evaluator was asked for.

    Args:
        evaluator: Gives the task, the device and where curves are logged.
        loader: The validation set, or a function that builds it when it is first needed.
        every_n_steps: With 0, it evaluates after each epoch.
        select: The key by which a `CheckpointSaver` selects. By default, the task's headline.
        metrics: Further keys, or families such as "cal/".
        split: The name of the validation set.
        sample_weight: A weight for each of its samples, in dataset order.
        **sets: Further loaders, as for `Evaluator.run`.

    Attributes:
        history: A row for each evaluation.

    Example:
        >>> model, loader = torch.nn.Linear(4, 2), [(torch.randn(40, 4), torch.arange(40) % 2)]
        >>> evaluator = he.Evaluator(he.Classification(2))
        >>> hook = he.training.EvaluatorHook(evaluator, loader, every_n_steps=2)
        >>> hooks = he.training.Hooks([hook])
        >>> for step in range(5):
        ...     values = hooks.after_step(model)
        >>> [row["step"] for row in hook.history]
        [2, 4]
    """

    def __init__(
        self,
        evaluator: Evaluator,
        loader: LazyLoader,
        every_n_steps: int = 0,
        select: str | None = None,
        *,
        metrics: Sequence[str] = (),
        split: str = "val",
        sample_weight: ArrayLike | None = None,
        **sets: LazyLoader | Mapping[str, LazyLoader],
    ) -> None:
        super().__init__(evaluator, loader)
        self.select: str = conform(select or evaluator.task.headline, str, "select")
        self.split: str = conform(split, str, "split")
        self.history: list[dict[str, Any]] = []
        self._every: int = conform(every_n_steps, Count, "every_n_steps")
        self._plan = replace(self.settings.plan, intervals=False)
        named = (metrics,) if isinstance(metrics, str) else metrics
        self._named = (self.select, *conform(named, tuple[str, ...], "metrics"))
        self._own = [m if isinstance(m, str) else m.name for m in self._plan.metrics]
        for name in self._named:
            # The exact keys depend on the predictions, but the task declares their families.
            families = tuple(evaluator.task.families)
            if families and not (name in self._own or "/" in name or name.startswith(families)):
                raise InputError(
                    f"{name!r} is not the key of a metric.\nGive it as the results have it, such "
                    f"as {evaluator.task.headline!r}, or name a CustomMetric of the evaluator."
                )
        self._sets = sets
        self._columns = sample_columns(None, None, sample_weight)
        self._prefix = ""
        self._curves: Any = None
        self._abandon: Any = None  # ends the MLflow run if `after_train` never comes
        for role in sets:
            if role not in ROLES:
                raise unknown("option of EvaluatorHook", role, ROLES)
        loaders = named_loaders(evaluator.task, loader, sets)
        evaluator.task.prepare([n for n in loaders if n != TEST], self._plan.named_metrics)
        if any(isinstance(given, Iterator) for given in loaders.values()):
            raise InputError(
                "an iterator is used up by the first evaluation.\n"
                "Give a DataLoader, or a function that returns a new iterator."
            )

    def _join(self, earlier: Sequence[Hook], later: Sequence[Hook], evaluate: bool) -> None:
        alike = [
            hook.split
            for hook in earlier
            if isinstance(hook, EvaluatorHook) and hook._family == self._family
        ]
        if alike:  # their keys would be the same
            repeats = alike.count(self.split)
            self._prefix = f"{self.split}{repeats + 1 if repeats else ''}/"

    def __call__(self, model: Model, moment: Moment) -> None:
        if moment.after == "train":
            if self._curves is not None:
                self._abandon.detach()
                self._curves.close()
            self._curves = None
        elif moment.evaluate and self._takes_part and self._is_due(moment.after, moment.step):
            scores, saved = self._evaluate(model)
            values = {key: score.value for key, score in scores.items()}
            self.history.append({"epoch": moment.epoch, "step": moment.step, **values})
            values = {self._prefix + key: value for key, value in values.items()}
            shifted = [name for name in saved.named("shift") if self.select.startswith(f"{name}/")]
            samples = saved.identity(max(shifted, key=len, default=TEST))
            moment.validations[self] = Validation(values, scores[self.select], samples)
            if self.settings.tracking and is_first_rank():
                self._log(scores, moment.step or moment.epoch)

    def _is_due(self, after: Occasion, step: int) -> bool:
        if self._every:
            return after == "step" and step % self._every == 0
        return after in ("validation", "epoch")

    def _gives(self, key: str) -> bool:
        return any(_covers(self._prefix + name, key) for name in self._wanted)

    @property
    def _wanted(self) -> tuple[str, ...]:
        return (*self._named, self._family, *self._own, *self._plan.lead)

    @property
    def _family(self) -> str:
        task = self.evaluator.task
        return (task.headline if task.has_headline else self.select).partition("/")[0] + "/"

    def _evaluate(self, model: Model) -> tuple[Scores, Predictions]:
        task, first = self.evaluator.task, not self.history
        # A set that is only searched for overlap may be large, and is read once.
        sets = {role: given for role, given in self._sets.items() if first or role in task.roles}
        loaders = named_loaders(task, self._loaders(self._loader), self._loaders(sets))
        with running(self.settings, model, loaders) as loop:
            loop.predict(self._columns)
            # In here, as users' metrics may draw at random.
            plan, analysis = analyse_with_lead(self._plan, loop.saved)
            scores = self._scores(analysis)
            plan, checks = run_checks(plan, loop.saved, analysis) if first else (plan, [])
            take_doubts()  # those of a fit, which the first evaluation has reported
        if first:
            fired = [check for check in checks if check.code not in _PREMATURE]
            announce(Result(task.name, scores, fired, provenance={"evaluation": plan.to_json()}))
        return scores, loop.saved

    def _scores(self, analysis: Analysis) -> Scores:
        known = analysis.metric_keys
        if self.select not in known:
            raise unknown("metric to select by", self.select, known)
        for name in self._named:
            if not any(_covers(name, key) for key in known):
                raise unknown("metric of this evaluator", name, known)
        wanted = {key for key in known if any(_covers(name, key) for name in self._wanted)}
        panels = [Panel(p.rows, [m for m in p.metrics if m.key in wanted]) for p in analysis.panels]
        scores = score_panels([panel for panel in panels if panel.metrics], self._plan)
        return scores | {key: score for key, score in analysis.exact.items() if key in wanted}

    def _log(self, scores: Scores, step: int) -> None:
        from honesteval.tracking import Tracking

        values = {key: score.value for key, score in scores.items() if score.value is not None}
        with random_state_kept():  # MLflow draws from Python's generator
            if self._curves is None:
                tracking = Tracking.of(self.settings.tracking)
                name = f"{tracking.name or 'training'} {self.split} curves"
                self._curves = replace(tracking, name=name).curves()
                self._abandon = weakref.finalize(self, self._curves.close, "KILLED")
            self._curves.log(values, step)


def _covers(name: str, key: str) -> bool:
    return key == name or (name.endswith("/") and key.startswith(name))

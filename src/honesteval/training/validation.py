"""`EvaluatorHook`: a light evaluation while the model trains."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from honesteval.core.errors import InputError, unknown
from honesteval.core.metric import Panel
from honesteval.core.options import conform
from honesteval.core.result import Result, Scores
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis
from honesteval.engine.evaluator import Evaluator
from honesteval.engine.folder import announce
from honesteval.engine.sample_checks import sample_checks
from honesteval.engine.scoring import score_panels
from honesteval.engine.sets import named_loaders
from honesteval.engine.state import random_state_kept
from honesteval.training.hooks import (
    ROLES,
    Count,
    EvaluatingHook,
    Hook,
    Moment,
    Validation,
    is_first_rank,
)

# A model that has barely begun to learn would set these off.
_PREMATURE = ("no-better-than-baseline", "class-order")


class EvaluatorHook(EvaluatingHook):
    """Evaluates after each epoch, or every n steps, without intervals or files.

    It computes `select` (by default the task's headline), the headline's family, what the
    evaluator was asked for, and the keys or families (`"cal/"`) in `metrics`. `sets` are further
    loaders, as for `Evaluator.run`. `history` gains a row an evaluation.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        loader: Any,
        every_n_steps: int = 0,
        select: str | None = None,
        *,
        metrics: Sequence[str] = (),
        split: str = "val",
        **sets: Any,
    ) -> None:
        super().__init__(evaluator, loader)
        self.select: str = conform(select or evaluator.task.headline, str, "select")
        self.split: str = conform(split, str, "split")
        self.history: list[dict[str, Any]] = []
        self._every: int = conform(every_n_steps, Count, "every_n_steps")
        self._plan = replace(evaluator._plan, intervals=False)
        named = (metrics,) if isinstance(metrics, str) else metrics
        self._named = (self.select, *conform(named, tuple[str, ...], "metrics"))
        self._own = [m if isinstance(m, str) else m.name for m in self._plan.metrics]
        for name in self._named:
            # The exact keys depend on the predictions, but each of a task's has a family.
            if name not in self._own and "/" not in name and not name.startswith("ens_"):
                raise InputError(
                    f"{name!r} is not the key of a metric.\nGive it as the results have it, such "
                    f"as {evaluator.task.headline!r}, or name a CustomMetric of the evaluator."
                )
        self._sets = sets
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

    def __call__(self, model: Any, moment: Moment) -> None:
        if moment.after == "train":
            if self._curves is not None:
                self._abandon.detach()
                self._curves.close()
            self._curves = None
        elif moment.evaluate and self._takes_part and self._is_due(moment):
            scores, saved = self._evaluate(model)
            values = {key: score.value for key, score in scores.items()}
            self.history.append({"epoch": moment.epoch, "step": moment.step, **values})
            values = {self._prefix + key: value for key, value in values.items()}
            shifted = [name for name in saved.named("shift") if self.select.startswith(f"{name}/")]
            samples = saved.identity(max(shifted, key=len, default=TEST))
            moment.validations[self] = Validation(values, scores[self.select], samples)
            if self.evaluator._tracking and is_first_rank():
                self._log(scores, moment.step or moment.epoch)

    def _is_due(self, moment: Moment) -> bool:
        if self._every:
            return moment.after == "step" and moment.step % self._every == 0
        return moment.after == "epoch"

    @property
    def _family(self) -> str:
        return self.evaluator.task.headline.partition("/")[0] + "/"

    def _evaluate(self, model: Any) -> tuple[Scores, Predictions]:
        task, saved, first = self.evaluator.task, Predictions(), not self.history
        # A set that is only searched for overlap may be large, and is read once.
        sets = {role: given for role, given in self._sets.items() if first or role in task.roles}
        loaders = named_loaders(task, self._loaders(self._loader), self._loaders(sets))
        with self.evaluator._running(model, loaders, saved) as (loop, readings, _):
            self.evaluator._predict(loop, readings, {})
            analysis = self._plan.analyse(saved)  # in here, as users' metrics may draw at random
            scores = self._scores(analysis)
        if first:
            checks = loop.checks + sample_checks(saved) + analysis.checks()
            fired = [c for c in checks if c.code in self._plan.checks and c.code not in _PREMATURE]
            record = {"evaluation": self._plan.to_json()}
            announce(Result(task.name, scores, fired + analysis.warnings, provenance=record))
        return scores, saved

    def _scores(self, analysis: Analysis) -> Scores:
        known = [m.key for panel in analysis.panels for m in panel.metrics] + list(analysis.exact)
        if self.select not in known:
            raise unknown("metric to select by", self.select, known)
        for name in self._named:
            if not any(_covers(name, key) for key in known):
                raise unknown("metric of this evaluator", name, known)
        names = (*self._named, self._family, *self._own)
        wanted = {key for key in known if any(_covers(name, key) for name in names)}
        panels = [Panel(p.rows, [m for m in p.metrics if m.key in wanted]) for p in analysis.panels]
        scores = score_panels([panel for panel in panels if panel.metrics], self._plan)
        return scores | {key: score for key, score in analysis.exact.items() if key in wanted}

    def _log(self, scores: Scores, step: int) -> None:
        from honesteval.tracking import Tracking

        values = {key: score.value for key, score in scores.items() if score.value is not None}
        with random_state_kept():  # MLflow draws from Python's generator
            if self._curves is None:
                tracking = Tracking.of(self.evaluator._tracking)
                name = f"{tracking.name or 'training'} {self.split} curves"
                self._curves = replace(tracking, name=name).curves()
                self._abandon = weakref.finalize(self, self._curves.close, "KILLED")
            self._curves.log(values, step)


def _covers(name: str, key: str) -> bool:
    return key == name or (name.endswith("/") and key.startswith(name))

"""What a training loop calls, and what the hooks tell each other within one such call."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Ge

from honesteval.core.arrays import Fields
from honesteval.core.errors import InputError
from honesteval.core.options import conform
from honesteval.core.result import Result
from honesteval.core.score import Score
from honesteval.engine.distributed import Ranks
from honesteval.engine.evaluator import Evaluator, Loader, settings_of
from honesteval.engine.model.eval_mode import random_state_kept
from honesteval.engine.model.forward import Model

Count = Annotated[int, Ge(0)]
LazyLoader = Loader | Callable[[], Loader]  # a function is called when the loader is first needed
Values = dict[str, float | None]
Occasion = Literal["step", "validation", "epoch", "train"]  # Lightning validates within an epoch


@dataclass(frozen=True)
class Validation:
    """One light evaluation, and the identity of the samples that it was made on."""

    values: Values
    selected: Score
    samples: Fields


@dataclass(frozen=True)
class Moment:
    """Made anew for each call, so that no hook can read a value that older weights earned."""

    after: Occasion
    epoch: int
    step: int
    evaluate: bool
    validations: dict["Hook", Validation] = field(default_factory=dict)


class Hook:
    def _join(self, earlier: Sequence["Hook"], later: Sequence["Hook"], evaluate: bool) -> None:
        """Find the hooks that this one needs, and refuse an order in which it cannot work."""

    def __call__(self, model: Model, moment: Moment) -> Result | None:
        raise NotImplementedError


class Hooks:
    """What a training loop calls after each step, after each epoch and at the end.

    Args:
        hooks: Called in this order: an `EvaluatorHook`, a `CheckpointSaver`, a `FinalEvaluator`.
        evaluate: With False, the hooks that evaluate do nothing.
        epoch, step: How many are finished already, when training is resumed.

    Example:
        >>> model, loader = torch.nn.Linear(4, 2), [(torch.randn(40, 4), torch.arange(40) % 2)]
        >>> evaluator = he.Evaluator(he.Classification(2))
        >>> hooks = he.training.Hooks([he.training.EvaluatorHook(evaluator, loader)])
        >>> "cls/Acc" in hooks.after_epoch(model)
        True
    """

    def __init__(
        self, hooks: Iterable[Hook], evaluate: bool = True, *, epoch: int = 0, step: int = 0
    ) -> None:
        self._hooks = [hooks] if isinstance(hooks, Hook) else list(hooks)
        self._evaluate = conform(evaluate, bool, "evaluate")
        self.epoch: int = conform(epoch, Count, "epoch")
        self.step: int = conform(step, Count, "step")
        for place, hook in enumerate(self._hooks):
            if not isinstance(hook, Hook):
                raise InputError(
                    f"{hook!r:.80} is not a hook.\n"
                    "Give an EvaluatorHook, a CheckpointSaver or a FinalEvaluator."
                )
            hook._join(self._hooks[:place], self._hooks[place + 1 :], self._evaluate)

    def after_step(self, model: Model) -> Values:
        """Call after each optimiser step. Returns what was measured just now, if anything."""
        self.step += 1
        return self._validate(model, "step")

    def after_epoch(self, model: Model) -> Values:
        """Call after each epoch. Returns what was measured just now, if anything."""
        self.epoch += 1
        return self._validate(model, "epoch")

    def after_train(self, model: Model) -> Result | None:
        """Call once at the end. Returns the result of the last `FinalEvaluator`."""
        moment = Moment("train", self.epoch, self.step, self._evaluate)
        results = [hook(model, moment) for hook in self._hooks]
        return next((result for result in reversed(results) if result is not None), None)

    def _validate(self, model: Model, after: Occasion) -> Values:
        moment = Moment(after, self.epoch, self.step, self._evaluate)
        for hook in self._hooks:
            hook(model, moment)
        return {k: v for done in moment.validations.values() for k, v in done.values.items()}


class EvaluatingHook(Hook):
    """A hook with an evaluator and loaders. One given as a function is built when first needed."""

    def __init__(self, evaluator: Evaluator, loader: LazyLoader) -> None:
        if not isinstance(evaluator, Evaluator):
            raise InputError(f"{evaluator!r:.80} is not an Evaluator.\nPass Evaluator(task).")
        self.evaluator = evaluator
        self.settings = settings_of(evaluator)
        self._loader = loader
        self._built: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": {}}  # its keys mean nothing in another process

    def _loaders(self, given: Any) -> Any:
        if isinstance(given, Mapping):
            return {name: self._loaders(item) for name, item in given.items()}
        if not callable(given) or isinstance(given, Iterable):
            return given
        if id(given) not in self._built or isinstance(self._built[id(given)], Iterator):
            with random_state_kept():  # a random split must not move the training's generators
                self._built[id(given)] = given()
        return self._built[id(given)]

    @property
    def _takes_part(self) -> bool:
        return self.settings.distributed or is_first_rank()


def is_first_rank() -> bool:
    return Ranks.of_process().is_first


def last_of(kind: type[Any], hooks: Sequence[Hook]) -> Any:
    return next((hook for hook in reversed(hooks) if isinstance(hook, kind)), None)

"""`FinalEvaluator`: the one full evaluation at the end of training."""

import inspect
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from honesteval._utils.files import PathLike
from honesteval.core.doubts import collecting_doubts, doubt
from honesteval.core.errors import InputError, unknown
from honesteval.core.options import conform
from honesteval.core.predictions.store import TEST
from honesteval.core.result import Result
from honesteval.engine.distributed import Ranks
from honesteval.engine.evaluator import Evaluator
from honesteval.engine.loading.further_sets import ROLES, named_loaders
from honesteval.engine.model.eval_mode import random_state_kept
from honesteval.engine.model.forward import Model
from honesteval.runs.folder import refuse_taken
from honesteval.training.hooks import EvaluatingHook, Hook, LazyLoader, Moment, last_of
from honesteval.training.saver import CheckpointSaver
from honesteval.training.weights import checkpoint_loaded

_SET_HERE = ("self", "model", "loader", "checkpoint")


class FinalEvaluator(EvaluatingHook):
    """The full evaluation at the end of training, of the best weights of the saver before it.

    The model keeps the weights that it came with.

    Args:
        evaluator: Gives the task and the options.
        loader: The test set, or a function that builds it when it is first needed.
        test_last: Evaluate the last weights, not the best.
        out: The run folder.
        split: The name of the test set.
        **options: Those of `Evaluator.run`.

    Example:
        >>> model, loader = torch.nn.Linear(4, 2), [(torch.randn(40, 4), torch.arange(40) % 2)]
        >>> evaluator = he.Evaluator(he.Classification(2))
        >>> final = he.training.FinalEvaluator(evaluator, loader, test_last=True)
        >>> he.training.Hooks([final]).after_train(model).metrics["cls/Acc"].n
        40
    """

    def __init__(
        self,
        evaluator: Evaluator,
        loader: LazyLoader,
        test_last: bool = False,
        out: PathLike | None = None,
        *,
        split: str = "test",
        **options: Any,
    ) -> None:
        super().__init__(evaluator, loader)
        self.result: Result | None = None
        self._test_last = conform(test_last, bool, "test_last")
        self._saver: CheckpointSaver | None = None
        known = [key for key in inspect.signature(Evaluator.run).parameters if key not in _SET_HERE]
        for key in options:
            if key not in known:
                raise unknown("option of FinalEvaluator", key, known)
        self._sets = {role: options.pop(role) for role in ROLES if role in options}
        self._options = {**options, "split": split, "out": out and refuse_taken(out)}
        further = [n for n in named_loaders(evaluator.task, loader, self._sets) if n != TEST]
        evaluator.task.prepare(further, self.settings.plan.named_metrics)

    def _join(self, earlier: Sequence[Hook], later: Sequence[Hook], evaluate: bool) -> None:
        self._saver = last_of(CheckpointSaver, earlier)
        if evaluate and not self._test_last and not (self._saver and self._saver._judge):
            raise InputError(
                "no hook before the FinalEvaluator selects the best weights.\nPut an EvaluatorHook "
                "and then a CheckpointSaver before it, or set test_last=True."
            )
        out = self._options["out"]
        if out and any(isinstance(h, FinalEvaluator) and h._options["out"] == out for h in earlier):
            raise InputError(f"two final evaluations write to {out}.\nGive each its own folder.")

    def __call__(self, model: Model, moment: Moment) -> Result | None:
        if moment.after != "train" or not moment.evaluate or not self._takes_part:
            return None
        Ranks(self.settings.distributed).barrier()  # the first rank may still be saving
        path = None
        if self._saver is not None:
            path = self._saver.last_path if self._test_last else self._saver.best_path
        if path and not path.exists():
            raise InputError(
                f"there is no {path}: no evaluation gave a value to select by.\nCall after_epoch, "
                "or after_step as often as every_n_steps asks; or set test_last=True."
            )
        loader, sets = self._loaders(self._loader), self._loaders(self._sets)
        with ExitStack() as stack, collecting_doubts(), random_state_kept():
            if self._saver is not None and not self._test_last:
                stack.enter_context(checkpoint_loaded(model, self._saver.best_path))
                for message in self._saver._doubts:
                    doubt("ambiguous-weights", message)
            self.result = self.evaluator.run(
                model, loader, checkpoint=path, **sets, **self._options
            )
        return self.result

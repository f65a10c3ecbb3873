"""`FinalEvaluator`: the one full evaluation at the end of training."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from honesteval.core.errors import InputError, unknown
from honesteval.core.files import PathLike
from honesteval.core.options import conform
from honesteval.core.result import Result
from honesteval.core.store import TEST
from honesteval.engine.evaluator import Evaluator
from honesteval.engine.folder import refuse_taken
from honesteval.engine.ranks import Ranks
from honesteval.engine.sets import named_loaders
from honesteval.engine.state import random_state_kept
from honesteval.sources.checkpoints import read_checkpoint
from honesteval.training.hooks import ROLES, EvaluatingHook, Hook, Moment, last_of
from honesteval.training.saver import CheckpointSaver, network_of, weights_of

_SET_HERE = ("self", "model", "loader", "checkpoint")


class FinalEvaluator(EvaluatingHook):
    """Evaluates the best weights of the saver before it, or with `test_last` the last ones.

    `options` are those of `Evaluator.run`. The model keeps the weights that it came with.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        loader: Any,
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
        evaluator.task.prepare(further, evaluator._plan.named_metrics)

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

    def __call__(self, model: Any, moment: Moment) -> Result | None:
        if moment.after != "train" or not moment.evaluate or not self._takes_part:
            return None
        Ranks(self.evaluator._distributed).barrier()  # the first rank may still be saving
        saver = self._saver
        path = None if saver is None else saver.last_path if self._test_last else saver.best_path
        if path and not path.exists():
            raise InputError(
                f"there is no {path}: no evaluation gave a value to select by.\nCall after_epoch, "
                "or after_step as often as every_n_steps asks; or set test_last=True."
            )
        loader, sets = self._loaders(self._loader), self._loaders(self._sets)
        weights = _holding(model, path) if path and not self._test_last else nullcontext()
        with weights, random_state_kept():
            self.result = self.evaluator.run(
                model, loader, checkpoint=path, **sets, **self._options
            )
        return self.result


@contextmanager
def _holding(model: Any, checkpoint: Path) -> Iterator[None]:
    network, own = network_of(model), copy.deepcopy(weights_of(model))
    try:
        network.load_state_dict(read_checkpoint(checkpoint)["state_dict"])
        yield
    finally:
        network.load_state_dict(own)

"""The hooks, called by a Lightning trainer."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch

from honesteval.core.errors import import_extra, warn
from honesteval.core.result import Result
from honesteval.training.hooks import Hook, Hooks, Occasion, Values
from honesteval.training.saver import CheckpointSaver
from honesteval.training.validation import EvaluatorHook
from honesteval.training.weight_swaps import (
    ForwardWatch,
    WeightSample,
    average_swapped_in,
    callbacks_of_kind,
    move_behind,
    same_sample,
    weight_sample,
)

# Lightning is published under two names, and each trainer wants its own package's base class.
_PACKAGES = [sys.modules[n] for n in ("lightning.pytorch", "pytorch_lightning") if n in sys.modules]
_BASES = tuple(p.Callback for p in _PACKAGES or [import_extra("lightning.pytorch", "lightning")])
_Callback: Any = type("_Callback", _BASES, {})

_SCORED_UNSWAPPED = (
    "Lightning validates other weights than it trains, such as an average, and a hook scored the "
    "trained ones where no validation ran. Validate at the end of every epoch and set "
    "every_n_steps=0, use Lightning's WeightAveraging, or give the averaged model as network=."
)
_SWAPPED_IN_STEP = (
    "validation_step swaps in other weights, such as an average, and the hooks scored and saved "
    "the trained ones. Swap them in on_validation_epoch_start and back in on_validation_epoch_end, "
    "or give the averaged model as network=."
)
_NEVER_SCORED = (
    "the weights were replaced as training ended, as StochasticWeightAveraging does, and those "
    "were no candidate for model_best.pth. To test them, give the FinalEvaluator test_last=True."
)


def _whole_module(module: Any) -> Any:  # not a lambda, which ddp_spawn could not pickle
    return module


class LightningCallback(_Callback):
    """Calls the hooks from a Lightning trainer, and logs their values for other callbacks.

    The hooks get the weights that Lightning validates, such as those of `WeightAveraging`.

    Args:
        hooks: A `Hooks`, or what one takes.
        network: From the LightningModule to what is evaluated and saved, if not all of it.

    Attributes:
        result: That of the `FinalEvaluator`, once training has ended.

    Example:
        >>> loader = [(torch.randn(40, 4), torch.arange(40) % 2)]
        >>> hook = he.training.EvaluatorHook(he.Evaluator(he.Classification(2)), loader)
        >>> callback = he.training.LightningCallback([hook])  # for Trainer(callbacks=[callback])
        >>> callback.hooks.epoch
        0
    """

    def __init__(
        self, hooks: Hooks | Iterable[Hook], network: Callable[[Any], Any] = _whole_module
    ) -> None:
        self.hooks = hooks if isinstance(hooks, Hooks) else Hooks(hooks)
        self.result: Result | None = None
        self._network = network
        self._evaluators = [h for h in self.hooks._hooks if isinstance(h, EvaluatorHook)]
        self._savers = [h for h in self.hooks._hooks if isinstance(h, CheckpointSaver)]
        self._global_step = 0
        self._logged_at: dict[str, int] = {}
        self._forget_fit()

    def _forget_fit(self) -> None:
        self._epoch_has_ended = False  # for the hooks, which may end it within its validation
        self._validated_at: tuple[int, int] | None = None  # Lightning's epoch and step
        self._unlogged: Values = {}
        self._trained: WeightSample = []  # after the last batch
        self._validated: WeightSample = []
        self._at_epoch_end: WeightSample = []
        self._at_train_end: WeightSample = []
        self._swaps_unasked = False  # code that we cannot call swaps weights in for validation
        self._scored_outside_validation = False
        self._watch: ForwardWatch | None = None  # over the first batch of a validation
        self._swaps_in_step = False
        self._kept_by_lightning: dict[str, set[str]] = {}  # each ModelCheckpoint's best files

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        if stage == "fit":
            self._forget_fit()
            averagers = callbacks_of_kind(trainer, "WeightAveraging", "StochasticWeightAveraging")
            move_behind(trainer, self, averagers)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._global_step = trainer.global_step

    def on_train_batch_end(self, trainer: Any, module: Any, *args: Any, **kwargs: Any) -> None:
        # A checkpoint of an epoch's last batch was saved before the hooks counted that epoch.
        self.hooks.epoch = max(self.hooks.epoch, trainer.current_epoch)
        self._epoch_has_ended = False
        if trainer.global_step != self._global_step:  # it stands still while gradients accumulate
            self._global_step = trainer.global_step
            if self._is_due("step", self.hooks.step + 1):
                with average_swapped_in(trainer, module):
                    values = self.hooks.after_step(self._network(module))
                self._scored_outside_validation = True
                self._log(trainer, module, values, on_step=True)
            else:
                self.hooks.after_step(self._network(module))
        if trainer.enable_validation:
            self._trained = weight_sample(module)

    def on_validation_batch_start(
        self, trainer: Any, module: Any, *args: Any, **kwargs: Any
    ) -> None:
        """By its first batch, every callback and the module itself have swapped their weights."""
        if not self._trained:  # a later batch, the sanity check, or `Trainer.validate`
            return
        self._validated = weight_sample(module)
        differs = not same_sample(self._trained, self._validated)
        swapped = trainer.strategy.reduce_boolean_decision(differs, all=False)
        self._trained = []
        if swapped and not callbacks_of_kind(trainer, "WeightAveraging"):
            self._swaps_unasked = True
            # Whichever does it may also put its weights in for good as training ends.
            savers = trainer.checkpoint_callbacks
            move_behind(trainer, self, [c for c in trainer.callbacks if c not in savers])
        self._score_in_validation(trainer, module, swapped)
        network = self._network(module)
        if not self._swaps_in_step and isinstance(network, torch.nn.Module):
            self._watch = ForwardWatch(network)

    def _score_in_validation(self, trainer: Any, module: Any, swapped: bool) -> None:
        awaited = self._is_awaited_after_validation(trainer)
        if trainer.is_last_batch and (swapped or awaited):
            self._unlogged = self.hooks.after_epoch(self._network(module))
            self._epoch_has_ended = True
        elif awaited:
            self._unlogged = self.hooks._validate(self._network(module), "validation")
        else:
            return
        self._validated_at = (trainer.current_epoch, trainer.global_step)

    def on_validation_batch_end(self, trainer: Any, module: Any, *args: Any, **kwargs: Any) -> None:
        watch, self._watch = self._watch, None
        if watch is not None:
            watch.stop()
            self._swaps_in_step = watch.saw_others

    def on_validation_epoch_end(self, trainer: Any, module: Any) -> None:
        if self._validated_at == (trainer.current_epoch, trainer.global_step):
            self._log(trainer, module, self._unlogged, on_step=False)
            self._unlogged = {}

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        with average_swapped_in(trainer, module):
            self._at_epoch_end = weight_sample(module)
            if self._epoch_has_ended:
                return
            self._epoch_has_ended = True
            if self._validated_at == (trainer.current_epoch, trainer.global_step):
                self.hooks.epoch += 1  # it was stopped early, on weights that are scored already
                return
            values = self.hooks.after_epoch(self._network(module))
        self._scored_outside_validation |= self._is_due("epoch", self.hooks.step)
        self._log(trainer, module, values, on_step=False)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._trained, self._at_train_end = [], weight_sample(module)
        known = (self._at_epoch_end, self._validated)
        if self._swaps_in_step:
            self._doubt_selection(_SWAPPED_IN_STEP)
        elif self._swaps_unasked and self._scored_outside_validation:
            self._doubt_selection(_SCORED_UNSWAPPED)
        elif self._at_epoch_end and not any(same_sample(self._at_train_end, s) for s in known):
            for saver in self._savers:
                saver._doubts.append(_NEVER_SCORED)  # no concern of one who tests the last weights
        self.result = self.hooks.after_train(self._network(module))

    def on_fit_end(self, trainer: Any, module: Any) -> None:
        if self._at_train_end and not same_sample(self._at_train_end, weight_sample(module)):
            warn(
                "the weights were changed after the hooks' last call, so model_last.pth and "
                "test_last=True are not of the model that fit() leaves. Change them in a callback "
                "that stands before the LightningCallback."
            )

    def state_dict(self) -> dict[str, int]:
        counters = {"epoch": self.hooks.epoch, "step": self.hooks.step}
        return {**counters, "epoch_has_ended": self._epoch_has_ended}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.hooks.epoch, self.hooks.step = state["epoch"], state["step"]
        self._epoch_has_ended = bool(state.get("epoch_has_ended"))

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: Any) -> None:
        for saver in trainer.checkpoint_callbacks:
            key = getattr(saver, "monitor", "")
            # It notes a file among its best just before it saves it.
            kept = set(getattr(saver, "best_k_models", ()))
            is_saving = kept != self._kept_by_lightning.get(saver.state_key, set())
            self._kept_by_lightning[saver.state_key] = kept
            if is_saving and self._logged_at.get(key, trainer.global_step) != trainer.global_step:
                warn(
                    f"Lightning saves a checkpoint while {key} is still that of older weights, so "
                    "its ModelCheckpoint may pick the wrong ones. Use a CheckpointSaver, or let "
                    "it save when the hook evaluates."
                )

    def _is_due(self, after: Occasion, step: int) -> bool:
        return any(hook._is_due(after, step) for hook in self._evaluators)

    def _is_awaited_after_validation(self, trainer: Any) -> bool:
        """Whether a callback reads an epoch hook's value as soon as Lightning has validated."""
        stoppers = [c for c in trainer.early_stopping_callbacks if not c._check_on_train_epoch_end]
        savers = [
            saver
            for saver in callbacks_of_kind(trainer, "ModelCheckpoint")
            if saver.monitor and not saver._should_save_on_train_epoch_end(trainer)
        ]
        return any(
            hook._is_due("validation", self.hooks.step) and hook._gives(reader.monitor)
            for hook in self._evaluators
            for reader in (*stoppers, *savers)
        )

    def _doubt_selection(self, message: str) -> None:
        warn(message)
        for saver in self._savers:
            saver._doubts.append(message)

    def _log(self, trainer: Any, module: Any, values: Values, on_step: bool) -> None:
        # Without `distributed` the first rank alone has them, and EarlyStopping runs on all.
        values = trainer.strategy.broadcast(values)
        # NaN, since Lightning would otherwise go on showing its callbacks the last defined value.
        numbers = {key: float("nan" if value is None else value) for key, value in values.items()}
        module.log_dict(
            numbers, on_step=on_step, on_epoch=not on_step, batch_size=1, sync_dist=True
        )
        self._logged_at |= dict.fromkeys(values, trainer.global_step)

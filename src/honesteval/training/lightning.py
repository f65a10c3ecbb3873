"""The hooks, called by a Lightning trainer."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from honesteval.core.errors import import_extra, warn
from honesteval.core.result import Result
from honesteval.training.hooks import Hook, Hooks, Values

# Lightning is published under two names, and each trainer wants its own package's base class.
_PACKAGES = [sys.modules[n] for n in ("lightning.pytorch", "pytorch_lightning") if n in sys.modules]
_BASES = tuple(p.Callback for p in _PACKAGES or [import_extra("lightning.pytorch", "lightning")])
_Callback: Any = type("_Callback", _BASES, {})


class LightningCallback(_Callback):
    """Calls the hooks, and logs their values for Lightning's own callbacks to monitor.

    `network(module)` picks what to evaluate and save, if not the whole LightningModule.
    """

    def __init__(
        self, hooks: Hooks | Iterable[Hook], network: Callable[[Any], Any] = lambda module: module
    ) -> None:
        self.hooks = hooks if isinstance(hooks, Hooks) else Hooks(hooks)
        self.result: Result | None = None
        self._network = network
        self._global_step = 0
        self._logged_at: dict[str, int] = {}

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._global_step = trainer.global_step

    def on_train_batch_end(self, trainer: Any, module: Any, *args: Any, **kwargs: Any) -> None:
        if trainer.global_step != self._global_step:  # it stands still while gradients accumulate
            self._global_step = trainer.global_step
            self._log(module, self.hooks.after_step(self._network(module)), on_step=True)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        self._log(module, self.hooks.after_epoch(self._network(module)), on_step=False)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self.result = self.hooks.after_train(self._network(module))

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.hooks.epoch, "step": self.hooks.step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.hooks.epoch, self.hooks.step = state["epoch"], state["step"]

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: Any) -> None:
        for saver in trainer.checkpoint_callbacks:
            key = getattr(saver, "monitor", "")
            if self._logged_at.get(key, trainer.global_step) != trainer.global_step:
                warn(
                    f"Lightning saves a checkpoint while {key} is still that of older weights, so "
                    "its ModelCheckpoint may pick the wrong ones. Use a CheckpointSaver, or give "
                    "it save_on_train_epoch_end=True."
                )

    def _log(self, module: Any, values: Values, on_step: bool) -> None:
        # NaN, since Lightning would otherwise go on showing its callbacks the last defined value.
        numbers = {key: float("nan" if value is None else value) for key, value in values.items()}
        module.log_dict(numbers, on_step=on_step, on_epoch=not on_step, batch_size=1)
        self._logged_at |= dict.fromkeys(values, self._global_step)

"""Noticing and following the Lightning callbacks that exchange a model's weights."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_SAMPLED_TENSORS, _SAMPLED_VALUES = 16, 64
WeightSample = list[torch.Tensor]


def weight_sample(module: torch.nn.Module) -> WeightSample:
    """A few of the trained numbers: enough to notice a swap, and cheap enough for every step."""
    trained = [
        parameter
        for parameter in module.parameters()
        if parameter.requires_grad and not torch.nn.parameter.is_lazy(parameter)
    ]
    spread = trained[:: -(len(trained) // _SAMPLED_TENSORS + 1)]  # from the head backwards
    return [p.detach().flatten()[:: p.numel() // _SAMPLED_VALUES + 1].clone() for p in spread]


def same_sample(first: WeightSample, second: WeightSample) -> bool:
    return len(first) == len(second) and all(
        torch.equal(one.cpu(), other.cpu()) for one, other in zip(first, second, strict=True)
    )


class ForwardWatch:
    """Sees whether the weights in a forward pass are those that were there before it."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.saw_others, before = False, weight_sample(module)

        def look(*_: Any) -> None:
            if not torch.compiler.is_compiling():
                self.saw_others |= not same_sample(before, weight_sample(module))

        layers = [
            layer
            for layer in module.modules()
            if any(parameter.requires_grad for parameter in layer.parameters(recurse=False))
            and not isinstance(layer, torch.jit.ScriptModule)  # these take no hooks
        ]
        # A head that validation does not use may stand at either end.
        self._handles = [
            layer.register_forward_pre_hook(look) for layer in layers[:1] + layers[-1:]
        ]

    def stop(self) -> None:
        for handle in self._handles:
            handle.remove()


def callbacks_of_kind(trainer: Any, *names: str) -> list[Any]:
    """By class name, since Lightning comes as two packages and older ones lack some classes."""
    return [
        callback
        for callback in trainer.callbacks
        if any(kind.__name__ in names and _is_lightnings(kind) for kind in type(callback).__mro__)
    ]


def _is_lightnings(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("lightning", "pytorch_lightning")


def move_behind(trainer: Any, moved: Any, others: Sequence[Any]) -> None:
    # A new list, since Lightning is iterating over the old one.
    order = list(trainer.callbacks)
    place = max(order.index(callback) for callback in (moved, *others))
    order.remove(moved)
    order.insert(place, moved)
    trainer.callbacks = order


@contextmanager
def average_swapped_in(trainer: Any, module: Any) -> Iterator[None]:
    """The weights that `WeightAveraging` validates and saves, outside Lightning's validation."""
    with ExitStack() as swaps:
        for callback in callbacks_of_kind(trainer, "WeightAveraging"):
            callback.on_validation_epoch_start(trainer, module)
            swaps.callback(callback.on_validation_epoch_end, trainer, module)
        yield

"""The check `training-mode`, for layers that a model runs and that `eval()` does not reach."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from honesteval.core.doubts import doubt


@contextlib.contextmanager
def watching_hidden_layers(model: Any) -> Iterator[None]:
    """Their mode is left alone, since a function may keep dropout on by design."""
    hooks = contextlib.ExitStack()

    def ran(layer: torch.nn.Module, inputs: Any) -> None:
        hooks.close()  # one layer is enough to tell
        doubt(
            "training-mode",
            f"a {type(layer).__name__} ran in training mode: the model reaches it through a "
            "function or a plain list, which eval() does not follow. Call eval() on its network, "
            "or hold that in an nn.Module or nn.ModuleList.",
        )

    with hooks:
        for network in _hidden_networks(model):
            for layer in network.modules():
                if isinstance(layer, _BatchNorm | _DropoutNd) and layer.training:
                    hooks.enter_context(layer.register_forward_pre_hook(ran))
        yield


def _hidden_networks(model: Any) -> Iterator[torch.nn.Module]:
    for value in _held_by(model):
        items = value.values() if isinstance(value, dict) else value
        for item in items if isinstance(value, dict | list | tuple) else [value]:
            if not isinstance(item, torch.nn.Module):
                break  # a list of labels may be long
            yield item


def _held_by(model: Any) -> list[Any]:
    if isinstance(model, functools.partial):
        return [*model.args, *model.keywords.values(), *_held_by(model.func)]
    if inspect.ismethod(model):
        return [model.__self__, *_held_by(model.__self__)]
    if inspect.isfunction(model):
        values = [model.__globals__.get(name) for name in model.__code__.co_names]
        for cell in model.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that is not yet assigned
                values.append(cell.cell_contents)
        return values
    owners = model.modules() if isinstance(model, torch.nn.Module) else [model]
    attributes = (item for owner in owners for item in getattr(owner, "__dict__", {}).items())
    return [value for name, value in attributes if name != "_modules"]

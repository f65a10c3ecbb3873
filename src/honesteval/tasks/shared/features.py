"""What goes into, or comes out of, a model's named layers while it predicts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import numpy as np

from honesteval.core.arrays import Array, refuse, to_numpy
from honesteval.core.batches import leaves
from honesteval.core.errors import InputError, unknown

Side = Literal["input", "output"]


def find_layer(model: Any, name: str) -> Any:
    """By its name in `named_modules()`, with or without the prefix of compile or DataParallel."""
    if not hasattr(model, "named_modules"):
        raise InputError(
            f"layer {name!r} is wanted, and a {type(model).__name__} has no layers.\n"
            "Pass a torch.nn.Module."
        )
    try:
        return model.get_submodule(name)
    except AttributeError:
        inner = getattr(model, "_orig_mod", getattr(model, "module", None))
        if hasattr(inner, "named_modules"):
            return find_layer(inner, name)
    raise unknown("layer", name, [known for known, _ in model.named_modules() if known])


@contextmanager
def captured(
    model: Any,
    names: Iterable[str],
    side: Side = "output",
    keep: Callable[[Any], Any] | None = None,
) -> Iterator[dict[str, list[Any]]]:
    """Yields a list a layer, which gains an entry each time that layer runs.

    An entry is `keep` of the layer's first tensor, by default a copy: an in-place activation
    would overwrite the tensor itself. A layer that never ran is an error.
    """
    calls: dict[str, list[Any]] = {name: [] for name in names}

    def record(name: str, value: Any) -> None:
        tensor = next(leaves(value), None)
        if tensor is None:
            raise InputError(f"the {side} of layer {name!r} holds no tensor.\nName another layer.")
        calls[name].append(keep(tensor.detach()) if keep else tensor.detach().clone())

    def hook(name: str) -> Any:
        layer = find_layer(model, name)
        try:
            if side == "output":
                return layer.register_forward_hook(lambda _, args, output: record(name, output))
            return layer.register_forward_pre_hook(
                lambda _, args, kwargs: record(name, (args, kwargs)), with_kwargs=True
            )
        except RuntimeError as error:
            raise InputError(
                f"layer {name!r} takes no hooks ({error}).\nPass the model before it is scripted."
            ) from error

    with ExitStack() as hooks:
        for name in calls:
            hooks.enter_context(hook(name))
        if calls and any(hasattr(part, "_orig_mod") for part in model.modules()):
            import torch

            # Code that is already compiled does not see new hooks.
            hooks.enter_context(torch.compiler.set_stance("force_eager"))
        yield calls
    for name, entries in calls.items():
        if not entries:
            raise InputError(
                f"layer {name!r} did not run in the forward pass.\nName a layer that is called."
            )


def feature_vectors(calls: list[Any], name: str, ids: Array, pool: bool = True) -> Array:
    """(N, D) from a layer that ran once: maps (N, D, H, W) and tokens (N, T, D) are averaged.

    Without `pool`, all of a sample's numbers are laid in one row.
    """
    if len(calls) != 1:
        raise InputError(
            f"layer {name!r} ran {len(calls):,} times for one batch, so its features are "
            "ambiguous.\nName a layer that runs once."
        )
    features = to_numpy(calls[0])
    if features.ndim == 0 or len(features) != len(ids):
        raise InputError(
            f"layer {name!r} gave shape {features.shape} for {len(ids):,} samples.\n"
            "Name a layer with the samples on its first axis."
        )
    if pool and features.ndim > 2:
        features = features.mean(axis=1 if features.ndim == 3 else tuple(range(2, features.ndim)))
    refuse(
        ~np.isfinite(features),
        ids,
        lambda row, sample: (
            f"layer {name!r} gave NaN or inf for {sample}.\nCheck that input and the weights."
        ),
    )
    return features.reshape(len(ids), -1)

"""What goes into, or comes out of, a model's named layers while it predicts."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import numpy as np

from honesteval._utils.replicas import without_replicas
from honesteval.core.arrays import Array, refuse, to_numpy
from honesteval.core.batches import find, leaves
from honesteval.core.errors import InputError, unknown
from honesteval.core.reading import Batch
from honesteval.core.score import Check

Side = Literal["input", "output"]
# Libraries disagree on whether these mark the padding or the rest, so they are not applied.
_OTHER_MASKS = ("padding_mask", "key_padding_mask", "src_key_padding_mask", "pad_mask")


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
        hooks.enter_context(without_replicas(model))
        # Code that is already compiled does not see new hooks. Any way to compile imports this.
        if calls and "torch._dynamo" in sys.modules:
            import torch

            hooks.enter_context(torch.compiler.set_stance("force_eager"))
        yield calls
    for name, entries in calls.items():
        if not entries:
            raise InputError(
                f"layer {name!r} did not run in the forward pass.\nName a layer that is called."
            )


def without_padding(tokens: list[Array], batch: Batch) -> list[Array]:
    """Each sample's (T, D) features, less the tokens that its `attention_mask` leaves out."""
    mask = find(batch.raw, ["attention_mask"])
    if mask is None:
        other = find(batch.raw, _OTHER_MASKS)
        if other is not None and len(np.unique(to_numpy(other))) > 1:
            _doubt_padding(batch, "the batch's padding mask is not called attention_mask")
        return tokens
    real = to_numpy(mask) != 0
    if real.all():
        return tokens
    if real.shape != (len(tokens), len(tokens[0])):
        _doubt_padding(batch, "the attention mask does not have one entry for each token")
        return tokens
    return [sample[own] for sample, own in zip(tokens, real, strict=True)]


def _doubt_padding(batch: Batch, cause: str) -> None:
    message = (
        f"{cause}, so padding is pooled too and the features depend on the batch. Give an "
        "attention_mask that is 0 at padding, name a layer that has pooled already, or use a "
        "batch size of 1."
    )
    batch.reading.doubt(Check("ambiguous-output", message))


def feature_vectors(calls: list[Any], name: str, batch: Batch) -> Array:
    """(N, D) from a layer that ran once: maps (N, D, H, W) and tokens (N, T, D) are averaged."""
    ids = batch.ids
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
    if features.ndim == 3:
        real = without_padding(list(features), batch)
        features = np.stack([tokens.sum(axis=0) / max(len(tokens), 1) for tokens in real])
    elif features.ndim > 3:
        features = features.mean(axis=tuple(range(2, features.ndim)))
    refuse(
        ~np.isfinite(features),
        ids,
        lambda row, sample: (
            f"layer {name!r} gave NaN or inf for {sample}.\nCheck that input and the weights."
        ),
    )
    return features.reshape(len(ids), -1)

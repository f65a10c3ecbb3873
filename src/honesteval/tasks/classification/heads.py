"""The features of a classifier, or of each member of an ensemble, to save with its scores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError
from honesteval.core.reading import Batch
from honesteval.tasks._common.features import Side, captured, feature_vectors


@contextmanager
def member_features(
    model: Any, layer: str | None, side: Side, batch: Batch, n_classes: int, ensemble: bool
) -> Iterator[list[Array]]:
    """Yields a list that holds, afterwards, (N, D) features for each time that the layer ran.

    Without a `layer` it is the last linear one. In `Ensemble` and `MCDropout`, a layer keeps the
    name that it has in the model that they wrap.
    """
    model = getattr(model, "_orig_mod", model)
    prefixes = _member_prefixes(model) if ensemble else [""]
    found: list[list[str]] = []
    if layer is not None:
        names = [prefix + layer for prefix in prefixes]
    else:
        found = [_heads(model, prefix, n_classes) for prefix in prefixes]
        several = ensemble and prefixes == [""]  # a model of the user's, with a head a member
        names = found[0] if several else [heads[-1] for heads in found]
    features: list[Array] = []
    with captured(model, names, side) as calls, _running_last(model, found, names):
        yield features
    for name, entries in calls.items():
        runs = [[entry] for entry in entries] if ensemble else [entries]
        features += [feature_vectors(run, name, batch) for run in runs]


@contextmanager
def _running_last(model: Any, found: list[list[str]], chosen: list[str]) -> Iterator[None]:
    """The layer that is declared last need not be the one that gives the output."""
    ran: list[str] = []
    with ExitStack() as hooks:
        for name in (name for heads in found for name in heads):
            layer = model.get_submodule(name)
            hooks.enter_context(layer.register_forward_hook(lambda *_, own=name: ran.append(own)))
        yield
    for heads in found:
        last = next((name for name in reversed(ran) if name in heads), None)
        if last is not None and last not in chosen:
            raise InputError(
                f"{heads[-1]!r} is declared last and {last!r} runs last, so either could be the "
                "model's head.\nName the layer."
            )


def by_member(features: list[Array], scores: Array) -> Array:
    """(N, members, D), or (N, 1, D) where they share their features; narrower ones end in zeros."""
    members = scores.shape[1] if scores.ndim == 3 else 1
    if len(features) not in (1, members):
        raise InputError(
            f"the last linear layers ran {len(features):,} times for {members:,} members.\n"
            "Name the layer, which must run once, or once a member."
        )
    width = max(part.shape[1] for part in features)
    return np.stack([np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in features], 1)


def _member_prefixes(model: Any) -> list[str]:
    children = dict(getattr(model, "named_children", list)())
    if list(children) == ["members"]:
        return [f"members.{name}." for name, _ in children["members"].named_children()]
    wraps = list(children) == ["model"] and getattr(model, "random_by_design", False)
    return ["model."] if wraps else [""]


def _heads(model: Any, prefix: str, n_classes: int) -> list[str]:
    """The linear layers that give a score a class."""
    widths = (1, 2) if n_classes == 2 else (n_classes,)
    names = [
        name
        for name, layer in getattr(model, "named_modules", list)()
        if name.startswith(prefix) and getattr(layer, "out_features", None) in widths
    ]
    if not names:
        raise InputError(
            f"the model has no linear layer with {n_classes:,} outputs to take features from.\n"
            "Name the layer."
        )
    return names

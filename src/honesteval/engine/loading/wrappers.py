"""Looking through what wraps a DataLoader: Fabric, Accelerate, or a user's prefetcher."""

import itertools
from collections.abc import Iterator, Mapping, Sized
from typing import Any

from torch.utils.data import DataLoader, Dataset, IterableDataset

_DEEPEST = 3  # wrappers around one another


def is_data_loader(loader: Any) -> bool:
    """Accelerate's wrapper passes `isinstance`, and some subclasses only hold another loader."""
    return issubclass(type(loader), DataLoader) and "pin_memory" in vars(loader)


def inner_loader(wrapper: Any, depth: int = _DEEPEST) -> DataLoader[Any] | None:
    """The DataLoader among a wrapper's attributes, if there is exactly one."""
    if is_data_loader(wrapper):
        return wrapper
    if depth == 0 or not hasattr(type(wrapper), "__iter__"):
        return None
    found = [inner_loader(part, depth - 1) for part in getattr(wrapper, "__dict__", {}).values()]
    loaders = {id(loader): loader for loader in found if loader is not None}
    return loaders.popitem()[1] if len(loaders) == 1 else None


def passes_batches_on(wrapper: Any, inner: DataLoader[Any]) -> bool:
    """Whether it gives a batch for each of `inner`, whose sampler then tells its samples."""
    if isinstance(inner.dataset, IterableDataset) or inner.batch_sampler is None:
        return False
    return length(wrapper) is not None and length(wrapper) == length(inner)


def keeps_order(wrapper: Any) -> bool:
    """Known of these alone: a user's own wrapper may sort a batch, or shuffle a buffer."""
    package = type(wrapper).__module__.partition(".")[0]
    return package in ("accelerate", "lightning", "lightning_fabric")


def shown_size(wrapper: Any, inner: DataLoader[Any] | None) -> int:
    """That of the dataset which it shows, if its items are the samples; else 0."""
    if inner is not None:
        return length(inner.dataset) or 0
    dataset = getattr(wrapper, "dataset", None)
    # Otherwise it may be a raw series, of which the wrapper cuts windows.
    like_a_loader = isinstance(dataset, Dataset) or hasattr(wrapper, "drop_last")
    return (length(dataset) or 0) if like_a_loader else 0


def batches_through(
    wrapper: Any, inner: DataLoader[Any], settings: Mapping[str, Any]
) -> Iterator[Any]:
    """The wrapper's batches, while `inner` has other settings.

    A wrapper cannot be copied safely, so its own loader is changed, and only until its iterator
    has been made.
    """
    state = vars(inner)
    before = dict(state)
    state.update(settings)
    try:
        batches = iter(wrapper)
        first = list(itertools.islice(batches, 1))
    finally:
        state.clear()
        state.update(before)
    yield from itertools.chain(first, batches)


def length(collection: Any) -> int | None:
    try:
        return len(collection) if isinstance(collection, Sized) else None
    except Exception:  # each library raises an error of its own for a length that it lacks
        return None

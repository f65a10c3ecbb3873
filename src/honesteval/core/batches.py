"""The anatomy of batches and model outputs: which part is the input, the target, the id."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from honesteval.core.arrays import Array, to_numpy
from honesteval.core.errors import InputError, listed

ID_KEY = "id"
TARGET_KEYS = ("labels", "label", "targets", "target", "y", "segment", "instance", "depth", "mask")
OFFSET_KEYS = ("offset", "offsets")
OUTPUT_KEYS = ("logits", "probs", "out", "output", "outputs", "predictions", "prediction", "pred")

Entry = str | int  # of a dict or a tuple
Step = Callable[[Any, Any], tuple[Any, Any]]


class OneByOne(list[Any]):
    """Inputs of different sizes, which the model is given one at a time."""


def is_one_by_one(inputs: Any) -> bool:
    """Whether the inputs, or some of their entries, are `OneByOne`."""
    entries = inputs.values() if isinstance(inputs, Mapping) else [inputs]
    return any(isinstance(entry, OneByOne) for entry in entries)


def single_inputs(inputs: Any) -> list[Any]:
    """Of such inputs, a batch of one for each sample."""
    entries = inputs.values() if isinstance(inputs, Mapping) else [inputs]
    size = next(len(entry) for entry in entries if isinstance(entry, OneByOne))

    def row(entry: Any, index: int) -> Any:
        if isinstance(entry, Mapping):
            return {key: row(inner, index) for key, inner in entry.items()}
        return entry[index][None] if isinstance(entry, OneByOne) else entry[index : index + 1]

    return [row(inputs, index) for index in range(size)]


def split(batch: Any, target_key: Entry | None = None) -> tuple[Any, Any]:
    """The input and the target of a batch or of one item. The target is None if there is none."""
    if target_key is not None and not has_entry(batch, target_key):
        return split(batch)[0], None
    if isinstance(batch, tuple | list):
        if isinstance(target_key, str):
            return batch[0], find(batch[1:], [target_key])
        if target_key is None:
            return batch[0], batch[1] if len(batch) > 1 else None
        target_is_first = target_key % len(batch) == 0
        return batch[1 if target_is_first else 0], batch[target_key]
    if isinstance(batch, Mapping):
        if target_key is None:
            target_key = next((key for key in TARGET_KEYS if key in batch), None)
        inputs = {key: value for key, value in batch.items() if key not in (target_key, ID_KEY)}
        return inputs, None if target_key is None else batch[target_key]
    return batch, None


def has_entry(batch: Any, key: Entry) -> bool:
    """A name may also be that of a dict which follows the input in a tuple."""
    if isinstance(batch, Mapping):
        return key in batch
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        return False
    if isinstance(key, str):
        return find(batch[1:], [key]) is not None
    return -len(batch) <= key < len(batch)


def is_pair(batch: Any) -> bool:
    """Two arrays and nothing else: the usual batch, which is worth a quick path."""
    pair = type(batch) in (tuple, list) and len(batch) == 2
    return pair and hasattr(batch[0], "ndim") and getattr(batch[1], "ndim", 0) > 0


def find(batch: Any, keys: Sequence[str]) -> Any:
    """The first of these fields in a dict batch, or in a dict inside a tuple batch."""
    for part in batch if isinstance(batch, (tuple, list)) else [batch]:
        if not hasattr(part, "ndim") and isinstance(part, Mapping):
            for key in keys:
                if key in part:
                    return part[key]
    return None


def input_ids(batch: Any) -> Any:
    """The tokens that a model of text is given; None where they are not seen, as under `score`."""
    found = find(batch, ["input_ids"])
    if found is None:
        found = batch[0] if isinstance(batch, tuple | list) else batch
    return found if hasattr(found, "shape") else None


def point_ends(batch: Any) -> Array | None:
    """Where each event of a ragged batch ends, from its offsets, with or without a leading 0."""
    offsets = find(batch, OFFSET_KEYS)
    if offsets is None or (ends := to_numpy(offsets)).ndim != 1 or ends.dtype.kind not in "iu":
        return None
    return ends[1:] if len(ends) > 1 and ends[0] == 0 else ends


def leaves(value: Any) -> Iterator[Any]:
    """Every array and tensor in a nest of dicts, lists and tuples."""
    if isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(item)
    elif hasattr(value, "shape"):
        yield value
    elif hasattr(value, "log_prob"):  # a torch Distribution, perhaps around another
        yield from leaves(vars(value))


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The same nest, with `function` applied to all that is not a dict, a list or a tuple."""
    if isinstance(value, Mapping):
        mapped = {key: map_leaves(function, item) for key, item in value.items()}
        return value if all(mapped[key] is value[key] for key in mapped) else mapped
    if isinstance(value, tuple | list):
        items = [map_leaves(function, item) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    return function(value)


def count_samples(batch: Any) -> int:
    """The size of a batch that did not come through a sampler."""
    if is_pair(batch):
        return int(batch[1].shape[0])
    inputs, target = split(batch)
    columns: list[Any] = [find(batch, [ID_KEY]), point_ends(batch), target, inputs, *leaves(batch)]
    for column in columns:
        if isinstance(column, list | tuple) or getattr(column, "ndim", 0) > 0:
            return len(column)
    raise InputError(
        f"a batch ({type(batch).__name__}) holds no array with a row a sample.\n"
        "Give a DataLoader, or an iterable of (inputs, targets) batches."
    )


def output_entries(output: Any, keys: Sequence[str] = OUTPUT_KEYS) -> dict[Entry, Any]:
    """The parts of a tuple, a dict or an object that could be the prediction, likeliest first.

    Losses, which are single numbers, are passed over.
    """
    entries: dict[Entry, Any]
    if isinstance(output, Mapping):
        entries = {key: output[key] for key in keys if output.get(key) is not None}
        arrays = {key: value for key, value in output.items() if getattr(value, "ndim", 0)}
        if not entries and len(arrays) == 1:
            entries = arrays
        found = f"the keys {listed(output)}"
    else:
        parts: dict[Entry, Any] = {
            key: getattr(output, key) for key in keys if hasattr(output, key)
        }
        if not parts and isinstance(output, tuple | list):
            parts = dict(enumerate(output))
        entries = {key: value for key, value in parts.items() if getattr(value, "ndim", 0)}
        found = f"a {type(output).__name__}"
    if not entries:
        raise InputError(
            f"the model returned {found}, and no part of it is plainly the prediction.\n"
            f"Return a tensor or a dict with {keys[0]!r}, name the part with output_key=, or "
            "pass step= to pick it."
        )
    return entries


def main_output(output: Any, keys: Sequence[str] = OUTPUT_KEYS) -> Any:
    """The likeliest prediction in one output. A run asks its `Reading`, which keeps to one."""
    if hasattr(output, "shape"):
        return output
    return next(iter(output_entries(output, keys).values()))


def copy_leaves(value: Any) -> Any:
    """The same nest with arrays and tensors of its own. Not deepcopy: of a tensor that is a row
    of a dataset, that would copy the whole dataset.
    """

    def copied(leaf: Any) -> Any:
        return leaf.detach().clone() if hasattr(leaf, "detach") else copy.copy(leaf)

    return map_leaves(copied, value)


def required_target(target: Any) -> Any:
    if target is None:
        raise InputError(
            "the batch has no target.\nGive (inputs, targets) pairs or a dict with one of "
            f"{listed(TARGET_KEYS, 9)}; or name it with target_key=."
        )
    return target

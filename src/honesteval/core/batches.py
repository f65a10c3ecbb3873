"""The anatomy of batches and model outputs: which part is the input, the target, the id."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from honesteval.core.arrays import Array, to_numpy
from honesteval.core.errors import InputError, listed

ID_KEY = "id"
TARGET_KEYS = ("labels", "label", "targets", "target", "y", "segment", "instance", "depth", "mask")
OFFSET_KEYS = ("offset", "offsets")
OUTPUT_KEYS = ("logits", "probs", "out", "output", "outputs", "predictions", "prediction", "pred")

Step = Callable[[Any, Any], tuple[Any, Any]]


class OneByOne(list[Any]):
    """Inputs of different sizes, which the model is given one at a time."""


@dataclass(frozen=True)
class Batch:
    """One batch as the loader gave it, with what the engine knows of it."""

    raw: Any
    ids: Array
    role: str = "test"  # or calibration, ood, shift, train
    seed: int = 0

    @property
    def labelled(self) -> bool:
        return self.role != "ood"


def split(batch: Any) -> tuple[Any, Any]:
    """The input and the target of a batch or of one item. The target is None if there is none."""
    if isinstance(batch, tuple | list):
        return batch[0], batch[1] if len(batch) > 1 else None
    if isinstance(batch, Mapping):
        target_key = next((key for key in TARGET_KEYS if key in batch), None)
        inputs = {key: value for key, value in batch.items() if key not in (target_key, ID_KEY)}
        return inputs, None if target_key is None else batch[target_key]
    return batch, None


def rival_targets(batch: Any, classes: bool) -> list[str]:
    """The key that `split` takes for the target and others that could be it, if there are any."""
    keys = [key for key in TARGET_KEYS if key in batch] if isinstance(batch, Mapping) else []

    def extent(key: str) -> list[int]:
        return [size for size in getattr(batch[key], "shape", ()) if size != 1]

    rivals = [
        key
        for key in keys[1:]
        if extent(key) == extent(keys[0])
        and (keys[0], key) not in (("segment", "instance"), ("depth", "mask"))
        and not re.search(
            "bool|float" if classes else "bool", str(getattr(batch[key], "dtype", ""))
        )
    ]
    return keys[:1] + rivals if rivals else []


def is_pair(batch: Any) -> bool:
    """Two arrays and nothing else: the usual batch, which is worth a quick path."""
    pair = type(batch) in (tuple, list) and len(batch) == 2
    return pair and hasattr(batch[0], "ndim") and getattr(batch[1], "ndim", 0) > 0


def find(batch: Any, keys: Sequence[str]) -> Any:
    """The first of these fields in a dict batch, or in a dict inside a tuple batch."""
    for part in batch if isinstance(batch, tuple | list) else [batch]:
        if not hasattr(part, "ndim") and isinstance(part, Mapping):
            for key in keys:
                if key in part:
                    return part[key]
    return None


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


def main_output(output: Any, keys: Sequence[str] = OUTPUT_KEYS) -> Any:
    """The predictions in a tensor, a tuple, a dict or a Hugging Face output; losses are passed."""
    if hasattr(output, "shape"):
        return output
    if isinstance(output, Mapping):
        named = next((output[key] for key in keys if output.get(key) is not None), None)
        arrays = [value for value in output.values() if getattr(value, "ndim", 0)]
        if named is not None or len(arrays) == 1:
            return arrays[0] if named is None else named
        found = f"the keys {listed(output)}"
    else:
        named = [getattr(output, key) for key in keys if hasattr(output, key)]
        for candidate in named or (output if isinstance(output, tuple | list) else ()):
            if getattr(candidate, "ndim", 0):
                return candidate
        found = f"a {type(output).__name__}"
    raise InputError(
        f"the model returned {found}, and no part of it is plainly the prediction.\n"
        f"Return a tensor or a dict with {keys[0]!r}, or pass step= to pick it."
    )


def required_target(target: Any) -> Any:
    if target is None:
        raise InputError(
            "the batch has no target.\nGive (inputs, targets) pairs or a dict with one of "
            f"{listed(TARGET_KEYS, 9)}; or pass step= to pick it."
        )
    return target

"""From a batch to a graph's inputs: by name, in their dtypes, and in batches that it takes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from honesteval.core.batches import leaves, map_leaves
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.models.exported.graph import BatchSizes, Input
from honesteval.sources.parts import INPUT_KEYS

_DYNAMIC = "Export the network with a dynamic first axis, from an example of two samples or more."
# The value that a network assumes without the entry, and what then goes wrong.
_OF_TOKENISERS = {
    "attention_mask": (1, "reads padding as text"),
    "token_type_ids": (0, "reads a pair of texts as one"),
}


def by_name(
    inputs: Sequence[Input], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """Several inputs are matched to a dict by name, and never by its order."""
    names = [own.name for own in inputs]
    needed = [own.name for own in inputs if not own.is_optional]
    is_one_tuple = len(args) == 1 and not kwargs and isinstance(args[0], tuple | list)
    if is_one_tuple and len(needed) > 1:
        args = args[0]
    given = dict(zip(names, args, strict=False)) | {k: v for k, v in kwargs.items() if k in names}
    if len(needed) == 1 and kwargs and needed[0] not in given:
        main = [key for key in INPUT_KEYS if key in kwargs] or list(kwargs)
        if len(main) == 1:
            given[needed[0]] = kwargs[main[0]]
        elif inputs[0].dtype is None:  # it may take the dict itself
            given[needed[0]] = dict(kwargs)
    if len(args) > len(names) or not given.keys() >= set(needed):
        found = f"the keys {listed(kwargs, 10)}" if kwargs else f"{len(args)} without a name"
        raise InputError(
            f"the exported model takes the inputs {listed(needed, 10)}, and the batch has {found}."
            "\nGive batches that are dicts with those keys, or set evaluator.step."
        )
    _doubt_unused_entries(kwargs, given)
    return given


def _doubt_unused_entries(batch: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """An export drops each optional argument that its example left out."""
    for key, (neutral, loss) in _OF_TOKENISERS.items():
        value = batch.get(key)
        if value is None or any(value is leaf for leaf in leaves(given)):
            continue
        if (value != neutral).any():
            doubt(
                "preprocessing",
                f"the batches have {key}, which the exported model does not take, so it {loss}. "
                "Export it with that input.",
            )


def conformed(value: Any, declared: Input) -> Any:
    """In the declared dtype, where that keeps its meaning."""
    if not isinstance(value, torch.Tensor):
        return value
    if declared.shape is not None and not _fits(value.shape, declared.shape):
        shape = ", ".join("any" if size is None else str(size) for size in declared.shape)
        raise InputError(
            f"the exported model takes {declared.name} in the shape ({shape}), and a batch has "
            f"{tuple(value.shape)}.\nSet data.transform to give that, or export with dynamic axes."
        )
    if declared.dtype in (None, value.dtype):
        return value
    cast = value.to(declared.dtype)
    if value.is_floating_point() and cast.is_floating_point():
        return cast
    # Pixels of 0 to 255 would pass for floats, and the model may have been trained on 0 to 1.
    both_whole = not value.is_floating_point() and not cast.is_floating_point()
    if both_whole and torch.equal(cast.to(value.dtype), value):
        return cast
    raise InputError(
        f"the exported model takes {declared.name} as {declared.dtype}, and a batch has "
        f"{value.dtype}.\nConvert the inputs as in training, in the dataset or in data.transform."
    )


def _fits(shape: Sequence[int], declared: Sequence[int | None]) -> bool:
    """The batch axis is left to `in_batches`."""
    axes = zip(shape[1:], declared[1:], strict=False)
    return len(shape) == len(declared) and all(fixed in (None, size) for size, fixed in axes)


def in_batches(run: Callable[[Any], Any], inputs: dict[str, Any], sizes: BatchSizes) -> Any:
    """A long batch is cut, and a short one filled with repeats whose outputs are dropped."""
    count = next((len(leaf) for leaf in leaves(inputs) if leaf.ndim), 0)
    most = sizes.most or count
    if not count or sizes.least <= count <= most:
        return run(inputs)
    outputs = []
    for rows in torch.arange(count).split(most):
        filled = rows[torch.arange(max(len(rows), sizes.least)) % len(rows)]
        output = run(_rows_of(inputs, filled))
        outputs.append(_first_rows(output, len(rows), len(filled)))
    return pytree.tree_map(_joined, *outputs)


def _rows_of(inputs: dict[str, Any], rows: torch.Tensor) -> dict[str, Any]:
    return map_leaves(lambda value: value[rows] if getattr(value, "ndim", 0) else value, inputs)


def _first_rows(output: Any, kept: int, size: int) -> Any:
    def cut(value: Any) -> Any:
        if value is None:
            return None
        if not isinstance(value, torch.Tensor) or value.shape[:1] != (size,):
            found = tuple(value.shape) if hasattr(value, "shape") else type(value).__name__
            raise InputError(
                f"the model was exported for batches of {size}, and an output ({found}) has no "
                f"row a sample, so it cannot be run on batches of another size.\n{_DYNAMIC}"
            )
        return value[:kept]

    return pytree.tree_map(cut, output)


def _joined(*parts: Any) -> Any:
    return None if parts[0] is None else torch.cat(parts)

"""Units that are whole maps: images, volumes, and events of points.

A dense task reduces each unit to a small summary as it is read, and saves that. Where users ask
for the raw outputs to be saved, it saves those instead, and `measure` reduces them at each
analysis, so that a live run, `rescore` and `verify` all start from the rawest thing there is.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from honesteval.core import batches
from honesteval.core.arrays import Array, Fields, ragged
from honesteval.core.errors import InputError, sample_name
from honesteval.core.predictions.store import PREVIEW
from honesteval.core.reading import Batch
from honesteval.tasks._common import memory

if TYPE_CHECKING:
    from torch import Tensor

_MASKED = -1e30  # stands for -inf while interpolating, since 0 times -inf is NaN


def by_unit(value: Any, n: int, what: str, ends: Array | None = None) -> list[Any]:
    """A view for each unit of a stack, a list, points cut at `ends`, or a dict of any of these."""
    if isinstance(value, Mapping):
        columns = {key: by_unit(item, n, f"{what}[{key!r}]", ends) for key, item in value.items()}
        return [{key: column[row] for key, column in columns.items()} for row in range(n)]
    listing = isinstance(value, list | tuple)
    length = len(value) if listing or getattr(value, "ndim", 0) > 0 else 0
    if ends is not None and not listing:
        if len(ends) == n - 1:  # the leading 0 was the end of an event without points
            ends = np.append(0, ends)
        if len(ends) != n or (np.diff(ends, prepend=0) < 0).any() or ends[-1] != length:
            raise InputError(
                f"the offsets {ends.tolist()!s:.60} do not cut the {length:,} rows of the {what} "
                f"into {n:,} events.\nGive the running total of points after each event."
            )
        return [value[start:end] for start, end in zip([0, *ends[:-1]], ends, strict=True)]
    if length == n:
        return [value[row] for row in range(n)]
    if n == 1 and length:  # a batch of one without its axis, or one event without offsets
        return [value]
    raise InputError(
        f"the {what} have {length:,} rows for {n:,} samples.\nGive a stack or a list with one "
        "entry a sample; for points, add an `offset` field to the batch."
    )


def batch_units(
    output: Any, target: Any, batch: Batch, pick: Callable[[Any], Any]
) -> tuple[list[Any], list[Any]]:
    """Each unit's output and target; the targets are None in a set without labels.

    `pick` takes the prediction out of what the model returned. A model that was given a list of
    pictures may return a list, with an entry for each.
    """
    memory.release_if_large([output, batch.raw])
    n, ends = len(batch.ids), batches.point_ends(batch.raw)
    given = [target, batches.split(batch.raw)[0]]
    if isinstance(output, list) and len(output) == n and _one_each(output, given):
        outputs = [pick(item) for item in output]
    else:
        outputs = by_unit(pick(output), n, "outputs", ends)
    if not batch.labelled:
        return outputs, [None] * n
    return outputs, by_unit(batches.required_target(target), n, "targets", ends)


def _one_each(output: list[Any], given: list[Any]) -> bool:
    """As against a list of heads, each of which answers the whole batch."""
    if any(isinstance(part, list | tuple) for part in given):
        return True
    return any(np.shape(item)[:1] != (len(output),) for item in output)


def without_unit_axes(array: Any, rank: int) -> Any:
    """Without the leading axes of length 1, a batch's or a channel's, that exceed `rank`."""
    while array.ndim > rank and array.shape[0] == 1:
        array = array[0]
    return array


def refuse_other_shape(output: Any, target: Any, sample_id: Any, what: str = "prediction") -> None:
    if tuple(output.shape) != tuple(target.shape):
        raise InputError(
            f"the {what} for {sample_name(sample_id)} has shape {tuple(output.shape)}, and its "
            f"target {tuple(target.shape)}.\nGive one value for each labelled pixel or point."
        )


def resized(values: "Tensor", shape: Sequence[int], sample_id: Any) -> "Tensor":
    """`values`, whose last axes are an image's or a volume's, interpolated linearly to `shape`.

    Pixels are areas, as with `align_corners=False`. The result is on the same device.
    """
    import torch

    shape, rank = tuple(shape), len(shape)
    lead, own = tuple(values.shape[: values.ndim - rank]), tuple(values.shape[values.ndim - rank :])
    if own == shape:
        return values
    if rank not in (2, 3) or values.ndim < rank or own == shape[::-1] or 0 in own + shape:
        raise InputError(
            f"the output for {sample_name(sample_id)} has shape {tuple(values.shape)}, and its "
            f"target {shape}.\nGive the axes in the target's order; only images and volumes are "
            "resized to their targets."
        )
    values = values if values.dtype == torch.float64 else values.float()
    has_masked = values.isneginf().any()  # left a tensor, so as not to wait for the device
    may_be_masked = not values.is_cpu or bool(has_masked)
    if may_be_masked:
        values = torch.where(has_masked, values.clamp(min=_MASKED), values)
    mode = "bilinear" if rank == 2 else "trilinear"
    values = torch.nn.functional.interpolate(values.reshape(1, -1, *own), shape, mode=mode)
    if may_be_masked:
        values = values.masked_fill_((values < _MASKED * 1e-10) & has_masked, -torch.inf)
    return values.reshape(*lead, *shape)


def stacked(units: Iterable[Mapping[str, Any]], uneven: Iterable[str] = ()) -> Fields:
    """Fields from a dict for each unit. Previews and the `uneven` fields may differ in size."""
    rows, uneven = list(units), set(uneven)
    return {
        name: (ragged if name in uneven or name.startswith(PREVIEW) else np.array)(
            [row[name] for row in rows]
        )
        for name in rows[0]
    }


def each_unit(fields: Fields) -> list[dict[str, Any]]:
    """The reverse of `stacked`."""
    return by_unit(fields, len(fields["ids"]), "saved fields")

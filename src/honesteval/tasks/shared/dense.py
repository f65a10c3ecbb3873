"""Units that are whole maps: images, volumes, and events of points.

A dense task reduces each unit to a small summary as it is read, and saves that. Where users ask
for the raw outputs to be saved, it saves those instead, and `summaries` reduces them at each
analysis, so that a live run, `rescore` and `verify` all start from the rawest thing there is.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from honesteval.core import batches
from honesteval.core.arrays import Array, Fields, ragged, to_numpy
from honesteval.core.errors import InputError, sample_name, warn
from honesteval.core.options import to_spec
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Task
from honesteval.core.weights import Rows

PREVIEW = "preview/"  # fields that only figures read
_LARGE = 1 << 22  # bytes of a batch and its output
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
    output: Any, target: Any, batch: batches.Batch, pick: Callable[[Any], Any] = batches.main_output
) -> tuple[list[Any], list[Any]]:
    """Each unit's output and target; the targets are None in a set without labels.

    `pick` takes the prediction out of what the model returned. A model that was given a list of
    pictures may return a list, with an entry for each.
    """
    release_freed_memory([output, batch.raw])
    n, ends = len(batch.ids), batches.point_ends(batch.raw)
    given = [target, batches.split(batch.raw)[0]]
    if isinstance(output, list) and len(output) == n and _one_each(output, given):
        outputs = [pick(item) for item in output]
    else:
        outputs = by_unit(pick(output), n, "outputs", ends)
    if not batch.labelled:
        return outputs, [None] * n
    return outputs, by_unit(batches.required_target(target), n, "targets", ends)


def release_freed_memory(batch: Any) -> None:
    """Hand free pages back to the system, if the batch is large.

    Small summaries settle in the holes that large batches leave in glibc's heap, so the next batch
    no longer fits there, and the process would grow by megabytes an image.
    """
    size = sum(getattr(leaf, "nbytes", 0) for leaf in batches.leaves(batch))
    if size > _LARGE and sys.platform == "linux":
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # musl has none
        if trim is not None:
            trim(ctypes.c_size_t(0))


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


def resized(values: Any, shape: Sequence[int], sample_id: Any) -> Array:
    """`values`, whose last axes are an image's or a volume's, interpolated linearly to `shape`.

    Pixels are areas, as with `align_corners=False`. A tensor is resized on its own device.
    """
    shape, rank = tuple(shape), len(shape)
    lead, own = tuple(values.shape[: values.ndim - rank]), tuple(values.shape[values.ndim - rank :])
    if own == shape:
        return to_numpy(values)
    if rank not in (2, 3) or values.ndim < rank or own == shape[::-1] or 0 in own + shape:
        raise InputError(
            f"the output for {sample_name(sample_id)} has shape {tuple(values.shape)}, and its "
            f"target {shape}.\nGive the axes in the target's order; only images and volumes are "
            "resized to their targets."
        )
    import torch

    tensor = values.detach() if hasattr(values, "detach") else torch.tensor(np.array(values))
    tensor = tensor if tensor.dtype == torch.float64 else tensor.float()
    masked = bool(torch.isneginf(tensor).any())
    tensor = tensor.clamp(min=_MASKED) if masked else tensor
    mode = "bilinear" if rank == 2 else "trilinear"
    tensor = torch.nn.functional.interpolate(tensor.reshape(1, -1, *own), shape, mode=mode)
    if masked:
        tensor = tensor.masked_fill(tensor < _MASKED * 1e-10, -torch.inf)
    return to_numpy(tensor.reshape(*lead, *shape))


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


def preview(values: Array, side: int = 64) -> Array:
    """Every k-th pixel of a map or of a volume's middle slice, at most `side` across.

    Saved under `PREVIEW`, it lets any run draw its worst images. Points give an empty one.
    """
    if values.ndim < 2 or values.size == 0:
        return np.empty((0, 0), dtype=values.dtype)
    while values.ndim > 2:
        values = values[len(values) // 2]
    step = -(-max(values.shape) // side)
    return values[::step, ::step].copy()


def previews_of(saved: Predictions, ids: Array, name: str = TEST) -> list[dict[str, Array]]:
    """The previews of these units, in this order and without their prefix; a shard at a time."""
    found = {}
    for fields in saved.shards(name):
        names = [key for key in fields if key.startswith(PREVIEW)]
        for row in np.flatnonzero(np.isin(fields["ids"], ids)):
            views = {key.removeprefix(PREVIEW): fields[key][row].copy() for key in names}
            found[fields["ids"][row]] = views
    return [found[sample_id] for sample_id in ids]


def warn_of_unused_mask(raw: Any, target: Any) -> None:
    """A batch's own mask is never applied, since its sense is not known."""
    mask = batches.find(raw, ("valid", "valid_mask", "depth_mask", "mask"))
    if mask is target or not (hasattr(mask, "shape") and hasattr(target, "shape")):
        return
    marked, values = (to_numpy(part).ravel() for part in (mask, target))
    if len(marked) == len(values) and 0 < np.count_nonzero(own := marked[values > 0]) < len(own):
        warn(
            "the batch has a mask, which was not applied: pixels on both sides of it were scored. "
            "If it marks the valid pixels, set the other targets to 0."
        )


def summaries(saved: Predictions, name: str, summarise: Callable[[Fields], Fields] = dict) -> Rows:
    """A set's rows. `summarise` reduces the raw fields of a shard, and passes saved summaries on.

    Where it relies on saved summaries, it calls `refuse_changed` first.
    """

    def measure(fields: Fields) -> Fields:
        return {k: v for k, v in summarise(fields).items() if not k.startswith(PREVIEW)}

    return Rows(saved.table(name, measure))


def refuse_changed(task: Task, saved: Predictions, options: Iterable[str], remedy: str) -> None:
    """Refuse to use what was saved under other values of these options.

    `remedy` is the option under which the run would have kept enough, such as "save=logits".
    """
    before, now = saved.facts.get("task", {}), to_spec(task)
    for option in options:
        if option in before and before[option] != now[option]:
            raise InputError(
                f"what this run saved was made with {option}={before[option]}, and cannot answer "
                f"for {option}={now[option]}.\nRun the model again"
                + (f"; with {remedy}, that run can be rescored this way." if remedy else ".")
            )

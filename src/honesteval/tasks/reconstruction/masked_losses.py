"""What a masked autoencoder returns, reduced to a sum and a count for each sample and loss."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from honesteval.core import batches
from honesteval.core.arrays import Array, Fields, refuse, to_numpy
from honesteval.core.errors import InputError, sample_name
from honesteval.core.predictions.hashing import content_hash
from honesteval.tasks._dense import dense

TOTAL = "Loss"
_RECONSTRUCTION_KEYS = ("reconstruction", "recon", "pred", "prediction", "output", "logits")
_TOTALS = ("loss", "total", "total_loss", "loss_total")
_FORMS = (
    'Return (reconstruction, mask), or a dict with "reconstruction" and "mask", or with "losses" '
    'and "counts".'
)


def measure(output: Any, target: Any, raw: Any, ids: Array, loss: str) -> Fields:
    """`raw` is the batch as it was before the model ran. The model's own losses come first."""
    parts, ends = _named(output), batches.point_ends(raw)

    def units(value: Any, what: str) -> list[Array]:
        by_event = ends is not None and np.shape(value)[:1] == (ends[-1],)
        cut = dense.by_unit(value, len(ids), what, ends if by_event else None)
        return [to_numpy(unit) for unit in cut]

    mask = parts.get("mask", batches.find(raw, ["mask"]))
    if target is not None and _is_mask(target, raw):
        mask, target = target if mask is None else mask, None
    masks = None if mask is None else [_binary(unit) for unit in units(mask, "masks")]
    if losses := _losses(parts):
        return _of_losses(losses, parts, masks, ids)
    answer = next((parts[key] for key in _RECONSTRUCTION_KEYS if key in parts), None)
    if answer is None or masks is None:
        missing = "reconstruction" if answer is None else "mask"
        raise InputError(f"the model gave no {missing}, and no loss.\n{_FORMS}")
    answers = units(answer, "reconstructions")
    target = parts.get("target", target)
    if "target" not in parts and _is_label(target, answer, len(ids)):
        target = _input_like(answer, raw)
    rows = zip(answers, units(target, "targets"), masks, ids, strict=True)
    return dense.stacked(_of_reconstruction(*row, loss) for row in rows)


def _named(output: Any) -> dict[str, Any]:
    if hasattr(output, "_asdict") or dataclasses.is_dataclass(output):
        output = output._asdict() if hasattr(output, "_asdict") else vars(output)
    if isinstance(output, Mapping):
        return {key: value for key, value in output.items() if value is not None}
    if not isinstance(output, tuple | list):
        return {"reconstruction": output}
    names = ["reconstruction", "mask", "target"]
    if output and isinstance(output[0], Mapping):
        names = ["losses", "counts"]
    elif output and np.ndim(output[0]) == 0:
        names = ["loss", "count"] if len(output) == 2 else ["loss", "reconstruction", "mask"]
    if not 1 < len(output) <= len(names):
        raise InputError(f"the model returned {len(output)} things.\n{_FORMS}")
    return dict(zip(names, output, strict=False))


def _losses(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Those under "losses", and beside it those that are named so or have a count."""
    counted = counts if isinstance(counts := parts.get("counts"), Mapping) else {}
    flat = {
        key: value
        for key, value in parts.items()
        if "loss" in key.lower().split("_")
        or key in counted
        or (isinstance(value, tuple) and _is_pair(value))
    }
    return {**flat, **parts.get("losses", {})}


def _is_pair(value: tuple[Any, ...]) -> bool:
    return len(value) == 2 and all(np.ndim(part) <= 1 for part in value)


def _of_losses(
    losses: Mapping[str, Any], parts: Mapping[str, Any], masks: list[Array] | None, ids: Array
) -> Fields:
    fields = {} if masks is None else dense.stacked(map(_of_mask, masks))
    counts = parts.get("counts", parts.get("count", fields.get("masked")))
    if masks is None and "count" in parts and "elements" in parts:
        fields["masked"] = _counts(parts["count"], "count", ids)
        fields["elements"] = _counts(parts["elements"], "elements", ids)
    total = next((name for spelt in _TOTALS for name in losses if name.lower() == spelt), None)
    for name, value in losses.items():
        count = counts.get(name) if isinstance(counts, Mapping) else counts
        value, count = value if isinstance(value, tuple) else (value, count)
        if count is None and name == total and len(losses) > 1:
            continue  # a total of parts with counts of their own
        if count is None:
            raise InputError(
                f"the loss {name!r} has no count, so it cannot be weighted by masked elements.\n"
                'Return the "mask", or in "counts" how many elements each loss is the mean of.'
            )
        mean, count = _per_sample(value, name, ids), _counts(count, f"the count of {name}", ids)
        mean = np.where(count > 0, mean, 0)  # the mean of nothing is NaN
        _refuse_not_finite(mean, f"the loss {name!r}", ids)
        name = TOTAL if name == total else name
        fields |= {f"sum/{name}": mean * count, f"count/{name}": count}
    return fields


def _per_sample(value: Any, what: str, ids: Array) -> Array:
    values = to_numpy(value)
    if values.size != len(ids) or values.dtype.kind not in "biuf":
        raise InputError(
            f"{what} has shape {values.shape} for {len(ids):,} samples.\n"
            "Give one number a sample; for one number a batch, set batched=False."
        )
    return values.astype(np.float64).reshape(-1)


def _counts(value: Any, what: str, ids: Array) -> Array:
    counts = _per_sample(value, what, ids)
    refuse(
        ~np.isfinite(counts) | (counts < 0),
        ids,
        lambda row, sample: f"{what} is {counts[row]} for {sample}.\nGive a number of elements.",
    )
    return counts


def _refuse_not_finite(values: Array, what: str, ids: Array) -> None:
    refuse(
        ~np.isfinite(values),
        ids,
        lambda row, sample: (
            f"{what} is {values[row]} for {sample}.\nCheck that input and the weights."
        ),
    )


def _is_mask(target: Any, raw: Any) -> bool:
    """The default step hands on a batch's mask as its target."""
    if isinstance(target, list | tuple | Mapping):
        return False
    mask = batches.find(raw, ["mask"])
    in_batch = mask is not None and np.array_equal(to_numpy(mask), to_numpy(target))
    return in_batch or (np.ndim(target) > 1 and to_numpy(target).dtype == bool)


def _is_label(target: Any, answer: Any, n: int) -> bool:
    """Or missing: either way the input is what was to be reconstructed."""
    if target is None or _shapes(target) == _shapes(answer):
        return target is None
    arrays = [to_numpy(leaf) for leaf in batches.leaves(target)]
    return all(array.size == n or array.dtype.kind != "f" for array in arrays)


def _shapes(value: Any) -> list[list[int]]:
    return [[size for size in leaf.shape if size != 1] for leaf in batches.leaves(value)]


def _input_like(answer: Any, raw: Any) -> Any:
    inputs = batches.split(raw)[0]
    named = inputs.items() if isinstance(inputs, Mapping) else [("", inputs)]
    alike = [value for key, value in named if key != "mask" and _shapes(value) == _shapes(answer)]
    if len(alike) != 1:
        raise InputError(
            f"{len(alike) or 'no'} inputs have the shape of the reconstruction, so its target is "
            'not known.\nReturn it from the model as "target", or from step=.'
        )
    return alike[0]


def _binary(mask: Array) -> Array:
    if mask.dtype != bool and ((mask != 0) & (mask != 1)).any():
        raise InputError("a mask holds more than 0 and 1.\nGive 1 or true where input is hidden.")
    return mask.astype(bool)


def _of_mask(mask: Array) -> dict[str, Any]:
    identity = np.uint64(content_hash(mask.ravel()))
    return {"masked": mask.sum(), "elements": mask.size, "mask_hashes": identity}


def _of_reconstruction(
    answer: Array, target: Array, mask: Array, sample_id: Any, loss: str
) -> dict[str, Any]:
    if _shapes(answer) != _shapes(target):
        dense.refuse_other_shape(answer, target, sample_id, "reconstruction")
    mask = _spread(mask, answer.shape, sample_id)
    hidden = target.reshape(answer.shape)[mask].astype(np.float64)
    errors = np.abs(answer[mask] - hidden)
    total = (errors**2 if loss == "mse" else errors).sum()
    _refuse_not_finite(total[None], "the error of the masked elements", np.array([sample_id]))
    mean = hidden.sum() / max(hidden.size, 1)
    return {
        **_of_mask(mask),
        f"sum/{TOTAL}": total,
        f"count/{TOTAL}": hidden.size,
        "target_mean": mean,
        "target_spread": ((hidden - mean) ** 2).sum(),
    }


def _spread(mask: Array, shape: tuple[int, ...], sample_id: Any) -> Array:
    """A token's mask covers its numbers, and a pixel's its channels."""
    padding = (1,) * (len(shape) - mask.ndim)
    fitting = [
        option
        for option in dict.fromkeys([mask.shape + padding, padding + mask.shape])
        if len(option) == len(shape)
        and all(own in (1, size) for own, size in zip(option, shape, strict=True))
    ]
    if not fitting or (len(fitting) > 1 and mask.ndim > 1):
        raise InputError(
            f"the mask {mask.shape} of {sample_name(sample_id)} fits its reconstruction {shape} in "
            f"{'two ways' if fitting else 'no way'}.\nGive it the reconstruction's axes, with "
            "length 1 for those that it covers whole."
        )
    return np.broadcast_to(mask.reshape(fitting[0]), shape)

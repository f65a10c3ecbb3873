"""One sample's instances as users give them: a map of ids, perhaps with classes and values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, to_numpy
from honesteval.core.batches import OUTPUT_KEYS, main_output
from honesteval.core.errors import InputError, listed, sample_name
from honesteval.metrics.instances import is_instance
from honesteval.tasks._dense import dense
from honesteval.tasks._dense.label_maps import refuse_outside, whole_numbers

IDS = "instance"
TABLES, MAPS = ("classes", "values"), ("class_map", "value_maps")  # by id, and by pixel
KEYS = (IDS, *TABLES, *MAPS)


def each_sample(given: Any, n: int, ends: Array | None = None) -> list[dict[str, Any]]:
    """A dict with some of `KEYS` for each sample of an output or a target."""
    if not isinstance(given, Mapping):
        return [_parts(unit) for unit in dense.by_unit(given, n, "instances", ends)]
    columns = {
        key: dense.by_unit(value, n, key, None if key in TABLES else ends)
        for key, value in _parts(given).items()
    }
    return dense.by_unit(columns, n, "instances")


def _parts(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {IDS: given}
    parts = {key: given[key] for key in KEYS if given.get(key) is not None}
    if IDS not in parts:
        if parts or not given.keys() & set(OUTPUT_KEYS):
            raise InputError(
                f"instances were given with the keys {listed(given)}.\nPut the map of instance "
                f"ids under {IDS!r}; {listed(KEYS[1:])} may stand beside it."
            )
        parts[IDS] = main_output(given)
    return parts


def id_map(values: Any, sample_id: Any) -> Array:
    if to_numpy(values).dtype == bool:
        raise InputError(
            f"the instances of {sample_name(sample_id)} are boolean masks.\n"
            "Give one map in which each instance has an integer id of its own."
        )
    return whole_numbers(values, sample_id, "instance id")


def attributes(
    parts: Mapping[str, Any],
    ids: Array,
    background: int | None,
    n_classes: int | None,
    sample_id: Any,
) -> Fields:
    """`classes` (k,) and each `values/NAME` (k, d), for the k instances in order of id."""
    given = {}
    if n_classes is not None:
        key = "classes" if "classes" in parts else "class_map"
        given["classes"] = parts[key], key in MAPS
    for key in sorted(parts.keys() & {"values", "value_maps"}):
        named = parts[key] if isinstance(parts[key], Mapping) else {"value": parts[key]}
        given |= {f"values/{name}": (value, key in MAPS) for name, value in named.items()}
    if not given:
        return {}
    real = is_instance(ids, background)
    own, number = np.unique(ids[real], return_inverse=True)
    fields = {}
    for name, (value, by_pixel) in sorted(given.items()):
        what = f"the {name.replace('/', ' ')} of {sample_name(sample_id)}"
        found = _at_pixels(value, real, what) if by_pixel else _at_ids(value, own, what)
        if found.dtype.kind not in "biuf" or not np.isfinite(found).all():
            raise InputError(f"{what} are not all finite numbers.\nGive one for each instance.")
        if name == "classes":
            fields[name] = _classes(found, number if by_pixel else None, n_classes or 0, sample_id)
            continue
        found = found.reshape(len(found), int(np.prod(found.shape[1:]))).astype(np.float64)
        if by_pixel:
            sums = [np.bincount(number, column, len(own)) for column in found.T]
            found = np.stack(sums, axis=1) / np.bincount(number)[:, None]
        fields[name] = found
    return fields


def _at_pixels(values: Any, real: Array, what: str) -> Array:
    array = to_numpy(values)
    if array.shape[: real.ndim] != real.shape:
        array = dense.without_unit_axes(array, real.ndim)
    if array.shape[: real.ndim] != real.shape:
        raise InputError(
            f"{what} have shape {array.shape}, and its instances {real.shape}.\n"
            "Give one for each pixel or point."
        )
    return array[real]


def _at_ids(values: Any, own: Array, what: str) -> Array:
    table = np.atleast_1d(to_numpy(values))
    if len(own) and own[-1] >= len(table):
        raise InputError(
            f"{what} have {len(table):,} entries, and it has an instance {own[-1]}.\n"
            "Entry i belongs to the instance with id i, so keep one for the background too."
        )
    return table[own]


def _classes(found: Array, instance_of: Array | None, n_classes: int, sample_id: Any) -> Array:
    """From a map, an instance takes its commonest class, and the lowest on a tie."""
    if found.ndim != 1:
        raise InputError(
            f"{sample_name(sample_id)} has {found.shape[1:]} numbers where one class is needed.\n"
            "Give class indices; for scores, their argmax."
        )
    found = whole_numbers(found, sample_id, "class").astype(np.int64)
    refuse_outside(found, n_classes, sample_id, "class")
    if instance_of is None:
        return found
    cells, votes = np.unique(instance_of * n_classes + found, return_counts=True)
    cells = cells[np.argsort(-votes, kind="stable")]
    return cells[np.unique(cells // n_classes, return_index=True)[1]] % n_classes

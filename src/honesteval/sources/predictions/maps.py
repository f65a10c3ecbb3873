"""Label, depth and instance maps from an array file."""

import re
from collections.abc import Sequence

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.core.labels import MAX_CLASSES
from honesteval.sources.array_table import ArrayTable
from honesteval.sources.named import header_key
from honesteval.sources.predictions import reading as usual
from honesteval.sources.predictions.reading import Reading

TASKS = ("segmentation", "pixel_regression", "instance_segmentation")
_KINDS = {"logits": ("logits",), "probs": ("probs", "probabilities"), "pred": usual.PREDICTIONS}
Maps = dict[str, Array]  # by the id in their names, or all under ""


def read(reading: Reading) -> None:
    """A role is one array of all images, or one an image: `target_07` and `prediction_07`."""
    request, source, truth = reading.request, reading.source, reading.truth
    if not (isinstance(source, ArrayTable) and isinstance(truth, ArrayTable)):
        raise InputError(f"{reading.task} needs maps, not a table.\nSave them with numpy.savez.")
    foreign = ("confidence", "params", "positive", *["std"] * (reading.task != "pixel_regression"))
    if flags := [f"--{flag}" for flag in foreign if getattr(request, flag) is not None]:
        raise InputError(f"{listed(flags)} does not go with {reading.task}.\nLeave it out.")
    names = [request.target] if request.target else (*usual.TARGETS, "mask", "masks")
    targets = _maps(reading, truth, "target", names)
    flagged = {kind: [name] for kind in _KINDS if (name := getattr(request, kind))}
    offered = {k: _maps(reading, source, k, names) for k, names in (flagged or _KINDS).items()}
    offered = {kind: maps for kind, maps in offered.items() if maps}
    if not reading.is_one_file:  # each file holds nothing but maps
        targets = targets or ({} if request.target else _all(reading, truth, "target"))
        offered = offered or ({} if flagged else {"pred": _all(reading, source, "pred")})
    if not targets:
        raise reading.unclear("no labels were found", "Give --target, or --labels FILE", truth)
    if len(offered) != 1:
        cause = f"{'several kinds of' if offered else 'no'} predictions were found"
        raise reading.unclear(cause, "Name them with --pred, --probs or --logits")
    ((kind, values),) = offered.items()
    one_image = "" in targets and targets[""].ndim < 3

    def by_image(maps: Maps) -> Array | list[Array]:
        if alone := sorted(maps.keys() ^ targets.keys()):
            raise InputError(
                f"the images {listed(repr(key) for key in alone)} lack a target or a prediction.\n"
                "Save both for each; none is dropped unasked."
            )
        if "" in maps:
            return maps[""][None] if one_image else maps[""]
        return [maps[key] for key in targets]

    arguments = reading.arguments
    arguments["targets"], given = by_image(targets), by_image(values)
    arguments["predictions" if kind == "pred" else kind] = given
    if request.std is not None:
        reading.options.setdefault("dist_family", "normal")
        scale = by_image(_maps(reading, source, "std", [request.std]))
        arguments["predictions"] = {"loc": given, "scale": scale}
    if "" not in targets:
        numbered = all(re.fullmatch("[0-9]{1,18}", key) for key in targets)
        distinct = numbered and len(set(map(int, targets))) == len(targets)
        arguments["ids"] = np.array([int(key) if distinct else key for key in targets])
    elif request.id is not None:
        reading.use("id", [source.name(request.id)])
        arguments["ids"] = source.keys(request.id)
    count = len(arguments["targets"])
    reading.notes.append(f"{count:,} image{'s' * (count != 1)}")
    if request.classes:
        reading.options["class_names"] = request.classes
    if reading.task == "segmentation" and "n_classes" not in reading.options and count:
        reading.options["n_classes"] = _count_classes(reading, kind, targets, values, given[0])


def _maps(reading: Reading, source: ArrayTable, role: str, names: Sequence[str]) -> Maps:
    keys = {header_key(name.rstrip("_*")) for name in names}
    families: dict[str, dict[str, str]] = {}
    for name in source.names:
        cuts = [len(name), *(found.start() for found in re.finditer(r"[_./-]", name))]
        if cut := next((cut for cut in cuts if header_key(name[:cut]) in keys), 0):
            families.setdefault(name[:cut], {})[name[cut + 1 :]] = name
    if len(families) > 1:
        cause = f"{listed(map(repr, families))} could each be meant"
        raise reading.unclear(cause, f"Give --{role}", source)
    found = next(iter(families.values()), {})
    found = {"": found[""]} if "" in found else found
    if found:
        reading.use(role, list(found.values()), source)
    return _numeric(source, found)


def _all(reading: Reading, source: ArrayTable, role: str) -> Maps:
    reading.use(role, source.names, source)
    return _numeric(source, {"" if name == "array" else name: name for name in source.names})


def _numeric(source: ArrayTable, names: dict[str, str]) -> Maps:
    for name in names.values():
        if not source.is_numeric(name) or not source.arrays[name].size:
            raise InputError(f"{name!r} in {source.path} holds no numbers.\nSave a map there.")
    return {key: source.arrays[names[key]] for key in sorted(names)}


def _count_classes(reading: Reading, kind: str, targets: Maps, values: Maps, first: Array) -> int:
    options = reading.options
    if options.get("class_names"):
        return len(options["class_names"])
    if kind != "pred":
        axis = int(bool(options.get("ensemble")))
        return max(first.shape[axis], 2) if first.ndim > reading.arguments["targets"][0].ndim else 2
    ignored, largest = options.get("ignore_index", 255), 1
    for key, labels in (*targets.items(), *values.items()):
        most = np.nan_to_num(labels.max(initial=0, where=labels != ignored))
        if most >= MAX_CLASSES:
            raise InputError(
                f"the map {key!r} holds the label {most:.0f}, and the limit is {MAX_CLASSES:,} "
                "classes.\nCorrect it, or set ignore_index to it."
            )
        largest = max(largest, int(most))
    reading.notes.append(f"{largest + 1:,} classes, by the largest label; n_classes=N sets more")
    return largest + 1

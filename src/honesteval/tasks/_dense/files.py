"""Label, depth and instance maps from an array file."""

import re
from collections.abc import Sequence

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed
from honesteval.sources.files import joining
from honesteval.sources.files import prediction_file as usual
from honesteval.sources.files.array_table import ArrayTable
from honesteval.sources.files.named import header_key
from honesteval.sources.files.prediction_file import PredictionFile

_KINDS = {"logits": ("logits",), "probs": ("probs", "probabilities"), "pred": usual.PREDICTIONS}
Maps = dict[str, Array]  # by the id in their names, or all under ""


def read_maps(file: PredictionFile) -> tuple[str, Maps, Maps]:
    """A role is one array of all images, or one an image: `target_07` and `prediction_07`.

    Returns the kind of the predictions, the targets' maps and theirs.
    """
    flags, source, truth = file.flags, file.source, file.truth
    if not (isinstance(source, ArrayTable) and isinstance(truth, ArrayTable)):
        raise InputError(f"{file.task} needs maps, not a table.\nSave them with numpy.savez.")
    names = [flags.target] if flags.target else (*usual.TARGETS, "mask", "masks")
    targets = _maps(file, truth, "target", names)
    flagged = {kind: [name] for kind in _KINDS if (name := getattr(flags, kind))}
    offered = {k: _maps(file, source, k, names) for k, names in (flagged or _KINDS).items()}
    offered = {kind: maps for kind, maps in offered.items() if maps}
    if not file.is_one_file:  # each file holds nothing but maps
        targets = targets or ({} if flags.target else _all(file, truth, "target"))
        offered = offered or ({} if flagged else {"pred": _all(file, source, "pred")})
    if not targets:
        raise file.unclear("no labels were found", "Give --target, or --labels FILE", truth)
    if len(offered) != 1:
        cause = f"{'several kinds of' if offered else 'no'} predictions were found"
        raise file.unclear(cause, "Name them with --pred, --probs or --logits")
    ((kind, values),) = offered.items()
    one_image = "" in targets and targets[""].ndim < 3
    targets = targets if file.is_one_file or one_image else _paired(file, truth, targets, values)

    def by_image(maps: Maps) -> Array | list[Array]:
        if alone := sorted(maps.keys() ^ targets.keys()):
            raise InputError(
                f"the images {listed(repr(key) for key in alone)} lack a target or a prediction.\n"
                "Save both for each. With --labels, --subset scores only those that are predicted."
            )
        if "" in maps:
            return maps[""][None] if one_image else maps[""]
        return [maps[key] for key in targets]

    arguments = file.arguments
    arguments["targets"], given = by_image(targets), by_image(values)
    arguments["predictions" if kind == "pred" else kind] = given
    if flags.std is not None:
        file.options.setdefault("dist_family", "normal")
        scale = by_image(_maps(file, source, "std", [flags.std]))
        arguments["predictions"] = {"loc": given, "scale": scale}
    if "" not in targets:
        numbered = all(re.fullmatch("[0-9]{1,18}", key) for key in targets)
        distinct = numbered and len(set(map(int, targets))) == len(targets)
        arguments["ids"] = np.array([int(key) if distinct else key for key in targets])
    elif flags.id is not None and "ids" not in arguments:
        file.use("id", [source.name(flags.id)])
        arguments["ids"] = source.keys(flags.id)
    count = len(arguments["targets"])
    file.notes.append(counted(count, "image"))
    if flags.classes:
        file.options["class_names"] = flags.classes
    return kind, targets, values


def _paired(file: PredictionFile, truth: ArrayTable, targets: Maps, values: Maps) -> Maps:
    """The targets of a second file: joined on ids if both have them, and cut by --subset."""
    if "" not in targets:
        kept = {key: target for key, target in targets.items() if key in values}
        if not (file.flags.subset and kept):
            return targets
        file.leave_out_labels(len(targets) - len(kept), len(targets))
        return kept
    # An array called `image` holds pixels here, and no ids.
    ids = [
        [name for name in table.find(*usual.IDS) if table.arrays[name].ndim == 1]
        for table in (file.source, truth)
        if isinstance(table, ArrayTable)
    ]
    has_ids = file.flags.id.split(",")[-1] in truth if file.flags.id else all(ids)
    if file.flags.same_order or not has_ids:
        return targets
    file.flags.id = file.flags.id or f"{ids[0][0]},{ids[1][0]}"
    joining.pair_rows(file)
    return {"": truth.arrays[file.roles["target"][0]][file.order]}


def _maps(file: PredictionFile, source: ArrayTable, role: str, names: Sequence[str]) -> Maps:
    keys = {header_key(name.rstrip("_*")) for name in names}
    families: dict[str, dict[str, str]] = {}
    for name in source.names:
        cuts = [len(name), *(found.start() for found in re.finditer(r"[_./-]", name))]
        if cut := next((cut for cut in cuts if header_key(name[:cut]) in keys), 0):
            families.setdefault(name[:cut], {})[name[cut + 1 :]] = name
    if len(families) > 1:
        cause = f"{listed(map(repr, families))} could each be meant"
        raise file.unclear(cause, f"Give --{role}", source)
    found = next(iter(families.values()), {})
    found = {"": found[""]} if "" in found else found
    if found:
        file.use(role, list(found.values()), source)
    return _numeric(source, found)


def _all(file: PredictionFile, source: ArrayTable, role: str) -> Maps:
    file.use(role, source.names, source)
    return _numeric(source, {"" if name == "array" else name: name for name in source.names})


def _numeric(source: ArrayTable, names: dict[str, str]) -> Maps:
    for name in names.values():
        if not source.is_numeric(name) or not source.arrays[name].size:
            raise InputError(f"{name!r} in {source.path} holds no numbers.\nSave a map there.")
    return {key: source.arrays[names[key]] for key in sorted(names)}

"""From a prediction file and the user's flags to a task and the arguments of `score`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import InputError, listed, unknown
from honesteval.sources import unpacking
from honesteval.sources.array_files import holds_arrays
from honesteval.sources.array_table import ArrayTable
from honesteval.sources.predictions import classes, joining, maps
from honesteval.sources.predictions import reading as usual
from honesteval.sources.predictions.reading import Reading, Request, Source
from honesteval.sources.predictions.score_columns import class_spellings, find_scores, stacked
from honesteval.sources.tables import read_table

TASKS = ("classification", "regression", *maps.TASKS)
_FLAGS_OF = {
    "classification": ("probs", "logits", "confidence", "positive", "classes"),
    "regression": ("std", "params"),
}


def read_predictions(path: str, request: Request, options: Mapping[str, Any]) -> Reading:
    """`options` are the task's; what the file shows, such as its classes, is added to them."""
    if request.task not in (None, *TASKS):
        raise unknown("task", request.task, TASKS)
    if request.probs and request.logits:
        raise InputError("--probs and --logits were both given.\nGive one of them.")
    source = _open(path, request.decimal, request.sheet)
    truth = source if request.labels is None else _open(request.labels, request.decimal)
    reading = Reading(request, source, truth, dict(options))
    if request.task in maps.TASKS:
        reading.task = request.task
        maps.read(reading)
    else:
        joining.pair_rows(reading)
        _find_target(reading)
        _read_rows(reading)
        _refuse_other_length(reading)
    _add_columns(reading)
    return reading


def _refuse_other_length(reading: Reading) -> None:
    given = reading.arguments
    values = next(given[kind] for kind in ("logits", "probs", "predictions") if kind in given)
    count = len(next(iter(values.values())) if isinstance(values, dict) else values)
    if count != len(given["targets"]):
        raise InputError(
            f"{reading.truth.path} has {len(given['targets']):,} labels for {count:,} predictions."
            "\nGive one label a prediction, or ids to join them on."
        )


def _open(path: str, decimal: str | None, sheet: str | None = None) -> Source:
    if holds_arrays(path):
        return ArrayTable(unpacking.existing(path))
    return read_table(path, sheet, decimal)


def _find_target(reading: Reading) -> None:
    truth, request = reading.truth, reading.request
    if request.target is not None:
        found = truth.select(request.target)
    else:
        flags = (request.pred, request.probs, request.logits)
        named = [flag for flag in flags if flag and reading.is_one_file]
        taken = {name for flag in named for name in truth.select(flag)}
        found = [name for name in truth.find(*usual.TARGETS) if name not in taken]
        if not found and not reading.is_one_file:
            others = [n for n in truth.names if n not in reading.roles.get("id", ())]
            found = others if len(others) == 1 else [n for n in others if n in reading.source]
        if not found:
            raise reading.unclear(
                "no labels were found (the true values to score against)",
                "Name them with --target, or join a file of labels with --labels FILE",
                truth,
            )
        if len(found) > 1:
            truth.name(found[0])
            cause = f"{listed(map(repr, found))} could each hold the labels"
            raise reading.unclear(cause, "Name the true values with --target", truth)
    reading.use("target", found, truth)
    if not reading.is_one_file and isinstance(reading.order, slice):
        reading.notes.append("labels and predictions were paired in the order of their rows")


def _add_columns(reading: Reading) -> None:
    def keys(name: str, missing: str | None = None) -> tuple[str, Array]:
        own = name in reading.source or name not in reading.truth
        source = reading.source if own else reading.truth
        values = source.keys(name, missing)
        return source.name(name), values if own else values[reading.order]

    request = reading.request
    if request.group is not None:
        name, reading.arguments["groups"] = keys(request.group)
        reading.use("group", [name])
    if request.metadata is not None:
        names = (
            [request.metadata]
            if request.metadata in reading.source
            else request.metadata.split(",")
        )
        reading.arguments["metadata"] = dict(keys(name.strip(), "(empty)") for name in names)
        reading.use("metadata", list(reading.arguments["metadata"]))


def _read_rows(reading: Reading) -> None:
    request = reading.request
    given = {
        task: [f"--{flag}" for flag in flags if getattr(request, flag) is not None]
        for task, flags in _FLAGS_OF.items()
    }
    task = request.task or next((task for task in given if given[task]), None)
    if foreign := [flag for other in given if other != task for flag in given[other]]:
        raise InputError(f"{listed(foreign)} does not go with {task}.\nLeave it out.")
    if task is None and _has_real_targets(reading):
        task = "regression"
    scores = None if task == "regression" else find_scores(reading)
    predicted = _find_predicted(reading, lone=scores is None)
    reading.task = task or ("classification" if scores else _task_by_values(reading, predicted))
    if reading.task == "regression":
        _read_regression(reading, predicted)
    else:
        classes.read(reading, scores, predicted)


def _find_predicted(reading: Reading, lone: bool) -> list[str]:
    if reading.request.pred is not None:
        return reading.chosen(reading.request.pred)
    if not lone:  # beside scores it is only a cross-check
        named = [name for name in reading.source.find(*usual.PREDICTIONS) if name in reading.unused]
        return named if len(named) == 1 else []
    numbered = [name for name in reading.unused if re.fullmatch(r"(?i)pred\w*[ _-]\d+", name)]
    found = reading.usual(usual.PREDICTIONS, "--pred") or reading.usual(numbered, "--pred")
    if found is None and not reading.is_one_file:  # a submission names it as the labels do
        found = reading.usual([*reading.roles["target"], *usual.TARGETS], "--pred")
        if found is None and len(reading.unused) == 1:
            found = reading.unused[0]
    return [] if found is None else [found]


def _lenient(source: Source, name: str) -> Array:
    return source.parsed(name) if source.is_numeric(name) else source.labels(name)


def _whole_share(values: Array) -> float:
    return float(np.mean(np.isnan(values) | (values == np.rint(values))))


def _has_real_targets(reading: Reading) -> bool:
    names = reading.roles["target"]
    values = _lenient(reading.truth, names[0])
    if values.ndim > 2:
        raise reading.unclear(
            f"the targets have shape {values.shape}", f"Give --task: {listed(TASKS[1:])}"
        )
    return values.dtype.kind == "f" and _whole_share(values) < 0.5


def _task_by_values(reading: Reading, predicted: list[str]) -> str:
    """Whole numbers may be classes or quantities; only a clear case is decided."""
    target = reading.roles["target"][0]
    targets = _lenient(reading.truth, target)[reading.order]
    if not predicted:
        return "regression" if reading.source.find(*usual.DEVIATIONS) else "classification"
    values = _lenient(reading.source, predicted[0])
    if targets.dtype.kind != "f" or values.dtype.kind != "f":
        return "classification"
    says_class = any(word in (target + predicted[0]).lower() for word in ("label", "class"))
    if targets.ndim == 1 and targets.shape == values.shape:
        distinct = len(np.unique(targets[~np.isnan(targets)]))
        if _whole_share(values) == _whole_share(targets) == 1:
            small = np.median(np.abs(np.nan_to_num(values))) <= 20 and distinct <= 20
            if says_class or small or np.mean(values == targets) > 0.3:
                return "classification"
        elif distinct <= 2 and not ((values < 0) | (values > 1)).any():
            return "classification"
        elif _whole_share(values) < 0.5 and distinct > (20 if says_class else 2):
            return "regression"
    raise reading.unclear(
        f"{target!r} and {predicted[0]!r} could be classes or quantities",
        "Give --task classification or --task regression; for label maps, --task segmentation",
    )


def _read_regression(reading: Reading, predicted: list[str]) -> None:
    request, source = reading.request, reading.source
    reading.arguments["targets"] = stacked(reading.truth, reading.roles["target"])[reading.order]
    if request.params is not None:
        pairs = [pair.partition("=") for pair in request.params.split(",")]
        columns = {name.strip(): reading.chosen(column or name) for name, _, column in pairs}
    else:
        mean = None if predicted else reading.usual(usual.MEANS, "--pred")
        if not predicted and mean is None:
            raise reading.unclear("no predictions were found", "Name them with --pred")
        columns = {"pred": predicted or [str(mean)]}
        if request.std is not None:
            columns["std"] = reading.chosen(request.std)
        elif len(columns["pred"]) == 1 and (std := reading.usual(usual.DEVIATIONS, "--std")):
            columns["std"] = [std]
    columns = _in_order_of(reading.roles["target"], columns)
    for role, names in columns.items():
        reading.use(role, names)
    values = {role: stacked(source, names) for role, names in columns.items()}
    if "std" in values and request.params is None:
        if reading.options.setdefault("dist_family", "normal") != "normal":
            raise InputError(
                "a standard deviation stands for a normal distribution.\nFor another family, "
                "name its parameters: --params loc=COLUMN,scale=COLUMN."
            )
        if len(columns["std"]) == 1:
            remedy = "Correct it, or score the predictions alone with --params pred=COLUMN."
            source.refuse(
                values["std"] <= 0, columns["std"][0], f"which is not positive.\n{remedy}"
            )
        reading.notes.append("each prediction is a normal distribution with that deviation")
        values = {"loc": values["pred"], "scale": values["std"]}
    reading.arguments["predictions"] = values["pred"] if list(values) == ["pred"] else values


def _in_order_of(targets: list[str], columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """`pred_b, pred_a` as `y_a, y_b` are. Columns without such names move with those that have."""

    def by_name(names: list[str]) -> list[int] | None:
        ways = class_spellings(names) if len(names) > 1 else []
        pairs = ((own, wanted) for own in ways for wanted in class_spellings(targets))
        return next(([*map(a.index, b)] for a, b in pairs if sorted(a) == sorted(b)), None)

    orders = {role: by_name(names) for role, names in columns.items()}
    first = next(iter(orders.values())) or []
    ordered = {}
    for role, names in columns.items():
        order = orders[role] or first
        ordered[role] = [names[at] for at in order] if len(order) == len(names) else names
    return ordered

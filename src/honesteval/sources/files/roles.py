"""The columns that a table has for any task: targets, predictions, groups, weights and metadata."""

import re
import shlex
from collections.abc import Sequence

import numpy as np

from honesteval._utils.text import counted
from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.files import joining
from honesteval.sources.files import prediction_file as usual
from honesteval.sources.files.prediction_file import PredictionFile, Source, stacked

_MOST_FOLDS = 100


def read_columns(file: PredictionFile) -> None:
    """Read a table or an array file in the usual way: a column of targets and one of predictions.

    They are found by their usual names, or named by --target and one of --pred, --logits and
    --probs. This is what `honesteval score` does for a task without a `read_file` of its own.

    Args:
        file: Its `arguments` are filled in.

    Example:
        >>> def read_file(file):
        ...     he.extend.read_columns(file)
        ...     file.notes.append("counts were read as they stand")
    """
    file.once(find_target)
    if file.flags.logits:
        kind, choice = "logits", file.flags.logits
    elif file.flags.probs:
        kind, choice = "probs", file.flags.probs
    else:
        kind, choice = "predictions", None
    names = file.chosen(choice) if choice else find_predicted(file, lone=True)
    if not names:
        raise file.unclear(
            f"no predictions for the {file.task} task were found",
            "Name them with --pred, --logits or --probs, or give another --task",
        )
    file.use("pred" if kind == "predictions" else kind, names)
    file.arguments["targets"] = _values(file.truth, file.roles["target"])[file.order]
    file.arguments[kind] = (
        _values(file.source, names) if choice is None else stacked(file.source, names)
    )
    refuse_other_length(file)


def _values(source: Source, names: list[str]) -> Array:
    """Whole numbers as integers, as a model would give them; words as text."""
    if len(names) == 1 and not source.is_numeric(names[0]):
        return source.labels(names[0])
    values = stacked(source, names)
    are_whole = np.all((values == np.rint(values)) & (np.abs(values) < 2.0**53))
    return values.astype(np.int64) if are_whole else values


def refuse_other_length(file: PredictionFile) -> None:
    given = file.arguments
    values = next(given[kind] for kind in ("logits", "probs", "predictions") if kind in given)
    count = len(next(iter(values.values())) if isinstance(values, dict) else values)
    if count != len(given["targets"]):
        raise InputError(
            f"{file.truth.path} has {len(given['targets']):,} labels for {count:,} predictions."
            "\nGive one label a prediction, or ids to join them on."
        )


def find_target(file: PredictionFile) -> None:
    """Pair the rows of the two files, and find the columns of the true values."""
    joining.pair_rows(file)
    truth, flags = file.truth, file.flags
    if flags.target is not None:
        found = truth.select(flags.target)
    else:
        choices = (flags.pred, flags.probs, flags.logits)
        named = [flag for flag in choices if flag and file.is_one_file]
        taken = {name for flag in named for name in truth.select(flag)}
        found = [name for name in truth.find(*usual.TARGETS) if name not in taken]
        if not found and not file.is_one_file:
            others = [n for n in truth.names if n not in file.roles.get("id", ())]
            found = others if len(others) == 1 else [n for n in others if n in file.source]
        if not found:
            raise file.unclear(
                "no labels were found (the true values to score against)",
                "Name them with --target, or join a file of labels with --labels FILE",
                truth,
            )
        if len(found) > 1:
            truth.name(found[0])
            cause = f"{listed(map(repr, found))} could each hold the labels"
            raise file.unclear(cause, "Name the true values with --target", truth)
    file.use("target", found, truth)
    if not file.is_one_file and isinstance(file.order, slice):
        file.notes.append("labels and predictions were paired in the order of their rows")


def _holder(file: PredictionFile, name: str) -> tuple[Source, Array | slice]:
    """The file that has the column, and its row for each prediction."""
    if file.columns is not None:
        return file.columns, slice(None)
    if name in file.source or name not in file.truth:
        return file.source, slice(None)
    return file.truth, file.order


def _add_weights(file: PredictionFile, column: str) -> None:
    source, order = _holder(file, column)
    name = source.name(column)
    weights = source.numbers(name)
    fault = "which is no weight.\nGive every sample a finite weight of 0 or more."
    source.refuse(~np.isfinite(weights) | (weights < 0), name, fault)
    file.arguments["sample_weight"] = weights[order]
    file.use("sample weight", [name])


def _add_folds(file: PredictionFile, name: str, folds: Array) -> None:
    distinct, fold = np.unique(folds, return_inverse=True)
    if not 2 <= len(distinct) <= _MOST_FOLDS:
        raise InputError(
            f"the column {name!r} has {counted(len(distinct), 'fold')}, and --fold takes 2 to "
            f"{_MOST_FOLDS}.\nName the column of the folds, or leave --fold out for the pooled "
            "metrics alone."
        )
    file.arguments["metadata"] = {**file.arguments.get("metadata", {}), name: folds}
    file.use("fold", [name])
    sizes = np.bincount(fold)
    if 20 * sizes.min() < np.median(sizes):
        message = (
            f"the fold {str(distinct[sizes.argmin()])!r} has only {counted(sizes.min(), 'row')}, "
            "and counts as much as any other in the mean over folds. If it is a missing value or "
            "a slip, correct it."
        )
        doubt("ambiguous-rows", message)
    if "groups" in file.arguments:
        groups, group = np.unique(file.arguments["groups"], return_inverse=True)
        folds_of_group = np.bincount(np.unique(group * len(distinct) + fold) // len(distinct))
        if divided := groups[folds_of_group > 1].tolist():
            message = (
                f"{len(divided):,} of {len(groups):,} groups lie in several folds "
                f"({listed(divided, 3)}), so each was scored by a model that had trained on it. "
                "Split the folds by group."
            )
            doubt("train-overlap", message)


def _doubt_unused_weights(file: PredictionFile) -> None:
    used = {name for names in file.roles.values() for name in names}

    def unused(names: Sequence[str]) -> list[str]:
        found = [*file.source.find(*names), *file.truth.find(*names)]
        return [name for name in found if name not in used]

    if plain := unused(usual.WEIGHTS):
        message = (
            f"the column {plain[0]!r} was not used, so every sample counts alike. If it holds "
            f"sample weights, give --sample-weight {shlex.quote(plain[0])}."
        )
        doubt("unweighted-samples", message)
    elif vague := unused(usual.VAGUE_WEIGHTS):
        file.notes.append(f"if {vague[0]!r} holds sample weights, give it as --sample-weight")


def add_columns(file: PredictionFile) -> None:
    """Groups, weights, folds and metadata, from either file."""

    def keys(name: str, missing: str | None = None) -> tuple[str, Array]:
        source, order = _holder(file, name)
        return source.name(name), source.keys(name, missing)[order]

    flags = file.flags
    if flags.group is not None:
        name, file.arguments["groups"] = keys(flags.group)
        file.use("group", [name])
    if flags.metadata is not None:
        is_one_name = flags.metadata in _holder(file, flags.metadata)[0]
        names = [flags.metadata] if is_one_name else flags.metadata.split(",")
        file.arguments["metadata"] = dict(keys(name.strip(), "(empty)") for name in names)
        file.use("metadata", list(file.arguments["metadata"]))
    if flags.fold is not None:
        _add_folds(file, *keys(flags.fold))
    if flags.sample_weight is not None:
        _add_weights(file, flags.sample_weight)
    elif file.is_opened:
        _doubt_unused_weights(file)


def find_predicted(file: PredictionFile, lone: bool) -> list[str]:
    if file.flags.pred is not None:
        return file.chosen(file.flags.pred)
    if not lone:  # beside scores it is only a cross-check
        named = [name for name in file.source.find(*usual.PREDICTIONS) if name in file.unused]
        return named if len(named) == 1 else []
    numbered = [name for name in file.unused if re.fullmatch(r"(?i)pred\w*[ _-]\d+", name)]
    found = file.usual(usual.PREDICTIONS, "--pred") or file.usual(numbered, "--pred")
    if found is None and not file.is_one_file:  # a submission names it as the labels do
        found = file.usual([*file.roles["target"], *usual.TARGETS], "--pred")
        if found is None and len(file.unused) == 1:
            found = file.unused[0]
    return [] if found is None else [found]

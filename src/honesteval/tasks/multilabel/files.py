"""A multi-label file: which columns hold the scores and the targets, and for which labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.errors import listed
from honesteval.sources.class_names import candidates
from honesteval.sources.files import joining, label_matrix
from honesteval.sources.files import prediction_file as usual
from honesteval.sources.files.column_names import (
    SCORE_WORD,
    class_in,
    class_spellings,
    says_log_probability,
    score_and_class,
)
from honesteval.sources.files.prediction_file import PredictionFile, Source, stacked
from honesteval.sources.files.roles import refuse_other_length

_SAME_LABELS = (
    "Give the scores and the targets the same labels, or choose the columns with --target A,B and "
    "--probs A,B."
)


class _Outputs(NamedTuple):
    columns: list[str]
    names: list[str] | None  # of the labels, if each has a column


def read(file: PredictionFile) -> None:
    joining.pair_rows(file)
    flags, ignored = file.flags, file.options.get("ignore_index", -1)
    outputs = _find_outputs(file)
    declared = list(flags.classes or file.options.get("label_names") or ())
    names = outputs.names or declared or _stored_names(file)
    target_columns, target_names = _find_targets(file, outputs, names)
    # In the targets' order, so that two models' files pair however their columns are ordered.
    if target_names and outputs.names:
        label_matrix.in_order(file.truth, target_columns, target_names, outputs.names, _SAME_LABELS)
    # Scores without names are in the order of the names that are known, if any are.
    names = declared or (target_names if outputs.names else names) or names or target_names
    file.use("target", target_columns, file.truth)
    kind, values = _values(file, outputs, names)
    names = names or [str(index) for index in range(values.shape[1])]
    if target_names:
        target_columns = label_matrix.in_order(
            file.truth, target_columns, target_names, names, _SAME_LABELS
        )
    targets = label_matrix.read(file.truth, target_columns, names, ignored, bool(target_names))
    file.arguments |= {"targets": targets[file.order], kind: values}
    refuse_other_length(file)
    file.options |= {"n_labels": file.options.get("n_labels", len(names)), "label_names": names}
    file.classes = names
    file.notes.append(f"{len(names):,} labels: {listed(names, 10)}")
    if not file.is_one_file and isinstance(file.order, slice):
        file.notes.append("labels and predictions were paired in the order of their rows")
    if unknown := int((targets == ignored).sum()):
        file.notes.append(f"{unknown:,} cells are {ignored}, and count as unknown")


def _free(file: PredictionFile, source: Source) -> list[str]:
    """The columns that have no other use."""
    flags = file.flags
    named = [flags.group, flags.sample_weight, flags.fold, *(flags.metadata or "").split(",")]
    taken = source.find(*filter(None, named), *file.roles.get("id", ()), *usual.COUNTERS)
    taken += source.find(*usual.WEIGHTS, "id") + source.unnamed[:1] * (len(source.unnamed) == 1)
    return [name for name in source.names if name not in taken]


def _find_outputs(file: PredictionFile) -> _Outputs:
    flags, source = file.flags, file.source
    choice = flags.probs or flags.logits or flags.pred
    free = _free(file, source)
    if flags.target and file.is_one_file:
        free = [name for name in free if name not in source.select(flags.target)]
    if choice and choice != "*":
        columns = [name for name in source.select(choice) if name in free]
    else:
        columns = _usual_outputs(file, free)
    if not columns:
        raise file.unclear(
            "no scores were found",
            "Name them with --probs 'PATTERN*' or --logits; for predicted labels, --pred",
        )
    if len(columns) == 1 and (flags.pred or label_matrix.holds_rows(source, columns[0])):
        return _Outputs(columns, None)
    ways = class_spellings(columns) if len(columns) > 1 else [[class_in(columns[0])]]
    if not ways:
        source.name(next(name for name in columns if columns.count(name) > 1))  # says so
    known = flags.classes or file.truth.names
    as_they_are = not file.is_one_file and all(name in file.truth for name in columns)
    names = max(ways, key=lambda way: sum(map(bool, candidates(way, known))))
    return _Outputs(columns, columns if as_they_are else names)


def _usual_outputs(file: PredictionFile, free: list[str]) -> list[str]:
    """A matrix by its name; else columns such as `prob_cat`; else, beside a file of labels, all."""
    source = file.source
    numeric = [name for name in free if source.is_numeric(name)]
    matrices = [name for name in numeric if label_matrix.holds_rows(source, name)]
    whole = [name for name in matrices if SCORE_WORD.fullmatch(name) or not file.is_one_file]
    if len(whole) > 1:
        raise file.unclear(f"{listed(map(repr, whole))} could each hold the scores", "Name one")
    own = [name for name in numeric if file.is_one_file or name not in file.truth]
    marked = {name: found for name in own if (found := score_and_class(name))}
    surest = [name for name, found in marked.items() if found["probs"] or found["logits"]]
    return whole or surest or list(marked) or ([] if file.is_one_file else numeric)


def _stored_names(file: PredictionFile) -> list[str]:
    found = file.source.find("label names", "class names", "classes")
    if file.source.noun != "array" or not found:
        return []
    file.use("classes", found[:1])
    return [str(name) for name in file.source.labels(found[0]).tolist()]


def _find_targets(
    file: PredictionFile, outputs: _Outputs, names: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The columns, and their labels if each has a column."""
    truth = file.truth
    free = [n for n in _free(file, truth) if not (file.is_one_file and n in outputs.columns)]
    if file.flags.target:
        columns = [name for name in truth.select(file.flags.target) if name in free]
    else:
        columns = label_matrix.usual_columns(truth, free, names, alone=not file.is_one_file)
    if not columns:
        raise file.unclear(
            f"no targets were found for the labels {listed(names) or 'of the scores'}",
            "Name them with --target, or join a file of labels with --labels FILE",
            truth,
        )
    return columns, label_matrix.labels_of(truth, columns, names)


def _values(file: PredictionFile, outputs: _Outputs, names: list[str]) -> tuple[str, Array]:
    flags, source, columns = file.flags, file.source, outputs.columns
    if outputs.names:
        columns = label_matrix.in_order(source, columns, outputs.names, names, _SAME_LABELS)
    if flags.pred:
        file.use("pred", columns)
        return "predictions", label_matrix.read(source, columns, names, None, bool(outputs.names))
    values = stacked(source, columns)
    values = values.reshape(len(values), -1)
    say_logits = all("logit" in name.lower() and not says_log_probability(name) for name in columns)
    kind = "logits" if flags.logits or (say_logits and not flags.probs) else "probs"
    if kind == "probs":
        fault = "which is no probability.\nIf the scores are logits, give --logits."
        outside = (values < 0) | (values > 1.001)
        at = int(outside.any(axis=0).argmax()) if outputs.names else 0
        source.refuse(outside[:, at] if outputs.names else outside, columns[at], fault)
    if kind == "probs" and not flags.probs and np.isin(values, (0, 1)).all():
        kind = "predictions"
        file.notes.append("the scores are all 0 or 1, and were read as predicted labels")
    file.use("pred" if kind == "predictions" else kind, columns)
    return kind, values

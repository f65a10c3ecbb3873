"""A multi-label file: which columns hold the scores and the targets, and for which labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.core.options import conform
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
from honesteval.sources.files.label_matrix import LabelColumns
from honesteval.sources.files.prediction_file import PredictionFile, Source, stacked
from honesteval.sources.files.roles import refuse_other_length
from honesteval.sources.files.tables import Table

_SAME_LABELS = (
    "Call each label alike in the scores and the targets. To leave columns out, name the others "
    "with --target A,B and --probs A,B."
)
_DECLARED_LABELS = (
    "Give each file the same labels as the test set, and as --classes if it is given."
)


def read(file: PredictionFile) -> None:
    joining.pair_rows(file)
    ignored = conform(file.options.get("ignore_index", -1), int | None, "ignore_index")
    unknown = [] if ignored is None else [ignored]
    given = file.flags.classes or file.options.get("label_names") or []
    declared: list[str] = conform(given, list[str], "label_names")
    outputs = _find_outputs(file, declared)
    spelt = outputs.names if outputs.beside(declared).names else [*outputs.names, *declared]
    targets = _find_targets(file, outputs, spelt).beside(declared or outputs.names)
    outputs = outputs.beside(declared or targets.names)
    names = declared or _shared_names(outputs, targets)
    remedy = _DECLARED_LABELS if declared else _SAME_LABELS
    order = outputs.order(names, remedy)
    kind, values, values_are_named = _values(file, outputs, names)
    is_unnamed = not names
    names = names or [str(index) for index in range(values.shape[1])]
    target_order = targets.order(names, remedy)
    truth, truth_is_named = targets.flags(names, unknown)
    for side, matrix in ((outputs, values), (targets, truth)):
        _refuse_other_width(side, matrix.shape[1], names)
    file.arguments |= {"targets": truth[file.order][:, target_order], kind: values[:, order]}
    if len(file.truth.names) == 1 and isinstance(file.truth, Table) and len(truth) < len(values):
        raise InputError(
            f"{file.truth.path} has {len(truth):,} rows for {len(values):,} predictions; an empty "
            "line is no row.\nAdd a column of ids, or write [] for a sample without labels."
        )
    refuse_other_length(file)
    is_typed = (file.test_flags or file.flags).classes or file.options.get("label_names")
    if not (is_typed or is_unnamed) and len(names) > 1:
        _mind_order(file, outputs, values_are_named, targets, truth_is_named, names)
    file.options |= {"n_labels": file.options.get("n_labels", len(names)), "label_names": names}
    file.classes = names
    file.notes.append(f"{len(names):,} labels: {listed(names, 10)}")
    if not file.is_one_file and isinstance(file.order, slice):
        file.notes.append("labels and predictions were paired in the order of their rows")
    if count := int(np.isin(truth, unknown).sum()):
        file.notes.append(f"{count:,} cells are {ignored}, and count as unknown")


def _shared_names(outputs: LabelColumns, targets: LabelColumns) -> list[str]:
    """In the targets' order, so that two models' files pair however their columns are ordered."""
    if outputs.names:
        targets.order(outputs.names, _SAME_LABELS)
    return targets.names or outputs.names


def _refuse_other_width(side: LabelColumns, width: int, names: list[str]) -> None:
    if width != len(names):
        raise InputError(
            f"{side.source.path} has {width:,} values a sample in {listed(map(repr, side.columns))}"
            f", for {len(names):,} labels ({listed(names, 10)}).\nGive one for each label. Name "
            "the columns with --target and --probs, if others were meant."
        )


def _mind_order(
    file: PredictionFile,
    outputs: LabelColumns,
    values_are_named: bool,
    targets: LabelColumns,
    truth_is_named: bool,
    names: list[str],
) -> None:
    """Where only --classes could say which label comes first."""
    for side, are_named in ((outputs, values_are_named), (targets, truth_is_named)):
        if not (side.names or are_named or all(map(str.isdecimal, names))):
            doubt(
                "ambiguous-classes",
                f"{side.source.path} does not name the labels of {listed(map(repr, side.columns))}"
                f", so they were taken to be in the order {listed(names, 10)}. Give their order "
                "as --classes.",
            )
    is_moved = outputs.names and outputs.order(names, "") != list(range(len(names)))
    if is_moved and not file.test_flags and isinstance(file.options.get("threshold"), list | tuple):
        raise InputError(
            "threshold has a value for each label, and the scores and the targets have the labels "
            "in different orders.\nGive the order of the thresholds as --classes."
        )


def _free(file: PredictionFile, source: Source) -> list[str]:
    """The columns that have no other use."""
    flags = file.test_flags or file.flags
    named = [flags.group, flags.sample_weight, flags.fold, *(flags.metadata or "").split(",")]
    taken = source.find(*filter(None, named), *usual.COUNTERS, *usual.WEIGHTS)
    taken = [name for name in taken if not _is_label(file, name)]
    taken += source.find(*file.roles.get("id", ()), "id", *label_matrix.NAME_ARRAYS[:2])
    taken += source.unnamed[:1] * (len(source.unnamed) == 1)
    return [name for name in source.names if name not in taken]


def _is_label(file: PredictionFile, name: str) -> bool:
    """Whatever else it is called like: it has targets in one file and scores in the other."""
    is_shared = name in file.source and name in file.truth
    is_flag = label_matrix.is_flag
    return is_shared and is_flag(file.truth, name) and not is_flag(file.source, name)


def _find_outputs(file: PredictionFile, declared: list[str]) -> LabelColumns:
    flags, source = file.flags, file.source
    if flags.pred and (flags.probs or flags.logits):
        raise InputError("--pred was given beside scores.\nGive one of them.")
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
    is_whole = flags.pred or SCORE_WORD.fullmatch(columns[0])
    if len(columns) == 1 and (is_whole or label_matrix.holds_rows(source, columns[0])):
        return LabelColumns(source, columns, _stored_names(file, source))
    if set(columns) <= set(source.unnamed):
        return LabelColumns(source, columns, is_wide=True)
    ways = class_spellings(columns) if len(columns) > 1 else [[class_in(columns[0])], columns]
    if not ways:
        source.name(next(name for name in columns if columns.count(name) > 1))  # says so
    known = declared or _spellings(file, columns)
    names = max(ways, key=lambda way: sum(map(bool, candidates(way, known))))
    if not file.is_one_file and all(name in file.truth for name in columns) and not declared:
        names = columns
    return LabelColumns(source, columns, names, is_wide=True)


def _spellings(file: PredictionFile, outputs: list[str]) -> list[str]:
    """What the targets may call the labels."""
    truth = file.truth
    others = [name for name in truth.names if not (file.is_one_file and name in outputs)]
    words = [*others, *map(label_matrix.without_word, others), *_stored_names(file, truth)]
    target = file.flags.target
    lists = truth.select(target) if target else label_matrix.list_columns(truth, others)
    if isinstance(truth, Table) and len(lists) == 1:
        words += label_matrix.words_in(truth, lists[0])
    return words


def _usual_outputs(file: PredictionFile, free: list[str]) -> list[str]:
    """A matrix by its name; else columns such as `prob_cat`; else all but the known targets."""
    source = file.source
    numeric = [
        name for name in free if source.is_numeric(name) or label_matrix.is_flag(source, name)
    ]
    matrices = [name for name in numeric if label_matrix.holds_rows(source, name)]
    whole = [name for name in numeric if SCORE_WORD.fullmatch(name) and name in matrices]
    whole = whole or ([] if file.is_one_file else matrices)
    own = [name for name in numeric if file.is_one_file or name not in file.truth]
    marked = {name: found for name in own if (found := score_and_class(name))}
    surest = [name for name, found in marked.items() if found["probs"] or found["logits"]]
    kinds = {marked[name]["word"].lower(): name for name in surest or marked}
    if len(rivals := whole or list(kinds.values())) > 1:
        cause = f"{listed(map(repr, rivals))} could each hold the scores"
        raise file.unclear(cause, "Name them with --probs 'PATTERN*', --logits or --pred")
    are_the_rest = not file.is_one_file or file.flags.target
    rest = [
        name for name in numeric if are_the_rest and name not in source.find(*usual.PREDICTIONS)
    ]
    return whole or surest or list(marked) or rest


def _stored_names(file: PredictionFile, source: Source) -> list[str]:
    found = source.find(*label_matrix.NAME_ARRAYS)
    if isinstance(source, Table) or not found or label_matrix.holds_rows(source, found[0]):
        return []
    file.use("classes", found[:1], source)
    return [str(name) for name in source.labels(found[0]).tolist()]


def _find_targets(file: PredictionFile, outputs: LabelColumns, names: list[str]) -> LabelColumns:
    truth = file.truth
    stored = _stored_names(file, truth)
    free = [n for n in _free(file, truth) if not (file.is_one_file and n in outputs.columns)]
    free = [name for name in free if not (stored and name in file.roles["classes"])]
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
    file.use("target", columns, truth)
    if not file.is_one_file and (others := [name for name in free if name not in columns]):
        file.notes.append(f"not used of {truth.path}: {listed(others, 8)}")
    targets = label_matrix.targets_in(truth, columns, names)
    return targets if targets.is_wide else replace(targets, names=stored)


def _values(
    file: PredictionFile, outputs: LabelColumns, names: Sequence[str]
) -> tuple[str, Array, bool]:
    """Their kind, the values in the file's order, and whether cells named the labels."""
    flags, source, columns = file.flags, file.source, outputs.columns
    if flags.pred or not source.is_numeric(source.name(columns[0])):
        file.use("pred", columns)
        return "predictions", *outputs.flags(names, ())
    values = stacked(source, columns)
    say_logits = all("logit" in name.lower() and not says_log_probability(name) for name in columns)
    kind = "logits" if flags.logits or (say_logits and not flags.probs) else "probs"
    if kind == "probs":
        fault = "which is no probability.\nIf the scores are logits, give --logits."
        for column, own in zip(columns, values.T if len(columns) > 1 else [values], strict=True):
            source.refuse((own < 0) | (own > 1.001), column, fault)
    if kind == "probs" and not flags.probs and np.isin(values, (0, 1)).all():
        kind = "predictions"
        file.notes.append("the scores are all 0 or 1, and were read as predicted labels")
    file.use("pred" if kind == "predictions" else kind, columns)
    return kind, values.reshape(len(values), -1), False

"""`data=text_table`: texts from a table, with the targets of their task; or one text file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from honesteval.core.arrays import Array
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed, unknown
from honesteval.core.labels import MAX_CLASSES
from honesteval.core.task import TEXT_KINDS
from honesteval.sources.class_names import candidates, match_classes, whole_number
from honesteval.sources.data import documents
from honesteval.sources.data.answers import LabelFormat
from honesteval.sources.data.file_rows import FileRows, file_record
from honesteval.sources.data.text_columns import TEXTS, TextColumns, one_column
from honesteval.sources.data.token_rows import TextKeys
from honesteval.sources.files import label_matrix, unpacking
from honesteval.sources.files.tables import Table, read_table
from honesteval.sources.models.heads import check_evaluator_fits
from honesteval.sources.parts import ANY_TASK, DataParts, ForTask, ModelParts

LABELS = ("label", "labels", "target", "class", "gold_label", "category", "sentiment", "y")
PAIRS = (
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("text", "text_pair"),
    ("text1", "text2"),
    ("text_a", "text_b"),
)
_SAME_LABELS = (
    "Set data.label_column to a column for each of the model's labels. If the table calls them "
    "otherwise, set data.class_names to its names, in the order of the model's outputs."
)
_UNKNOWN_MARKS = (-1, -100)  # the task refuses whichever is not its ignore_index


def text_table(
    path: str,
    model: ModelParts,
    text_column: str | None = None,
    label_column: str | tuple[str, ...] | None = None,
    pair_column: str | None = None,
    choices_column: str | tuple[str, ...] | None = None,
    label_format: LabelFormat | None = None,
    label_map: dict[str, str] | None = None,
    join: str | None = None,
    class_names: Sequence[str] | None = None,
    sheet: str | None = None,
    labelled: bool = True,
    task: ForTask = ANY_TASK,
) -> DataParts:
    """A classifier's items are `(text, label)` or `((text, pair), label)`.

    Usual column names need no option.
    """
    keys = TextKeys(
        text_column=text_column,
        pair_column=pair_column,
        label_column=label_column,
        choices_column=choices_column,
        label_format=label_format,
        label_map=label_map,
        join=join,
    )
    keys.refuse_idle(task)
    file = unpacking.existing(path)
    if task.target_kind == "tokens" and documents.is_one_document(file, text_column):
        return _one_document(file, {"join": join, "sheet": sheet})
    if task.target_kind in TEXT_KINDS:
        table = read_table(path, sheet, verbatim=True)
        return _token_rows(table, keys, task, class_names or model.labels)
    table = read_table(path, sheet)
    if text_column is None and pair_column is None:
        pairs = [pair for pair in PAIRS if all(name in table for name in pair)]
        text_column, pair_column = pairs[0] if len(pairs) == 1 else (None, None)
    used = {"text_column": one_column(table, text_column, TEXTS, "text_column")}
    has_several = labelled and task.target_kind == "labels"
    if has_several:
        check_evaluator_fits(model.head, task.name)  # the likelier cause of columns that do not fit
    elif labelled:
        used["label_column"] = _label_column(table, label_column, model, task.name)
    if pair_column is not None:
        used["pair_column"] = table.name(pair_column)
    if len(set(used.values())) < len(used):
        raise InputError(f"{listed(used)} name the same column twice.\nGive each its own.")
    known = class_names or model.labels
    labels = np.zeros(len(table), int)
    if has_several:
        free = [name for name in table.names if name not in used.values()]
        columns, known, labels = _label_matrix(table, label_column, free, known)
        used["label_column"] = ",".join(columns)
    elif labelled:
        labels = _targets(table, used["label_column"], known, model)
    inputs: Sequence[object] = table.text(used["text_column"])
    if pair_column is not None:
        inputs = list(zip(inputs, table.text(pair_column), strict=True))
    return DataParts(
        dataset=FileRows(zip(inputs, labels.tolist(), strict=True), table.rows),
        n_classes=len(known) if known else None,
        class_names=known,
        labels=labels,
        columns=_Columns(table, [name for name in table.names if name not in used.values()]),
        record=file_record(table.path, {**table.form, **used}),
    )


def _one_document(path: Path, of_tables: Mapping[str, Any]) -> DataParts:
    if given := [key for key, value in of_tables.items() if value is not None]:
        raise InputError(
            f"{path} is read as one text, and data.{given[0]} is for tables.\n"
            "Leave it out; or if the file is a table, set data.text_column."
        )
    text, encoding = documents.text_file(path)
    record = file_record(path, {"format": "document", "encoding": encoding})
    return DataParts([(text, 0)], record=record)


def _token_rows(
    table: Table, keys: TextKeys, task: ForTask, known: Sequence[str] | None
) -> DataParts:
    parts = keys.read(TextColumns(table, table.stored, table.where), task, known)
    used = parts.record.pop("columns")
    parts.record.update(file_record(table.path, {**table.form, **used}))
    if keys.join is None:
        taken = np.hstack(list(used.values())).tolist()
        parts.dataset = FileRows(parts.dataset, table.rows)
        parts.columns = _Columns(table, [name for name in table.names if name not in taken])
    return parts


def _label_column(
    table: Table, given: str | Sequence[str] | None, model: ModelParts, task: str
) -> str:
    try:
        if given is None or isinstance(given, str):
            return one_column(table, given, LABELS, "label_column")
        raise InputError(
            "data.label_column is a list.\nName one column, or set evaluator=multilabel."
        )
    except InputError:
        check_evaluator_fits(model.head, task)  # the likelier cause
        raise


def _targets(table: Table, column: str, known: Sequence[str] | None, model: ModelParts) -> Array:
    """Class indices, or the numbers that a regression head predicts."""
    try:
        return _indices(table, column, known)
    except InputError:
        if model.head and "regression" in model.head.evaluators and table.is_numeric(column):
            return table.numbers(column)
        check_evaluator_fits(model.head, "classification")  # the likelier cause
        raise


def _label_matrix(
    table: Table, given: str | Sequence[str] | None, free: list[str], known: Sequence[str] | None
) -> tuple[list[str], Sequence[str] | None, Array]:
    """The columns, the labels' names, and the targets in the order of the model's outputs."""
    names = list(known or ())
    if given is None:
        columns = label_matrix.usual_columns(table, free, names, alone=False)
    else:
        columns = table.select(given) if isinstance(given, str) else list(map(table.name, given))
    if not columns:
        cause = "is called like a label of the model" if names else "lists each sample's labels"
        raise InputError(
            f"{table.path} has no column that {cause}; it has "
            f"{listed(map(repr, table.names), 12)}.\nSet data.label_column=[A,B,C] in the order of "
            "the model's outputs, or to one column that lists each sample's labels."
        )
    if len(set(columns)) < len(columns):
        raise InputError("data.label_column names a column twice.\nName each once.")
    found = label_matrix.targets_in(table, columns, names).beside(names)
    order = found.order(names or found.names, _SAME_LABELS)
    targets = found.flags(names, _UNKNOWN_MARKS)[0]
    is_typed = given is not None and "*" not in given
    if found.is_wide and not (is_typed or (names and found.names)):
        doubt(
            "ambiguous-classes",
            f"the columns {listed(found.columns, 10)} were taken to be in the order of the model's "
            "outputs, as they cannot be matched by name. List them in that order as "
            "data.label_column=[A,B,C].",
        )
    return found.columns, names or found.names or None, targets[:, order]


def _indices(table: Table, column: str, known: Sequence[str] | None) -> Array:
    labels = table.labels(column, known or ())
    distinct, codes = np.unique(labels, return_inverse=True)
    found = [str(label) for label in distinct.tolist()]
    if known is None and labels.dtype.kind != "i":
        raise InputError(
            f"the labels in {table.path} are words ({listed(map(repr, found))}), and the model "
            "does not name its classes.\nSet data.class_names=[...] in the order of its outputs."
        )
    try:
        return np.array(match_classes(found, known, f"the labels in column {column!r}"))[codes]
    except InputError as error:
        lost = np.array([len(match) != 1 for match in candidates(found, known or ())])
        indices = range(len(known) if known else MAX_CLASSES)
        outside = np.array(
            [(n := whole_number(name)) is None or n not in indices for name in found]
        )
        lost = lost & outside if (lost & outside).any() else lost
        raise InputError(f"{table.where(int(lost[codes].argmax()))}: {error}") from None


class _Columns(Mapping[str, Array]):
    """Read when asked for, so that a gap in a column that nobody uses is no error."""

    def __init__(self, table: Table, names: list[str]) -> None:
        self._table, self._names = table, names

    def __contains__(self, name: object) -> bool:
        return any(found in self._names for found in self._table.find(str(name)))

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise unknown(f"column of {self._table.path}", name, self._names)
        return self._table.keys(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

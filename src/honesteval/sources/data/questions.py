"""The questions of multiple choice, from columns of contexts, choices and labels."""

from collections.abc import Sequence
from typing import Any

from honesteval.core.errors import InputError
from honesteval.sources.data.answers import Answer, LabelFormat, right_choices
from honesteval.sources.data.text_columns import TextColumns, one_column
from honesteval.sources.parts import DataParts

CHOICES = ("choices", "endings", "options", "choices.text")
ANSWERS = ("label", "answer", "gold", "answer key", "target")
_CONTEXTS = ("context", "ctx", "question", "question stem", "prompt", "query", "text")


def questions(
    columns: TextColumns,
    text_column: str | None,
    choices_column: str | Sequence[str] | None,
    label_column: str | None,
    label_format: LabelFormat | None,
) -> DataParts:
    """Items are `((context, choices), label)`."""
    header = columns.header
    context = one_column(header, text_column, _CONTEXTS, "text_column")
    if not choices_column:
        names = [one_column(header, None, CHOICES, "choices_column")]
    elif isinstance(choices_column, str):
        names = header.select(choices_column)
    else:
        names = list(map(header.name, choices_column))
    label = one_column(header, label_column, ANSWERS, "label_column")
    if len({context, label, *names}) < len(names) + 2:
        raise InputError(
            "text_column, choices_column and label_column name the same column twice.\n"
            "Give each its own."
        )
    choices, keys = choices_in(columns, names)
    answers = [
        Answer(cell, len(own), own, called)
        for cell, own, called in zip(_labels(columns, label, names), choices, keys, strict=True)
    ]
    labels, form = right_choices(answers, label_format, columns.where, "data.label_format")
    inputs = zip(columns.texts(context), choices, strict=True)
    used = {"text_column": context, "choices_column": names, "label_column": label}
    return DataParts(
        list(zip(inputs, labels, strict=True)), record={"columns": used, "label_format": form}
    )


def choices_in(
    columns: TextColumns, names: list[str]
) -> tuple[list[tuple[str, ...]], list[list[str]]]:
    """Each question's choices, from one column of lists or a column each, and their keys."""
    if len(names) > 1:
        choices = list(zip(*map(columns.texts, names), strict=True))
        keys = [names] * len(choices)
    else:
        choices = list(map(tuple, columns.lists(names[0])))
        beside = names[0].removesuffix(".text") + ".label"  # as in ARC
        keys = columns.lists(beside) if beside in columns.header else [[]] * len(choices)
    for row, own in enumerate(choices):
        if len(own) < 2 or not all(map(str.strip, own)):
            cause = "fewer than two choices" if len(own) < 2 else "an empty choice"
            raise InputError(
                f"{columns.where(row)} has {cause}: {list(own)!r:.80}.\nCorrect it, or delete the "
                "row. In one column of lists, questions may differ in their number of choices."
            )
    return choices, keys


def _labels(columns: TextColumns, name: str, of_choices: list[str]) -> list[Any]:
    """A `ClassLabel` numbers its names in any order, so they count where they are the choices'."""
    cells, own = columns.cells(name), columns.class_names.get(name, ())
    if all(len(word) == 1 and word.isalpha() for word in own) or set(own) <= set(of_choices):
        return [own[cell] if cell in range(len(own)) else cell for cell in cells]
    return cells

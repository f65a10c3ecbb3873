"""What `text_table` and `hf_dataset` give the token tasks, and which of their keys each takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from honesteval.core.errors import InputError
from honesteval.core.options import conform
from honesteval.sources.data.answers import LabelFormat
from honesteval.sources.data.documents import documents
from honesteval.sources.data.questions import questions
from honesteval.sources.data.tag_columns import sentences
from honesteval.sources.data.text_columns import TextColumns
from honesteval.sources.parts import DataParts, ForTask

_KEYS_OF = {
    "tokens": ("text_column", "join"),
    "choices": ("text_column", "choices_column", "label_column", "label_format"),
    "tags": ("text_column", "label_column", "label_map"),
}


def refuse_keys(task: ForTask, keys: Mapping[str, Any]) -> None:
    if given := [key for key, value in keys.items() if value is not None]:
        raise InputError(
            f"data.{given[0]} does not go with evaluator={task.name}.\n"
            "Leave it out, or choose another evaluator."
        )


@dataclass(frozen=True, kw_only=True)
class TextKeys:
    text_column: str | None
    pair_column: str | None
    label_column: str | Sequence[str] | None
    choices_column: str | Sequence[str] | None
    label_format: LabelFormat | None
    label_map: Any
    join: str | None

    def refuse_idle(self, task: ForTask) -> None:
        taken = _KEYS_OF.get(task.target_kind, ("text_column", "pair_column", "label_column"))
        refuse_keys(task, {key: value for key, value in vars(self).items() if key not in taken})

    def read(self, columns: TextColumns, task: ForTask, known: Sequence[str] | None) -> DataParts:
        """The dataset is a list of plain tuples, and the record has the `columns` that it used."""
        if task.target_kind == "tokens":
            return documents(columns, self.text_column, self.join)
        if not isinstance(self.label_column, str | None):
            raise InputError("data.label_column is a list.\nName one column.")
        if task.target_kind == "tags":
            renaming = conform(self.label_map, dict[str, str] | None, "data.label_map")
            return sentences(columns, self.text_column, self.label_column, renaming, known)
        return questions(
            columns, self.text_column, self.choices_column, self.label_column, self.label_format
        )

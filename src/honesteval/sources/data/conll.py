"""`data=conll`: words and their tags, from a CoNLL file."""

from collections.abc import Sequence

from honesteval.core.errors import InputError
from honesteval.sources.data.file_rows import FileRows, file_record
from honesteval.sources.data.tagged import tagged_sentences
from honesteval.sources.files.column_table import doubt_garbled
from honesteval.sources.files.conll import read_conll
from honesteval.sources.parts import ANY_TASK, DataParts, ForTask, ModelParts


def conll(
    path: str,
    model: ModelParts,
    label_column: str | None = None,
    label_map: dict[str | int, str] | None = None,
    class_names: Sequence[str] | None = None,
    labelled: bool = True,
    task: ForTask = ANY_TASK,
) -> DataParts:
    """The tags are in the last column, or in `label_column`, such as column2."""
    if task.target_kind != "tags":
        raise InputError("data=conll has a tag for each word.\nSet evaluator=token_classification.")
    file = read_conll(path)
    words, known = file.columns[file.word_column], class_names or model.labels
    column = len(file.columns) - 1
    if not labelled:
        tags, label_map = [known[0] if known else "0"] * len(words), None
    else:
        if label_column is not None:
            column = file.column(label_column, "data.label_column")
        else:
            file.doubt_column_before(column, "data.label_column")
        if column == file.word_column:
            raise InputError(
                f"column{column + 1} of {file.path} would hold both the words and their tags.\n"
                "Write each word's tag after it."
            )
        tags = file.tags(column)
    doubt_garbled(words, file.encoding, file.where)
    parts = tagged_sentences(
        file.by_sentence(words),
        file.by_sentence(tags),
        known,
        label_map,
        lambda sentence, word: file.where(file.starts[sentence] + word),
    )
    parts.dataset = FileRows(parts.dataset, file.lines[file.starts])
    if file.documents is not None:
        parts.columns = {"document": file.documents}
        parts.default_groups = None if file.as_groups() is None else "document"
    parts.record |= file_record(file.path, {**file.form, "label_column": f"column{column + 1}"})
    return parts

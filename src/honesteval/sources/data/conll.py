"""`data=conll`: words and their tags, from a CoNLL file."""

from collections.abc import Sequence

from honesteval._utils.files import file_sha256
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.data.tagged import tagged_sentences
from honesteval.sources.files.conll import Conll, read_conll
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
    _doubt_encoding(file, words)
    parts = tagged_sentences(
        file.by_sentence(words),
        file.by_sentence(tags),
        known,
        {str(old): new for old, new in (label_map or {}).items()},
        lambda sentence, word: file.where(file.starts[sentence] + word),
    )
    parts.dataset.rows_in_file = file.lines[file.starts]
    if file.documents is not None:
        parts.columns = {"document": file.documents}
        parts.default_groups = None if file.as_groups() is None else "document"
    source = {"path": str(file.path.absolute()), "sha256": file_sha256(file.path), **file.form}
    source["label_column"] = f"column{column + 1}"
    parts.record |= {"name": file.path.name, "file": source}
    return parts


def _doubt_encoding(file: Conll, words: list[str]) -> None:
    """Almost any bytes are valid Windows-1252, and a model would be scored on garbled text."""
    if file.encoding != "windows-1252":
        return
    at = next((at for at, word in enumerate(words) if not word.isascii()), None)
    if at is not None:
        doubt(
            "preprocessing",
            f"{file.where(at)} is not Unicode, and was read as Windows-1252: {words[at]!r:.60}. "
            "To settle its encoding, save the file as UTF-8.",
        )

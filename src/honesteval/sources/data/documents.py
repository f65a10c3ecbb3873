"""The documents of a language model: a column of texts, or a whole text file."""

from pathlib import Path

from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError
from honesteval.sources.data.text_columns import TEXTS, TextColumns, one_column
from honesteval.sources.files import unpacking
from honesteval.sources.files.tables import read_text
from honesteval.sources.parts import DataParts

_TABLES = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx", ".xls")


def is_one_document(path: Path, text_column: str | None) -> bool:
    """By its name alone: prose can look like any table."""
    return text_column is None and unpacking.suffix(path) not in _TABLES


def text_file(path: Path) -> tuple[str, str]:
    """The text and its encoding."""
    text, encoding = read_text(path) if unpacking.first_bytes(path) else ("", "")
    if not text.strip():
        raise InputError(f"{path} is empty.\nName a file that holds the text.")
    if encoding == "windows-1252":
        message = (
            f"{path} is not Unicode, and was read as Windows-1252. To settle its encoding, save it "
            "as UTF-8."
        )
        doubt("preprocessing", message)
    if "\r" in text:
        message = (
            f"{path} has carriage returns, which were scored as part of its text. If Windows or "
            "Git added them, save it with line feeds; if they belong to it, save it as JSON Lines."
        )
        doubt("preprocessing", message)
    if text.lstrip().startswith(('{"', '[{"')):
        message = (
            f"{path} looks like JSON, and was read as one text, with its keys and quotes. If it "
            "is a table, set data.text_column."
        )
        doubt("ambiguous-rows", message)
    return text, encoding


def documents(columns: TextColumns, text_column: str | None, join: str | None) -> DataParts:
    """A document a row, or with `join` one of all rows."""
    name = one_column(columns.header, text_column, TEXTS, "text_column")
    texts = columns.texts(name)
    if join is not None:
        join = join.replace("\\n", "\n").replace("\\t", "\t")  # Hydra's command line has no escapes
        texts = [join.join(texts)]
    if "" in texts:
        raise InputError(
            f"{columns.where(texts.index(''))} has an empty document in column {name!r}.\n"
            "Delete the row. If the rows are the lines of one text, say what goes between them, "
            "such as 'data.join=\"\\n\"'."
        )
    record = {"columns": {"text_column": name}, "join": join}
    return DataParts([(text, 0) for text in texts], record=record)

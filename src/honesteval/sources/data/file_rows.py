"""What the sources that read one file of text say of where their samples came from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from honesteval._utils.files import file_sha256
from honesteval.core.arrays import Array


class FileRows(list[Any]):
    def __init__(self, items: Iterable[Any], rows_in_file: Array) -> None:
        super().__init__(items)
        self.rows_in_file = rows_in_file


def file_record(path: Path, reading: Mapping[str, Any]) -> dict[str, Any]:
    source = {"path": str(path.absolute()), "sha256": file_sha256(path)}
    return {"name": path.name, "file": {**source, **reading}}

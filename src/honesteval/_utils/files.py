"""Writing files so that a reader sees all of one or none."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path beside `path`, and renames it once it is written and on disk."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def to_json(document: Any) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def write_json(path: Path, document: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(to_json(document), encoding="utf-8")


def file_sha256(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

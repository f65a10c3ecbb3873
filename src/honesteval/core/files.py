"""Writing files so that a reader sees all of one or none, and reading ours back."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from honesteval.core.errors import InputError

FORMAT = 1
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


def inside(folder: Path, name: str) -> Path:
    """A file of a run folder. The folder may be a stranger's, so no name or link leads out."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{path} leads outside the run folder.\nGet an intact copy of the run.")
    return path


def read_json(folder: Path, name: str) -> dict[str, Any]:
    """One of a run folder's JSON documents, refused if a newer release wrote it."""
    path = inside(folder, name)
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        newer = document.get("format", FORMAT) > FORMAT
    except (OSError, ValueError, AttributeError, TypeError, RecursionError) as error:
        raise damaged(path, error) from error
    if newer:
        raise InputError(
            f"{folder} is in format {document['format']}, and this release reads up to {FORMAT}.\n"
            "Upgrade honesteval."
        )
    return document


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged or missing ({cause}).\nGet an intact copy of the run.")


def seal(provenance: dict[str, Any], name: str) -> str:
    """The SHA-256 of a record that lists its own under `files`, with that entry left out."""
    files = {key: value for key, value in provenance["files"].items() if key != name}
    text = json.dumps({**provenance, "files": files}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def file_sha256(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

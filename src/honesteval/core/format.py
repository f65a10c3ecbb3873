"""The documents of a run folder: their format's version, and reading them from a stranger."""

import hashlib
import json
from pathlib import Path
from typing import Any

from honesteval.core.errors import InputError

FORMAT = 1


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

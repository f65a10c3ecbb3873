"""Checkpoints in several files, which an index such as `model.safetensors.index.json` lists."""

import json
from pathlib import Path
from typing import Any

from honesteval._utils.files import file_sha256
from honesteval.core.errors import InputError


def shards_of(path: Path) -> list[Path]:
    """The files that an index lists; none for any other file."""
    if not path.name.endswith(".index.json") or not path.is_file():
        return []
    try:
        names = set(json.loads(path.read_bytes())["weight_map"].values())
        return [path.with_name(name) for name in sorted(names)]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} has no weight_map of files beside it ({error!r:.100}).\n"
            "Name the index that save_pretrained wrote."
        ) from error


def describe_weights_file(path: Path) -> dict[str, Any]:
    """An index has no hash of its own, since all models of one architecture have the same."""
    if shards := shards_of(path):
        files = [{"path": str(shard), "sha256": file_sha256(shard)} for shard in shards]
        return {"path": None, "sha256": None, "index": str(path), "shards": files}
    return {"path": str(path), "sha256": file_sha256(path)}

"""What models from the Hugging Face hub share: errors of its client, and the files of a repo."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from honesteval.core.errors import InputError
from honesteval.sources.models.shards import describe_weights_file

# In the order in which transformers prefers them. An adapter is what sets its repo apart.
_WEIGHTS = (
    "adapter_model.safetensors",
    "adapter_model.bin",
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


@contextlib.contextmanager
def loading(
    repo: str,
    what: str = "the model",
    remedy: str = "Check model.repo, and that this machine can reach it.",
) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a hub's client fails in many ways
        cause = str(error).strip().splitlines()[0][:200] if str(error).strip() else repr(error)
        raise InputError(f"{what} {repo!r} could not be loaded ({cause}).\n{remedy}") from error


def hub_record(repo: str, revision: str | None, has_checkpoint: bool) -> dict[str, Any]:
    """The commit that the hub's cache resolved the revision to, and the weights file's hash."""
    from huggingface_hub import try_to_load_from_cache

    record: dict[str, Any] = {"model": {"name": repo, "repo": repo, "revision": revision}}
    local = Path(repo).is_dir()
    for name in _WEIGHTS:
        found = Path(repo, name) if local else try_to_load_from_cache(repo, name, revision=revision)
        if isinstance(found, str | Path) and (file := Path(found).absolute()).is_file():
            record["model"]["revision"] = revision if local else file.parent.name
            if not has_checkpoint:
                record["checkpoint"] = describe_weights_file(file)
            break
    return record

"""Checkpoints as people have them, read without running their code and loaded strictly."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from honesteval.core.errors import InputError
from honesteval.sources.models.file_formats import is_safetensors, refuse_other_format, unreadable
from honesteval.sources.models.other_build import doubt_other_build
from honesteval.sources.models.other_weights import doubt_other_weights
from honesteval.sources.models.shards import shards_of
from honesteval.sources.models.verified_load import load_and_verify
from honesteval.sources.models.weight_sets import choose_weights


def load_weights(
    model: torch.nn.Module,
    path: Path,
    key: str | None = None,
    trusted: bool = False,
    ignored: Sequence[str] = (),
    pretrained: bool = False,
) -> dict[str, Any]:
    """Fill every tensor of the model from the file, or fail. Returns what to record of it.

    `ignored` has patterns of the file's tensors that the model need not take. A `pretrained`
    model has weights of its own for what its load hooks leave out.
    """
    if shards := shards_of(path):
        content = {k: v for shard in shards for k, v in read_checkpoint(shard, trusted).items()}
    else:
        content = read_checkpoint(path, trusted)
    chosen = choose_weights(content, model, path, key, ignored)
    load_and_verify(model, chosen.state, chosen.versions, path, pretrained)
    doubt_other_weights(content, chosen, model, path, declared=key is not None)
    doubt_other_build(content, chosen, model, path)
    return {
        "entry": ".".join(chosen.entries) or None,
        "prefix": chosen.prefix or None,
        "unused_keys": sorted([*chosen.outside, *chosen.copies, *chosen.ignored]),
    }


def read_checkpoint(path: Path, trusted: bool = False) -> Any:
    """Its tensors and plain values. Only with `trusted` are other objects built, by their code."""
    if not path.is_file():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(
            f"the checkpoint {path} {found}.\n"
            "Name the file that holds the weights, or the .index.json of their shards."
        )
    with path.open("rb") as file:
        head = file.read(64)
    refuse_other_format(path, head, trusted)
    try:
        if is_safetensors(head):
            import safetensors.torch

            return safetensors.torch.load_file(path)
        if trusted:
            return torch.load(path, map_location="cpu", weights_only=False)
        return _read_without_code(path)
    except Exception as error:  # a cut or corrupt file fails in many ways
        raise unreadable(path, head, error, trusted) from error


def _read_without_code(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stubs: list[Any] = [(_stub(name), name) for name in names]
    with torch.serialization.safe_globals(stubs):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


class _Inert:
    """Stands in for any class in a checkpoint. It keeps its state, which may hold weights."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.arguments = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _stub(name: str) -> Any:
    # The safe unpickler fills only real dicts and lists, so their kin stand in as those.
    if re.search(r"(defaultdict|AttributeDict|EasyDict)$", name):
        return type("Inert", (), {"__new__": lambda *args: {}})
    return type("Inert", (_Inert,), {})

"""`model=exported`: from a file to a network, whatever the file is called."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from honesteval._utils.files import file_sha256
from honesteval._utils.nested import merged
from honesteval.core.doubts import doubt
from honesteval.core.errors import InputError, listed
from honesteval.sources.models.exported.graph import Graph
from honesteval.sources.models.exported.network import ExportedNetwork
from honesteval.sources.models.exported.onnx_files import Onnx
from honesteval.sources.models.exported.programs import Program
from honesteval.sources.models.exported.torchscript import Script
from honesteval.sources.models.file_formats import ONNX, PROGRAM, SCRIPT, exported_format
from honesteval.sources.parts import ModelParts

_READERS: dict[str, Callable[[Path], Graph]] = {ONNX: Onnx, PROGRAM: Program, SCRIPT: Script}


def exported(file: Path | None, trusted: bool) -> ModelParts:
    if file is None:
        raise InputError("model.checkpoint is not set.\nAdd model.checkpoint=...")
    if not file.is_file():
        found = "is a folder" if file.is_dir() else "does not exist"
        raise InputError(
            f"the checkpoint {file} {found}.\nName an ONNX, torch.export or TorchScript file."
        )
    kind = exported_format(file)
    if kind is None:
        raise InputError(
            f"{file} is no ONNX, torch.export or TorchScript file.\nIf it holds weights, name "
            "their network with model=custom model.net._target_=..."
        )
    return load_exported(file, kind, trusted, str(file))


def load_exported(file: Path, kind: str, trusted: bool, called: str) -> ModelParts:
    """`called` is what the user knows the file as."""
    if kind != ONNX and not trusted:
        raise untrusted(called, f"a {kind} program")
    try:
        graph = _READERS[kind](file)
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # a damaged or a newer file fails in many ways
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{called} cannot be loaded as {kind} ({type(error).__name__}: {cause}).\nCopy it "
            "again, or export it again, from the CPU and with the versions that are installed here."
        ) from error
    if operators := dict.fromkeys(graph.facts.in_training_mode):
        doubt(
            "training-mode",
            f"{called} was exported in training mode ({listed(operators)}), which eval() cannot "
            "undo, so these are not the numbers of the trained network. Call eval() on the "
            "network, and export or log it again.",
        )
    checkpoint = _describe_files([file.absolute(), *graph.facts.external_files])
    record = {"model": {"name": file.stem, "format": kind}, "checkpoint": checkpoint}
    return ModelParts(
        ExportedNetwork(graph, checkpoint["sha256"]),
        pretrained=True,
        record=merged(graph.facts.record, record),
    )


def untrusted(called: str, what: str) -> InputError:
    return InputError(
        f"{called} is {what}, and loading it can run any code.\n"
        "If you trust its source, set model.trust_checkpoint=true."
    )


def _describe_files(files: list[Path]) -> dict[str, Any]:
    """Without its external data, an ONNX file may be the same for all trainings of a network."""
    hashes = [file_sha256(file) for file in files]
    if len(files) == 1:
        return {"path": str(files[0]), "sha256": hashes[0]}
    return {
        "path": str(files[0]),
        "sha256": hashlib.sha256("".join(hashes).encode()).hexdigest(),
        "files": [
            {"name": file.name, "sha256": own} for file, own in zip(files, hashes, strict=True)
        ],
    }

"""Telling a checkpoint from other files that hold models, and a damaged one from a sound one."""

import pickle
import re
import struct
import zipfile
import zlib
from pathlib import Path

from honesteval.core.errors import InputError

ONNX, PROGRAM, SCRIPT = "ONNX", "torch.export", "TorchScript"
_ONNX_START = rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a]"
_TORCH_MAGIC = b"l\xfc\x9cF\xf9 j\xa8P\x19"  # opens the format from before torch 1.6
_SAVE = "Name a file that torch.save or safetensors wrote from the network's state_dict."
_EXPORTED = "Evaluate it as it is, with model=exported."
_EXPORT = "Name an ONNX, torch.export or TorchScript file."
_UNPACK = "Unpack it, and name the file that holds the weights."
# What a file's first bytes match, what it then is, and the remedy if it has one of its own.
_BY_START = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the weights", "Run: git lfs pull"),
    (_ONNX_START, "an ONNX model, not a file of weights", _EXPORTED),
    (rb"\x89HDF", "an HDF5 file, as Keras writes, which is not read", None),
    (rb"GGUF", "a GGUF model, which is not read", None),
    (rb"\x93NUMPY", "a NumPy array", None),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd", "a compressed file", _UNPACK),
    (rb"(?i)\s*<(!doctype|html)", "a web page, not the weights", "Download the raw file."),
    (rb"\x80[\x02-\x05]", "a plain pickle, which torch.save did not write", None),
)


def is_safetensors(head: bytes) -> bool:
    """The header's length in eight bytes, and then its JSON."""
    return head[5:9] == b"\0\0\0{" and not head.startswith(b"PK\x03\x04")


def exported_format(path: Path) -> str | None:
    """None for a file of torch.save or safetensors. Any other is refused as what it is."""
    with path.open("rb") as file:
        head = file.read(64)
    if re.match(_ONNX_START, head) and not is_safetensors(head):
        return ONNX
    if head.startswith(b"PK\x03\x04") and (kind := _archive_format(_members(path))):
        return kind
    refuse_other_format(path, head, trusted=False, remedy=_EXPORT)
    return None


def refuse_other_format(path: Path, head: bytes, trusted: bool, remedy: str = _SAVE) -> None:
    """Returns for a file that begins as those of torch.save and safetensors do."""
    if is_safetensors(head) or _TORCH_MAGIC in head:
        return
    if head.startswith(b"PK\x03\x04"):
        _refuse_other_archive(path, trusted, remedy)
        return
    if len(head) < 16:
        raise _damaged(path, f"it has {len(head)} bytes")
    for pattern, kind, own_remedy in _BY_START:
        if re.match(pattern, head):
            raise InputError(f"{path} is {kind}.\n{own_remedy or remedy}")
    raise InputError(f"{path} is neither a torch nor a safetensors file.\n{remedy}")


def _members(path: Path) -> set[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            # torch puts all members into one folder, except in a .pt2 of torch 2.6.
            return {name.split("/", 1)[-1] for name in archive.namelist()}
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise _damaged(path, "its archive has no readable table of contents") from error


def _archive_format(names: set[str]) -> str | None:
    if names & {"archive_format", "serialized_exported_program.json"}:
        return PROGRAM
    return SCRIPT if "constants.pkl" in names else None


def _refuse_other_archive(path: Path, trusted: bool, remedy: str) -> None:
    names = _members(path)
    kind = _archive_format(names)
    if kind == PROGRAM:
        raise InputError(f"{path} is a torch.export program, not a file of weights.\n{_EXPORTED}")
    if kind == SCRIPT and not trusted:
        raise InputError(
            f"{path} is a TorchScript program, which is code.\nIf you trust its source, set "
            "model.trust_checkpoint=true: with model=exported it then runs as it is, and else "
            "its weights are loaded."
        )
    if "data.pkl" not in names:
        raise InputError(f"{path} is a zip archive that torch.save did not write.\n{remedy}")


def unreadable(path: Path, head: bytes, error: Exception, trusted: bool) -> InputError:
    """Why a file of torch.save or safetensors could not be read."""
    cause = re.split(r"\. |\n", str(error))[0][:200] or repr(error)
    if _is_damaged(path, head, error):
        return _damaged(path, cause)
    if isinstance(error, MemoryError) or "allocate memory" in str(error):
        return InputError(f"the checkpoint {path} does not fit in memory.\nUse a larger machine.")
    if not trusted and not is_safetensors(head):
        return InputError(
            f"{path} holds objects that cannot be read without running code from it.\nSave the "
            "state_dict alone, or, if you trust its source, set model.trust_checkpoint=true."
        )
    return InputError(
        f"the checkpoint {path} cannot be read here ({cause}).\n"
        "Use the packages and versions that wrote it, or save its state_dict alone with them."
    )


def _is_damaged(path: Path, head: bytes, error: Exception) -> bool:
    if is_safetensors(head):
        return "header" in str(error).lower() and "unknown variant" not in str(error)
    if head.startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is not None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError):
            return True
    # The old format has no checksums, so only its early end shows.
    ends_early = re.search("EOF|truncated", str(error)) is not None
    if isinstance(error, pickle.UnpicklingError | RuntimeError):
        return ends_early
    return isinstance(error, EOFError | IndexError | struct.error)


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"the checkpoint {path} is truncated or damaged ({cause}).\nCopy or save it again."
    )

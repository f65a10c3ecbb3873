"""Checkpoints as people have them, read without running their code and loaded strictly."""

import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from honesteval.core.errors import InputError, listed, unknown

_WRAPPERS = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "weights")


class _Inert:
    """Stands in for any class in a checkpoint: it takes whatever it is given, and does nothing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_checkpoint(path: Path, trusted: bool = False) -> Any:
    """Its tensors and plain values. Only with `trusted` are other objects built, by their code."""
    if not path.is_file():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"the checkpoint {path} {found}.\nName the file that holds the weights.")
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the weights.\nRun: git lfs pull")
    try:
        if head[8:9] == b"{" and not head.startswith((b"PK", b"\x80\x02\x8a")):
            import safetensors.torch

            return safetensors.torch.load_file(path)
        if trusted:
            return torch.load(path, map_location="cpu", weights_only=False)
        return _read_without_code(path)
    except pickle.UnpicklingError as error:
        if not head.startswith((b"PK", b"\x80")):
            raise _unreadable(path, "neither a torch nor a safetensors file") from error
        raise InputError(
            f"{path} holds objects that cannot be read without running code from it.\nSave the "
            "state_dict alone, or, if you trust its source, set model.trust_checkpoint=true."
        ) from error
    except Exception as error:  # a cut or corrupt file fails in many ways
        if "torchscript" in str(error).lower():
            raise InputError(
                f"{path} is a TorchScript program, which is code.\nSave its state_dict, or, if "
                "you trust its source, set model.trust_checkpoint=true."
            ) from error
        raise _unreadable(path, re.split(r"[.\n]", str(error))[0] or repr(error)) from error


def _unreadable(path: Path, cause: str) -> InputError:
    return InputError(
        f"the checkpoint {path} is truncated or damaged ({cause}).\nCopy or save it again."
    )


def _read_without_code(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stubs: list[Any] = [(_stub(name), name) for name in names]
    with torch.serialization.safe_globals(stubs):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _stub(name: str) -> Any:
    # The safe unpickler fills only real dicts and lists, so their kin stand in as those.
    if re.search(r"(defaultdict|AttributeDict|EasyDict)$", name):
        return type("Inert", (), {"__new__": lambda *args: {}})
    return type("Inert", (_Inert,), {})


def state_dict_in(content: Any, path: Path, key: str | None = None) -> dict[str, Any]:
    """The weights in what a checkpoint holds; of several, `key` names an entry or a prefix."""
    if isinstance(content, torch.nn.Module):
        return dict(content.state_dict())
    if not isinstance(content, Mapping):
        raise InputError(
            f"{path} holds a whole pickled object, which is not read unasked.\nSave its "
            "state_dict, or, if you trust its source, set model.trust_checkpoint=true."
        )
    if key is not None:
        if key in content:
            return state_dict_in(content[key], path)
        head = key.rstrip(".") + "."
        state = state_dict_in(content, path)
        if part := {k.removeprefix(head): v for k, v in state.items() if k.startswith(head)}:
            return part
        raise unknown(f"key of {path.name}", key, {*content, *(k.split(".")[0] for k in state)})
    nested = [name for name, value in content.items() if _holds_weights(value)]
    if not nested and _holds_weights(content):
        return dict(content)
    # With an average or another copy of the weights beside them, which is meant cannot be told.
    tensors = [name for entry in nested for name in _tensor_names(content[entry])]
    averaged = any(re.search(r"(?i)(^|_)(ema|swa)(_|$)", str(name)) for name in nested)
    several = averaged or len(set(tensors)) < len(tensors)
    choices = nested if several else [name for name in nested if name in _WRAPPERS] or nested
    if len(choices) != 1:
        raise InputError(
            f"{path} holds {len(choices) or 'no'} sets of weights; its keys are "
            f"{listed(choices or content, 10)}.\nSet model.checkpoint_key to the one that is "
            "meant, or, for a pickled network that you trust, model.trust_checkpoint=true."
        )
    return state_dict_in(content[choices[0]], path)


def _tensor_names(entry: Any) -> set[str]:
    state = entry.state_dict() if isinstance(entry, torch.nn.Module) else entry
    return {_plain(str(k)).removeprefix("module.") for k in state if str(k).endswith(".weight")}


def _holds_weights(value: Any) -> bool:
    if not isinstance(value, Mapping) or "input_hashes" in value:
        return isinstance(value, torch.nn.Module)
    return any(isinstance(item, torch.Tensor) for item in value.values())


def load_weights(
    model: torch.nn.Module, path: Path, key: str | None = None, trusted: bool = False
) -> dict[str, Any]:
    """Fill every tensor of the model from the file, or fail. Returns what to record of it."""
    given = state_dict_in(read_checkpoint(path, trusted), path, key)
    given = {_plain(str(name)): value for name, value in given.items()}
    own = model.state_dict()
    names = {_plain(name): name for name in own}
    prefix = _prefix(set(given), set(names), path)
    state = {name[len(prefix) :]: v for name, v in given.items() if name.startswith(prefix)}
    _add_tied(state, {name: own[names[name]] for name in names})
    missing, extra = sorted(set(names) - set(state)), sorted(set(state) - set(names))
    missing = [name for name in missing if not name.endswith("num_batches_tracked")]
    misshapen = [
        f"{name} is {tuple(state[name].shape)}, not {tuple(own[names[name]].shape)}"
        for name in names
        if isinstance(state.get(name), torch.Tensor)
        and not torch.nn.parameter.is_lazy(own[names[name]])
        and state[name].shape != own[names[name]].shape
    ]
    if missing or extra or misshapen:
        faults = {"missing": missing, "unexpected": extra, "of another shape": misshapen}
        found = "; ".join(f"{len(v):,} {k} ({listed(v, 3)})" for k, v in faults.items() if v)
        raise InputError(
            f"the tensors in {path} do not match {type(model).__name__}: {found}.\n"
            "Build the network with the class and the arguments that it was trained with."
        )
    # In place: a new dict would lack the layers' versions, which quantised ones are read by.
    own.update({names[name]: value for name, value in state.items()})
    model.load_state_dict(own)
    unused = sorted(name for name in given if not name.startswith(prefix))
    return {"prefix": prefix or None, "unused_keys": unused}


def _plain(name: str) -> str:
    return name.replace("_orig_mod.", "")


def _prefix(given: set[str], needed: set[str], path: Path) -> str:
    """What a wrapper (DDP, a LightningModule) put before the model's own keys."""
    heads = {name[: m.end()] for name in given for m in re.finditer(r"\.", name)}
    found = {head: sum(head + name in given for name in needed) for head in ("", *sorted(heads))}
    most = max(found.values())
    best = [head for head, count in found.items() if count == most]
    if most == len(needed) > 0 and len(best) > 1:
        raise InputError(
            f"{path} holds this network several times, under {listed(map(repr, best))}.\n"
            "Set model.checkpoint_key to the one that is meant."
        )
    return best[0]


def _add_tied(state: dict[str, Any], own: Mapping[str, Any]) -> None:
    """safetensors keeps one name for tensors that are tied; give the others their value."""
    by_memory: dict[Any, list[str]] = {}
    for name, tensor in own.items():
        if isinstance(tensor, torch.Tensor) and not torch.nn.parameter.is_lazy(tensor):
            by_memory.setdefault((tensor.data_ptr(), tensor.shape), []).append(name)
    for names in by_memory.values():
        if stored := [name for name in names if name in state]:
            state.update({name: state[stored[0]] for name in names if name not in state})

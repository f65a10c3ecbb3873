"""Which of a checkpoint's tensors are the network's: the entry, the prefix, and what is spare."""

import re
from collections import UserDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from honesteval.core.errors import InputError, listed, unknown, warn
from honesteval.sources.models.tensors import has_values

_WRAPPERS = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "weights")
TOP_LEVEL = "."  # as a key


@dataclass(frozen=True)
class ChosenWeights:
    state: dict[str, Any]  # without the prefix
    versions: dict[str, Any]  # of the layers, which their load hooks read
    entries: tuple[str, ...]  # lead to the state dict
    prefix: str
    # The names of the state dict's other tensors:
    outside: list[str]  # the prefix
    copies: list[str]  # of the parameters, as in `ema_fc_weight`
    ignored: list[str]  # by the user


def plain_name(name: Any) -> str:
    """Without what `torch.compile` puts into it."""
    return ".".join(part for part in str(name).split(".") if part != "_orig_mod")


def choose_weights(
    content: Any, model: torch.nn.Module, path: Path, key: str | None, patterns: Sequence[str]
) -> ChosenWeights:
    if key is None:
        content = _joined_parts(content, model) or content
    found, entries = _state_dict_in(content, path, key)
    given = {plain_name(name): value for name, value in found.items()}
    needed = {plain_name(name) for name in model.state_dict()}
    prefix = _prefix(set(given), needed, path, declared=key is not None)
    spare = [name for name in given if _without(prefix, name) not in needed]
    ignored = _matching(spare, patterns, prefix, path)
    outside = [name for name in spare if name not in ignored and not name.startswith(prefix)]
    inside = {n: given[n] for n in spare if n not in ignored and n.startswith(prefix)}
    # Where parameters are missing, a load hook may be about to rename these.
    is_whole = all(prefix + name in given for name in needed)
    copies = _copies(inside, model) if is_whole else []
    left_out = {*ignored, *outside, *copies}
    versions = {
        _without(prefix, f"{plain_name(layer)}."): version
        for layer, version in getattr(found, "_metadata", {}).items()
    }
    return ChosenWeights(
        state={name.removeprefix(prefix): v for name, v in given.items() if name not in left_out},
        versions={k.removesuffix("."): v for k, v in versions.items() if k is not None},
        entries=entries,
        prefix=prefix,
        outside=outside,
        copies=copies,
        ignored=ignored,
    )


def _joined_parts(content: Any, model: torch.nn.Module) -> dict[str, Any]:
    """One state dict from a file that has one for each part, such as `backbone` and `head`."""
    entries = content if isinstance(content, Mapping) else {}
    parts = [name for name, _ in model.named_children() if isinstance(entries.get(name), Mapping)]
    joined = {f"{part}.{name}": value for part in parts for name, value in entries[part].items()}
    return joined if len(parts) > 1 and model.state_dict().keys() <= joined.keys() else {}


def _without(prefix: str, name: str) -> str | None:
    return name.removeprefix(prefix) if name.startswith(prefix) else None


def _state_dict_in(
    content: Any, path: Path, key: str | None = None, entries: tuple[str, ...] = ()
) -> tuple[Mapping[str, Any], tuple[str, ...]]:
    """The weights, and the entries that lead to them. `key` is entries, and perhaps a prefix."""
    if isinstance(content, torch.nn.Module):
        content = content.state_dict()
    if key not in (None, TOP_LEVEL):
        return _named_by(str(key), content, path, entries)
    if not isinstance(content, Mapping):
        where = f"{'.'.join(entries)} in {path}" if entries else path
        if isinstance(content, list | tuple | torch.Tensor):
            raise InputError(
                f"{where} is a {type(content).__name__}, which names no layers.\nSet "
                "model.checkpoint_key to the index of a state_dict in it, or save the network's."
            )
        raise InputError(
            f"{where} holds a whole pickled object, which is not read unasked.\nSave its "
            "state_dict, or, if you trust its source, set model.trust_checkpoint=true and name "
            "the network in it with model.checkpoint_key."
        )
    nested = [
        name
        for name, value in content.items()
        if _holds_weights(value) and not str(name).endswith("_extra_state")
    ]
    if key == TOP_LEVEL or (not nested and _holds_weights(content)):
        return content, entries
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
    return _state_dict_in(content[choices[0]], path, entries=(*entries, str(choices[0])))


def _named_by(
    key: str, content: Any, path: Path, entries: tuple[str, ...]
) -> tuple[Mapping[str, Any], tuple[str, ...]]:
    children = dict(children_of(content))
    if key in children:
        return _state_dict_in(children[key], path, entries=(*entries, key))
    for name, child in children.items():
        if key.startswith(f"{name}.") and not isinstance(child, torch.Tensor):
            return _state_dict_in(child, path, key[len(name) + 1 :] or None, (*entries, name))
    head = key.rstrip(".") + "."
    state, entries = _state_dict_in(content, path, entries=entries)
    if part := {k.removeprefix(head): v for k, v in state.items() if k.startswith(head)}:
        return part, (*entries, key)
    known = {name.split(".")[0] for name in (*children, *state)}
    raise unknown(f"key of {path.name}", key, sorted(known))


def children_of(value: Any) -> Iterator[tuple[str, Any]]:
    """The entries of a dict or a list, or the attributes of an object."""
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value))
    elif not isinstance(value, dict | UserDict | type | ModuleType):
        value = getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        yield from ((str(name), child) for name, child in value.items())


def _tensor_names(entry: Any) -> set[str]:
    state = entry.state_dict() if isinstance(entry, torch.nn.Module) else entry
    return {plain_name(k).removeprefix("module.") for k in state if str(k).endswith(".weight")}


def _holds_weights(value: Any) -> bool:
    if not isinstance(value, Mapping) or "input_hashes" in value:
        return isinstance(value, torch.nn.Module)
    tensors = [item for item in value.values() if isinstance(item, torch.Tensor)]
    # A random generator's state is a row of bytes.
    return any(tensor.dtype != torch.uint8 or tensor.ndim != 1 for tensor in tensors)


def _prefix(given: set[str], needed: set[str], path: Path, declared: bool) -> str:
    """What a wrapper (DDP, a LightningModule) put before the model's own keys."""
    heads = {name[: m.end()] for name in given for m in re.finditer(r"\.", name)}
    found = {head: sum(head + name in given for name in needed) for head in ("", *sorted(heads))}
    most = max(found.values())
    best = [head for head, count in found.items() if count == most]
    if needed and most == len(needed) and len(best) > 1 and not (declared and best[0] == ""):
        keys = [head.rstrip(".") or TOP_LEVEL for head in best]
        raise InputError(
            f"{path} holds this network several times, under {listed(map(repr, keys))}.\n"
            "Set model.checkpoint_key to the one that is meant."
        )
    return best[0]


def _matching(names: list[str], patterns: Sequence[str], prefix: str, path: Path) -> list[str]:
    matched: set[str] = set()
    for pattern in patterns:
        own = {n for n in names if fnmatchcase(n, pattern) or fnmatchcase(n, prefix + pattern)}
        if not own:
            warn(f"model.ignore_tensors={pattern} matches no spare tensor of {path.name}.")
        matched |= own
    return sorted(matched)


def _copies(spare: Mapping[str, Any], model: torch.nn.Module) -> list[str]:
    """The tensors that repeat all parameters, each under its name with one and the same affix."""

    def letters(name: str) -> str:
        return re.sub(r"[._]", "", plain_name(name))

    own = {letters(k): v.shape for k, v in model.state_dict().items() if has_values(v)}
    by_affix: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name, value in spare.items():
        spelt = letters(name)
        for original, shape in own.items():
            if original in spelt and getattr(value, "shape", None) == shape:
                before, _, after = spelt.rpartition(original)
                by_affix[before, after][original] = name
    parameters = {letters(name) for name, _ in model.named_parameters()} & own.keys()
    whole = [copy for copy in by_affix.values() if parameters and parameters <= copy.keys()]
    return sorted({name for copy in whole for name in copy.values()})

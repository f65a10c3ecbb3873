"""The settings that DynVision writes into folders' names and beside its files."""

import re
from collections.abc import Sequence
from pathlib import Path

from honesteval.core.errors import InputError, listed, warn
from honesteval.temporal.parameters import Settings, as_settings, pick, sort_key

SIDECAR = ".config.yaml"
# A value runs to the next `+key=`. The last of a list ends at `_`, where a seed or a name follows.
_PAIR = re.compile(
    r"(?:^|[:+]|(?<=trained)-)([A-Za-z][\w.]*)="
    r"((?:[^+:=]|(?<=\d[eE])\+)+(?=\+[A-Za-z][\w.]*=)|(?:[^+:=_]|(?<=\d[eE])\+(?=\d))+)"
)
_STATUS = re.compile(r"(?:^|_)(init|pretrained|trained(?:-best|-last|-epoch=\d+)?)(?=_|$)")


def in_names(path: Path) -> Settings:
    """From `Name:key=value+key=value` and `trained-epoch=N`; the innermost name wins."""
    found = {}
    for name in path.absolute().with_suffix("").parts:
        if ":" in name and (status := _STATUS.search(name)):
            found["status"] = status[1]
        found |= dict(_PAIR.findall(name))
    return found


def in_sidecar(path: Path) -> Settings:
    import yaml

    sidecar = path.with_name(path.name + SIDECAR)
    if not sidecar.is_file():
        return {}
    try:
        # This loader builds nothing but text, so 1e-3 stays as it was written.
        document = yaml.load(sidecar.read_bytes(), yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{sidecar} is not YAML ({cause}).\nCorrect or remove it.") from error
    if not isinstance(document, dict):
        raise InputError(f"{sidecar} holds no keys.\nWrite lines such as `data.stim: 5`.")
    return {
        k: v
        for k, v in as_settings(document, depth=2).items()
        if v not in ("", "~", "null", "None")
    }


def settings_of_files(responses: Path, outputs: Path, names: Sequence[str]) -> Settings:
    """The named settings of a pair of files, which must not contradict each other."""
    folders = in_names(responses), in_names(outputs)
    sidecars = (
        in_sidecar(responses) or in_sidecar(responses.with_name(outputs.name)),
        in_sidecar(outputs),
    )
    there, here = (
        {**pick(folder, names), **pick(sidecar, names)}
        for folder, sidecar in zip(folders, sidecars, strict=True)
    )
    for first, second in (folders, (there, here)):
        if differ := _differences(first, second):
            raise InputError(
                f"{responses} and {outputs} disagree on {differ}.\n"
                "Give --responses and --test_outputs in the same order, a pair for each test."
            )
    if differ := _differences(here, pick(folders[1], names)):
        warn(f"{outputs}{SIDECAR} and its folder's name disagree on {differ}; the first is used.")
    return {**there, **here}


def _differences(first: Settings, second: Settings) -> str:
    return listed(
        f"{key} ({first[key]} and {second[key]})"
        for key in first
        if key in second and sort_key(first[key]) != sort_key(second[key])
    )

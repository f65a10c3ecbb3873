"""The settings under which a recording was made, as text, from wherever they stand."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from honesteval.core.display import recorded
from honesteval.core.errors import InputError, listed, warn

# The long names of the stimuli's options, and DynVision's other spellings.
ALIASES = {
    **dict.fromkeys(("n_timesteps", "data_timesteps", "repeat"), "dsteps"),
    "stimulus_duration": "stim",
    "intro_duration": "intro",
    "interval_duration": "interval",
    "stimulus_contrast": "contrast",
    "idle_timesteps": "idle",
    "noisetype": "noise_type",
    "noiselevel": "ssnr",
    "tempmode": "temporal_mode",
}
SIDECAR = ".config.yaml"
Settings = dict[str, str]

# A value runs to the next `+key=`. The last of a list ends at `_`, where a seed or a name follows.
_PAIR = re.compile(
    r"(?:^|[:+]|(?<=trained)-)([A-Za-z][\w.]*)="
    r"((?:[^+:=]|(?<=\d[eE])\+)+(?=\+[A-Za-z][\w.]*=)|(?:[^+:=_]|(?<=\d[eE])\+(?=\d))+)"
)
_STATUS = re.compile(r"(?:^|_)(init|pretrained|trained(?:-best|-last|-epoch=\d+)?)(?=_|$)")
_FIRST = ("", "data.", "data.stimulus.", "model.")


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
    return {k: v for k, v in _flat(document, depth=2).items() if v not in ("", "~", "null", "None")}


def of_files(responses: Path, outputs: Path, names: Sequence[str]) -> Settings:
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


def of_run(provenance: Mapping[str, Any]) -> Settings:
    """All that a run's config, overrides, stimulus and checkpoint say."""
    known = {"model": provenance.get("model"), "seed": provenance.get("seed")}
    known["data"] = {key: provenance["data"].get(key) for key in ("stimulus", "split")}
    settings = _flat(known) | _flat(provenance.get("config") or {})
    checkpoint = Path(str(recorded(dict(provenance), "checkpoint.path"))).name
    if epoch := re.search(r"(?<![a-z])epoch[=_-]?(\d+)", checkpoint):
        settings["epoch"] = str(int(epoch[1]))
    name = {"model": settings["model.name"]} if "model.name" in settings else {}
    return settings | overrides_of(provenance) | name


def overrides_of(provenance: Mapping[str, Any]) -> Settings:
    pairs = [str(override).partition("=") for override in provenance.get("overrides") or ()]
    return {key.lstrip("+"): value.strip("'\"") for key, _, value in pairs if value != "null"}


def pick(settings: Settings, names: Sequence[str]) -> Settings:
    """Those of `names` that have a value. Keys match whole, under any prefix or alias."""
    values = {name: _value(settings, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def _value(settings: Settings, name: str) -> str | None:
    short = ALIASES.get(name, name)
    for spelling in (name, short, *(alias for alias in ALIASES if ALIASES[alias] == short)):
        for prefix in _FIRST:
            if prefix + spelling in settings:
                return settings[prefix + spelling]
    deeper = {key: value for key, value in settings.items() if key.endswith(f".{name}")}
    if len(set(deeper.values())) > 1:
        raise InputError(f"{name} may mean {listed(deeper)}, which differ.\nName the whole key.")
    return next(iter(deeper.values()), None)


def _differences(first: Settings, second: Settings) -> str:
    return listed(
        f"{key} ({first[key]} and {second[key]})"
        for key in first
        if key in second and sort_key(first[key]) != sort_key(second[key])
    )


def sort_key(value: object) -> tuple[float, str]:
    """Numbers by their value, so that 1e-3 equals 0.001, and text after them."""
    try:
        number = float(str(value))
    except ValueError:
        number = float("nan")
    return (number, "") if number == number else (float("inf"), str(value).lower())


def _flat(nest: Mapping[str, Any], prefix: str = "", depth: int = 8) -> Settings:
    flat: Settings = {}
    for key, value in nest.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{key}.", depth - 1) if depth else {}
        elif isinstance(value, list):
            flat[f"{prefix}{key}"] = " ".join(
                str(v) for v in value if isinstance(v, str | int | float)
            )
        elif value is not None:
            flat[f"{prefix}{key}"] = str(value)
    return flat

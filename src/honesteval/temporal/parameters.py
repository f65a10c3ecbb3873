"""The settings under which a recording was made, as text, from wherever they stand."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from honesteval._utils.nested import flatten, recorded
from honesteval.core.errors import InputError, listed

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
Settings = dict[str, str]

_FIRST = ("", "data.", "data.stimulus.", "model.")


def of_run(provenance: Mapping[str, Any]) -> Settings:
    """All that a run's config, overrides, stimulus and checkpoint say."""
    known = {"model": provenance.get("model"), "seed": provenance.get("seed")}
    known["data"] = {key: provenance["data"].get(key) for key in ("stimulus", "split")}
    settings = as_settings(known) | as_settings(provenance.get("config") or {})
    checkpoint = Path(str(recorded(provenance, "checkpoint.path"))).name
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


def sort_key(value: object) -> tuple[float, str]:
    """Numbers by their value, so that 1e-3 equals 0.001, and text after them."""
    try:
        number = float(str(value))
    except ValueError:
        number = float("nan")
    return (number, "") if number == number else (float("inf"), str(value).lower())


def as_settings(nest: Mapping[str, Any], depth: int = 8) -> Settings:
    """The values as text. YAML's aliases can nest without end, so only `depth` levels count."""
    flat = flatten(nest, lambda path, value: isinstance(value, Mapping) and path.count(".") < depth)
    settings: Settings = {}
    for key, value in flat.items():
        if isinstance(value, list):
            settings[key] = " ".join(str(v) for v in value if isinstance(v, str | int | float))
        elif value is not None and not isinstance(value, Mapping):
            settings[key] = str(value)
    return settings

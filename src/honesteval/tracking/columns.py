"""Which columns a leaderboard has, by MLflow's names for them, and how wide they are."""

from collections.abc import Sequence
from typing import Any

from honesteval.tracking import records

Columns = dict[str, int]  # from a column's name to its width in pixels

_ALWAYS = ("data.split", "data.name", "model.name")
_FINGERPRINT = "data.fingerprint"
# An experiment may have seen many sweeps, and a view must fit a tag. The latest runs count.
_MOST_SETTINGS, _MOST_LEADS = 8, 8
_CHARACTER, _PADDING = 7, 26
_WIDEST = 260  # for text whose start is enough; a number is never cut


def columns_of(runs: Sequence[Any], leads: Sequence[str]) -> Columns:
    """In the order of need, since a laptop shows only the first few. `leads[0]` ranks the runs."""
    settings = _settings(runs)
    differing = [key for key in settings if len({run.data.params.get(key) for run in runs}) > 1]
    columns: Columns = {}
    for key in leads[:1]:
        columns |= _metric_columns(runs, key)
    checks = [run.data.tags.get("checks", "") for run in runs]
    columns["tags.`checks`"] = min(_WIDEST, _width(["checks", *checks]))
    for key in differing:
        columns |= _param_column(runs, key)
    if n_sample_sets(runs) > 1:
        columns[f"params.`{_FINGERPRINT}`"] = _width([_FINGERPRINT])
    for key in leads[1:_MOST_LEADS]:
        columns |= _metric_columns(runs, key)
    for key in settings:  # adds those that all runs share
        columns |= _param_column(runs, key)
    return columns


def n_sample_sets(runs: Sequence[Any]) -> int:
    return len(set(_values(runs, _FINGERPRINT).values()))


def name_width(runs: Sequence[Any]) -> int:
    dot = 20  # MLflow puts the run's colour before its name
    return dot + min(_WIDEST, _width(["Run Name", *(run.info.run_name or "" for run in runs)]))


def _settings(runs: Sequence[Any]) -> list[str]:
    """The params that say what a run is. `Swept.model` is left out if `model.name` says as much."""
    settings: list[str] = []
    usual = [_values(runs, key).items() for key in _ALWAYS]
    for key in dict.fromkeys([*_ALWAYS, *(key for run in runs for key in _varied(run, runs))]):
        values = _values(runs, key).items()
        if values and (key in _ALWAYS or not any(values <= own for own in usual)):
            settings.append(key)
    return settings[:_MOST_SETTINGS]


def _varied(run: Any, runs: Sequence[Any]) -> list[str]:
    """A job's swept keys. A run without them has the keys of its command that others differ in."""
    if swept := [key for key in run.data.params if key.startswith(records.SWEPT)]:
        return sorted(swept)
    words = run.data.tags.get("mlflow.source.name", "").split()
    typed = [word.lstrip("+").partition("=")[0] for word in words if "=" in word]
    settings = [key for key in typed if not key.startswith("tracking.")]
    return [key for key in settings if len(set(_values(runs, key).values())) > 1]


def _values(runs: Sequence[Any], param: str) -> dict[str, str]:
    return {run.info.run_id: run.data.params[param] for run in runs if param in run.data.params}


def _param_column(runs: Sequence[Any], key: str) -> Columns:
    return {f"params.`{key}`": min(_WIDEST, _width([key, *_values(runs, key).values()]))}


def _metric_columns(runs: Sequence[Any], key: str) -> Columns:
    """The rounded value with its interval where all runs have that tag, else MLflow's numbers."""
    tag = records.LEAD + key
    if all(tag in run.data.tags for run in runs if key in run.data.metrics):
        return {f"tags.`{tag}`": _width([tag, *(run.data.tags.get(tag, "") for run in runs)])}
    columns: Columns = {}
    for name in (key, f"ci_low/{key}", f"ci_high/{key}"):
        if values := [run.data.metrics[name] for run in runs if name in run.data.metrics]:
            # MLflow prints every digit. Cutting the last is harmless, but not cutting an exponent.
            cells = [repr(value) if "e" in repr(value) else f"{value:.6f}" for value in values]
            columns[f"metrics.`{name}`"] = _width([name, *cells])
    return columns


def _width(cells: Sequence[str]) -> int:
    return _PADDING + _CHARACTER * max(map(len, cells))

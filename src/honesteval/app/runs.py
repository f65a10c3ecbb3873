"""What `RUN` means on the command line, and where new runs go."""

import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from honesteval.core.errors import InputError
from honesteval.core.result import RESULTS, Result
from honesteval.runs.run import load

OUTPUTS = "outputs"


def refuse_file_of_a_run(output: Path) -> None:
    from honesteval.core.predictions.store import FOLDER, MANIFEST

    output = output.resolve()
    for folder in output.parents[:2] if output.exists() else ():
        if (folder / RESULTS).exists() and (folder / MANIFEST).exists():
            own = output.relative_to(folder).as_posix()
            if own.startswith(f"{FOLDER}/") or own in load(folder).provenance["files"]:
                raise InputError(f"{output} is part of a run.\nName a new file.")


def refuse_bad_plot(plot: Path | None) -> None:
    from honesteval.report.canvas import SUFFIXES

    if plot is None:
        return
    if plot.suffix.lower() not in SUFFIXES or not plot.parent.is_dir():
        raise InputError(
            f"no plot can go to {plot}.\nName a .png, .pdf or .svg file in an existing folder."
        )
    refuse_file_of_a_run(plot)


def comma_separated(text: str) -> list[str]:
    """For a flag such as `--metrics A,B`."""
    return list(dict.fromkeys(word.strip() for word in text.split(",") if word.strip()))


def open_run(reference: str) -> Result:
    """A run folder, or the id of an MLflow run in the default store."""
    if not Path(reference).exists() and re.fullmatch(r"[0-9a-f]{32}", reference):
        from honesteval.tracking import Tracking

        return load(Tracking().folder_of(reference))
    return load(reference)


def parse_options(words: Sequence[str]) -> dict[str, Any]:
    """`key=value` words as nested options, with values in the syntax of Hydra's overrides."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    options: dict[str, Any] = {}
    for word in words:
        try:
            override = OverridesParser.create().parse_override(word)
        except HydraException as error:
            raise InputError(
                f"{word!r} is not an option.\nWrite key=value, and quote text with odd characters."
            ) from error
        value: Any = override.value()
        *parents, key = override.key_or_group.split(".")
        node = options
        for parent in parents:
            inner = node.get(parent, {})  # `post_processing=conformal`, then its options
            node[parent] = node = inner if isinstance(inner, dict) else {"name": inner}
        node[key] = _unquoted(value.list if hasattr(value, "list") else value)
    return options


def _unquoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return list(map(_unquoted, value)) if isinstance(value, list) else getattr(value, "text", value)


def launch_id() -> str:
    """Sorts by time, and differs between launches in the same second."""
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"


def new_folder() -> Path:
    return Path(OUTPUTS, launch_id()).absolute()

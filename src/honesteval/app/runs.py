"""What `RUN` means on the command line, and where new runs go."""

import re
import secrets
from datetime import datetime
from pathlib import Path

from honesteval.core.result import Result, load

OUTPUTS = "outputs"


def open_run(reference: str) -> Result:
    """A run folder, or the id of an MLflow run in the default store."""
    if not Path(reference).exists() and re.fullmatch(r"[0-9a-f]{32}", reference):
        from honesteval.tracking import Tracking

        return load(Tracking().folder_of(reference))
    return load(reference)


def launch_id() -> str:
    """Sorts by time, and differs between launches in the same second."""
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"


def new_folder() -> Path:
    return Path(OUTPUTS, launch_id()).absolute()

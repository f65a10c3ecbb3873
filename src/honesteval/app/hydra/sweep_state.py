"""What a sweep keeps in its folder until every job has succeeded, so that it can be continued.

Jobs may run in other processes or on other machines, so they too report through this folder.
"""

import json
import os
import shlex
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from honesteval._utils.files import write_json
from honesteval._utils.secrets import masked
from honesteval.core.errors import InputError
from honesteval.core.format import damaged

SUMMARY = "sweep.json"
REPLACED = "replaced"  # in the sweep's folder: the work of jobs that had to be done again
_STATE = ".sweep"
# The loader workers of a killed process may hold its lock for another five seconds.
LOCK_SECONDS = 6.0


@dataclass
class Launch:
    command: list[str]  # the words after `honesteval run`, with secrets masked
    working_directory: str
    token: str = field(default_factory=lambda: os.urandom(8).hex())  # of this launch alone
    id: str = ""  # by which its parent run is found in MLflow
    overrides: list[str] | None = None  # those that decide which jobs there are
    parent: str | None = None  # MLflow's id of that run
    analysis: Any = None
    ended: bool = False  # its summary is made, and some job failed
    swept: list[str] = field(default_factory=list)  # the keys that take several values


class SweepState:
    def __init__(self, sweep: Path) -> None:
        self.sweep, self.folder = sweep, sweep / _STATE

    @classmethod
    def of(cls, hydra_config: Any) -> "SweepState":
        """The same in a job that `hydra.job.chdir` has moved to another working directory."""
        return cls(Path(hydra_config.runtime.cwd, hydra_config.sweep.dir))

    def launch(self) -> Launch | None:
        saved = self.read("launch")
        return None if saved is None else Launch(**saved)

    def save(self, launch: Launch) -> None:
        self.write("launch", asdict(launch))

    def read(self, name: str) -> Any:
        file = self.folder / f"{name}.json"
        try:
            return json.loads(file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError as error:
            raise damaged(file, error) from error

    def write(self, name: str, document: Any) -> None:
        write_json(self.folder / f"{name}.json", document)

    def files(self, kind: str) -> list[Path]:
        """Of the kind `job`, what lasts from launch to launch; of `outcome`, this launch's."""
        return list(self.folder.glob(f"{kind}-*.json"))

    def lock(self, name: str = "launch") -> FileLock:
        return FileLock(self.folder / f"{name}.lock")

    def is_under_way(self) -> bool:
        try:
            with self.lock().acquire(timeout=LOCK_SECONDS):
                return False
        except Timeout:
            return True

    @property
    def resume_command(self) -> str:
        return shlex.join(["honesteval", "run", f"resume={self.sweep}"])


def killed_sweep(outputs: Path, launch: Launch) -> Path | None:
    """The latest sweep below `outputs` that this very command began, and that nobody works on."""
    for file in sorted(outputs.glob(f"*/{_STATE}/launch.json"), reverse=True):
        state = SweepState(file.parents[1])
        try:
            earlier = state.launch()
        except (InputError, OSError):  # another sweep's trouble must not stop this command
            continue
        if (
            earlier is not None
            and earlier.command == masked(launch.command)
            and earlier.working_directory == launch.working_directory
            and not earlier.ended
            and not state.is_under_way()
        ):
            return state.sweep
    return None

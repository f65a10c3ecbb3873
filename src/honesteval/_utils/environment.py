"""Where and how an evaluation was run."""

import os
import platform
import subprocess
import sys
from datetime import UTC, datetime
from typing import Any

from honesteval._utils.version import VERSION

_LIBRARIES = (
    "torch",
    "numpy",
    "scipy",
    "sklearn",
    "PIL",
    "hydra",
    "transformers",
    "timm",
    "torchvision",
    "lightning",
)


def environment() -> dict[str, Any]:
    loaded = {name: sys.modules[name] for name in _LIBRARIES if name in sys.modules}
    return {
        "id": os.urandom(16).hex(),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": list(sys.orig_argv),
        "versions": {
            "honesteval": VERSION,
            "python": platform.python_version(),
            **{name: str(getattr(module, "__version__", "")) for name, module in loaded.items()},
        },
        "git": _git(),
        "hardware": {
            "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
            "cpus": os.cpu_count(),
        },
    }


def _git() -> dict[str, Any]:
    """The repository of the working directory, which is the user's and not ours."""
    status = ["status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *status]
        lines = subprocess.run(command, capture_output=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return {"commit": None, "dirty": None}
    commit, *rest = lines.decode(errors="replace").splitlines()
    return {
        "commit": None if "(initial)" in commit else commit.split()[-1],
        "dirty": any(not line.startswith("#") for line in rest),
    }

"""The runs below a folder, and the jobs that should be there and are not. It reads only JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from honesteval.app.hydra.sweep_state import REPLACED, SUMMARY, SweepState
from honesteval.app.runs import open_run
from honesteval.core.errors import InputError, listed
from honesteval.core.format import damaged
from honesteval.core.result import PROVENANCE, RESULTS, Result
from honesteval.runs.run import load

_COPIES = ("mlartifacts", "mlruns")  # in which MLflow keeps the runs' files once more
_UNFINISHED = "it did not finish"
_OF_A_JOB = ("job", "folder", "overrides", "saved", "error")


@dataclass
class Found:
    runs: list[Result] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)  # why each of these gave no run

    @property
    def missing_lines(self) -> list[str]:
        return [f"Missing: {name}: {why.rstrip('.')}." for name, why in self.missing.items()]


def holds_runs(reference: str) -> bool:
    """Whether it is a folder above runs, as a sweep is, and no run itself."""
    folder = Path(reference).expanduser()
    return folder.is_dir() and not _is_run(folder) and not _is_unfinished_run(folder)


def find_runs(references: Sequence[str]) -> Found:
    """Each reference is a run folder, an MLflow run id, or a folder with runs at any depth."""
    found = Found()
    for reference in references:
        if not holds_runs(reference):
            found.runs.append(open_run(reference))
            continue
        own = Found()
        _search(Path(reference).expanduser(), own, set())
        if not own.runs and own.missing:
            reasons = listed((f"{name}: {why}" for name, why in own.missing.items()), 3)
            raise InputError(f"{reference} holds no finished run ({reasons}).\nRun them again.")
        if not own.runs:
            raise InputError(
                f"{reference} is not a run folder, and has none below it.\n"
                f"Name the folder that holds {RESULTS}, or a sweep's."
            )
        found.runs += own.runs
        found.missing |= own.missing
    return found


def _is_run(folder: Path) -> bool:
    # Other programs write a results.json too.
    own = (folder / PROVENANCE).exists() or (folder / "predictions").is_dir()
    return own and (folder / RESULTS).exists()


def _is_unfinished_run(folder: Path) -> bool:
    signs = ("progress.json", "manifest.json", ".lock")
    return any((folder / "predictions" / name).exists() for name in signs)


def _search(folder: Path, found: Found, seen: set[Path]) -> None:
    inside = list(_subfolders(folder))
    is_sweep = SweepState(folder).folder.is_dir() or (folder / SUMMARY).exists()
    has_jobs = is_sweep or any(own.name.isdecimal() and _is_run(own) for own in inside)
    for own in inside:
        if own.resolve() in seen or (is_sweep and own.name == REPLACED):
            continue
        seen.add(own.resolve())  # links may lead to a folder twice, or in a circle
        before = len(found.runs)
        try:
            if _is_run(own):
                found.runs.append(load(own))
            elif _is_unfinished_run(own):
                found.missing[str(own)] = _UNFINISHED
            else:
                _search(own, found, seen)
        except (InputError, OSError) as error:  # one bad folder must not hide the others
            found.missing[str(own)] = str(error).partition("\n")[0]
        if has_jobs and own.name.isdecimal() and len(found.runs) == before:
            found.missing.setdefault(str(own), _UNFINISHED)
    if is_sweep:
        _add_missing_jobs(folder, found)


def _subfolders(folder: Path) -> Iterator[Path]:
    """Job 2 comes before job 10."""

    def order(path: Path) -> list[str]:
        return [
            part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)
        ]

    for path in sorted(folder.iterdir(), key=order):
        if not path.name.startswith(".") and path.name not in _COPIES and path.is_dir():
            yield path


def _add_missing_jobs(sweep: Path, found: Found) -> None:
    """A job that failed early, or never began, has left no folder."""
    state = SweepState(sweep)
    launch = state.launch()
    if launch is not None and not launch.ended:
        found.missing[f"the rest of {sweep}"] = (
            f"the sweep is under way, or was stopped and needs: {state.resume_command}"
        )
    for job in _jobs(sweep / SUMMARY):
        # By its name alone, since the sweep may have been moved.
        folder = sweep / Path(job["folder"]).name
        settings = " ".join(job["overrides"])
        if not job["saved"]:
            cause = str(job["error"]).partition("\n")[0]
            found.missing[str(folder)] = f"{_UNFINISHED} ({settings}): {cause}"
        elif folder.name == str(job["job"]) and not folder.exists():
            found.missing[str(folder)] = f"its folder is gone ({settings})"


def _jobs(summary: Path) -> list[dict[str, Any]]:
    if not summary.exists():
        return []
    try:
        jobs = json.loads(summary.read_bytes())["jobs"]
        return [{key: job[key] for key in _OF_A_JOB} for job in jobs]
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(summary, repr(error)) from error

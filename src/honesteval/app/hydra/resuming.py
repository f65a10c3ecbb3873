"""What `resume=` stands for on the command line: a killed run's config, or a sweep's command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from honesteval._utils.nested import recorded
from honesteval._utils.secrets import MASK
from honesteval.app.hydra.arguments import Arguments, quoted
from honesteval.app.hydra.sweep_state import SUMMARY, Launch, SweepState
from honesteval.core.errors import InputError
from honesteval.core.result import RESULTS
from honesteval.runs.run import load
from honesteval.tracking import Tracking

# Beside `resume=SWEEP`, these add to the saved command. Any other is part of a whole new one.
_ADDITIONS = ("tracking", "analysis.", "hydra/launcher=", "hydra.launcher.")


def sweep_to_resume(argv: Sequence[str]) -> tuple[Path, Launch] | None:
    """The sweep that `resume=` names, and the command that finishes it."""
    named = [word for word in argv if word.lstrip("+").startswith("resume=")]
    if not named:
        return None
    sweep = Path(named[-1].partition("=")[2].strip("'\"")).expanduser().absolute()
    earlier = SweepState(sweep).launch()
    if earlier is None:
        if (sweep / SUMMARY).exists():
            raise InputError(
                f"the sweep in {sweep} has finished.\nSee it with: honesteval compare {sweep}"
            )
        return None
    words = [word for word in argv if word not in named]
    overrides = Arguments.parse(words).overrides
    if not all(override.lstrip("+").startswith(_ADDITIONS) for override in overrides):
        return sweep, Launch(words, str(Path.cwd()))
    given = {_key(word) for word in words if not word.startswith("-")}
    saved = [word for word in earlier.command if _key(word) not in given]
    if "hydra/launcher" in given:  # the old launcher's keys may not be the new one's
        saved = [word for word in saved if not _key(word).startswith("hydra.launcher.")]
    _refuse_masked(saved, f"the saved command of {sweep}")
    started_in = Path(earlier.working_directory)
    return sweep, Launch([*saved, *words], str(started_in if started_in.is_dir() else Path.cwd()))


def into_folder(command: Sequence[str], sweep: Path) -> list[str]:
    return [*command, "--multirun", f"hydra.sweep.dir={quoted(str(sweep))}"]


def _key(word: str) -> str:
    return word.lstrip("+").partition("=")[0]


def refuse_finished(run: Path) -> None:
    """A kill may have come between the folder's last file and the end of the upload."""
    if not (run / RESULTS).exists():
        return
    options = recorded(load(run).provenance, "config.tracking") or {}
    remedy = f"See it with: honesteval show {run}"
    if options.get("enabled", True):
        tracking = Tracking(options.get("uri"), options.get("experiment", Tracking.experiment))
        remedy += f"\nIf MLflow lacks it, upload it with: {tracking.log_command(run)}"
    raise InputError(f"the run in {run} has finished.\n{remedy}")


def as_it_was_started(
    run: Path, config: DictConfig, overrides: list[str]
) -> tuple[dict[str, Any], dict[str, Any], Path]:
    """`resume=RUN` on its own stands for that run's config, record and working directory."""
    from honesteval.runs.folder import SWEEP_JOB
    from honesteval.runs.resume import unfinished_record

    earlier = unfinished_record(run)
    if "config" not in earlier:
        raise InputError(f"{run} was started from Python.\nResume it with resume=True.")
    saved = {**earlier["config"], "resume": str(run)}
    if len(overrides) > 1:
        registry = recorded(saved, "tracking.uri") if recorded(earlier, "model.registry") else None
        saved["tracking"] = config.tracking
        if registry and not config.tracking.get("enabled", True):  # the model still comes from it
            saved["tracking"] = {"uri": registry, **config.tracking}
    _refuse_masked(saved, f"the saved config of {run}")
    record = {key: earlier[key] for key in ("choices", "overrides", SWEEP_JOB) if key in earlier}
    started_in = Path(earlier["working_directory"])
    return saved, record, started_in if started_in.is_dir() else Path.cwd()


def _refuse_masked(saved: Any, what: str) -> None:
    if MASK in str(saved):
        raise InputError(
            f"{what} masks a secret.\nGive the whole command again, with resume= added."
        )

"""`honesteval run`: Hydra composes the config and launches the jobs; we report on them."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from honesteval._utils.process import environment_defaults, unwinding_on_sigterm
from honesteval._utils.secrets import first_secret
from honesteval.app.console import notice, print_result
from honesteval.app.hydra import resuming, sweep
from honesteval.app.hydra.arguments import BUILT_IN, Arguments, quoted
from honesteval.app.hydra.resolve import given_overrides
from honesteval.app.hydra.sweep_state import Launch, killed_sweep
from honesteval.app.runs import OUTPUTS, launch_id
from honesteval.core.errors import CheckFailed, InputError, unknown, warn
from honesteval.core.result import Result
from honesteval.core.task_names import built_in_tasks, installed_tasks

# Hydra's own logs and its .hydra folder would hold the overrides, passwords included.
_SETTINGS = (
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
    "hydra.output_subdir=null",
    "++hydra.callbacks.sweep._target_=honesteval.app.hydra.sweep.Start",
)


def launch(argv: Sequence[str]) -> int:
    as_json, words = "--json" in argv, [word for word in argv if word != "--json"]
    resumed = resuming.sweep_to_resume(words)
    if resumed is None:
        return _launch(Arguments.parse(words), Launch(words, str(Path.cwd())), False, as_json)
    folder, command = resumed
    with _working_in(Path(command.working_directory)):
        arguments = Arguments.parse(resuming.into_folder(command.command, folder))
        return _launch(arguments, command, True, as_json)


def _launch(arguments: Arguments, command: Launch, resumed: bool, as_json: bool) -> int:
    results: list[Result] = []
    _offer_installed_tasks()
    with contextlib.ExitStack() as stack:
        is_first_rank = True
        if int(os.environ.get("WORLD_SIZE", "1")) > 1 or "torch.distributed" in sys.modules:
            from honesteval.engine.distributed import joined

            ranks = stack.enter_context(joined())
            name, is_first_rank = ranks.on_first(lambda: _name(command)), ranks.is_first
        else:
            name = _name(command)
        stack.enter_context(unwinding_on_sigterm())
        sweeps = stack.enter_context(sweep.watching(command, resumed, is_first_rank))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        words = [*_SETTINGS, f"hydra.job.name={quoted(name)}", *arguments.for_hydra(scratch)]
        try:
            with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
                _run_hydra(words, results, command.token)
        except CheckFailed as failure:
            results.append(failure.result)
            raise
        finally:
            for result in results if is_first_rank else ():
                print_result(result, as_json)
        return max((started.finish(as_json) for started in sweeps), default=0)


def _name(command: Launch) -> str:
    """Of the folder under outputs/: a new one, or that of the command's killed sweep."""
    killed = killed_sweep(Path(OUTPUTS), command)
    return launch_id() if killed is None else killed.name


def _working_in(folder: Path) -> contextlib.AbstractContextManager[None]:
    if folder != Path.cwd():
        notice(f"working in {folder}")
    return contextlib.chdir(folder)


def _offer_installed_tasks() -> None:
    """Each becomes a choice of `evaluator=`, as if it had a YAML file with its name."""
    for name in installed_tasks().keys() - built_in_tasks().keys():
        ConfigStore.instance().store(name, {"task": name}, group="evaluator")


def _run_hydra(words: list[str], results: list[Result], token: str) -> None:
    failures: list[Exception] = []

    def task(config: DictConfig) -> float | None:
        hydra_config = HydraConfig.get()
        if hydra_config.mode == RunMode.MULTIRUN:
            from honesteval.app.hydra.member import run_member

            value = run_member(config, _job, token)
            if first_secret(OmegaConf.to_container(config)):
                with open_dict(config):
                    config.clear()  # a launcher may save it with the job's result
            return value
        try:
            _warn_of_unused_keys(config)
            results.append(_job(config, Path(hydra_config.runtime.output_dir), None, {}))
        except Exception as error:  # left to Hydra, it would print the overrides, secrets and all
            failures.append(error)
        return None

    argv, sys.argv = sys.argv, ["honesteval run", *words]
    try:
        with environment_defaults({"HYDRA_FULL_ERROR": "1"}):  # else it prints and exits itself
            hydra.main(str(BUILT_IN), "config", "1.3")(task)()
    except MissingConfigException as error:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        if error.options:
            raise unknown(group, choice, error.options) from error
        raise InputError(
            f"there is no config {error.missing_cfg_file}.\nCheck its name."
        ) from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        cause = " ".join(str(error.__cause__ or "").split() or str(error).split())[:400]
        raise InputError(
            f"the config cannot be composed: {cause}\n"
            "Correct the override or the file; values separated by commas need -m."
        ) from error
    finally:
        sys.argv = argv
    for failure in failures:
        raise failure


def _warn_of_unused_keys(config: DictConfig) -> None:
    words: Any = OmegaConf.to_container(HydraConfig.get().overrides.hydra)
    given = [word.lstrip("+").partition("=")[0] for word in words]
    of_sweeps = ("hydra.sweep", "hydra/sweeper", "hydra.launcher", "hydra/launcher")
    unused = [key for key in given if key.startswith(of_sweeps)]
    if config.get("analysis"):
        unused.append("analysis")
    for key in unused:
        warn(f"{key} has no effect on a single run. For a sweep, add -m.")
    if "hydra.run.dir" in given and config.get("resume") not in (None, HydraConfig.get().run.dir):
        warn("hydra.run.dir has no effect: a resumed run stays in its own folder.")


def _job(config: DictConfig, out: Path, parent: str | None, record: dict[str, Any]) -> Result:
    from honesteval.app.hydra.job import run_job
    from honesteval.runs.folder import SWEEP_JOB

    hydra_config = HydraConfig.get()
    runtime, started_in = hydra_config.runtime, Path(hydra_config.runtime.cwd)
    choices = {group: choice for group, choice in runtime.choices.items() if "/" not in group}
    overrides = [override.lstrip("+") for override in hydra_config.overrides.task]
    try:
        _refuse_shadowed(runtime.config_sources, choices)
        if config.get("resume") and SWEEP_JOB not in record:
            run = started_in / Path(str(config.resume)).expanduser()
            resuming.refuse_finished(run)
            if all(override.startswith(("resume", "tracking")) for override in overrides):
                saved, record, started_in = resuming.as_it_was_started(run, config, overrides)
                with _working_in(started_in):
                    return run_job(saved, out, record, parent)
        record = {**record, "choices": choices, "overrides": given_overrides(hydra_config)}
        return run_job(config, out, record, parent, started_in)
    finally:
        with contextlib.suppress(OSError):  # Hydra made it; if it is empty, no run came of it
            out.rmdir()


def _refuse_shadowed(sources: Sequence[Any], choices: dict[str, str]) -> None:
    """Hydra prefers a built-in config to the user's of the same name, and says nothing."""
    folders = [Path(source.path) for source in sources if source.schema == "file"]
    for folder in folders[1:] if folders[0] == BUILT_IN else ():
        for name in (f"{group}/{choice}.yaml" for group, choice in choices.items()):
            if folder != BUILT_IN and (folder / name).exists() and (BUILT_IN / name).exists():
                raise InputError(
                    f"your {name} has the name of a built-in config, which Hydra would use "
                    "instead.\nRename yours."
                )

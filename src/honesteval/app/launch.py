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
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from honesteval.app import sweep
from honesteval.app.arguments import BUILT_IN, Arguments
from honesteval.app.console import print_result
from honesteval.app.runs import launch_id
from honesteval.core.errors import CheckFailed, InputError, unknown
from honesteval.core.process import environment_defaults, unwinding_on_sigterm
from honesteval.core.result import Result
from honesteval.core.secrets import MASK, first_secret, masked

# Hydra's own logs and its .hydra folder would hold the overrides, passwords included.
_SETTINGS = (
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
    "hydra.output_subdir=null",
    "++hydra.callbacks.sweep._target_=honesteval.app.sweep.Start",
)


def launch(argv: Sequence[str]) -> int:
    arguments = Arguments.parse(argv)
    as_json = arguments.flags.pop("--json", False) is None
    results: list[Result] = []
    with contextlib.ExitStack() as stack:
        name, speaks = launch_id(), True
        if int(os.environ.get("WORLD_SIZE", "1")) > 1 or "torch.distributed" in sys.modules:
            from honesteval.engine.ranks import joined

            ranks = stack.enter_context(joined())
            name, speaks = ranks.on_first(lambda: name), ranks.is_first
        stack.enter_context(unwinding_on_sigterm())
        sweeps = stack.enter_context(sweep.watching(speaks))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        words = [*_SETTINGS, f"hydra.job.name='{name}'", *arguments.for_hydra(scratch)]
        try:
            with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
                _run_hydra(words, results)
        except CheckFailed as failure:
            results.append(failure.result)
            raise
        finally:
            for result in results * speaks:
                print_result(result, as_json)
        return max((started.finish(as_json) for started in sweeps), default=0)


def _run_hydra(words: list[str], results: list[Result]) -> None:
    failures: list[Exception] = []

    def task(config: DictConfig) -> float | None:
        hydra_config = HydraConfig.get()
        if hydra_config.mode == RunMode.MULTIRUN:
            value = sweep.run_member(lambda parent: _job(config, parent))
            if first_secret(OmegaConf.to_container(config)):
                with open_dict(config):
                    config.clear()  # a launcher may save it with the job's result
            return value
        try:
            results.append(_job(config, None))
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


def _job(config: DictConfig, parent: str | None) -> Result:
    from honesteval.app.job import run_job  # imports torch, which --help should not wait for

    runtime = HydraConfig.get().runtime
    out = Path(runtime.output_dir)
    choices = {group: choice for group, choice in runtime.choices.items() if "/" not in group}
    try:
        _refuse_shadowed(runtime.config_sources, choices)
        overrides = [override.lstrip("+") for override in HydraConfig.get().overrides.task]
        record = {"choices": choices, "overrides": masked(overrides)}
        if config.get("resume") and all(o.startswith(("resume", "tracking")) for o in overrides):
            config, record = _as_it_was_started(config, overrides)
        return run_job(config, out, record, parent)
    finally:
        with contextlib.suppress(OSError):  # Hydra made it; if it is empty, no run came of it
            out.rmdir()


def _as_it_was_started(config: DictConfig, overrides: list[str]) -> tuple[Any, dict[str, Any]]:
    """`resume=RUN` on its own stands for the whole config of that run."""
    from honesteval.engine.resuming import unfinished_record

    earlier = unfinished_record(Path(config.resume).expanduser())
    if "config" not in earlier:
        raise InputError(f"{config.resume} was started from Python.\nResume it with resume=True.")
    saved = {**earlier["config"], "resume": config.resume}
    if len(overrides) > 1:
        saved["tracking"] = config.tracking
    if MASK in str(saved):
        raise InputError(
            f"the saved config of {config.resume} masks a secret.\n"
            "Give the whole command again, with resume= added."
        )
    return saved, {key: earlier[key] for key in ("choices", "overrides") if key in earlier}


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

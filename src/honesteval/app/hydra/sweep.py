"""A sweep: a parent run in MLflow, jobs that may fail alone, and one table at the end."""

import contextlib
import copy
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from honesteval._utils.files import to_json, write_json
from honesteval._utils.secrets import first_secret, masked
from honesteval._utils.tables import aligned
from honesteval.app.console import FAILED, notice
from honesteval.app.hydra.resolve import given_overrides, recordable, resolved, swept_keys
from honesteval.app.hydra.sweep_state import LOCK_SECONDS, SUMMARY, Launch, SweepState
from honesteval.app.hydra.sweep_summary import (
    PAGE,
    Job,
    job_rows,
    warn_of_misnamed_splits,
    write_summaries,
)
from honesteval.core.errors import InputError, warn
from honesteval.core.result import Result
from honesteval.runs.run import load

_watchers: list[Callable[[DictConfig], None]] = []


class _Refused(BaseException):
    """Carries an `Exception`, of which Hydra would make a warning, and sweep all the same."""


class Start(Callback):
    """Tells the launching process that Hydra is about to sweep."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        for watcher in _watchers:
            watcher(config)


@contextlib.contextmanager
def watching(launch: Launch, resumed: bool, active: bool) -> Iterator[list["Sweep"]]:
    """Yields a list that holds the sweep, if Hydra starts one. `resumed` is for `resume=`."""
    sweeps: list[Sweep] = []
    with contextlib.ExitStack() as stack:

        def start(config: DictConfig) -> None:
            try:
                HydraConfig.instance().set_config(copy.deepcopy(config))  # for ${hydra:...}
                sweeps.append(Sweep(config, launch, resumed, stack))
            except Exception as error:
                raise _Refused(error) from None

        if active:
            _watchers.append(start)
            stack.callback(_watchers.pop)
        try:
            yield sweeps
        except _Refused as refusal:
            raise refusal.args[0] from None
        except BaseException as error:
            for sweep in sweeps:
                sweep.explain_stop(error)
            raise


def _uses_submitit(config: DictConfig) -> bool:
    return "submitit" in config.hydra.launcher._target_


def _refuse_secrets_in_job_files(config: DictConfig) -> None:
    given: Any = OmegaConf.to_container(config)
    given |= dict(word.partition("=")[::2] for word in given.pop("hydra")["overrides"]["task"])
    if _uses_submitit(config) and (key := first_secret(given)):
        raise InputError(
            f"{key} holds a secret, and submitit would write it into its job files.\n"
            "Put the whole value into a variable, and give the key as ${oc.env:NAME}."
        )


class Sweep:
    def __init__(
        self, config: DictConfig, launch: Launch, resumed: bool, stack: contextlib.ExitStack
    ) -> None:
        self._state = SweepState.of(config.hydra)
        self.folder = self._state.sweep
        self._hides_output = _uses_submitit(config)
        self._done: list[Path] | None = None  # the jobs' folders, once all have succeeded
        self._refuse_finished(resumed)
        _refuse_secrets_in_job_files(config)
        self._analysis = resolved(config.analysis) if config.get("analysis") else None
        if not resumed and any(word.startswith("hydra.run.dir") for word in launch.command):
            warn("hydra.run.dir has no effect on a sweep. Its folder is hydra.sweep.dir.")
        stack.callback(self._forget_if_succeeded)
        try:
            stack.enter_context(self._state.lock().acquire(timeout=LOCK_SECONDS))
        except Timeout as error:
            raise InputError(
                f"the sweep in {self.folder} is still under way.\nWait for it."
            ) from error
        self._refuse_finished(resumed)  # it may have ended while this process waited
        words = given_overrides(config.hydra)
        overrides = [word for word in words if not word.startswith("tracking")]
        self._launch = self._new_or_continued(launch, overrides)
        self._launch.swept = swept_keys(config.hydra)
        for outcome in self._state.files("outcome"):
            outcome.unlink(missing_ok=True)
        # Hydra writes the raw config here, passwords included; sweep.json takes its place.
        raw = self.folder / "multirun.yaml"
        with contextlib.suppress(OSError):
            raw.symlink_to(os.devnull)
        stack.callback(raw.unlink, missing_ok=True)
        if self._analysis is not None:
            self._launch.analysis = recordable(config.analysis)
        self._state.save(self._launch)  # before MLflow has a parent, which would else be lost
        self._parent: Any = None
        with contextlib.suppress(InputError):  # each job reports it
            words = sorted(overrides, key=lambda word: word.split("=")[0] not in self._launch.swept)
            self._open_parent(config, " ".join(["sweep", *words])[:120], stack)

    def _refuse_finished(self, resumed: bool) -> None:
        earlier = self._state.launch()
        remedy = "Name a new folder; none is overwritten."
        if earlier is None and (self.folder / SUMMARY).exists():
            raise InputError(f"{self.folder} already holds a sweep.\n{remedy}")
        if earlier is not None and earlier.ended and not resumed:
            raise InputError(
                f"{self.folder} already holds a sweep.\n{remedy} "
                f"To try its failed jobs again: {self._state.resume_command}"
            )

    def _new_or_continued(self, launch: Launch, overrides: list[str]) -> Launch:
        of_jobs = [word for word in overrides if not word.startswith("analysis")]
        launch = replace(launch, command=masked(launch.command), overrides=of_jobs)
        earlier = self._state.launch()
        if earlier is not None and earlier.overrides == of_jobs:
            notice(f"continuing the sweep in {self.folder}")
            return replace(launch, id=earlier.id)
        if earlier is not None and self._state.files("job"):
            raise InputError(
                f"{self.folder} holds an unfinished sweep with other overrides "
                f"({' '.join(earlier.overrides or ())}).\n"
                f"Name a new folder, or finish that sweep with: {self._state.resume_command}"
            )
        return replace(launch, id=os.urandom(16).hex())

    def _open_parent(self, config: DictConfig, name: str, stack: contextlib.ExitStack) -> None:
        from honesteval.app.hydra.job import tracking_of
        from honesteval.tracking.runs import Run

        tracking = tracking_of(resolved(config.get("tracking") or OmegaConf.create()), Path.cwd())
        if tracking is not None:
            run = Run(replace(tracking, name=name), self._launch.id)
            self._parent = stack.enter_context(run.guarded())
            self._launch.parent = self._parent.id
            self._state.save(self._launch)

    def explain_stop(self, error: BaseException) -> None:
        if isinstance(error, Exception) and self._state.launch() is None:
            raise InputError(
                f"{self.folder} was deleted or moved while the sweep was being written to it.\n"
                "Start the sweep again, or resume it where it now is."
            ) from error
        if self._state.files("job"):
            notice(f"the sweep is unfinished. Finish it with: {self._state.resume_command}")

    def finish(self, as_json: bool) -> int:
        outcomes = [self._state.read(file.stem) for file in self._state.files("outcome")]
        jobs = sorted(outcomes, key=lambda job: job["job"])
        results = {job["job"]: load(job["folder"]) for job in jobs if job["saved"]}
        write_json(self.folder / SUMMARY, {"jobs": jobs})
        if as_json:
            numbers = {number: result.to_json() for number, result in results.items()}
            print(to_json([{**job, "results": numbers.get(job["job"])} for job in jobs]), end="")
        else:
            print(aligned(job_rows(jobs, results)), f"sweep  {self.folder}", sep="\n\n", flush=True)
        for job in jobs if self._hides_output else ():
            for message in job["warnings"]:
                notice(f"warning: job {job['job']}: {message}")
        warn_of_misnamed_splits(list(results.values()))
        failed = [job for job in jobs if job["error"]]
        for job in failed:
            notice(f"job {job['job']} ({' '.join(job['overrides'])}) failed: {job['error']}")
        summaries = [self.folder / SUMMARY, *self._summarise(jobs, results)]
        if self.folder / PAGE in summaries and not as_json:
            print(f"page   {self.folder / PAGE}")
        if self._parent is not None:
            attempts = [self._state.read(file.stem) for file in self._state.files("job")]
            self._parent.release_children([old for own in attempts for old in own["replaced"]])
            self._parent.attach(summaries)
            self._parent.close("FAILED" if failed else "FINISHED")
        self._state.save(replace(self._launch, ended=True))
        if not failed:
            self._done = [Path(job["folder"]) for job in jobs]
        return FAILED if failed else 0

    def _forget_if_succeeded(self) -> None:
        from honesteval.core.predictions.store import PROGRESS

        if self._done is not None:
            shutil.rmtree(self._state.folder, ignore_errors=True)
            for folder in self._done:
                (folder / PROGRESS).unlink(missing_ok=True)

    def _summarise(self, jobs: list[Job], results: dict[int, Result]) -> list[Path]:
        if self._analysis is not None and results:
            from honesteval.app.hydra.experiments import finish

            return finish(self.folder, list(results.values()), self._analysis)
        if len(results) < 2:
            return []
        overrides = self._launch.overrides or ()
        swept = [word for word in overrides if word.partition("=")[0] in self._launch.swept]
        title = " ".join(swept or overrides) or self.folder.name
        files, description = write_summaries(self.folder, title, jobs, results)
        if self._parent is not None and description:
            self._parent.describe(description)
        return files

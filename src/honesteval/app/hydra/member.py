"""One job of a sweep. It may fail alone, and it goes on from what an earlier launch left of it."""

import contextlib
import copy
import hashlib
import json
import os
import shutil
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from honesteval._utils.files import write_json
from honesteval._utils.process import standard_start_method
from honesteval._utils.secrets import mask_text, masked
from honesteval.app.console import explain, notice, plain_warnings
from honesteval.app.hydra.job import tracking_of
from honesteval.app.hydra.resolve import given_overrides, recordable, resolved
from honesteval.app.hydra.sweep_state import REPLACED, SUMMARY, SweepState
from honesteval.core.errors import EvaluationWarning, InputError, warn
from honesteval.core.format import read_json
from honesteval.core.predictions.store import FOLDER, PROGRESS
from honesteval.core.result import RESULTS, Result
from honesteval.engine.distributed import Ranks
from honesteval.runs import folder
from honesteval.runs.conclude import default_lead
from honesteval.runs.resume import refused_for_a_change
from honesteval.runs.run import Run, load

# From a config, a folder, the parent run's id and additions to the provenance.
Job = Callable[[DictConfig, Path, str | None, dict[str, Any]], Result]


@dataclass
class _Attempt:
    """What is known of a job's folder from launch to launch."""

    folder: str  # from the sweep's
    config_sha256: str
    id: str = field(default_factory=lambda: os.urandom(16).hex())
    finished: bool = False
    replaced: list[str] = field(default_factory=list)  # the ids of its finished forerunners


def run_member(config: DictConfig, job: Job, token: str) -> float | None:
    """Returns the leading metric, for sweepers that optimise. `token` is that of its launch."""
    hydra_config, ranks = HydraConfig.get(), Ranks.of_process()
    state, number = SweepState.of(hydra_config), hydra_config.job.num
    overrides = given_overrides(hydra_config)
    if ranks.on_first(lambda: _is_superseded(state, token)):
        return None
    member = _Member(state, number, config, job)

    def report(error: str | None, warned: list[str]) -> None:
        if ranks.is_first:
            outcome = {"job": number, "overrides": overrides, "folder": str(member.out)}
            outcome |= {"error": error, "saved": member.saved, "warnings": warned}
            state.write(f"outcome-{number}", outcome)

    with _alone(state, number) if ranks.is_first else contextlib.nullcontext():
        report("it was killed before it finished", [])
        notice(f"job {number}: {' '.join(overrides)}")
        with plain_warnings() as warned, standard_start_method():
            try:
                result = member.run()
            except Exception as error:
                known = explain(error)
                report(mask_text(traceback.format_exc() if known is None else known[1]), warned)
                return None
        report(None, warned)
    # Not `result.lead`, which may depend on the data: all jobs must give the same metric.
    plan = Run.of(result).plan
    key = result.lead[0] if result.provenance["evaluation"].get("lead") else None
    return result.metrics[key or default_lead(plan.task, result.metrics)[0]].value


def _is_superseded(state: SweepState, token: str) -> bool:
    """Whether a killed launch had queued this job, and a later one has taken the sweep over."""
    launch = state.launch()
    if launch is None and not (state.sweep / SUMMARY).exists():
        raise InputError(
            f"a job finds no sweep in {state.sweep}.\n"
            "Give a hydra.sweep.dir that is the same for all jobs, on a shared file system."
        )
    return launch is None or launch.token != token


@contextlib.contextmanager
def _alone(state: SweepState, number: int) -> Iterator[None]:
    """A job in a process of its own outlives the launch that is killed."""
    lock = state.lock(f"job-{number}")
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        notice(f"job {number} is still running from an earlier launch; waiting for it")
        held = lock.acquire()
    with held:
        yield


class _Member:
    """Only the first rank looks at files."""

    def __init__(self, state: SweepState, number: int, config: DictConfig, job: Job) -> None:
        self._state, self._number, self._config, self._job = state, number, config, job
        self._ranks = Ranks.of_process()
        self._on_first = self._ranks.on_first
        self.out = Path(HydraConfig.get().runtime.output_dir)
        self.saved = False  # whether `out` holds this job's results

    def run(self) -> Result:
        launch = self._on_first(self._state.launch)
        assert launch is not None
        self._parent = launch.parent
        values = dict(word.partition("=")[::2] for word in given_overrides(HydraConfig.get()))
        swept = {key: values[key].strip("'\"") for key in launch.swept if key in values}
        self._sweep = {"id": launch.id, "job": self._number, "values": swept}
        if (recordable(self._config).get("analysis") or None) != launch.analysis:
            warn(
                "this job's analysis keys have no effect: a sweep has one analysis, from the keys "
                "that are not swept. For another, run `honesteval process` on the sweep's folder."
            )
        digest = _config_sha256(self._config)
        earlier = self._on_first(lambda: self._state.read(f"job-{self._number}"))
        if earlier is None:
            if self._config.get("resume") or self._holds(RESULTS) or self._holds(FOLDER):
                return self._job(self._config, self.out, self._parent, {})  # not the sweep's own
            return self._evaluate(_Attempt(os.path.relpath(self.out, self._state.sweep), digest))

        attempt = _Attempt(**earlier)
        if (earlier_out := self._state.sweep / attempt.folder) != self.out:
            with contextlib.suppress(OSError):  # its name holds the time, or a scheduler's id
                self.out.rmdir()
            self.out = earlier_out
        finished, change = self._holds(RESULTS), None
        if digest != attempt.config_sha256:
            change = "the config changed since the run was started."
        elif self._holds(PROGRESS):
            try:
                return self._keep() if finished else self._evaluate(attempt, resume=True)
            except InputError as error:
                if not refused_for_a_change(error):  # a missing file, say, may come back
                    raise
                change = str(error).splitlines()[0]
        self._on_first(lambda: self._set_aside(change))
        if finished or attempt.finished:  # MLflow has those numbers under the old id
            attempt = _Attempt(attempt.folder, digest, replaced=[*attempt.replaced, attempt.id])
        return self._evaluate(replace(attempt, config_sha256=digest))

    def _holds(self, name: str) -> bool:
        return self._on_first((self.out / name).exists)

    def _evaluate(self, attempt: _Attempt, resume: bool = False) -> Result:
        name = f"job-{self._number}"
        self._on_first(lambda: self._state.write(name, asdict(attempt)))
        config = _with(self._config, {"resume": str(self.out)}) if resume else self._config
        record = {"id": attempt.id, "sweep": self._sweep, folder.SWEEP_JOB: True}
        try:
            return self._job(config, self.out, self._parent, record)
        finally:  # a strict check raises once the run is saved
            self.saved = self._ranks.is_first and (self.out / RESULTS).exists()
            if self.saved:
                self._state.write(name, asdict(replace(attempt, finished=True)))

    def _keep(self) -> Result:
        """A finished job's result, once it has passed the tests of a resumed run.

        For that a copy is resumed, in which the model has no batch left to evaluate.
        """
        notice(f"job {self._number} has finished already; checking that nothing has changed since")
        scratch = self._on_first(self._resumable_copy)
        quick = {"evaluator.intervals": False, "evaluator.checks": False, "evaluator.strict": False}
        config = _with(self._config, {**quick, "tracking.enabled": False, "resume": str(scratch)})
        try:
            with warnings.catch_warnings(action="ignore", category=EvaluationWarning):
                self._job(config, scratch, None, {folder.SWEEP_JOB: True})
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        result = self._on_first(lambda: load(self.out))
        self.saved = True
        node = resolved(self._config).get("tracking")
        tracking = tracking_of(node, Path(HydraConfig.get().runtime.cwd))
        if tracking is not None:  # the kill may have come before its upload
            under_parent = replace(tracking, parent=self._parent)
            self._on_first(lambda: under_parent.log_or_warn(result, self.out))
        return folder.announce(result)

    def _resumable_copy(self) -> Path:
        scratch = Path(tempfile.mkdtemp(dir=self._state.folder))
        shutil.copytree(self.out / FOLDER, scratch / FOLDER)
        progress = read_json(scratch, PROGRESS)
        progress["notes"]["record"]["evaluation"].update(intervals=False, checks=[], strict=[])
        write_json(scratch / PROGRESS, progress)
        return scratch

    def _set_aside(self, change: str | None) -> None:
        """Empty the job's folder, which may be the working directory. Nothing is deleted."""
        files = list(self.out.glob("*"))
        if not files:
            return
        place = self._state.sweep / REPLACED / f"{self._number}-{os.urandom(3).hex()}"
        place.mkdir(parents=True)
        # results.json first, so that a kill leaves nothing that looks finished.
        for file in sorted(files, key=lambda file: file.name != RESULTS):
            file.rename(place / file.name)
        warn(
            f"job {self._number} is evaluated again: {change or 'its run cannot be resumed.'} "
            f"What it had saved is in {place}."
        )


def _with(config: DictConfig, values: dict[str, Any]) -> DictConfig:
    changed = copy.deepcopy(config)
    for key, value in values.items():
        OmegaConf.update(changed, key, value, force_add=True)
    return changed


def _config_sha256(config: DictConfig) -> str:
    """With the values of environment variables, which the saved config leaves out."""
    values = {**masked(resolved(config)), "tracking": None, "analysis": None}
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()

"""A sweep: a parent run in MLflow, jobs that may fail alone, and one table at the end.

Jobs may run in other processes or on other machines, so they report through the sweep's folder.
"""

import contextlib
import json
import os
import re
import shutil
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from honesteval.app.console import FAILED, explain, notice, plain_warnings
from honesteval.app.resolving import resolved
from honesteval.core import display
from honesteval.core.errors import InputError
from honesteval.core.files import to_json, write_json
from honesteval.core.result import RESULTS, Result, load
from honesteval.core.secrets import first_secret, mask_text, masked

_COLUMNS = ("cls/Acc", "cls/MacroF1", "cls/NLL", "cal/ECE")
_SUMMARY = "sweep.json"
_watchers: list[Callable[[DictConfig], None]] = []


class _Refused(BaseException):
    """Not an `Exception`: Hydra would make a warning of that, and sweep all the same."""


class Start(Callback):
    """Tells the launching process that Hydra is about to sweep."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        for watcher in _watchers:
            watcher(config)


@contextlib.contextmanager
def watching(active: bool) -> Iterator[list["Sweep"]]:
    """Yields a list that holds the sweep, if Hydra starts one."""
    sweeps: list[Sweep] = []
    with contextlib.ExitStack() as stack:
        if active:
            _watchers.append(lambda config: sweeps.append(Sweep(config, stack)))
            stack.callback(_watchers.pop)
        try:
            yield sweeps
        except _Refused as refusal:
            raise InputError(str(refusal)) from None


def _reports(hydra_config: Any) -> Path:
    return Path(hydra_config.sweep.dir).absolute() / f".jobs-{hydra_config.job.name}"


def _refuse_secrets_in_job_files(config: DictConfig) -> None:
    given: Any = OmegaConf.to_container(config)
    given |= dict(word.partition("=")[::2] for word in given.pop("hydra")["overrides"]["task"])
    if "submitit" in config.hydra.launcher._target_ and (key := first_secret(given)):
        raise _Refused(
            f"{key} holds a secret, and submitit would write it into its job files.\n"
            "Put the whole value into a variable, and give the key as ${oc.env:NAME}."
        )


class Sweep:
    def __init__(self, config: DictConfig, stack: contextlib.ExitStack) -> None:
        self._reports = _reports(config.hydra)
        self.folder = self._reports.parent
        if (self.folder / _SUMMARY).exists():
            raise _Refused(
                f"{self.folder} already holds a sweep.\nName a new folder; none is overwritten."
            )
        _refuse_secrets_in_job_files(config)
        self._reports.mkdir(parents=True, exist_ok=True)
        stack.callback(shutil.rmtree, self._reports, ignore_errors=True)
        # Hydra writes the raw config here, passwords included; sweep.json takes its place.
        raw = self.folder / "multirun.yaml"
        with contextlib.suppress(OSError):
            raw.symlink_to(os.devnull)
        stack.callback(raw.unlink, missing_ok=True)
        self._analysis = resolved(config.analysis) if config.get("analysis") else None
        self._parent: Any = None
        with contextlib.suppress(InputError):  # each job reports it
            self._open_parent(config, stack)

    def _open_parent(self, config: DictConfig, stack: contextlib.ExitStack) -> None:
        from honesteval.app.job import tracking_of
        from honesteval.tracking.runs import Run

        tracking = tracking_of(resolved(config.get("tracking") or OmegaConf.create()))
        if tracking is not None:
            words = [word.lstrip("+") for word in masked(list(config.hydra.overrides.task))]
            name = " ".join(["sweep", *(w for w in words if not w.startswith("tracking"))])
            run = Run(replace(tracking, name=name[:120]), os.urandom(16).hex())
            self._parent = stack.enter_context(run.guarded())
            (self._reports / "parent").write_text(self._parent.id or "")

    def finish(self, as_json: bool) -> int:
        files = sorted(self._reports.glob("*.json"), key=lambda file: int(file.stem))
        jobs = [json.loads(file.read_text()) for file in files]
        results = {job["job"]: load(job["folder"]) for job in jobs if job["saved"]}
        write_json(self.folder / _SUMMARY, {"jobs": jobs})
        if as_json:
            numbers = {number: result.to_json() for number, result in results.items()}
            print(to_json([{**job, "results": numbers.get(job["job"])} for job in jobs]), end="")
        else:
            print(_table(jobs, results), f"sweep  {self.folder}", sep="\n\n")
        failed = [job for job in jobs if job["error"]]
        for job in failed:
            notice(f"job {job['job']} ({' '.join(job['overrides'])}) failed: {job['error']}")
        summaries = [self.folder / _SUMMARY, *self._summarise(list(results.values()))]
        if self._parent is not None:
            self._parent.attach(summaries)
            self._parent.close("FAILED" if failed else "FINISHED")
        return FAILED if failed else 0

    def _summarise(self, results: list[Result]) -> list[Path]:
        if self._analysis is not None and results:
            from honesteval.app.experiments import finish

            return finish(self.folder, results, self._analysis)
        from honesteval.report.comparison import write_sweep_comparison

        return write_sweep_comparison(self.folder, results) if len(results) > 1 else []


def run_member(job: Callable[[str | None], Result]) -> float | None:
    """Run one job of a sweep, and keep its failure from the others.

    Returns the task's first metric, for sweepers that optimise.
    """
    from honesteval.engine.ranks import Ranks

    hydra_config = HydraConfig.get()
    reports, out = _reports(hydra_config), Path(hydra_config.runtime.output_dir)
    overrides = [word.lstrip("+") for word in masked(list(hydra_config.overrides.task))]
    entry = {"job": hydra_config.job.num, "overrides": overrides, "folder": str(out)}
    was_there = (out / RESULTS).exists()

    def report(error: str | None) -> None:
        if Ranks.of_process().is_first:
            saved = (out / RESULTS).exists() and not was_there
            write_json(reports / f"{entry['job']}.json", {**entry, "error": error, "saved": saved})

    report("it was killed before it finished")
    notice(f"job {entry['job']}: {' '.join(overrides)}")
    parent = reports / "parent"
    try:
        with plain_warnings():
            result = job(parent.read_text() or None if parent.exists() else None)
    except Exception as error:
        known = explain(error)
        report(mask_text(traceback.format_exc() if known is None else known[1]))
        return None
    report(None)
    return next(iter(result.metrics.values())).value


def _table(jobs: list[dict[str, Any]], results: dict[int, Result]) -> str:
    """A row a job: the overrides that differ, and the main metrics."""
    settings = [dict(word.partition("=")[::2] for word in job["overrides"]) for job in jobs]
    keys = dict.fromkeys(key for own in settings for key in own)
    varied = [key for key in keys if len({own.get(key) for own in settings}) > 1]
    present = list(dict.fromkeys(key for result in results.values() for key in result.metrics))
    present = [key for key in present if not re.search(r"/t\d+$", key)]  # the points of a curve
    metrics = [key for key in _COLUMNS if key in present] or present[:3]
    metrics += dict.fromkeys(  # the first of a job whose task has none of those
        next(iter(result.metrics))
        for result in results.values()
        if not result.metrics.keys() & metrics
    )

    def cells(job: dict[str, Any]) -> list[str]:
        result = results.get(job["job"])
        scores = [result.metrics.get(key) if result else None for key in metrics]
        shown = [f"{display.number(s.value)} {display.interval(s.ci)}" if s else "" for s in scores]
        codes = dict.fromkeys(check.code for check in result.checks) if result else {}
        return [*shown, ", ".join([*["FAILED"] * bool(job["error"]), *codes])]

    rows = [
        [str(job["job"]), *(own.get(key, "").strip("'") for key in varied), *cells(job)]
        for job, own in zip(jobs, settings, strict=True)
    ]
    return display.aligned([["job", *varied, *metrics, "warnings"], *rows])

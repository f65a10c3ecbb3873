"""The life of an MLflow run. Whatever happens to the store, the evaluation is not lost."""

import contextlib
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from honesteval._utils.process import unwinding_on_sigterm
from honesteval._utils.secrets import mask_text
from honesteval._utils.text import printable
from honesteval.core.errors import InputError, warn
from honesteval.core.options import build, validate
from honesteval.core.result import RESULTS, Result
from honesteval.tracking import description, nesting, records
from honesteval.tracking.leaderboard import leaderboard_of
from honesteval.tracking.nesting import PARENT_TAG, UnknownParent
from honesteval.tracking.store import Store, cause_of
from honesteval.tracking.upload import COMPLETE_TAG, upload, with_colons_if_allowed

_ERROR_TAG = "error"


@dataclass(frozen=True)
class Tracking:
    """Where runs are logged.

    `parent` is the id of a run to put them under. They then go to its experiment, unless
    `experiment` names another than the default.
    """

    uri: str | None = None
    experiment: str = "honesteval"
    name: str | None = None
    parent: str | None = None

    def __post_init__(self) -> None:
        validate(self)

    @classmethod
    def of(cls, value: Any) -> "Tracking":
        """From what users give as `tracking`: true or "mlflow", a URI, or a dict of options."""
        if isinstance(value, Tracking):
            return value
        if isinstance(value, Mapping):
            return build(cls, value, "tracking")
        if value is True or value == "mlflow":
            return cls()
        return cls(os.fspath(value) if isinstance(value, os.PathLike) else value)

    @contextlib.contextmanager
    def run(self, own_id: str) -> Iterator[Callable[[Result, Path], None]]:
        """Open a run for the time of an evaluation; yields what logs its finished folder."""
        run = Run(self, own_id)

        def log(result: Result, folder: Path) -> None:
            if self.log_or_warn(result, folder):
                warn(
                    f"MLflow already has this run, as {run.id}, from another copy of its folder. "
                    "It was left as it is."
                )
            if not records.sweep_of(result):  # a sweep has one link for all its jobs
                run.print_leaderboards([result.task])

        with run.guarded():
            yield log

    def log_or_warn(self, result: Result, folder: Path) -> bool:
        """`log`, or a warning of how to do that later. Returns whether it was there already."""
        try:
            return self.log(result, folder)[1]
        except Exception as error:
            warn(self._not_logged(result, cause_of(error)))
            return False
        except BaseException:
            warn(self._not_logged(result, "the upload was interrupted"))
            raise

    def log(self, result: Result, folder: Path) -> tuple[str, bool]:
        """Upload a finished run. Returns its MLflow id, and whether it was there already."""
        store = Store(self.uri)
        store.refuse_experiment_name(self.experiment)
        with store.client() as client:
            sweep = records.sweep_of(result)
            run = self._find_or_create(store, client, result.provenance["id"], sweep)
            there = COMPLETE_TAG in run.data.tags
            if not there:
                upload(client, run.info.run_id, result, folder)
                if self.name is not None:
                    client.update_run(run.info.run_id, name=self.name)
            return run.info.run_id, there

    def curves(self) -> "Run":
        """An open run, for values that come step by step."""
        try:
            return Run(self, os.urandom(16).hex()).opened()
        except UnknownParent as error:  # training is under way by now, and must not be lost
            warn(f"{str(error).splitlines()[0]} The curves are logged on their own.")
            return replace(self, parent=None).curves()

    def folder_of(self, run_id: str) -> Path:
        """The folder of an MLflow run: where it was written if it is still there, else a copy."""
        store = Store(self.uri)
        remedy = "Name a run folder, or set MLFLOW_TRACKING_URI to the store that has this run."
        if store.file is not None and not store.file.exists():
            raise InputError(f"there is no MLflow store at {store.file}.\n{remedy}")
        try:
            with store.client() as client:
                tags = client.get_run(run_id).data.tags
                home = Path(tags.get("honesteval.folder", ""))
                provenance = home / "provenance.json"
                if (home / RESULTS).is_file() and tags[records.ID_TAG] in provenance.read_text():
                    return home
                return Path(client.download_artifacts(run_id, "", _scratch_folder()))
        except Exception as error:
            raise InputError(f"MLflow run {run_id}: {cause_of(error)}.\n{remedy}") from error

    def _destination(self, store: Store, client: Any) -> tuple[str, Any]:
        """The experiment's id, and the parent run if there is one."""
        name, parent = self.experiment, None
        if self.parent:
            parent = nesting.find_parent(client, self.parent)
            if name == Tracking.experiment:  # nobody chose it, and runs nest only within one
                name = client.get_experiment(parent.info.experiment_id).name
        return store.experiment_id(client, name), parent

    def _find_or_create(
        self, store: Store, client: Any, own_id: str, sweep: Mapping[str, Any] | None = None
    ) -> Any:
        """`sweep` is what a job's provenance says of its sweep."""
        experiment, parent = self._destination(store, client)
        with store.locked():
            found = nesting.runs_with_id(client, experiment, own_id)
            # A complete job that is not under its sweep was replaced, and stays out.
            if sweep and not (found and COMPLETE_TAG in found[0].data.tags):
                parent = nesting.parent_of_job(client, experiment, sweep, parent)
            if found:
                if parent is not None:
                    nesting.adopt(client, parent, found[0])
                return found[0]
            tags = {records.ID_TAG: own_id}
            if parent is not None:
                tags[PARENT_TAG] = parent.info.run_id
            run = client.create_run(experiment, tags=tags, run_name=self.name or "evaluation")
        if parent is not None:
            nesting.warn_if_not_shown(run, parent)
        return run

    def log_command(self, folder: Path) -> str:
        """What a user types to upload this folder here."""
        command = ["honesteval", "log", str(folder)]
        if self.uri:
            command += ["--uri", mask_text(self.uri)]
        if self.experiment != Tracking.experiment:
            command += ["--experiment", self.experiment]
        if self.parent:
            command += ["--parent", self.parent]
        return shlex.join(command)

    def _not_logged(self, result: Result, cause: str) -> str:
        if result.path is None:
            return f"the run was not logged to MLflow ({cause}). Pass out= to keep runs."
        return (
            f"the run is saved, but was not logged to MLflow ({cause}). "
            f"Upload it later with: {self.log_command(result.path)}"
        )


class Run:
    """An open MLflow run. Only a store that is wrongly set up raises; one that is down does not."""

    def __init__(self, tracking: Tracking, own_id: str) -> None:
        self._tracking, self._own_id = tracking, own_id
        self._store = Store(tracking.uri)
        self._store.refuse_experiment_name(tracking.experiment)
        self.id: str | None = None
        self._warned = False

    def opened(self) -> "Run":
        try:
            with self._store.client() as client:
                run = self._tracking._find_or_create(self._store, client, self._own_id)
                self.id = run.info.run_id
                if run.info.status != "RUNNING" and COMPLETE_TAG not in run.data.tags:  # resumed
                    client.update_run(self.id, status="RUNNING")
                    if _ERROR_TAG in run.data.tags:
                        client.delete_tag(self.id, _ERROR_TAG)
        except InputError:
            raise
        except Exception:  # said when there is something to log
            self.id = None
        return self

    @contextlib.contextmanager
    def guarded(self) -> Iterator["Run"]:
        """Open it, and end it as FAILED or KILLED if the block does not complete."""
        with unwinding_on_sigterm():
            try:
                yield self.opened()
            except Exception as error:
                self.close("FAILED", mask_text(str(error))[:5000])
                raise
            except BaseException:
                self.close("KILLED")
                raise

    def log(self, values: Mapping[str, float], step: int) -> None:
        def send(client: Any, colons: bool) -> None:
            from mlflow.entities import Metric

            names, now = records.legal_keys(values, colons), int(time.time() * 1000)
            points = [Metric(names[key], value, now, step) for key, value in values.items()]
            client.log_batch(self.id, points, synchronous=True)

        self._send(lambda client: with_colons_if_allowed(lambda colons: send(client, colons)))

    def attach(self, files: Sequence[Path]) -> None:
        self._send(lambda client: [client.log_artifact(self.id, str(file)) for file in files])

    def describe(self, markdown: str) -> None:
        """Show this on the run's page, unless a user has typed a description there."""
        if self.id is not None:
            run_id = self.id
            self._send(lambda client: description.describe(client, run_id, markdown))

    def print_leaderboards(self, tasks: Iterable[str]) -> None:
        """On a server, the links to those of this run's experiment, on standard error."""

        def show(client: Any) -> None:
            experiment = client.get_run(self.id).info.experiment_id
            for task in dict.fromkeys(tasks):
                if board := leaderboard_of(client, experiment, task):
                    board.save(client)
                    link = f"{board.title}: {self._store.home}{board.route}"
                    print(printable(link), file=sys.stderr, flush=True)

        if self._store.is_server:
            self._send(show, quiet=True)

    def release_children(self, own_ids: Collection[str]) -> None:
        """The runs with these ids of ours stay in the store, but no longer under this one."""

        def release(client: Any) -> None:
            experiment = client.get_run(self.id).info.experiment_id
            for own_id in own_ids:
                for child in nesting.runs_with_id(client, experiment, own_id):
                    if PARENT_TAG in child.data.tags:
                        client.delete_tag(child.info.run_id, PARENT_TAG)

        self._send(release, quiet=True)

    def close(self, status: str = "FINISHED", error: str | None = None) -> None:
        """A run whose upload is complete keeps the status that it has."""

        def end(client: Any) -> None:
            if COMPLETE_TAG not in client.get_run(self.id).data.tags:
                client.set_terminated(self.id, status)
                if error is not None:
                    client.set_tag(self.id, _ERROR_TAG, error)

        self._send(end, quiet=True)

    def _send(self, action: Callable[[Any], Any], quiet: bool = False) -> None:
        try:
            if self.id is None:
                raise ConnectionError("the store could not be reached")
            with self._store.client() as client:
                action(client)
        except Exception as error:
            if not (quiet or self._warned):
                warn(f"not logged to MLflow ({cause_of(error)}); the work goes on.")
                self._warned = True


def _scratch_folder() -> str:
    import atexit
    import shutil

    folder = tempfile.mkdtemp(prefix="honesteval-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder

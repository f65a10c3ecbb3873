"""Writing a run folder. results.json comes last, so a folder that has it is whole."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from honesteval._utils.files import PathLike, file_sha256, write_json
from honesteval._utils.secrets import masked
from honesteval.core.difference import SliceDifferences
from honesteval.core.errors import CheckFailed, InputError, warn
from honesteval.core.exhibits import Table
from honesteval.core.folds import without_folds
from honesteval.core.format import seal
from honesteval.core.predictions.store import FOLDER, MANIFEST, PROGRESS, Predictions
from honesteval.core.result import PROVENANCE, RESULTS, Result
from honesteval.runs.run import Run
from honesteval.tracking import Tracking

# True or "mlflow" for the usual store, a URI, or a dict with `uri` and `experiment`.
TrackingChoice = bool | PathLike | Mapping[str, str | None] | Tracking | None
CONFIG = "config.yaml"
FITTED = "fitted.json"
# In the record of a sweep's job while it runs. Such a job keeps its progress file, by which it is
# checked if the sweep is continued.
SWEEP_JOB = "sweep_job"
_OURS = (
    PROVENANCE,
    CONFIG,
    "metrics.csv",
    "per_class.csv",
    "confusion.csv",
    "mistakes.csv",
    "report.html",
)


def refuse_taken(out: PathLike) -> Path:
    """The folder for a new run, if a run may go there."""
    folder = Path(out).expanduser().resolve()
    if (folder / RESULTS).exists():
        raise InputError(f"{folder} already holds a run.\nName a new folder; none is overwritten.")
    if (folder / FOLDER).exists():
        raise InputError(
            f"{folder} holds a run that is under way or did not finish.\n"
            "Name a new folder, or resume or delete that run."
        )
    for name in _OURS:
        if (folder / name).exists():
            raise InputError(f"a run would overwrite {folder / name}.\nName a new folder.")
    return folder


def claim(out: PathLike) -> Path:
    """Make the folder ours. Of two processes that try at once, one is refused."""
    folder = refuse_taken(out)
    try:
        (folder / FOLDER).mkdir(parents=True)
    except OSError as error:
        refuse_taken(out)
        raise InputError(f"{folder} cannot be made: {error.strerror}.\nName another.") from error
    return folder


@contextlib.contextmanager
def claimed(out: PathLike | None, resume: bool = False) -> Iterator[Path | None]:
    """`claim`, held by a lock, and undone if the run fails before it has saved a prediction."""
    if out is None:
        yield None
        return
    from filelock import FileLock, Timeout

    existed = Path(out).expanduser().exists()
    folder = Path(out).expanduser().resolve() if resume else claim(out)
    try:
        lock = FileLock(folder / FOLDER / ".lock", timeout=3).acquire()
    except Timeout as error:
        raise InputError(f"the run in {folder} is still under way.\nWait for it.") from error
    try:
        with lock:
            yield folder
    except BaseException as error:
        if isinstance(error, Exception) and _was_removed(folder, error):
            raise InputError(
                f"{folder} was deleted or moved while the run was being written to it.\n"
                "Start the run again, or resume it where it now is."
            ) from error
        if not any((folder / FOLDER).glob("*.safetensors")):
            shutil.rmtree(folder / FOLDER, ignore_errors=True)
            if not existed:
                with contextlib.suppress(OSError):
                    folder.rmdir()
        raise
    finally:
        (folder / FOLDER / ".lock").unlink(missing_ok=True)


def _was_removed(folder: Path, error: Exception) -> bool:
    """A removal that is still under way has left some of the folder."""
    missing = error.filename if isinstance(error, FileNotFoundError) else None
    is_ours = missing is not None and Path(str(missing)).is_relative_to(folder / FOLDER)
    return is_ours or not (folder / FOLDER).is_dir()


def _gaps(result: Result) -> SliceDifferences:
    """Only those that the report shows, since each takes a pass over the rest of the set."""
    from honesteval.report.page import MOST_SLICES, slice_keys
    from honesteval.runs.slices import slice_gaps

    run = Run.of(result)
    slices = without_folds(result.slices, result.provenance)
    shown = {name: own for name, own in slices.items() if len(own) <= MOST_SLICES}
    if not (shown and run.plan.intervals):
        return {}
    keys = {key for own in shown.values() for key in slice_keys(own, result.lead)}
    return slice_gaps(run.analysis.panels, run.plan, shown, keys)


def write(result: Result, folder: Path, inputs: Mapping[Any, Any] | None = None) -> None:
    """Fill a claimed folder. `inputs` are those of the worst mistakes, by id, for the report."""
    import yaml

    from honesteval.report.canvas import optional
    from honesteval.report.files import write_exhibits

    run = Run.of(result)
    keeps_progress = result.provenance.pop(SWEEP_JOB, False)
    if run.predictions.folder != folder:
        saved = Predictions(folder)
        run.predictions.copy_to(saved)
        saved.close()
    # In a folder of their own first, which tells them from whatever else the user keeps here.
    with tempfile.TemporaryDirectory(dir=folder / FOLDER, prefix=".") as name:
        staged = Path(name)
        config = result.provenance.get("config") or masked(result.provenance["evaluation"])
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        (staged / CONFIG).write_text(text, encoding="utf-8")
        if run.analysis.fitted:
            write_json(staged / FITTED, run.analysis.fitted)
        run.analysis.files(result, staged)
        mistakes: Table = {}
        with optional("the list of mistakes"):
            mistakes = run.mistakes()
        task, gaps = run.plan.task, _gaps(result)
        write_exhibits(staged, result, task, run.analysis, mistakes, inputs or {}, gaps)
        write_json(staged / RESULTS, result.to_json())
        files = {file.name: file_sha256(file) for file in sorted(staged.iterdir())}
        files[MANIFEST] = file_sha256(folder / MANIFEST)
        result.provenance["files"] = {**result.provenance.get("files", {}), **files}
        result.provenance["files"][PROVENANCE] = seal(result.provenance, PROVENANCE)
        write_json(staged / PROVENANCE, result.provenance)
        for file in sorted(staged.iterdir(), key=lambda file: file.name == RESULTS):
            file.replace(folder / file.name)
    if not keeps_progress:
        (folder / PROGRESS).unlink(missing_ok=True)


@contextlib.contextmanager
def publishing(tracking: TrackingChoice, own_id: str) -> Iterator[Callable[..., None]]:
    """Yields `publish(result, folder, inputs)`, which writes and logs the run as asked."""
    with contextlib.ExitStack() as stack:
        log = None
        if tracking and tracking != "none":
            log = stack.enter_context(Tracking.of(tracking).run(own_id))

        def publish(result: Result, folder: Path | None, inputs: Any = None) -> None:
            result.path = folder
            if folder is None and log is not None:
                folder = claim(stack.enter_context(tempfile.TemporaryDirectory()))
            if folder is not None:
                write(result, folder, inputs)
                if log is not None:
                    log(result, folder)

        yield publish


def publish_result(result: Result, out: PathLike | None, tracking: TrackingChoice) -> None:
    """Write and log a result whose predictions are already made, as far as that is asked for."""
    with claimed(out) as folder, publishing(tracking, result.provenance["id"]) as publish:
        publish(result, folder)


def announce(result: Result) -> Result:
    """Warn of every check that fired, and raise if one of them is strict."""
    for check in result.checks:
        warn(f"[{check.code}] {check.message}")
    strict = result.provenance["evaluation"]["strict"]
    if failed := [f"[{c.code}] {c.message}" for c in result.checks if c.code in strict]:
        raise CheckFailed("strict checks failed:\n" + "\n".join(failed), result)
    return result

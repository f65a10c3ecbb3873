"""Writing a run folder. results.json comes last, so a folder that has it is whole."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from honesteval.core.errors import CheckFailed, InputError, warn
from honesteval.core.files import PathLike, write_json
from honesteval.core.result import PROVENANCE, RESULTS, Result
from honesteval.core.secrets import masked
from honesteval.core.store import FOLDER, Predictions

CONFIG = "config.yaml"
FITTED = "fitted.json"
_OURS = (PROVENANCE, CONFIG, "metrics.csv", "per_class.csv", "confusion.csv", "report.html")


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
def claimed(out: PathLike | None) -> Iterator[Path | None]:
    """`claim`, undone if the run fails before it has saved a prediction."""
    existed = out is not None and Path(out).expanduser().exists()
    folder = None if out is None else claim(out)
    try:
        yield folder
    except BaseException:
        if folder is not None and not any((folder / FOLDER).glob("*.safetensors")):
            shutil.rmtree(folder / FOLDER, ignore_errors=True)
            if not existed:
                with contextlib.suppress(OSError):
                    folder.rmdir()
        raise


def write(result: Result, folder: Path, inputs: Mapping[Any, Any] | None = None) -> None:
    """Fill a claimed folder. `inputs` are those of the worst mistakes, by id, for the report."""
    import yaml

    from honesteval.report.files import write_exhibits

    if result._saved.folder != folder:
        saved = Predictions(folder)
        result._saved.copy_to(saved)
        saved.close()
    write_json(folder / PROVENANCE, result.provenance)
    config = result.provenance.get("config") or masked(result.provenance["evaluation"])
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    (folder / CONFIG).write_text(text, encoding="utf-8")
    if result._analysis.fitted:
        write_json(folder / FITTED, result._analysis.fitted)
    write_exhibits(folder, result, result._analysis, inputs or {})
    write_json(folder / RESULTS, result.to_json())


@contextlib.contextmanager
def publishing(tracking: Any) -> Iterator[Callable[..., None]]:
    """Yields `publish(result, folder, inputs)`, which writes and logs the run as asked."""
    with contextlib.ExitStack() as stack:
        log = None
        if tracking:
            from honesteval.tracking import Tracking

            log = stack.enter_context(Tracking.of(tracking).run())

        def publish(result: Result, folder: Path | None, inputs: Any = None) -> None:
            result.path = folder
            if folder is None and log is not None:
                folder = claim(stack.enter_context(tempfile.TemporaryDirectory()))
            if folder is not None:
                write(result, folder, inputs)
            if log is not None:
                log(result, folder)

        yield publish


def announce(result: Result) -> Result:
    """Warn of every check that fired, and raise if one of them is strict."""
    for check in result.checks:
        warn(f"[{check.code}] {check.message}")
    strict = result.provenance["evaluation"]["strict"]
    if failed := [f"[{c.code}] {c.message}" for c in result.checks if c.code in strict]:
        raise CheckFailed("strict checks failed:\n" + "\n".join(failed), result)
    return result

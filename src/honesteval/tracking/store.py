"""Reaching an MLflow store: quickly if it is down, and safely if many processes make it at once."""

import contextlib
import logging
import os
import socket
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from honesteval._utils.files import replacing
from honesteval._utils.process import environment_defaults
from honesteval._utils.secrets import mask_text
from honesteval.core.errors import InputError

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_DISABLE_AGENT_HINT": "1"}
# With MLflow's own settings, one call to a dead server takes four minutes.
_IMPATIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PGCONNECT_TIMEOUT": "3",
}
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # else the UI opens on traces
_ANSWER_SECONDS = 3
_SQLITE = "sqlite:///"


class Store:
    """`uri`, else MLFLOW_TRACKING_URI, else SQLite at outputs/mlflow.db."""

    def __init__(self, uri: str | None = None) -> None:
        self.uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}outputs/mlflow.db"
        self.file: Path | None = None
        if self.uri.startswith(_SQLITE) or ("://" not in self.uri and self.uri.endswith(".db")):
            folder, name = os.path.split(self.uri.removeprefix(_SQLITE))
            name, mark, query = name.partition("?")
            # People paste paths as they are; only where no such folder exists is % an escape.
            folder = folder if Path(folder).exists() else urllib.parse.unquote(folder)
            self.file = Path(folder, name).expanduser().absolute()
            self.uri = _sqlite_uri(self.file) + mark + query

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def home(self) -> str:
        """Where a browser finds the server, without the user and the password."""
        parts = urllib.parse.urlsplit(self.uri)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}/"

    def refuse_experiment_name(self, name: str) -> None:
        """Without a connection, since an error from a server only warns, and after the run."""
        if self.uri.partition("://")[0] == "databricks" and not name.startswith("/"):
            raise InputError(
                f"Databricks names an experiment by its path in the workspace, which {name!r} is "
                "not.\nSet tracking.experiment (or --experiment) to one such as /Shared/honesteval."
            )

    @contextlib.contextmanager
    def client(self) -> Iterator[Any]:
        """An `MlflowClient`. The fluent API would change the environment and the caller's run."""
        if self.is_server:
            _wait_for_answer(self.uri)
        for name, value in QUIET.items():
            os.environ.setdefault(name, value)
        import mlflow

        levels = {name: logging.getLogger(name).level for name in ("mlflow", "alembic")}
        for name in levels:
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            with environment_defaults(_IMPATIENT):
                with self.locked():
                    if self.file is not None and not self.file.exists():
                        _create(self.file)
                    client = self._connect(mlflow)
                yield client
        finally:
            for name, level in levels.items():
                logging.getLogger(name).setLevel(level)

    def locked(self) -> contextlib.AbstractContextManager[Any]:
        """Held around what two processes must not do at once to a SQLite store."""
        if self.file is None:
            return contextlib.nullcontext()
        self.file.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.file.with_name(f".{self.file.name}.lock"))

    def _connect(self, mlflow: Any) -> Any:
        is_database = self.file is not None or self.uri.startswith(("postgres", "mysql", "mssql"))
        if is_database:
            _try_database(self.uri)
        try:
            return mlflow.MlflowClient(self.uri)
        except mlflow.exceptions.MlflowException as error:
            if "out-of-date database schema" in str(error):
                raise InputError(
                    "the MLflow store was made by another version of MLflow.\n"
                    f"Back it up, then run: mlflow db upgrade {self.uri}"
                ) from error
            if not is_database:
                raise InputError(
                    f"MLflow cannot use the tracking URI {self.uri!r}.\n"
                    "Give sqlite:///FILE, a database URI, or the address of an MLflow server."
                ) from error
            raise

    def experiment_id(self, client: Any, name: str) -> str:
        with self.locked():
            experiment = client.get_experiment_by_name(name)
            if experiment is None:
                # Left to MLflow, artifacts would follow the working directory of each run.
                root = None if self.file is None else (self.file.parent / "mlartifacts").as_uri()
                try:
                    return str(client.create_experiment(name, root, _KIND))
                except Exception:  # another machine may have been first
                    if (experiment := client.get_experiment_by_name(name)) is None:
                        raise
        if experiment.lifecycle_stage != "active":
            raise InputError(
                f"the MLflow experiment {name!r} is deleted.\nSet tracking.experiment to another "
                f"name, or run: MLFLOW_TRACKING_URI={self.uri} mlflow experiments restore "
                f"--experiment-id {experiment.experiment_id}"
            )
        return str(experiment.experiment_id)


def cause_of(error: Exception) -> str:
    """A store's complaint as part of a sentence, without secrets."""
    return mask_text(" ".join((str(error) or type(error).__name__).split()))[:200].rstrip(".")


def _sqlite_uri(file: Path) -> str:
    return _SQLITE + file.as_posix().replace("%", "%25").replace("?", "%3F")


def _create(file: Path) -> None:
    """Under another name first: a kill during the migrations would leave a broken store."""
    import sqlalchemy
    from mlflow.store.db.utils import _initialize_tables

    with replacing(file) as scratch:
        engine = sqlalchemy.create_engine(_sqlite_uri(scratch))
        # Nothing is lost if this file is, and `replacing` syncs it once at the end.
        sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous=0"))
        _initialize_tables(engine)
        engine.dispose()


def _try_database(uri: str) -> None:
    """Raises if it cannot be opened. MLflow would try again and again, for 100 seconds."""
    from mlflow.store.db.utils import create_sqlalchemy_engine

    engine = create_sqlalchemy_engine(uri)
    engine.connect().close()
    engine.dispose()


def _wait_for_answer(uri: str) -> None:
    """Raises if the server is down or silent. Any answer will do, a refusal too."""
    address = urllib.parse.urlsplit(uri)
    host = address.netloc.rpartition("@")[2]
    proxied = urllib.request.getproxies().keys() & {address.scheme, "all"}
    if proxied and not urllib.request.proxy_bypass(host):
        return
    port = address.port or (443 if address.scheme == "https" else 80)
    with socket.create_connection((address.hostname, port), _ANSWER_SECONDS) as connection:
        request = f"HEAD {address.path.rstrip('/')}/health HTTP/1.0\r\nHost: {host}\r\n\r\n"
        with contextlib.suppress(ConnectionError):  # a TLS port may simply hang up on plain text
            connection.sendall(request.encode())
            connection.recv(1)

"""Finding a model in MLflow by its URI, and copying its files. Nothing is written to a store."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from honesteval._utils.secrets import mask_text
from honesteval.core.errors import InputError, listed
from honesteval.tracking.store import Store, cause_of

_BY_ALIAS = re.compile(r"models:/(?P<name>[^/]+)@(?P<alias>[^/@]+)")
_BY_VERSION = re.compile(r"models:/(?P<name>[^/]+)/(?P<version>[^/]+)")
_BY_ID = re.compile(r"models:/(?P<id>m-[0-9a-f]{32})")
_BY_NAME_ALONE = re.compile(r"models:/(?P<name>[^/]+)")
_IN_RUN = re.compile(r"runs:/(?P<run>\w+)(/(?P<path>.+))?")
_FORMS = "models:/NAME@ALIAS, models:/NAME/VERSION, models:/m-ID or runs:/ID/PATH"
_OTHER_STORE = "tracking.uri or MLFLOW_TRACKING_URI"
_SHOWN = 10


@dataclass(frozen=True)
class Found:
    """A model that stays the same, whatever happens to the aliases from now on."""

    name: str
    location: str  # of its files
    store: str
    version: str | None = None
    alias: str | None = None
    run_id: str | None = None
    model_id: str | None = None


class Registry:
    """That of the store `uri`. Without one, MLFLOW_REGISTRY_URI may have the registered models."""

    def __init__(self, uri: str | None = None) -> None:
        self._runs = Store(uri)
        self._models = Store(uri or os.environ.get("MLFLOW_REGISTRY_URI"))
        self._names_runs = bool(uri or os.environ.get("MLFLOW_TRACKING_URI"))

    def find(self, uri: str, version: str | None = None) -> Found:
        """With a `version`, an alias stands for that one, as it did for an earlier run."""
        uri = uri.rstrip("/")
        if _BY_ID.fullmatch(uri) or _IN_RUN.fullmatch(uri):
            return _unregistered(self._runs, uri)
        match = _BY_ALIAS.fullmatch(uri) or _BY_VERSION.fullmatch(uri)
        match = match or _BY_NAME_ALONE.fullmatch(uri)
        if match is None:
            raise InputError(f"{uri!r} is not the URI of an MLflow model.\nWrite {_FORMS}.")
        name, alias = match["name"], match.groupdict().get("alias")
        number = version if alias else match.groupdict().get("version")
        with _reading(self._models) as client:
            found = _version(client, self._models, name, alias, number)
            location = client.get_model_version_download_uri(name, found.version)
        # Left to MLflow, these would be looked up in its global store, which it would create.
        if _BY_ID.fullmatch(location) or _IN_RUN.fullmatch(location):
            location = _unregistered(self._home_of_files(), location).location
        logged = _BY_ID.fullmatch(found.source or "")  # a SQL store keeps the id only there
        return Found(
            name=name,
            location=location,
            store=self._models.uri,
            version=str(found.version),
            alias=alias,
            run_id=found.run_id or None,
            model_id=found.model_id or (logged["id"] if logged else None),
        )

    def download(self, found: Found, folder: Path) -> None:
        store = self._runs if found.version is None else self._home_of_files()
        with _reading(store):
            from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

            try:
                files = get_artifact_repository(found.location, tracking_uri=store.uri)
                files.download_artifacts("", str(folder))
            except Exception as error:  # each kind of storage has errors of its own
                raise InputError(
                    f"the files of {found.name} cannot be copied from {mask_text(found.location)} "
                    f"({cause_of(error)}).\nCheck that they are still there, and can be read from "
                    "this machine."
                ) from error

    def _home_of_files(self) -> Store:
        return self._runs if self._names_runs else self._models


@contextlib.contextmanager
def _reading(store: Store) -> Iterator[Any]:
    if store.file is not None and not (store.file.is_file() and store.file.stat().st_size):
        raise InputError(
            f"there is no MLflow store at {store.file}.\n"
            f"Set {_OTHER_STORE} to the store that has the model."
        )
    try:
        with store.client() as client:
            # Its registry would be that of MLFLOW_REGISTRY_URI, whichever store was named.
            yield type(client)(store.uri, registry_uri=store.uri)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the MLflow store {mask_text(store.uri)} cannot be read ({cause_of(error)}).\n"
            f"Check that it is up and lets you in, or set {_OTHER_STORE} to another."
        ) from error


def _version(client: Any, store: Store, name: str, alias: str | None, number: str | None) -> Any:
    model = _or_none(client.get_registered_model, name)
    if model is None:
        names = [known.name for known in client.search_registered_models(max_results=1000)]
        remedy = f"Choose from: {listed(names, 30)}." if names else "It has no registered models."
        raise InputError(
            f"the MLflow store {mask_text(store.uri)} has no model {name!r}.\n"
            f"{remedy} For another store, set {_OTHER_STORE}."
        )
    if number is None and alias in model.aliases:
        number = str(model.aliases[alias])
    is_number = number is not None and re.fullmatch(r"\d{1,9}", number)
    if is_number and (found := _or_none(client.get_model_version, name, number)):
        return found
    if number is not None:
        cause = f"has no version {number}"
    else:
        cause = f"has no alias {alias!r}" if alias else "is named without a version or an alias"
    quote = '"' if "'" in name else "'"
    versions = client.search_model_versions(f"name = {quote}{name}{quote}")
    numbers = sorted((int(version.version) for version in versions), reverse=True)
    choices = [f"models:/{name}@{own} (version {its})" for own, its in model.aliases.items()]
    choices += [f"models:/{name}/{own}" for own in numbers]
    remedy = f"Choose from: {listed(choices, _SHOWN)}." if choices else "Register a version first."
    raise InputError(f"the registered model {name!r} {cause}.\n{remedy}")


def _unregistered(store: Store, uri: str) -> Found:
    with _reading(store) as client:
        if match := _IN_RUN.fullmatch(uri):
            return _in_run(client, store, match["run"], match["path"] or "")
        model_id = uri.removeprefix("models:/")
        if model := _or_none(client.get_logged_model, model_id):
            return _logged(model, store)
        raise InputError(
            f"the MLflow store {mask_text(store.uri)} has no logged model {model_id}.\n"
            + _latest_models(client)
        )


def _in_run(client: Any, store: Store, run_id: str, path: str) -> Found:
    run = _or_none(client.get_run, run_id)
    if run is None:
        raise InputError(
            f"the MLflow store {mask_text(store.uri)} has no run {run_id}.\n"
            + _latest_models(client)
        )
    logged = [
        m for m in _logged_models(client, run.info.experiment_id) if m.source_run_id == run_id
    ]
    named = [model for model in logged if model.name == path]
    if len(named) > 1:  # as one an epoch; MLflow would take the latest so far
        choices = [f"models:/{model.model_id}" for model in named]
        raise InputError(
            f"run {run_id} logged {len(named)} models called {path!r}.\n"
            f"Name one; from the latest, they are: {listed(choices, _SHOWN)}."
        )
    if named:
        return _logged(named[0], store)
    # Before MLflow 3, a model was a folder among the run's artifacts.
    if path and any(Path(f.path).name == "MLmodel" for f in client.list_artifacts(run_id, path)):
        return Found(path, f"{run.info.artifact_uri}/{path}", store.uri, run_id=run_id)
    folders = [file.path for file in client.list_artifacts(run_id) if file.is_dir]
    names = dict.fromkeys([*(model.name for model in logged), *folders])
    remedy = f"It has: {listed(names, _SHOWN)}." if names else _latest_models(client)
    raise InputError(f"run {run_id} has no model {path!r}.\n{remedy}")


def _logged(model: Any, store: Store) -> Found:
    return Found(
        name=model.name,
        location=model.artifact_location,
        store=store.uri,
        run_id=model.source_run_id or None,
        model_id=model.model_id,
    )


def _logged_models(client: Any, experiment_id: str) -> Iterator[Any]:
    """The latest first."""
    page = client.search_logged_models([experiment_id])
    yield from page
    while page.token:
        page = client.search_logged_models([experiment_id], page_token=page.token)
        yield from page


def _latest_models(client: Any) -> str:
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    models = client.search_logged_models(experiments, max_results=5) if experiments else []
    uris = [
        f"models:/{model.model_id}"
        + (f" (runs:/{model.source_run_id}/{model.name})" if model.source_run_id else "")
        for model in models
    ]
    known = f"Its latest models are: {listed(uris)}." if uris else "It has no logged models."
    return f"{known} For another store, set {_OTHER_STORE}."


def _or_none(get: Callable[..., Any], *keys: Any) -> Any:
    try:
        return get(*keys)
    except Exception as error:
        if getattr(error, "error_code", None) != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None

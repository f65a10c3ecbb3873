"""Runs under runs. MLflow shows a run under its parent only if they share an experiment."""

import re
from collections.abc import Mapping
from typing import Any

from honesteval.core.errors import InputError, warn
from honesteval.tracking.records import ID_TAG

PARENT_TAG = "mlflow.parentRunId"
_NO_SUCH_RUN = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


class UnknownParent(InputError):
    """The store answered, and has no run with the parent's id."""


def find_parent(client: Any, run_id: str) -> Any:
    from mlflow.exceptions import MlflowException

    try:
        return client.get_run(run_id)
    except MlflowException as error:
        if error.error_code not in _NO_SUCH_RUN:
            raise
        raise UnknownParent(
            f"the MLflow store has no run {run_id!r} to nest this one under.\n"
            "Set tracking.parent (or --parent) to the Run ID on that run's page, name the store "
            "that holds it, or go without a parent."
        ) from error


def parent_of_job(client: Any, experiment: str, sweep: Mapping[str, Any], parent: Any) -> Any:
    """The sweep's own run, unless that is not under `parent`. A store that lacks it gets one."""
    if parent is not None and parent.data.tags.get(ID_TAG) == sweep["id"]:
        return parent
    above = {} if parent is None else {PARENT_TAG: parent.info.run_id}
    if found := runs_with_id(client, experiment, sweep["id"]):
        return found[0] if above.items() <= found[0].data.tags.items() else parent
    name = " ".join(["sweep", *sweep["values"]])[:120]
    made = client.create_run(experiment, tags={ID_TAG: sweep["id"], **above}, run_name=name)
    client.set_terminated(made.info.run_id)
    return made


def warn_if_not_shown(run: Any, parent: Any) -> None:
    if parent.info.lifecycle_stage != "active":
        warn(
            f"the parent run {parent.info.run_id} is deleted, so MLflow shows this run on its own."
        )
    elif parent.info.experiment_id != run.info.experiment_id:
        warn(
            f"the parent run {parent.info.run_id} is in another experiment, and MLflow nests runs "
            "only within one. Leave tracking.experiment out to log beside it."
        )


def adopt(client: Any, parent: Any, run: Any) -> None:
    """A run keeps the parent that it has, unless the new one stands between the two."""
    present = run.data.tags.get(PARENT_TAG)
    if present is None or present == parent.data.tags.get(PARENT_TAG):
        client.set_tag(run.info.run_id, PARENT_TAG, parent.info.run_id)


def runs_with_id(client: Any, experiment: str, own_id: str) -> Any:
    """`own_id` comes from a folder, and goes into a query."""
    if not re.fullmatch(r"\w+", str(own_id)):
        raise InputError(f"the run's id {own_id!r} is damaged.\nGet an intact copy of the run.")
    return client.search_runs([experiment], f"tags.`{ID_TAG}` = '{own_id}'")

"""Sending a finished run folder to an MLflow run. Sending it twice changes nothing."""

import json
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from honesteval._utils.nested import recorded
from honesteval.core.format import inside
from honesteval.core.predictions.store import Predictions
from honesteval.core.result import Result
from honesteval.tracking import description, records

COMPLETE_TAG = "honesteval.complete"


def upload(client: Any, run_id: str, result: Result, folder: Path) -> None:
    from mlflow.entities import Metric, Param, RunTag

    provenance = result.provenance
    # The run's own time, so that a second attempt repeats the first exactly.
    time = int(datetime.fromisoformat(provenance["time"]).timestamp() * 1000)

    def send(colons: bool) -> None:
        points = records.metric_points(result, colons)
        client.log_batch(
            run_id,
            [Metric(key, value, time, step) for key, value, step in points],
            [Param(*pair) for pair in records.params(result, colons).items()],
            [RunTag(*pair) for pair in records.tags(result, colons).items()],
            synchronous=True,
        )

    with_colons_if_allowed(send)
    description.describe(client, run_id, description.of_result(result))
    log_dataset(client, run_id, provenance["data"])
    for name in run_files(result, folder):
        place = Path(name).parent.as_posix()
        client.log_artifact(run_id, str(inside(folder, name)), None if place == "." else place)
    client.update_run(run_id, name=records.run_name(result)[:250])
    strict = recorded(provenance, "evaluation.strict") or ()
    failed = any(check.code in strict for check in result.checks)
    client.set_terminated(run_id, "FAILED" if failed else "FINISHED")
    client.set_tag(run_id, COMPLETE_TAG, "true")  # last, or a broken upload would stay RUNNING


def with_colons_if_allowed(send: Callable[[bool], None]) -> None:
    """A store on Windows refuses a colon in a key, and only its answer tells where it runs."""
    from mlflow.exceptions import MlflowException

    try:
        send(True)
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        send(False)


def log_dataset(client: Any, run_id: str, data: dict[str, Any]) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag
    from mlflow.exceptions import MlflowException

    dataset = Dataset(
        str(data.get("name") or "data")[:500],
        data["fingerprint"][:32],  # MLflow's own digest misses changed rows
        "code",
        json.dumps({"tags": {key: str(data.get(key)) for key in ("path", "revision")}}),
        profile=json.dumps({"num_rows": data["n_samples"]}),
    )
    context = InputTag("mlflow.data.context", data["split"][:500])
    inputs = [DatasetInput(dataset, [context])]
    try:
        client.log_inputs(run_id, inputs)
    except MlflowException:
        # MLflow looks for the dataset and then inserts it, so of two runs that bring a new one at
        # once, one breaks the table's key. By now the other's row is there to be found.
        client.log_inputs(run_id, inputs)


def run_files(result: Result, folder: Path) -> list[str]:
    """The run's own files, and nothing else that the folder may hold."""
    names = [*Predictions.open(folder).files(), *result.provenance["files"]]
    return [name for name in names if inside(folder, name).is_file()]

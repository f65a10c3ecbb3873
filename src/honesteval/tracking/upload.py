"""Sending a finished run folder to an MLflow run. Sending it twice changes nothing."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from honesteval.core.display import recorded
from honesteval.core.files import inside
from honesteval.core.result import Result
from honesteval.core.store import Predictions
from honesteval.tracking import records

COMPLETE_TAG = "honesteval.complete"


def upload(client: Any, run_id: str, result: Result, folder: Path) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

    provenance = result.provenance
    # The run's own time, so that a second attempt repeats the first exactly.
    time = int(datetime.fromisoformat(provenance["time"]).timestamp() * 1000)
    client.log_batch(
        run_id,
        [Metric(key, value, time, step) for key, value, step in records.metric_points(result)],
        [Param(*pair) for pair in records.params(result).items()],
        [RunTag(*pair) for pair in records.tags(result).items()],
        synchronous=True,
    )
    data = provenance["data"]
    dataset = Dataset(
        str(data.get("name") or "data")[:500],
        data["fingerprint"][:32],  # MLflow's own digest misses changed rows
        "code",
        json.dumps({"tags": {key: str(data.get(key)) for key in ("path", "revision")}}),
        profile=json.dumps({"num_rows": data["n_samples"]}),
    )
    context = InputTag("mlflow.data.context", data["split"][:500])
    client.log_inputs(run_id, [DatasetInput(dataset, [context])])
    for name in run_files(result, folder):
        place = Path(name).parent.as_posix()
        client.log_artifact(run_id, str(inside(folder, name)), None if place == "." else place)
    client.update_run(run_id, name=records.run_name(result)[:250])
    strict = recorded(provenance, "evaluation.strict") or ()
    failed = any(check.code in strict for check in result.checks)
    client.set_terminated(run_id, "FAILED" if failed else "FINISHED")
    client.set_tag(run_id, COMPLETE_TAG, "true")  # last, or a broken upload would stay RUNNING


def run_files(result: Result, folder: Path) -> list[str]:
    """The run's own files, and nothing else that the folder may hold."""
    names = [*Predictions.open(folder).files(), *result.provenance["files"]]
    return [name for name in names if inside(folder, name).is_file()]

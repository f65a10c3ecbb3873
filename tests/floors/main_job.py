"""What `make floors` runs. The name keeps it out of `make test`, which has other versions."""

from pathlib import Path

import pytest
from helpers import client_of, free_port, runs_in, serving

import honesteval as he


def check_main_job(process, folder, store, *overrides):
    outcome = process("-m", "honesteval.run", "hydra.run.dir=run", *overrides)
    assert outcome.status == 0, outcome.err
    # A run that cannot be logged only warns, and ends with status 0.
    assert "not logged" not in outcome.err, outcome.err
    result = he.load(folder / "run")
    accuracy = result.metrics["cls/Acc"]
    assert accuracy.value == pytest.approx(491 / 497) and not result.checks

    (run,) = runs_in(store)
    logged = run.data.metrics
    assert run.info.status == "FINISHED"
    assert logged["cls/Acc"] == accuracy.value
    assert (logged["ci_low/cls/Acc"], logged["ci_high/cls/Acc"]) == accuracy.ci
    assert run.data.params["data.split"] == "test"
    copy = Path(client_of(store).download_artifacts(run.info.run_id, "", folder))
    for name in ("results.json", "confusion.png", "report.html"):
        assert (copy / name).read_bytes() == (folder / "run" / name).read_bytes()
    assert len(he.load(copy).predictions()["ids"]) == accuracy.n


def test_the_main_job_is_logged_to_sqlite(process, tmp_path):
    check_main_job(process, tmp_path, tmp_path / "outputs/mlflow.db")


def test_the_main_job_is_logged_to_a_server(process, tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    server = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", "1"]
    with serving(tmp_path, port, *server, "--backend-store-uri", "sqlite:///server.db"):
        check_main_job(process, tmp_path, uri, f"tracking.uri={uri}")

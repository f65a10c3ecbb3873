import json
from pathlib import Path

import pytest
from helpers import client_of, runs_in

import honesteval as he


def test_a_sweep_is_a_parent_with_children_and_a_failing_job_stops_no_other(cli):
    outcome = cli("run", "model=digits_cnn,digits_mlp", "-m", "data.split=tset,test")
    assert outcome.status == 1
    assert outcome.err.count("unknown split") == 2
    table = outcome.out.splitlines()
    assert table[0].split()[:4] == ["job", "model", "data.split", "cls/Acc"]
    assert ["FAILED" in row for row in table[1:5]] == [True, False, True, False]
    store = Path("outputs/mlflow.db").absolute()
    parent, *children = runs_in(store)
    assert parent.info.status == "FAILED"
    assert [child.info.status for child in children] == ["FINISHED"] * 2
    assert {child.data.tags["mlflow.parentRunId"] for child in children} == {parent.info.run_id}
    assert [child.info.run_name.split()[0] for child in children] == ["digits_cnn", "digits_mlp"]
    attached = {file.path for file in client_of(store).list_artifacts(parent.info.run_id)}
    assert {"comparison.json", "comparison.png", "sweep.json"} <= attached


@pytest.mark.parametrize(
    ("launcher", "plugin"), [("parallel", "joblib"), ("slurm_local", "submitit")]
)
def test_jobs_in_other_processes_land_under_one_parent(
    process, project, tmp_path, launcher, plugin
):
    pytest.importorskip(f"hydra_plugins.hydra_{plugin}_launcher", reason="no launchers extra")
    sweep = ("-m", f"hydra/launcher={launcher}", "data.dataset.n=30,0,60", "hydra.sweep.dir=sweep")
    outcome = process("-m", "honesteval.run", *project, *sweep, "evaluator.intervals=false")
    assert outcome.status == 1, outcome.err
    assert "job 1" in outcome.err and "is empty" in outcome.err
    jobs = json.loads((tmp_path / "sweep/sweep.json").read_text())["jobs"]
    assert [he.load(job["folder"]).confusion.sum() for job in jobs if job["saved"]] == [30, 60]
    parent, *children = runs_in(tmp_path / "outputs/mlflow.db")
    assert [child.data.tags["mlflow.parentRunId"] for child in children] == [parent.info.run_id] * 2

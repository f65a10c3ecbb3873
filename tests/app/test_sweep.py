import json
from pathlib import Path

import pytest
from helpers import client_of, runs_in

import honesteval as he


@pytest.mark.draws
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
    assert {"comparison.json", "comparison.png", "sweep.json", "sweep.html"} <= attached
    (page,) = Path("outputs").glob("*/sweep.html")
    for shown in (page.read_text(), parent.data.tags["mlflow.note.content"]):
        assert "Missing: job 0" in shown and "picked on the samples" in shown
        assert "is worse than" in shown and "seeds are not covered" in shown


def test_free_keys_name_the_rows_and_the_runs(cli):
    pattern = "model.training_seed=${vars.run}", "model.name=net${vars.run}"
    sweep = "-m", *pattern, "data.batch_size=50", "+vars.run=0,1", "hydra.sweep.dir=sweep"
    assert cli("run", *sweep, "tracking=none", "evaluator.intervals=false").status == 0
    table = json.loads(cli("table", "sweep", "--rows", "model.name", "--json").out)
    assert table["rows"] == ["net0", "net1"]
    assert he.load("sweep/1").provenance["name"].startswith("net1 digits test run=1 batch_size=50")
    assert "<h1>vars.run=0,1</h1>" in Path("sweep/sweep.html").read_text()


def test_a_sweep_says_when_two_splits_are_the_same_samples(cli, project):
    sweep = ("run", "-m", "data.split=val,test", "tracking=none", "evaluator.intervals=false")
    only_labels = cli(*sweep, *project, "hydra.sweep.dir=own")
    assert only_labels.status == 0
    assert only_labels.err.count("The splits val and test hold the same inputs") == 1
    assert "hold the same inputs" in cli("compare", "own/0", "own/1").out
    real_splits = cli(*sweep, "hydra.sweep.dir=digits")
    assert real_splits.status == 0 and "same inputs" not in real_splits.err


@pytest.mark.parametrize(
    ("launcher", "plugin"), [("parallel", "joblib"), ("slurm_local", "submitit")]
)
def test_jobs_in_other_processes_land_under_one_parent(
    process, project, tmp_path, launcher, plugin
):
    pytest.importorskip(f"hydra_plugins.hydra_{plugin}_launcher", reason="no launchers extra")
    sweep = ("-m", f"hydra/launcher={launcher}", "data.dataset.n=30,0,60", "hydra.sweep.dir=sweep")
    options = ("evaluator.intervals=false", "data.num_workers=1")
    outcome = process("-m", "honesteval.run", *project, *sweep, *options)
    assert outcome.status == 1, outcome.err
    assert "job 1" in outcome.err and "is empty" in outcome.err
    jobs = json.loads((tmp_path / "sweep/sweep.json").read_text())["jobs"]
    assert [he.load(job["folder"]).confusion.sum() for job in jobs if job["saved"]] == [30, 60]
    parent, *children = runs_in(tmp_path / "outputs/mlflow.db")
    assert [child.data.tags["mlflow.parentRunId"] for child in children] == [parent.info.run_id] * 2


def test_no_secret_reaches_the_job_files_of_submitit(cli, process, project, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher", reason="no launchers extra")
    sweep = ("-m", "hydra/launcher=slurm_local", "tracking=none", "evaluator.intervals=false")
    refused = cli("run", *sweep, *project, "data.dataset.token=hunter2-given")
    assert refused.status == 2 and "dataset.token" in refused.err and "hunter2" not in refused.err

    (tmp_path / "conf/data").mkdir(parents=True)
    dataset = "{_target_: mypkg.test_set, token: hunter2-in-a-file}"
    (tmp_path / "conf/data/own.yaml").write_text(f"defaults: [custom, _self_]\ndataset: {dataset}")
    jobs = (
        "data=own,custom",
        "data.dataset._target_=mypkg.test_set",
        "data.name=${oc.env:OWN_TOKEN}",
    )
    words = ("--config-dir", "conf", *sweep, *project[:3], *jobs)
    unused = "tracking.name=unused"
    outcome = process("-m", "honesteval.run", *words, unused, OWN_TOKEN="hunter2-in-a-variable")
    assert outcome.status == 0, outcome.err
    assert "job 1: tracking.name has no effect" in outcome.err  # submitit hides a job's output
    files = [file for file in (tmp_path / "outputs").rglob("*") if file.is_file()]
    assert any(file.name.endswith("_result.pkl") for file in files)
    assert [file for file in files if b"hunter2" in file.read_bytes()] == []

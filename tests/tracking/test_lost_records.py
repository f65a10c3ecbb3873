"""A run's record lands in its one store, and no key that steers it is ignored."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import blobs, loader_of, runs_in

import honesteval as he
from honesteval.tracking import Tracking

X, Y = blobs()
TASK = he.Classification(3)
QUICK = ("evaluator.intervals=false", "evaluator.checks=false")
pytestmark = pytest.mark.usefixtures("no_figures")


def interrupt(*arguments):
    raise KeyboardInterrupt


def test_a_copy_that_is_resumed_later_leaves_the_run_finished(
    store, tracking, tmp_path, monkeypatch
):
    evaluator = he.Evaluator(TASK, tracking=tracking, intervals=False)

    def run(name, resume=True):
        return evaluator.run(lambda x: x, loader_of(X, Y), out=tmp_path / name, resume=resume)

    def interrupted(name, resume):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("honesteval.runs.folder.write", interrupt)
            run(name, resume)

    interrupted("run", False)
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    run("run")
    interrupted("copy", True)
    with pytest.warns(he.EvaluationWarning, match="another copy"):
        run("copy")
    assert [run.info.status for run in runs_in(store, tracking["experiment"])] == ["FINISHED"]


def test_a_run_stopped_before_its_upload_names_the_command(cli, project, store, monkeypatch):
    where = (f"tracking.uri=sqlite:///{store}", "tracking.experiment=late", "tracking.name=mine")
    with monkeypatch.context() as patch:
        patch.setattr("honesteval.tracking.runs.upload", interrupt)
        assert "honesteval log" in cli("run", *project, *QUICK, *where, "hydra.run.dir=run").err
    refusal = cli("run", "resume=run")
    assert refusal.status == 2
    assert cli(*shlex.split(re.search(r"honesteval (log .*)", refusal.err)[1])).status == 0
    assert [(r.info.status, r.info.run_name) for r in runs_in(store, "late")] == [
        ("FINISHED", "mine")
    ]


@pytest.mark.parametrize("where", [["hydra.run.dir=gone"], ["-m", "hydra.sweep.dir=gone"]])
def test_a_folder_that_is_deleted_during_the_run_is_one_message(cli, project, monkeypatch, where):
    from honesteval.core.predictions.store import Predictions

    add = Predictions.add

    def delete_and_add(*arguments):
        shutil.rmtree("gone", ignore_errors=True)
        add(*arguments)

    monkeypatch.setattr(Predictions, "add", delete_and_add)
    outcome = cli("run", *project, *QUICK, "tracking=none", *where)
    assert outcome.status == 2 and "gone was deleted or moved" in outcome.err


@pytest.mark.parametrize(("sweep", "n_runs"), [([], 1), (["-m", "seed=0,1"], 3)])
def test_hydra_job_chdir_makes_no_second_store(cli, project, tmp_path, sweep, n_runs):
    checkpoint = "model.checkpoint=${hydra:runtime.cwd}/best.pt"
    outcome = cli("run", *project, *QUICK, *sweep, checkpoint, "hydra.job.chdir=true")
    assert outcome.status == 0, outcome.err
    assert list(tmp_path.rglob("mlflow.db")) == [tmp_path / "outputs/mlflow.db"]
    runs = runs_in(tmp_path / "outputs/mlflow.db")
    assert [run.info.status for run in runs] == ["FINISHED"] * n_runs


@pytest.mark.parametrize("windows", [False, True])
def test_a_colon_stays_in_a_key_unless_the_store_is_on_windows(
    store, tracking, monkeypatch, windows
):
    monkeypatch.setattr("mlflow.utils.validation.is_windows", lambda: windows)
    hours = {"hour": ["10:00", "10_00"] * 60}
    he.score(TASK, targets=Y, logits=X, metadata=hours, intervals=False, tracking=tracking)
    Tracking.of(tracking).curves().log({"a:b": 1.0}, 0)
    run, curves = runs_in(store, tracking["experiment"])
    keys = [key for key in run.data.metrics if key.startswith("slice/") and "cls/Acc" in key]
    assert run.info.status == "FINISHED" and len(keys) == 2 and len(curves.data.metrics) == 1
    assert ("slice/hour/10:00/cls/Acc" in keys) is not windows


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile"])
def test_databricks_gets_no_experiment_that_is_not_a_path(uri, monkeypatch):
    from honesteval.tracking.store import Store

    monkeypatch.setattr(Store, "client", lambda self: pytest.fail("it tried to connect"))
    with pytest.raises(he.InputError, match="/Shared/honesteval"):
        he.Evaluator(TASK, tracking=uri).run(pytest.fail, loader_of(X, Y))
    Store(uri).refuse_experiment_name("/Users/me/evaluations")


@pytest.mark.parametrize(
    ("words", "unused"),
    [
        ("", []),
        (
            "tracking.uri=a.db tracking.experiment=b tracking.name=c analysis.parameter=stim "
            "hydra.sweep.dir=d",
            ["tracking.uri", "tracking.experiment", "tracking.name", "analysis", "hydra.sweep.dir"],
        ),
        ("-m hydra.run.dir=d", ["hydra.run.dir"]),
        ("-m analysis.parameter=a,b", ["keys", "keys"]),
    ],
)
def test_a_key_without_effect_is_warned_of(cli, project, words, unused):
    outcome = cli("run", *project, *QUICK, "tracking=none", *words.split())
    assert outcome.status == 0 and not Path("a.db").exists()
    assert sorted(re.findall(r"(\S+) ha(?:s|ve) no effect", outcome.err)) == sorted(unused)

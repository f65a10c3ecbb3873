import os
import sqlite3
from pathlib import Path

import pytest
from helpers import blobs, client_of, loader_of, runs_in
from hypothesis import given
from hypothesis import strategies as st

import honesteval as he
from honesteval.tracking import Tracking
from honesteval.tracking.records import legal_keys

X, Y = blobs()
TASK = he.Classification(3)


def test_a_run_has_its_metrics_params_dataset_tags_and_files(store, tracking, tmp_path):
    (tmp_path / "private.csv").write_text("not the run's")
    names = ["f1/cat, tabby", "f1/cat; tabby", "iou/sign (other)"]
    custom = [he.CustomMetric(name, lambda p: p["targets"], "a label") for name in names]
    probs = X.softmax(1)
    probs[0] = probs.new_tensor([0, 1, 0])
    task = he.Classification(3, output="probs")
    evaluator = he.Evaluator(task, tracking=tracking, metrics=custom)
    result = evaluator.run(
        lambda x: x, loader_of(probs, Y, drop_last=True), split="val", out=tmp_path
    )
    (run,) = runs_in(store, tracking["experiment"])
    logged, data = run.data.metrics, result.provenance["data"]
    assert run.info.status == "FINISHED"
    assert logged["sc/Cov_at_5Risk"] == result.metrics["sc/Cov@5Risk"].value
    assert (logged["ci_low/cls/Acc"], logged["ci_high/cls/Acc"]) == result.metrics["cls/Acc"].ci
    assert "cls/NLL" not in logged
    assert sum(key.startswith(("f1/", "iou/")) for key in logged) == 3
    wanted = {"data.split": "val", "data.fingerprint": data["fingerprint"], "averaging": "macro"}
    assert wanted.items() <= run.data.params.items() and "checkpoint.sha256" in run.data.params
    assert "112 of the 120" in run.data.tags["check.dropped-samples"]
    assert run.inputs.dataset_inputs[0].dataset.digest == data["fingerprint"][:32]
    copy = Path(client_of(store).download_artifacts(run.info.run_id, ""))
    assert {p.name for p in tmp_path.iterdir()} - {p.name for p in copy.iterdir()} == {
        "private.csv"
    }
    assert (he.load(copy).confusion == result.confusion).all()


@given(
    st.lists(
        st.text(min_size=1) | st.sampled_from(["a@b", "a_at_b", "../a", "x" * 300]), unique=True
    )
)
def test_any_keys_become_legal_and_stay_distinct(keys):
    from mlflow.utils.validation import _validate_metric_name

    names = legal_keys(keys)
    assert len(set(names.values())) == len(keys)
    for name in names.values():
        _validate_metric_name(name)
        _validate_metric_name(f"ci_high/{name}")


@pytest.mark.makes_store
def test_the_callers_own_mlflow_run_and_environment_are_untouched(store, tracking, monkeypatch):
    import mlflow

    he.score(TASK, targets=Y, logits=X, tracking=tracking)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking["uri"])
    with mlflow.start_run() as own:
        before = dict(os.environ)
        result = he.score(TASK, targets=Y, logits=X, tracking=tracking)
        assert (dict(os.environ), mlflow.active_run().info.run_id) == (before, own.info.run_id)
    assert client_of(store).get_run(own.info.run_id).data.metrics == {}
    assert result.path is None and len(result.predictions()["ids"]) == 120
    run_id = runs_in(store, tracking["experiment"])[-1].info.run_id
    assert he.load(Tracking.of(tracking).folder_of(run_id)).metrics == result.metrics


def test_a_crash_is_failed_and_not_finished(store, tracking):
    with pytest.raises(ZeroDivisionError):
        he.Evaluator(TASK, tracking=tracking).run(lambda x: 1 / 0, loader_of(X, Y))
    assert [run.info.status for run in runs_in(store, tracking["experiment"])] == ["FAILED"]


def test_a_deleted_experiment_comes_with_the_command_that_restores_it(store, tracking):
    Tracking.of(tracking).curves().close()
    client = client_of(store)
    client.delete_experiment(client.get_experiment_by_name(tracking["experiment"]).experiment_id)
    with pytest.raises(he.InputError, match="mlflow experiments restore"):
        he.Evaluator(TASK, tracking=tracking).run(pytest.fail, loader_of(X, Y))


def test_an_old_schema_comes_with_the_command_that_upgrades_it(store, tracking, tmp_path):
    Tracking.of(tracking).curves().close()
    (tmp_path / "old.db").write_bytes(store.read_bytes())
    with sqlite3.connect(tmp_path / "old.db") as database:
        database.execute("UPDATE alembic_version SET version_num = '0584bdc529eb'")
    with pytest.raises(he.InputError, match="mlflow db upgrade"):
        he.score(TASK, targets=Y, logits=X, tracking=f"sqlite:///{tmp_path}/old.db")


@pytest.mark.makes_store
def test_the_default_store_works_in_a_folder_with_an_odd_name(tmp_path, monkeypatch):
    folder = tmp_path / "why? 100%20 é#"
    folder.mkdir()
    monkeypatch.chdir(folder)
    result = he.score(TASK, targets=Y, logits=X, tracking=True, out="run")
    assert Tracking().log(result, result.path)[1]
    assert [path.name for path in tmp_path.iterdir()] == [folder.name]
    assert len(list(folder.glob("outputs/mlartifacts/*/artifacts/results.json"))) == 1


@pytest.mark.makes_store
def test_a_database_that_cannot_be_opened_is_not_waited_for(tmp_path, monkeypatch):
    (tmp_path / "mlflow.db").mkdir()
    monkeypatch.setattr("time.sleep", lambda seconds: seconds < 0.1 or pytest.fail("it waited"))
    where = {"tracking": f"sqlite:///{tmp_path}/mlflow.db", "out": tmp_path / "run"}
    with pytest.warns(he.EvaluationWarning, match="honesteval log"):
        he.score(TASK, targets=Y, logits=X, intervals=False, **where)
    assert he.load(tmp_path / "run").metrics["cls/Acc"].n == len(Y)

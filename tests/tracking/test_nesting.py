"""Runs under a training run, and jobs under their sweep."""

import pytest
from helpers import blobs, client_of, loader_of, runs_in

import honesteval as he
from honesteval.tracking import Tracking

X, Y = blobs()
TASK = he.Classification(3)
QUICK = ("evaluator.intervals=false", "evaluator.checks=false")
pytestmark = pytest.mark.usefixtures("no_figures")


def parents(runs):
    return [run.data.tags.get("mlflow.parentRunId") for run in runs]


def test_a_sweep_goes_under_its_parent_and_into_that_experiment(cli, project, store, tracking):
    training = Tracking.of(tracking).curves().id
    where = (f"tracking.uri={tracking['uri']}", f"tracking.parent={training}")
    assert cli("run", "-m", *project, *QUICK, "seed=0,1", *where).status == 0
    runs = runs_in(store, tracking["experiment"])
    assert parents(runs) == [None, training, runs[1].info.run_id, runs[1].info.run_id]
    assert [run.data.params["Swept.seed"] for run in runs[2:]] == ["0", "1"]


def test_a_chosen_experiment_wins_over_the_parents_with_a_warning(store, tracking):
    training = Tracking(tracking["uri"], "training").curves().id
    with pytest.warns(he.EvaluationWarning, match="in another experiment"):
        he.score(TASK, targets=Y, logits=X, tracking={**tracking, "parent": training})
    assert parents(runs_in(store, tracking["experiment"])) == [training]


@pytest.mark.parametrize("parent", ["0" * 32, "no ' id"])
def test_an_unknown_parent_is_an_error_before_the_model_runs(store, tracking, parent):
    evaluator = he.Evaluator(TASK, tracking={**tracking, "parent": parent})
    with pytest.raises(he.InputError, match="has no run"):
        evaluator.run(pytest.fail, loader_of(X, Y))
    assert not runs_in(store, tracking["experiment"])


@pytest.mark.parametrize("parent", ["0" + "7" * 31, "1" * 16 + "e" + "2" * 15])
def test_an_id_that_looks_like_a_number_stays_as_typed(cli, project, tracking, parent):
    outcome = cli("run", *project, f"tracking.uri={tracking['uri']}", f"tracking.parent={parent}")
    assert outcome.status == 2 and f"has no run '{parent}'" in outcome.err


def test_jobs_that_are_logged_later_land_under_one_parent(cli, project, store, tracking):
    sweep = ("-m", "seed=0,1", "tracking=none", "hydra.sweep.dir=sweep")
    assert cli("run", *project, *QUICK, *sweep).status == 0
    where = ("--uri", tracking["uri"], "--experiment", tracking["experiment"])
    assert cli("log", "sweep/0", *where, "--parent", "0" * 32).status == 2
    for job in (0, 1, 0):
        assert cli("log", f"sweep/{job}", *where).status == 0
    runs = runs_in(store, tracking["experiment"])
    assert parents(runs) == [None, runs[0].info.run_id, runs[0].info.run_id]
    assert {run.info.status for run in runs} == {"FINISHED"}


def test_a_folder_is_logged_under_its_own_parent_if_the_store_has_it(cli, store, tracking):
    training = Tracking.of(tracking).curves().id
    for name, parent, found in [("known", training, training), ("unknown", "0" * 32, None)]:
        config = {"tracking": {"parent": parent}}
        he.score(TASK, targets=Y, logits=X, out=name, provenance={"config": config})
        outcome = cli("log", name, "--uri", tracking["uri"])
        assert parents([client_of(store).get_run(outcome.out.split()[-1])]) == [found]
        assert ("lacks the run's parent" in outcome.err) == (found is None)

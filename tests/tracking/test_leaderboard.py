"""The view that `honesteval ui` saves, and the addresses that it prints."""

import json
import re
import sys
from urllib.parse import unquote

import pytest
from helpers import blobs, client_of, free_port, runs_in

import honesteval as he
from honesteval.tracking import Tracking

X, Y = blobs()
pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def score(tracking):
    def run(logits=X, **options):
        targets = Y[: len(logits)]
        he.score(he.Classification(3), targets=targets, logits=logits, tracking=tracking, **options)

    return run


@pytest.fixture
def ui(cli, store, tracking, monkeypatch):
    """Runs the command up to the start of the server. Gives its outcome, and the views."""
    monkeypatch.setattr("honesteval.app.commands.ui._serve", lambda *arguments: sys.exit(0))

    def run():
        where = ("--uri", tracking["uri"], "--experiment", tracking["experiment"])
        outcome = cli("ui", "--port", free_port(), *where)
        assert outcome.status == 0, outcome.err
        experiment = client_of(store).get_experiment_by_name(tracking["experiment"])
        names = map(unquote, re.findall(r"viewStateShareKey=(\S+)", outcome.out))
        views = [json.loads(experiment.tags[f"mlflow.sharedViewState.{name}"]) for name in names]
        return outcome, views

    return run


def test_each_task_has_a_view_with_its_best_run_first(score, ui, tracking):
    score()
    he.score(he.Regression(), targets=X[:, 0], predictions=X[:, 0] + 0.1, tracking=tracking)
    _, (regression, classification) = ui()
    assert regression["orderByAsc"] and "regression" in regression["searchFilter"]
    assert (classification["orderByKey"], classification["orderByAsc"]) == (
        "metrics.`cls/Acc`",
        False,
    )


def test_swept_keys_come_early_and_other_samples_are_pointed_out(score, ui):
    for job, n in enumerate([120, 90]):
        sweep = {"id": "abc", "job": job, "values": {"vars.n`'": str(n)}}
        score(X[:n], provenance={"sweep": sweep}, lead=["cls/NLL"])
    outcome, (view,) = ui()
    lead, checks, swept, fingerprint = view["selectedColumns"][:4]
    assert (lead, checks) == ("tags.`lead.cls/NLL`", "tags.`checks`") and view["orderByAsc"]
    assert re.fullmatch(r"params.`Swept.vars.n\w+`", swept) and "fingerprint" in fingerprint
    assert "different samples" in outcome.err and "the latest 2, compared" in outcome.out


def test_runs_of_the_first_release_are_ranked_alone_and_among_new_ones(score, ui, store, tracking):
    score()
    (old,) = runs_in(store, tracking["experiment"])
    for tag in old.data.tags:
        if tag.startswith(("lead.", "honesteval.lead", "honesteval.higher")):
            client_of(store).delete_tag(old.info.run_id, tag)
    numbers = [f"metrics.`{prefix}cls/Acc`" for prefix in ("", "ci_low/", "ci_high/")]
    for _ in range(2):
        _, (view,) = ui()
        assert view["selectedColumns"][:3] == numbers
        assert (view["orderByKey"], view["orderByAsc"]) == (numbers[0], False)
        score()


def test_a_store_without_results_opens_and_says_so(ui, tracking):
    Tracking(tracking["uri"], "another").curves().close()
    outcome, views = ui()
    assert "no experiment" in outcome.err and "all runs: http" in outcome.out and not views
    Tracking.of(tracking).curves().close()
    outcome, views = ui()
    assert "no results yet" in outcome.err and "all runs: http" in outcome.out and not views


def test_quotes_in_a_tasks_name_stay_text(score, ui, store, tracking):
    score()
    client, (run,) = client_of(store), runs_in(store, tracking["experiment"])
    client.set_tag(run.info.run_id, "honesteval.task", "it's & more")
    _, (view,) = ui()
    assert len(client.search_runs([run.info.experiment_id], view["searchFilter"])) == 1
    client.set_tag(run.info.run_id, "honesteval.task", "x' and tags.a = \"b")
    assert "all runs: http" in ui()[0].out

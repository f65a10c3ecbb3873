"""What a run's own page says."""

import re

import pytest
from helpers import blobs, client_of, runs_in

import honesteval as he
from honesteval._utils.tables import render
from honesteval._utils.text import interval, number
from honesteval.tracking import Tracking

NOTE = "mlflow.note.content"
X, Y = blobs()
pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "No check fired."),
        ({"checks": False}, "The checks were turned off."),
        ({"logits": -X}, "| no-better-than"),
        ({"split": "<b>[a](b)"}, r"&lt;b&gt;\[a\](b)"),
    ],
)
def test_a_run_shows_its_leading_metrics_and_its_checks(store, tracking, options, words, recwarn):
    options = {"logits": X, "tracking": {**tracking, "experiment": "pages"}, **options}
    accuracy = he.score(he.Classification(3), targets=Y, **options).metrics["cls/Acc"]
    note = runs_in(store, "pages")[-1].data.tags[NOTE]
    assert f"{number(accuracy.value)} | &emsp;{interval(accuracy.ci)}" in re.sub(" +", " ", note)
    assert words in note


def test_folds_are_logged_with_their_mean_and_spread(cli, tmp_path, store, tracking):
    right = {"a": 4, "b": 3, "c": 2}  # of the four samples of each fold
    rows = [f"{fold},{i % 2},{(i + (i >= right[fold])) % 2}" for fold in right for i in range(4)]
    (tmp_path / "cv.csv").write_text("\n".join(["fold,target,prediction", *rows]))
    where = ("--tracking", tracking["uri"], "--experiment", "folds")
    assert cli("score", "cv.csv", "--fold", "fold", *where).status == 0
    (run,) = runs_in(store, "folds")
    logged = run.data.metrics
    assert (logged["folds/mean/cls/Acc"], logged["folds/std/cls/Acc"]) == (0.75, 0.25)
    assert "ci_low/folds/mean/cls/Acc" not in logged
    assert "no standard error" in run.data.tags[NOTE]


def test_our_description_is_renewed_and_a_users_is_kept(store, tracking):
    run = Tracking.of(tracking).curves()
    client = client_of(store)
    run.describe("first")
    run.describe("second")
    assert client.get_run(run.id).data.tags[NOTE] == "second"
    client.set_tag(run.id, NOTE, "second, and my own remark")
    run.describe("third")
    assert client.get_run(run.id).data.tags[NOTE] == "second, and my own remark"


def test_a_long_table_is_cut_between_rows_and_says_so(store, tracking):
    table = render([("job", "value"), *((job, job / 7) for job in range(900))], "markdown")
    run = Tracking.of(tracking).curves()
    run.describe(table)
    note = client_of(store).get_run(run.id).data.tags[NOTE]
    *rows, blank, last = note.splitlines()
    assert 4900 < len(note) <= 5000 and not blank and "Cut short" in last
    assert [row.replace("&emsp;", "") for row in rows] == table.splitlines()[: len(rows)]

"""Cross-validation: from one file with a fold column, and from a run for each fold."""

import itertools
import json
from statistics import mean, stdev

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score

import honesteval as he

SIZES = (60, 90, 150)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=sum(SIZES))
    folds = np.repeat([1, 2, 3], SIZES)
    guesses = np.where(rng.random(len(labels)) < 0.12 * folds, (labels + 1) % 3, labels)
    ids = [f"s{number}" for number in range(len(labels))]
    return pd.DataFrame({"id": ids, "fold": folds, "label": labels, "pred": guesses})


def macro_f1(part):
    return f1_score(part.label, part.pred, average="macro")


def score_file(cli, frame, *options):
    frame.to_csv("cv.csv", index=False)
    flags = "--task", "classification", "--fold", "fold", "--tracking", "none", "--out", "cv"
    return cli("score", "cv.csv", *flags, *options)


def score_each_fold(parts, model="net", key="data.fold"):
    for fold, part in parts:
        he.score(
            he.Classification(3),
            targets=part.label.to_numpy(),
            predictions=part.pred.to_numpy(),
            ids=list(part.id),
            out=f"cv/{model}-{fold}",
            provenance={"model": {"name": model}, "overrides": [f"{key}={fold}"]},
        )


def table_of(cli, *options):
    return json.loads(cli("table", "cv", "--metrics", "cls/MacroF1", "--json", *options).out)


@pytest.mark.parametrize("source", ["file", "runs", "runs with --folds"])
def test_a_table_has_the_spread_over_folds_and_the_pooled_value(cli, frame, source):
    if source == "file":
        assert score_file(cli, frame).status == 0
    else:
        score_each_fold(frame.groupby("fold"), key="data.fold" if source == "runs" else "part")
    over_folds, pooled = table_of(cli, *source.split()[2:])["cells"]
    each = [macro_f1(part) for _, part in frame.groupby("fold")]
    assert (over_folds["mean"], over_folds["std"]) == pytest.approx((mean(each), stdev(each)))
    assert over_folds["ci"] is None and "not independent" in over_folds["ci_reason"]
    assert pooled["metric"] == "pooled/cls/MacroF1"
    assert pooled["mean"] == pytest.approx(macro_f1(frame))
    assert pooled["ci"][0] < pooled["mean"] < pooled["ci"][1]


def test_folds_are_never_tested(cli, frame):
    score_each_fold(frame.groupby("fold"))
    score_each_fold(frame.assign(pred=frame.label).groupby("fold"), model="perfect")
    table = table_of(cli)
    assert len(table["cells"]) == 4 and "nothing is tested" in table["caption"]
    assert not any(own["bold"] or own["against_best"] for own in table["cells"])


@pytest.mark.parametrize(("ids", "n_samples"), [(None, 300), (np.arange(100) + 7, 100)])
def test_folds_with_the_same_labels_are_still_folds(cli, ids, n_samples):
    """Stratified ones without ids; or, with ids, one held-out set that all folds share."""
    labels = np.repeat([0, 1], 50)
    for model, fold in itertools.product("ab", range(3)):
        guesses = labels ^ (np.arange(100) < 5 + fold + 30 * (model == "b"))
        record = {"model": {"name": model}, "overrides": [f"vars.fold={fold}"]}
        saved = {"ids": ids, "out": f"cv/{model}{fold}", "provenance": record}
        he.score(he.Classification(2), targets=labels, predictions=guesses, **saved)
    table = table_of(cli)
    assert f"{n_samples} samples in 3 folds" in table["caption"]
    assert not any(own["bold"] for own in table["cells"])
    assert "Folds share training data" in cli("compare", "cv", "--group-by", "model").out


def test_a_stray_cell_in_the_fold_column_is_pointed_out(cli, frame):
    score_file(cli, frame.assign(fold=["n/a", *frame.fold[1:]]))
    assert "the fold 'n/a' has only 1 row" in he.load("cv").checks[0].message


def test_a_method_that_lacks_a_fold_has_no_cell(cli, frame):
    score_each_fold(frame.groupby("fold"))
    score_each_fold(list(frame.groupby("fold"))[:2], model="lucky")
    table = table_of(cli)
    assert {own["row"] for own in table["cells"]} == {"net"} and "lucky" in table["rows"]
    assert any("lucky has runs on only 2 of 3 folds" in note for note in table["notes"])


def test_folds_that_share_samples_are_not_pooled(cli, frame):
    score_each_fold([(0, frame[:200]), (1, frame[100:])])
    table = table_of(cli)
    assert [own["metric"] for own in table["cells"]] == ["cls/MacroF1"]
    assert any("25% of the samples" in note for note in table["notes"])


def test_score_prints_both_and_tests_no_fold_against_the_rest(cli, frame):
    done = score_file(cli, frame)
    each = [accuracy_score(part.label, part.pred) for _, part in frame.groupby("fold")]
    assert f"{mean(each):.4f}" in done.out and f"{stdev(each):.4f}" in done.out
    result = he.load("cv")
    assert result.metrics["cls/Acc"].value == pytest.approx(accuracy_score(frame.label, frame.pred))
    assert "fold" not in result.slice_gaps and cli("verify", "cv").status == 0


def test_a_patient_in_two_folds_is_a_leak(cli, frame):
    score_file(cli, frame.assign(patient=np.arange(len(frame)) % 50), "--group", "patient")
    assert "train-overlap" in [check.code for check in he.load("cv").checks]


@pytest.mark.parametrize("folds", [1, np.arange(sum(SIZES))])
def test_a_column_that_holds_no_folds_is_refused(cli, frame, folds):
    done = score_file(cli, frame.assign(fold=folds))
    assert done.status == 2 and "fold" in done.err.splitlines()[-2]

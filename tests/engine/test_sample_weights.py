import json
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from contract.scored_arrays import EXAMPLES, N, rows
from helpers import blobs, codes, loader_of, values
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as sk
from torch.utils.data import DataLoader, TensorDataset, default_collate

import honesteval as he
from honesteval.app.build.config import DataConfig
from honesteval.app.build.data import Data
from honesteval.sources.parts import ModelParts

X, Y = blobs()
WEIGHTS = np.random.default_rng(0).uniform(0.1, 5, len(Y))
TASK = he.Classification(3)
seeds = st.integers(0, 10_000)


def weights_from(rng, n):
    return rng.lognormal(size=n) * (rng.random(n) < 0.9)


def assert_agree(result, wanted):
    assert {key: result.metrics[key].value for key in wanted} == pytest.approx(wanted, abs=1e-9)


@given(seeds)
def test_classes_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, weights = np.arange(60) % 3, weights_from(rng, 60)
    probs = softmax(rng.normal(size=(60, 3)) + np.eye(3)[labels], axis=1)
    decided = {"y_true": labels, "y_pred": probs.argmax(1), "sample_weight": weights}
    result = he.score(TASK, targets=labels, probs=probs, sample_weight=weights, intervals=False)
    wanted = {
        "cls/Acc": sk.accuracy_score(**decided),
        "cls/MacroF1": sk.f1_score(**decided, average="macro"),
        "cls/BalancedAcc": sk.balanced_accuracy_score(**decided),
        "cls/NLL": sk.log_loss(labels, probs, sample_weight=weights),
        "cls/Brier": sk.brier_score_loss(labels, probs, sample_weight=weights),
    }
    assert_agree(result, wanted)


@given(seeds)
def test_curves_with_ties_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, weights = (np.arange(80) % 5 == 0).astype(int), weights_from(rng, 80)
    probs = (0.05 + 0.7 * rng.random(80) + 0.2 * labels).round(1)
    task = he.Classification(2)
    result = he.score(task, targets=labels, probs=probs, sample_weight=weights, intervals=False)
    wanted = {
        "cls/AUROC": sk.roc_auc_score(labels, probs, sample_weight=weights),
        "cls/AUPR": sk.average_precision_score(labels, probs, sample_weight=weights),
    }
    assert_agree(result, wanted)


@given(seeds)
def test_regression_equals_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    true, weights = rng.normal(size=40), weights_from(rng, 40)
    given = {"y_true": true, "y_pred": true + rng.normal(size=40), "sample_weight": weights}
    arrays = {"targets": true, "predictions": given["y_pred"], "sample_weight": weights}
    wanted = {
        "reg/MAE": sk.mean_absolute_error(**given),
        "reg/RMSE": sk.root_mean_squared_error(**given),
        "reg/R2": sk.r2_score(**given),
    }
    assert_agree(he.score(he.Regression(), **arrays, intervals=False), wanted)


def test_each_pixel_counts_by_the_weight_of_its_image():
    task, arrays = EXAMPLES["pixels"]
    decided = {
        "y_true": arrays["targets"].ravel(),
        "y_pred": arrays["logits"].argmax(1).ravel(),
        "sample_weight": np.repeat(WEIGHTS[:N], 30),
    }
    wanted = {
        "seg/mIoU": sk.jaccard_score(**decided, average="macro"),
        "seg/pixAcc": sk.accuracy_score(**decided),
    }
    assert_agree(he.score(task, **arrays, sample_weight=WEIGHTS[:N], intervals=False), wanted)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_weight_of_zero_leaves_a_sample_out_and_equal_weights_change_nothing(name):
    task, arrays = EXAMPLES[name]
    kept = np.arange(N) % 4 > 0
    found = he.score(task, **arrays, sample_weight=kept, intervals=False)
    wanted = values(he.score(task, **rows(arrays, kept), intervals=False))
    for key, score in found.metrics.items():
        if "no weighted form" not in (score.reason or ""):
            assert score.value == pytest.approx(wanted[key], abs=1e-6), key
    alike = he.score(task, **arrays, sample_weight=np.full(N, 0.3))
    assert alike.metrics == he.score(task, **arrays).metrics


def test_a_weighted_number_says_so_and_one_without_a_weighted_form_is_null():
    result = he.score(TASK, targets=Y, logits=X, sample_weight=WEIGHTS)
    assert "sample weight" in result.metrics["cls/Acc"].definition.text
    assert result.metrics["sc/AURC"].value is None
    assert "no weighted form" in result.metrics["sc/AURC"].reason
    effective = result.provenance["data"]["sample_weight"]["effective_size"]
    assert effective == round(WEIGHTS.sum() ** 2 / (WEIGHTS**2).sum())
    assert "weighted" in repr(result)


def test_intervals_ignore_the_scale_of_the_weights_and_widen_with_their_spread():
    def interval(weights):
        return he.score(TASK, targets=Y, logits=X, sample_weight=weights).metrics["cls/Acc"].ci

    assert interval(WEIGHTS) == pytest.approx(interval(1e6 * WEIGHTS))
    assert np.ptp(interval(WEIGHTS**4)) > 1.3 * np.ptp(interval(None))


def test_weights_follow_their_samples_through_a_shuffling_loader_into_slices(cli):
    site = np.arange(120) % 2
    run = {"sample_weight": WEIGHTS, "metadata": {"site": site}, "out": "run"}
    result = he.Evaluator(TASK).run(torch.nn.Identity(), loader_of(X, Y, shuffle=True), **run)
    right = (X.argmax(1) == Y).numpy()
    assert result.metrics["cls/Acc"].value == pytest.approx(np.average(right, weights=WEIGHTS))
    wanted = np.average(right[site == 1], weights=WEIGHTS[site == 1])
    assert result.slices["site"]["1"]["cls/Acc"].value == pytest.approx(wanted)
    assert cli("verify", "run").status == 0
    assert values(he.rescore("run")) == values(result)


def test_a_comparison_is_weighted_and_needs_the_same_weights():
    def run(logits, weights):
        return he.score(TASK, targets=Y, logits=logits, sample_weight=weights)

    heavy = np.arange(120) < 60
    weights, worse = np.where(heavy, 50.0, 1.0), X.clone()
    worse[:60] = X[:60].roll(1, 1)  # wrong where it counts
    worse[60:] = 5 * torch.eye(3)[Y[60:]]
    difference = he.compare(run(X, weights), run(worse, weights)).metrics["cls/Acc"]
    gain = (worse.argmax(1) == Y).double() - (X.argmax(1) == Y).double()
    assert difference.difference == pytest.approx(np.average(gain, weights=weights))
    assert difference.ci[0] < difference.difference < difference.ci[1] < -0.5
    for other in (None, WEIGHTS):
        with pytest.raises(he.InputError, match="weight"):
            he.compare(run(X, weights), run(worse, other))


def test_a_custom_metric_of_the_whole_set_is_given_the_weights_or_is_null():
    def takes(p, sample_weight=None):
        return np.average(p["targets"], weights=sample_weight)

    functions = {
        "each": lambda p: p["targets"],
        "takes": takes,
        "not": lambda p: p["targets"].mean(),
    }
    metrics = [he.CustomMetric(name, own, "Mean label.") for name, own in functions.items()]
    found = he.score(TASK, targets=Y, logits=X, sample_weight=WEIGHTS, metrics=metrics).metrics
    assert found["each"].value == pytest.approx(np.average(Y, weights=WEIGHTS))
    assert found["takes"].value == pytest.approx(found["each"].value)
    assert found["takes"].ci == pytest.approx(found["each"].ci)
    assert found["not"].value is None


def test_a_shifted_set_is_weighted_only_if_it_is_a_copy_of_the_test_set():
    shift = {"copy": loader_of(X.roll(1, 1), Y), "other": loader_of(X.flip(0) + 1, Y.flip(0))}
    evaluator = he.Evaluator(TASK, intervals=False)
    result = evaluator.run(lambda x: x, loader_of(X, Y), shift=shift, sample_weight=WEIGHTS)
    wanted = np.average(X.roll(1, 1).argmax(1) == Y, weights=WEIGHTS)
    assert result.metrics["shift/copy/cls/Acc"].value == pytest.approx(wanted)
    assert result.metrics["shift/other/cls/Acc"].value == (X.argmax(1) == Y).double().mean()
    (check,) = [check for check in result.checks if check.code == "unweighted-samples"]
    assert "shift/other" in check.message and "shift/copy" not in check.message


def test_the_hook_takes_weights():
    evaluator = he.Evaluator(TASK)
    hook = he.training.EvaluatorHook(evaluator, loader_of(X, Y), sample_weight=WEIGHTS)
    found = he.training.Hooks([hook]).after_epoch(torch.nn.Identity())
    assert found["cls/Acc"] == pytest.approx(np.average(X.argmax(1) == Y, weights=WEIGHTS))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "-1 at position 1"),
        ([1, 1, np.nan], "nan at position 2"),
        ([0, 0, 0], "every sample_weight is 0"),
        ([1, 2], "2 values for 3"),
        (["a", "b", "c"], "more than numbers"),
        (np.ones((3, 2)), "shape"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(he.InputError, match=message):
        he.score(TASK, targets=Y[:3], logits=X[:3], sample_weight=weights)


def test_a_column_of_weights_is_used_on_request_and_never_passed_over_in_silence(cli):
    labels, probs = (Y == 0).long().numpy(), X.softmax(1)[:, 0].double().numpy()
    table = pd.DataFrame({"label": labels, "prob": probs, "sample_weight": WEIGHTS})
    table.to_csv("file.csv", index=False)
    command = ["score", "file.csv", "--tracking", "none", "--json"]
    found = json.loads(cli(*command, "--sample-weight", "sample_weight").out)
    wanted = sk.average_precision_score(labels, probs, sample_weight=WEIGHTS)
    assert found["metrics"]["cls/AUPR"]["value"] == pytest.approx(wanted)
    assert found["checks"] == []
    assert cli(*command, "--strict", "--out", "plain").status == 0
    assert codes(he.load("plain")) == ["unweighted-samples"]
    assert cli(*command, "--strict-all").status == 1


def test_the_app_takes_weights_from_a_column_of_the_data(cli, project):
    np.savez("test.npz", x=X, y=Y, w=WEIGHTS)
    data = ["data=arrays", "data.path=test.npz", "data.sample_weight=w", "data.limit=50"]
    outcome = cli("run", *project[:3], *data, "tracking=none", "hydra.run.dir=run")
    assert outcome.status == 0, outcome.err
    saved = he.load("run").predictions()
    place = [int((row == X.numpy()).all(1).argmax()) for row in saved["logits"]]
    wanted = np.average(X.argmax(1)[place] == Y[place], weights=WEIGHTS[place])
    assert he.load("run").metrics["cls/Acc"].value == pytest.approx(wanted)


def test_the_app_warns_of_a_column_of_weights_that_it_was_not_given(cli, project):
    np.savez("test.npz", x=X, y=Y, sample_weight=WEIGHTS)
    data = ["data=arrays", "data.path=test.npz", "data.limit=50"]
    outcome = cli("run", *project[:3], *data, "tracking=none", "hydra.run.dir=run")
    assert outcome.status == 0 and codes(he.load("run")) == ["unweighted-samples"]


def test_a_gap_in_unused_weights_is_no_error_under_a_limit(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("text,label,sample_weight\ngood,a,1.5\nbad,b,\nfine,a,2\n")
    config = DataConfig.of({"source": "text_table", "path": str(table), "limit": 2}, "data")
    with pytest.warns(he.EvaluationWarning, match="'sample_weight' was not used"):
        parts = Data(ModelParts(None, labels=["a", "b"]), 0).parts(config)
    assert len(parts.dataset) == 2


def test_weights_in_a_dict_batch_are_not_passed_over_in_silence():
    evaluator = he.Evaluator(TASK, intervals=False, step=lambda _, batch: (batch["x"], batch["y"]))
    batches = [{"x": X, "y": Y, "sample_weight": torch.tensor(WEIGHTS)}]
    assert codes(evaluator.run(torch.nn.Identity(), batches)) == ["unweighted-samples"]
    assert codes(evaluator.run(torch.nn.Identity(), batches, sample_weight=WEIGHTS)) == []


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("form", ["whole batches", "stream with ids"])
def test_an_order_that_weights_cannot_follow_is_warned_of(form, shuffled):
    parts = torch.arange(len(Y)).chunk(5)
    if form == "whole batches":
        loader = DataLoader([(X[i], Y[i]) for i in parts], batch_size=None, shuffle=shuffled)
    else:
        parts = parts[::-1] if shuffled else parts
        loader = [{"x": X[i], "label": Y[i], "id": i + 7} for i in parts]
    with warnings.catch_warnings(record=True, action="always") as caught:
        he.Evaluator(TASK, intervals=False).run(lambda x: x, loader, sample_weight=WEIGHTS)
    assert any("in the order that they came" in str(w.message) for w in caught) == shuffled


def test_a_collate_function_that_sorts_is_refused_whatever_the_shape_of_the_targets():
    def sorting(items):
        return default_collate(sorted(items, key=lambda item: float(item[1][0])))

    loader = DataLoader(TensorDataset(X, X + 1), batch_size=16, collate_fn=sorting)
    with pytest.raises(he.InputError, match="reorders its batch"):
        he.Evaluator(he.Regression()).run(lambda x: x, loader, sample_weight=WEIGHTS)


def accuracy_with_heavy_samples(count, weight):
    """Only light samples are wrong."""
    place = np.arange(200)
    labels, weights = place % 2, np.where(place < count, weight, 1)
    predictions = np.where(place < 190, labels, 1 - labels)
    arrays = {"targets": labels, "predictions": predictions, "sample_weight": weights}
    return he.score(he.Classification(2), **arrays).metrics["cls/Acc"]


def test_weights_that_leave_a_handful_of_samples_leave_no_interval():
    found = accuracy_with_heavy_samples(5, 40)
    assert found.ci is None and "are worth 19, and 20 are needed" in found.ci_reason


def test_heavy_samples_without_a_mistake_get_a_caution():
    found = accuracy_with_heavy_samples(30, 20)
    assert "the samples that weigh most hold hardly a mistake" in found.caution

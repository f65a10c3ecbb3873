import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import codes, loader_of, values
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn import metrics as sk

import honesteval as he
from honesteval.posthoc import Threshold
from honesteval.posthoc.method import Method

KEY = "post/decision_threshold"


def drawn(seed, n=400, noise=0.0):
    rng = np.random.default_rng(seed)
    odds = -2 + 2 * rng.normal(size=n)
    targets = (rng.random(n) < expit(odds)).astype(int)
    return {"targets": targets, "probs": expit(odds + noise * rng.normal(size=n))}


TEST, VALIDATION = drawn(0), drawn(1)


def fitted(method="threshold", calibration=VALIDATION, test=TEST, **options):
    task = he.Classification(2, post_processing=method)
    return he.score(task, **test, calibration=calibration, **{"intervals": False, **options})


@given(st.integers(0, 10_000), st.booleans(), st.floats(0.3, 0.9))
def test_it_is_the_best_of_all_thresholds_and_lies_between_two_scores(seed, weighted, level):
    y, p = drawn(seed, 80).values()
    p, w = 0.01 + 0.98 * p.round(1), np.random.default_rng(seed).lognormal(0, weighted, 80)
    levels = np.unique([0, *p, 1])
    candidates = (levels[1:] + levels[:-1]) / 2
    found, alarms = ((p > candidates[:, None]) @ (w * side) for side in (y, 1 - y))
    sensitivity, specificity = found / (w @ y), 1 - alarms / (w @ (1 - y))
    f1, youden = 2 * found / (w @ y + found + alarms), sensitivity + specificity
    wanted = {
        Threshold(): candidates[f1 > f1.max() - 1e-12].max(),
        Threshold(maximize="youden"): candidates[youden > youden.max() - 1e-12].max(),
        Threshold(sensitivity=level): candidates[sensitivity >= level - 1e-12].max(),
        Threshold(specificity=level): candidates[specificity >= level - 1e-12].min(),
    }
    if (precise := (found > 0) & (found >= (level - 1e-12) * (found + alarms))).any():
        wanted[Threshold(precision=level)] = candidates[precise].min()
    for method, threshold in wanted.items():
        assert method.choose(p, y == 1, w).threshold == pytest.approx(threshold), method


def test_the_test_set_is_decided_at_it_and_has_no_part_in_it():
    result = fitted(Threshold(sensitivity=0.9))
    threshold, y, p = result.metrics[KEY].value, *TEST.values()
    assert sk.recall_score(VALIDATION["targets"], VALIDATION["probs"] > threshold) >= 0.9
    assert values(result)["post/cls/Sensitivity"] == sk.recall_score(y, p > threshold)
    assert values(result)["cls/Sensitivity"] == sk.recall_score(y, p > 0.5)
    assert result.samples()["correct"].tolist() == ((p > threshold) == y).tolist()
    assert fitted(Threshold(sensitivity=0.9), test=drawn(2)).metrics[KEY].value == threshold
    assert result.lead[:4] == ["cls/AUROC", "cls/AUPR", "post/cls/Sensitivity", "post/cls/PPV"]


def test_a_model_logits_and_the_other_class_as_positive_agree():
    def loader(arrays):
        return loader_of(torch.tensor(logit(arrays["probs"])), torch.tensor(arrays["targets"]))

    wanted = values(fitted())
    evaluator = he.Evaluator(he.Classification(2, post_processing="threshold"), intervals=False)
    result = evaluator.run(torch.nn.Identity(), loader(TEST), calibration=loader(VALIDATION))
    assert {key: values(result)[key] for key in wanted} == pytest.approx(wanted)
    test, validation = (
        {"targets": 1 - s["targets"], "probs": 1 - s["probs"]} for s in (TEST, VALIDATION)
    )
    task = he.Classification(2, positive=0, post_processing="threshold")
    found = values(he.score(task, **test, calibration=validation, intervals=False))
    assert (found[KEY], found["post/cls/PPV"]) == pytest.approx(
        (wanted[KEY], wanted["post/cls/PPV"])
    )


def test_the_calibration_sets_weights_count_and_their_lack_is_warned_of():
    weights = np.where(VALIDATION["targets"], 1, 5)
    copies = {key: np.repeat(own, weights) for key, own in VALIDATION.items()}
    weighted = fitted(calibration={**VALIDATION, "sample_weight": weights}).metrics[KEY].value
    assert weighted == fitted(calibration=copies).metrics[KEY].value > fitted().metrics[KEY].value
    of_test = {"sample_weight": np.where(TEST["targets"], 1, 5)}
    assert codes(fitted(**of_test)) == ["unweighted-samples"]
    assert codes(fitted(Threshold(sensitivity=0.9), **of_test)) == []


@pytest.mark.parametrize(
    ("method", "calibration", "message"),
    [
        ("threshold", None, "never fitted on the test set"),
        ("threshold", TEST, "repeats the test set"),
        ("threshold", {key: own[:300][::-1] for key, own in TEST.items()}, "repeats the test set"),
        ("threshold", {"targets": [0, 0], "probs": [0.1, 0.2]}, "no positive sample among its 2"),
        ("threshold", {"targets": [0, 2], "probs": [0.1, 0.2]}, "in the calibration set, .*2"),
        ("threshold", {"targets": [0, 1], "predictions": [0, 1]}, "predicted labels"),
        ("threshold", {"targets": [0, 1], "prob": [0.1, 0.2]}, "Did you mean 'probs'"),
        ("threshold", ([0, 1], [0.1, 0.2]), "no dict with targets"),
        (Threshold(precision=0.9), {"targets": [1, 0], "probs": [0.1, 0.2]}, "the best has 0.5"),
        (Threshold(sensitivity=0.9), {"targets": [1, 0], "probs": [0, 0.2]}, "the best has 0"),
    ],
)
def test_a_set_that_allows_no_choice_is_refused_with_the_cause(method, calibration, message):
    with pytest.raises(he.InputError, match=message):
        fitted(method, calibration)


def test_bad_options_are_refused():
    with pytest.raises(he.InputError, match="sensitivity, precision at once"):
        Threshold(sensitivity=0.9, precision=0.5)
    with pytest.raises(he.InputError, match="sensitivity"):
        Threshold(sensitivity=95)
    with pytest.raises(he.InputError, match="two classes, and there are 3"):
        he.Classification(3, post_processing="threshold")


def test_too_few_positives_for_the_wanted_sensitivity_are_named():
    few = {"targets": [1] * 8 + [0] * 8, "probs": np.linspace(0.9, 0.1, 16)}
    (check,) = fitted(Threshold(sensitivity=0.95), few).checks
    assert "only 8 positives" in check.message and "takes 19" in check.message
    assert codes(fitted(Threshold(sensitivity=0.8), few)) == []


@pytest.mark.parametrize("shared", ["rows", "ids", "groups", "rounded", "logits"])
def test_an_overlap_with_the_test_set_is_warned_of(shared):
    test, validation = dict(TEST), dict(VALIDATION)
    if shared == "rows":
        validation = {key: np.append(own, TEST[key][:50]) for key, own in VALIDATION.items()}
    elif shared == "rounded":
        validation = {**TEST, "probs": TEST["probs"].round(3)}
    elif shared == "logits":
        validation = {"targets": TEST["targets"], "logits": logit(TEST["probs"])}
    else:
        test[shared], validation[shared] = ([f"p{k + i}" for i in range(400)] for k in (0, 390))
    assert codes(fitted(calibration=validation, test=test)) == ["train-overlap"]


def test_the_same_labels_alone_are_no_overlap():
    labels = np.arange(400) // 200
    rng = np.random.default_rng(0)
    test, validation = ({"targets": labels, "logits": rng.normal(6 * labels - 3)} for _ in "ab")
    assert codes(fitted(calibration=validation, test=test)) == []


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({"logits": VALIDATION["probs"]}, "in the calibration set, every output is a probability"),
        ({"probs": 1 - VALIDATION["probs"]}, "those of the positive class"),
        ({"logits": 50 + logit(VALIDATION["probs"])}, "share a probability of 1"),
    ],
)
def test_the_calibration_sets_scores_are_checked_too(scores, message):
    (check,) = fitted(calibration={"targets": VALIDATION["targets"], **scores}).checks
    assert message in check.message


def test_a_method_of_the_users_own_is_still_fitted():
    class Own(Method):
        name = "own_temperature"
        fit = he.posthoc.Temperature.fit

    assert values(fitted(Own())) == values(fitted("temperature"))


def test_hydra_takes_the_method_beside_its_option(cli):
    keys = ["evaluator.post_processing=threshold", "evaluator.post_processing.specificity=0.9"]
    quick = ["evaluator.intervals=false", "tracking=none", "hydra.run.dir=run"]
    assert cli("run", "experiment=multilabel", *keys, *quick).status == 0
    assert "specificity of 0.9" in (he.load("run").path / "report.html").read_text("utf-8")


def test_other_methods_are_fitted_on_arrays_too():
    sharp = {**VALIDATION, "probs": expit(2 * logit(VALIDATION["probs"]))}
    found = [values(fitted("temperature", own))["post/temperature"] for own in (VALIDATION, sharp)]
    assert found[1] == pytest.approx(2 * found[0], rel=1e-4)


def test_two_models_are_compared_each_at_its_own_threshold(cli):
    y, noisy = TEST["targets"], drawn(0, noise=2.0)
    a = fitted(Threshold(sensitivity=0.9), out="a")
    b = fitted(Threshold(sensitivity=0.9), drawn(1, noise=2.0), noisy)
    given = he.score(he.Classification(2, threshold=0.6), **noisy, intervals=False, out="given")
    baseline = sk.f1_score(y, TEST["probs"] > a.metrics[KEY].value)
    for other, threshold in ((b, b.metrics[KEY].value), (given, 0.6)):
        difference = he.compare(a, other).metrics["post/cls/F1"].difference
        assert difference == pytest.approx(sk.f1_score(y, noisy["probs"] > threshold) - baseline)
    gate = ["--require-no-worse", "post/cls/Sensitivity", "--metrics", "post/cls/Sensitivity"]
    outcome = cli("compare", "a", "given", *gate)
    assert outcome.status == 1 and "above probability 0.6" in outcome.out
    assert cli("compare", "given", "a", *gate).status == 0
    at_a_half = cli(
        "compare", "given", "a", "--require-no-worse", "cls/PPV", "--metrics", "cls/PPV"
    )
    assert "cls/PPV is not at the fitted threshold" in at_a_half.err


def study(arrays, prefix):
    n = len(arrays["targets"])
    return pd.DataFrame(
        {
            "patient": [f"{prefix}{i // 2}" for i in range(n)],
            "site": np.resize(["north", "north", "south", "south"], n),
            "weight": np.where(arrays["targets"], 1, 4),
            "label": np.where(arrays["targets"], "ill", "well"),
            "p_ill": arrays["probs"],
        }
    )


def test_one_command_takes_two_files_with_patients_weights_and_sites(cli):
    test = study(TEST, "t")
    test.to_csv("test.csv", index=False)
    validation = study(VALIDATION, "v").sort_values("label")  # so the other class comes first
    validation[validation.columns[::-1]].to_csv("val.csv", index=False)
    columns = ["--group", "patient", "--sample-weight", "weight", "--metadata", "site"]
    command = ["score", "test.csv", "--calibration", "val.csv", *columns, "--tracking", "none"]
    outcome = cli(*command, "post_processing=threshold", "--out", "run")
    assert outcome.status == 0, outcome.err
    result, weights = he.load("run"), np.where(VALIDATION["targets"], 1, 4)
    threshold = fitted(calibration={**VALIDATION, "sample_weight": weights}).metrics[KEY].value
    assert result.metrics[KEY].value == pytest.approx(threshold) and result.checks == []
    north = test[test.site == "north"]
    wanted = sk.precision_score(
        north.label == "ill", north.p_ill > threshold, sample_weight=north.weight
    )
    assert result.slices["site"]["north"]["post/cls/PPV"].value == pytest.approx(wanted)
    page = (result.path / "report.html").read_text(encoding="utf-8")
    assert "chosen to maximise F1 on 400 other samples" in page
    assert f"hold {TEST['targets'].sum()} positives" in page and "Confusion matrix at 0.5" in page
    assert cli("verify", "run").status == 0
    assert "belongs to one of" in cli("compare", "run", "run", "--disagreements", "val.csv").err
    again = cli("rescore", "run", "post_processing.maximize=youden", "--json")
    assert json.loads(again.out)["metrics"][KEY]["value"] < threshold


def test_a_fault_of_the_calibration_file_names_that_file(cli):
    study(TEST, "t").to_csv("test.csv", index=False)
    validation = study(VALIDATION, "v")
    validation.loc[5, "p_ill"] = 7
    validation.to_csv("val.csv", index=False)
    command = ["score", "test.csv", "post_processing=threshold", "--tracking", "none"]
    outcome = cli(*command, "--calibration", "val.csv")
    assert outcome.status == 2 and "val.csv" in outcome.err.split("error:")[1]
    assert "repeats the test set" in cli(*command, "--calibration", "test.csv").err
    assert "--calibration FILE" in cli(*command).err

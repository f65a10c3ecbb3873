"""Two classes of which one is rare: the metrics of decisions and risks, and their exhibits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from contract import oracles
from contract.cases_classification import of_agreement, of_decisions
from helpers import values
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit, softmax
from sklearn import metrics as sk

import honesteval as he
from honesteval.runs.run import Run

TWO = he.Classification(2)
seeds = st.integers(0, 10_000)


def risks(seed=0, n=600, shift=-2.5):
    """Labels, and probabilities that are too extreme: the true slope is 0.625."""
    rng = np.random.default_rng(seed)
    odds = shift + 1.5 * rng.normal(size=n)
    return (rng.random(n) < expit(odds)).astype(int), expit(1.6 * odds)


def scored(y, p, task=TWO, **options):
    return he.score(task, targets=y, probs=p, **{"intervals": False, "checks": False, **options})


@given(seeds, st.booleans(), st.sampled_from([0, 1]))
def test_decisions_and_risks_equal_scikit_learn(seed, weighted, positive):
    rng = np.random.default_rng(seed)
    y, p = risks(seed, 150, shift=-1)
    p = p.round(2)  # with ties, and with exact 0s
    weights = rng.lognormal(size=150) * (rng.random(150) < 0.9) if weighted else None
    own = np.stack([1 - p, p], axis=1)
    decided = np.where(own[:, positive] > 0.305, positive, 1 - positive)
    wanted = {
        **of_decisions(decided, y, positive, weights),
        **oracles.risk_regressions(own[:, positive], y == positive, weights),
        "cls/TPR@5FPR": oracles.tpr_at(y == positive, own[:, positive], 5, weights),
    }
    task = he.Classification(2, positive=positive, threshold=0.305)
    found = values(scored(y, own, task, sample_weight=weights, metrics=["cls/TPR@5FPR"]))
    assert {key: found[key] for key in wanted} == pytest.approx(wanted, abs=1e-6)


@given(seeds, st.integers(3, 6), st.booleans())
def test_agreement_and_macro_auroc_equal_scikit_learn(seed, classes, weighted):
    rng = np.random.default_rng(seed)
    y, weights = np.arange(90) % classes, rng.lognormal(size=90) if weighted else None
    p = softmax((rng.normal(size=(90, classes)) + np.eye(classes)[y]).round(), axis=1)
    wanted = of_agreement(p.argmax(1), y, weights)
    wanted["cls/MacroAUROC"] = sk.roc_auc_score(y, p, multi_class="ovr", sample_weight=weights)
    result = scored(y, p, he.Classification(classes), sample_weight=weights, metrics=list(wanted))
    assert {key: values(result)[key] for key in wanted} == pytest.approx(wanted, abs=1e-9)


def test_each_share_has_its_own_n_and_clopper_and_pearsons_interval():
    y, p = risks()
    result = scored(y, p, intervals=True)
    (cleared, false_alarms), (missed, found) = result.confusion
    counts = {
        "Sensitivity": (found, missed),
        "Specificity": (cleared, false_alarms),
        "PPV": (found, false_alarms),
        "NPV": (cleared, missed),
    }
    for name, (right, wrong) in counts.items():
        score = result.metrics[f"cls/{name}"]
        assert score.n == right + wrong
        assert score.ci == pytest.approx(stats.binomtest(right, score.n).proportion_ci())


def test_the_slope_shows_what_top_label_ece_hides():
    result = scored(*risks(n=20_000, shift=-4), intervals=True)
    low, high = result.metrics["cal/Slope"].ci
    assert low < 0.625 < high < 0.7 and result.metrics["cal/ECE"].value < 0.03


@pytest.mark.parametrize(
    ("y", "p", "key", "reason"),
    [
        ([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4], "cls/PPV", "no sample is predicted positive"),
        ([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4], "cls/MCC", "of one class"),
        ([0, 0, 0, 0], [0.1, 0.2, 0.3, 0.9], "cls/Sensitivity", "no sample is labelled positive"),
        ([0, 0, 0, 0], [0.1, 0.2, 0.3, 0.9], "cal/Intercept", "one kind is absent"),
        ([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.9], "cal/Slope", "separate the classes"),
        ([0, 0, 1, 1], [0.1, 0.3, 0.3, 0.9], "cal/Slope", "separate the classes"),
        ([0, 0, 1, 1], [0.3, 0.3, 0.3, 0.3], "cal/Slope", "same probability"),
        ([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4], "cls/Precision@5", "only 4 samples"),
    ],
)
def test_an_undefined_value_is_null_with_its_reason(y, p, key, reason):
    score = scored(y, p, metrics=["cls/Precision@5"], intervals=True).metrics[key]
    assert score.value is None and reason in score.reason


def test_predicted_labels_give_the_decisions_alone():
    y, p = risks()
    found = values(he.score(TWO, targets=y, predictions=(p > 0.5).astype(int), intervals=False))
    assert found["cls/PPV"] == sk.precision_score(y, p > 0.5) and "cal/Slope" not in found


def test_a_users_metric_displaces_a_later_default_of_its_key(cli):
    own = he.CustomMetric("cls/Sensitivity", lambda saved: saved["targets"], "The mean label.")
    y, p = risks()
    result = scored(y, p, metrics=[own], out="run")
    assert result.metrics["cls/Sensitivity"].value == pytest.approx(y.mean())
    assert cli("verify", "run").status == 0
    task = he.Classification(2, post_processing="temperature")
    calibration = dict(zip(("targets", "probs"), risks(1), strict=True))
    after = scored(y, p, task, metrics=[replace(own, name="post/cls/PPV")], calibration=calibration)
    assert after.metrics["post/cls/PPV"].value == pytest.approx(y.mean())


def test_rare_positives_lead_with_what_accuracy_hides():
    y, p = risks()
    assert scored(y, p).lead == ["cls/AUROC", "cls/AUPR", "cls/Sensitivity", "cls/PPV"]
    assert scored(y, p, lead=["cls/F1"]).lead == ["cls/F1"]
    own = type("Own", (he.Classification,), {"lead": ("cls/MCC",)})
    assert scored(y, p, own(2)).lead == ["cls/MCC"]
    assert scored(*risks(shift=0)).lead[0] == "cls/Acc"
    y, p = risks(shift=0)
    assert scored(y, p, sample_weight=np.where(y, 1, 30)).lead[0] == "cls/AUROC"


def test_the_figures_draw_the_weighted_numbers(tmp_path):
    (y, p), weights = risks(), np.random.default_rng(0).uniform(1, 3, 600)
    task = he.Classification(2, threshold=0.2)
    result = scored(y, p, task, sample_weight=weights, out=tmp_path)
    found, figures = values(result), Run.of(result).analysis.figures(result.metrics)
    drawn = {own.name: {s.label: s for s in own.grid[0][0].series} for own in figures}

    point = drawn["roc"]["given threshold 0.2"]
    assert (*point.x, *point.y) == pytest.approx(
        (1 - found["cls/Specificity"], found["cls/Sensitivity"])
    )
    point, curve = (drawn["precision_recall"][name] for name in ("given threshold 0.2", "model"))
    assert (*point.x, *point.y) == pytest.approx((found["cls/Sensitivity"], found["cls/PPV"]))
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(found["cls/AUPR"])

    curve = drawn["thresholds"]["sensitivity"]
    assert curve.y == pytest.approx([np.average(p > t, weights=weights * y) for t in curve.x])
    curve = drawn["decision_curve"]["model"]
    gains = [(p > t) * np.where(y, 1, -t / (1 - t)) for t in curve.x[:100]]
    assert curve.y[:100] == pytest.approx(np.average(gains, axis=1, weights=weights))
    tenths, top = (
        drawn["positive_reliability"]["tenths, with 95% intervals"],
        p > np.quantile(p, 0.9),
    )
    wanted = np.average([p[top], y[top]], axis=1, weights=weights[top])
    assert (tenths.x[-1], tenths.y[-1]) == pytest.approx(wanted)

    assert all((tmp_path / f"{name}.png").exists() for name in drawn)
    (row,) = pd.read_csv(tmp_path / "decisions.csv").itertuples()
    assert result.confusion.tolist() == [[row.TN, row.FP], [row.FN, row.TP]]


@pytest.mark.parametrize("y", [[0, 0, 0], [1, 1, 1], [0, 1, 0]])
def test_a_report_is_drawn_of_one_class_or_one_probability(tmp_path, y):
    he.score(TWO, targets=y, logits=logit([0.3] * 3), checks=False, out=tmp_path)
    assert (tmp_path / "decision_curve.png").exists() and (tmp_path / "report.html").exists()

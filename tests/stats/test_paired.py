import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import honesteval as he
from honesteval.stats.shares import mcnemar
from honesteval.stats.verdicts import holm_factors

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")


@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 500), st.floats(0.002, 0.1))
def test_mcnemar_is_exact_and_its_interval_agrees(gained, lost, same, alpha):
    n = max(gained + lost + same, 1)
    test = mcnemar(gained, lost, n)
    expected = stats.binomtest(gained, gained + lost).pvalue if gained + lost else 1
    assert test.p_value == pytest.approx(expected)
    low, high = test.ends(alpha / 2)
    assert -1 <= low <= (gained - lost) / n <= high <= 1
    assert (low <= 0 <= high) == (test.p_value >= alpha)


@pytest.mark.parametrize(("gain", "loss"), [(0.0, 0.03), (0.02, 0.05), (0.3, 0.0)])
def test_mcnemars_interval_holds_a_real_difference(gain, loss):
    counts = np.random.default_rng(0).multinomial(100, [gain, loss, 1 - gain - loss], 2000)
    outcomes, often = np.unique(counts[:, :2], axis=0, return_counts=True)
    low, high = np.transpose([mcnemar(*outcome, 100).ends(0.025) for outcome in outcomes])
    assert often @ ((low <= gain - loss) & (gain - loss <= high)) / 2000 >= 0.945


def test_holm_steps_down_and_never_falls():
    p_values = np.array([0.04, 0.01, 0.03, 0.005, 0.0])
    assert p_values * holm_factors(p_values) == pytest.approx([0.06, 0.03, 0.06, 0.02, 0.0])


def delong(labels, scores):
    """Each model's AUROC and their covariance, from every pair of a positive and a negative."""
    wins = np.array([(1 + np.sign(own[labels, None] - own[~labels])) / 2 for own in scores])
    sides = wins.mean(axis=2), wins.mean(axis=1)
    return wins.mean(axis=(1, 2)), sum(np.cov(side) / side.shape[1] for side in sides)


def assert_is_delongs(labels, scores):
    runs = [he.score(he.Classification(2), targets=labels, probs=own) for own in scores]
    areas, covariance = delong(labels, scores)
    gain, error = areas[1] - areas[0], np.sqrt([-1, 1] @ covariance @ [-1, 1])
    found = he.compare(*runs).metrics["cls/AUROC"]
    assert found.p_value == pytest.approx(2 * stats.norm.sf(abs(gain) / error), rel=1e-6)
    assert found.ci == pytest.approx(stats.norm.interval(0.95, gain, error))
    assert found.method == "DeLong et al. (1988)"
    own = runs[0].metrics["cls/AUROC"]
    assert np.ptp(own.ci) == pytest.approx(2 * 1.96 * np.sqrt(covariance[0, 0]), rel=0.1)


@pytest.mark.parametrize("digits", [1, 9])
def test_aurocs_are_compared_as_delong_does_with_and_without_ties(digits):
    rng = np.random.default_rng(0)
    labels = rng.random(800) < 0.2
    scores = stats.norm.cdf(rng.normal(size=800) + rng.normal(size=(2, 800)) + 2 * labels - 1)
    assert_is_delongs(labels, scores.round(digits))


def test_two_real_models_are_compared_as_delong_does(real_data):
    models = [np.load(real_data / f"cifar10/{name}.npz") for name in ("cleanlab", "wideresnet")]
    cat = 3
    assert_is_delongs(models[0]["labels"][:3000] == cat, [m["probs"][:3000, cat] for m in models])


@pytest.mark.parametrize("shift", [0.0, 0.1, 0.3, 2.0])
def test_a_p_value_is_the_level_at_which_the_interval_reaches_zero(shift):
    targets, first, second = np.random.default_rng(0).standard_normal((3, 300))
    errors = first, 0.8 * first + 0.6 * second + shift
    runs = [he.score(he.Regression(), targets=targets, predictions=targets + e) for e in errors]
    for key, found in he.compare(*runs).metrics.items():
        assert (found.ci[0] <= 0 <= found.ci[1]) == (found.p_value >= 0.05), key
    student = stats.ttest_rel(*np.abs(errors)).pvalue
    assert 0.5 * student <= he.compare(*runs).metrics["reg/MAE"].p_value <= 0.1 + 1.2 * student


def test_a_difference_carries_the_caution_of_either_run():
    targets, errors = np.random.default_rng(0).standard_normal((2, 100))
    spiked = np.where(np.arange(100) == 0, 30, errors / 2)
    runs = [
        he.score(he.Regression(), targets=targets, predictions=targets + e)
        for e in (errors, spiked)
    ]
    for pair in (runs, runs[::-1]):
        assert "a few extreme samples" in he.compare(*pair).metrics["reg/MSE"].caution
    assert he.compare(runs[0], runs[0]).metrics["reg/MSE"].caution is None


def test_one_runs_noise_does_not_mask_the_heavy_tail_of_the_other():
    targets, errors = np.random.default_rng(0).standard_normal((2, 100))
    spiked = np.where(np.arange(100) == 0, 3, errors[::-1] / 10)
    runs = [
        he.score(he.Regression(), targets=targets, predictions=targets + e)
        for e in (errors, spiked)
    ]
    assert stats.ttest_rel(errors**2, spiked**2).pvalue < 1e-4
    assert runs[1].metrics["reg/MSE"].ci[1] > runs[0].metrics["reg/MSE"].value
    assert he.compare(*runs).metrics["reg/MSE"].verdict == "cannot tell"

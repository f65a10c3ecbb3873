"""Each metric gets its named method, and agrees with an independent implementation of it."""

import re

import numpy as np
import pytest
from scipy import stats

import honesteval as he
from honesteval.stats.shares import clopper_pearson


def arrays(n, signal=2.0):
    rng = np.random.default_rng(0)
    labels = np.arange(n) % 3
    return {"targets": labels, "logits": rng.standard_normal((n, 3)) + signal * np.eye(3)[labels]}


def scores(**given):
    return he.score(he.Classification(3), checks=False, **given).metrics


def exact(hits, n):
    return tuple(stats.binomtest(int(hits), int(n)).proportion_ci(method="exact"))


def errors_of(errors, **options):
    targets = np.linspace(0, 10, len(errors))
    return he.score(
        he.Regression(), targets=targets, predictions=targets + errors, **options
    ).metrics


@pytest.mark.parametrize(("hits", "n"), [(0, 10), (7, 7), (771, 797), (3, 200), (1, 1)])
def test_a_share_gets_clopper_and_pearsons_interval(hits, n):
    found = scores(targets=np.zeros(n, int), predictions=(np.arange(n) >= hits) * 1)["cls/Acc"]
    assert found.ci == pytest.approx(exact(hits, n), abs=1e-9)
    assert found.ci_method == "Clopper-Pearson (1934)" and found.caution is None


@pytest.mark.parametrize("n", [1e6, 1e12, 1e30])
def test_a_share_of_very_many_trials_keeps_its_digits(n):
    assert np.ptp(clopper_pearson(0.5, n)) == pytest.approx(1.96 / np.sqrt(n), rel=0.1)
    poisson = stats.gamma.ppf([0.025, 0.975], [3, 4]) / n
    np.testing.assert_allclose(clopper_pearson(3 / n, n), poisson, rtol=1e-3)


def test_a_grouped_share_gets_korn_and_graubards_interval():
    rng = np.random.default_rng(0)
    right = rng.random((40, 10)) < rng.beta(4, 1, (40, 1))
    given = {"targets": np.zeros(400, int), "predictions": 1 - right.ravel()}
    found = scores(**given, groups=np.arange(400) // 10)["cls/Acc"]
    share, error = right.mean(), stats.sem(right.mean(axis=1))
    n = share * (1 - share) / error**2 * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, 39)) ** 2
    hits = share * n
    expected = stats.beta.ppf([0.025, 0.975], [hits, hits + 1], [n - hits + 1, n - hits])
    assert found.ci == pytest.approx(expected) and "Korn and Graubard" in found.ci_method


def test_finding_every_one_of_few_positives_is_no_certainty():
    labels = np.repeat([1, 0], [8, 492])
    predicted = np.repeat([1, 0], [58, 442])
    found = he.score(he.Classification(2), targets=labels, predictions=predicted, checks=False)
    score = found.metrics["cls/BalancedAcc"]
    classes = stats.binomtest(8, 8), stats.binomtest(442, 492)
    reaches = [own.statistic - own.proportion_ci(method="wilson").low for own in classes]
    assert score.ci[0] == pytest.approx(score.value - np.linalg.norm(reaches) / 2)
    assert score.ci[0] < 0.8 and "MOVER" in score.ci_method and score.caution is None


def test_many_classes_near_100_percent_reach_as_far_as_the_normal_interval():
    labels = np.arange(5000) % 500
    predicted = np.where(np.random.default_rng(0).random(5000) < 0.97, labels, (labels + 1) % 500)
    found = he.score(he.Classification(500), targets=labels, predictions=predicted).metrics
    balanced, plain = found["cls/BalancedAcc"], found["cls/Acc"]
    assert balanced.ci[1] == pytest.approx(plain.ci[1], abs=5e-4)


def test_classes_that_err_together_in_a_group_are_not_averaged_as_independent():
    groups, labels = np.arange(1800) // 30, np.arange(1800) % 3
    right = np.random.default_rng(0).random(60)[groups] < 0.7
    found = scores(
        targets=labels, predictions=np.where(right, labels, 2 - labels // 2), groups=groups
    )
    assert found["cls/BalancedAcc"].ci == pytest.approx(found["cls/Acc"].ci, abs=0.02)


def test_a_class_without_labels_could_have_any_recall():
    labels = np.arange(600) % 2
    score = scores(targets=labels, predictions=labels)["cls/MacroRecall"]
    assert score.value == pytest.approx(2 / 3) and score.ci[1] == 1


def test_a_mean_of_losses_gets_the_bootstrap_t_interval():
    losses = np.random.default_rng(0).exponential(size=300) ** 2
    drawn = np.random.default_rng(1).choice(losses, (20_000, 300))
    t = (drawn.mean(axis=1) - losses.mean()) / stats.sem(drawn, axis=1)
    low, high = losses.mean() - stats.sem(losses) * np.quantile(t, [0.975, 0.025])
    found = errors_of(np.sqrt(losses))
    assert found["reg/MSE"].ci == pytest.approx((low, high), abs=0.4 * stats.sem(losses))
    assert high > losses.mean() + 2.4 * stats.sem(losses)  # so Student's interval would fail
    assert found["reg/MSE"].ci_method.startswith("bootstrap-t (Hall 1992)")
    assert found["reg/RMSE"].ci == pytest.approx(np.sqrt(found["reg/MSE"].ci))


@pytest.mark.parametrize("signal", [0, 2, 30, -30])
def test_every_interval_holds_its_value_has_a_width_and_names_a_source(signal):
    for key, score in scores(**arrays(60, signal)).items():
        if key != "cal/MCE":
            low, high = score.ci
            assert low <= score.value <= high and low < high, key
            assert re.search(r"(19|20)\d\d\)", score.ci_method), key


def test_a_flawless_sample_does_not_prove_a_flawless_model():
    found = scores(**arrays(90, signal=30))
    assert found["cls/MacroF1"].ci == pytest.approx(found["cls/Acc"].ci)
    assert found["cls/NLL"].ci[1] > 3 / 90 and "no mistake" in found["cls/NLL"].caution


@pytest.mark.parametrize("n", [90, 2000])
def test_the_order_of_the_rows_changes_nothing_and_the_seed_does(n):
    given, order = arrays(n), np.random.default_rng(1).permutation(n)
    plain = scores(**given)
    assert scores(**{key: values[order] for key, values in given.items()}, ids=order) == plain
    assert scores(**given, seed=1)["cls/NLL"].ci != plain["cls/NLL"].ci


def test_copies_in_one_group_add_no_certainty():
    given = arrays(60)
    copies = {key: np.repeat(values, 10, axis=0) for key, values in given.items()}
    grouped = scores(**copies, groups=np.repeat(np.arange(60), 10))
    assert grouped["cls/Brier"].ci == pytest.approx(scores(**given)["cls/Brier"].ci)
    assert np.ptp(grouped["cls/Acc"].ci) > 2.5 * np.ptp(scores(**copies)["cls/Acc"].ci)


def test_too_few_groups_get_a_reason():
    score = scores(**arrays(190), groups=np.arange(190) % 19)["cls/Acc"]
    assert score.ci is None and "19 groups" in score.ci_reason


@pytest.mark.parametrize(("positives", "open_ended"), [(39, True), (40, False)])
def test_a_threshold_needs_two_positives_beyond_it(positives, open_ended):
    labels = (np.arange(200) < positives).astype(int)
    logits = np.random.default_rng(0).standard_normal(200) + 3 * labels
    found = he.score(he.Classification(2), targets=labels, logits=logits, checks=False).metrics
    assert (found["cls/FPR95"].ci[1] == 1) == open_ended


def test_a_perfect_ranking_of_few_positives_is_as_uncertain_as_they_are_few():
    labels = (np.arange(500) < 6).astype(int)
    found = he.score(he.Classification(2), targets=labels, probs=0.2 + 0.6 * labels).metrics
    for key in ("cls/AUROC", "cls/AUPR", "cls/F1"):
        assert found[key].ci == pytest.approx(exact(6, 6)) and found[key].caution, key


def test_a_few_huge_errors_get_a_caution_and_gaussian_ones_none():
    errors = np.random.default_rng(0).standard_normal(100)
    assert not any(score.caution for score in errors_of(errors).values())
    errors[:2] = 12
    found = errors_of(errors)
    for key in ("reg/MSE", "reg/RMSE", "reg/R2"):
        assert found[key].caution == "a few extreme samples carry the value (an effective 3 of 100)"
    assert found["reg/MAE"].caution is None


def test_unequal_groups_get_a_caution_and_equal_ones_none():
    equal = scores(**arrays(600, signal=1), groups=np.arange(600) // 20)
    assert not any(score.caution for score in equal.values())
    unequal = scores(**arrays(600, signal=1), groups=np.minimum(np.arange(600) // 10, 29))
    assert all("(an effective 3 of 30)" in s.caution for s in unequal.values() if s.ci)


@pytest.mark.parametrize("seed", range(8))
def test_rounding_under_weights_is_no_spread(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=3000)
    given = {"groups": np.arange(3000) // 100, "sample_weight": rng.random(3000)}
    found = scores(targets=labels, predictions=labels, **given)
    assert found["cls/Acc"].ci == pytest.approx(exact(30, 30), abs=0.002)
    assert found["cls/BalancedAcc"].ci[0] < 0.95


def test_a_class_without_weight_is_a_class_without_labels():
    given = arrays(300)
    kept = given["targets"] > 0
    weighted = scores(**given, sample_weight=kept * 1.0)["cls/BalancedAcc"]
    alone = scores(**{key: values[kept] for key, values in given.items()})["cls/BalancedAcc"]
    assert weighted.ci == pytest.approx(alone.ci, abs=0.005)


def test_a_flawless_share_counts_its_groups_not_their_buckets():
    labels = np.arange(6000) % 3
    found = scores(targets=labels, predictions=labels, groups=np.arange(6000) // 2)["cls/Acc"]
    assert found.ci == pytest.approx(exact(3000, 3000))


def test_errors_too_large_for_a_variance_get_a_reason():
    found = errors_of(1e100 * np.random.default_rng(0).standard_normal(100))["reg/MSE"]
    assert found.ci is None and "too large" in found.ci_reason


def test_a_value_on_its_bound_keeps_the_spread_of_its_resamples():
    labels = np.zeros(200, int)
    given = {"predictions": (np.arange(200) % 20 == 10) * 1, "confidence": np.linspace(0.5, 1, 200)}
    found = scores(targets=labels, **given)["sc/Cov@5Risk"]
    assert found.value == 1 and found.ci[0] < 0.8


def test_uneven_weights_get_a_caution_on_a_small_set():
    def caution(n):
        weights = np.random.default_rng(0).lognormal(sigma=1.3, size=n)
        return errors_of(np.linspace(1, 2, n), sample_weight=weights)["reg/MAE"].caution

    assert "a few heavy samples" in caution(150) and caution(1000) is None

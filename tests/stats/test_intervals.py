import numpy as np
import pytest
from scipy import stats

import honesteval as he
from honesteval.core.weights import Rows
from honesteval.stats.intervals import wilson
from honesteval.stats.resampling import count_blocks, degrees_of_freedom


def arrays(n, signal=2.0):
    rng = np.random.default_rng(0)
    labels = np.arange(n) % 3
    return {"targets": labels, "logits": rng.standard_normal((n, 3)) + signal * np.eye(3)[labels]}


def scores(**given):
    return he.score(he.Classification(3), checks=False, **given).metrics


def weights(seed=0, **columns):
    return np.vstack(list(count_blocks(Rows(columns), seed, 300)))


@pytest.mark.parametrize(("hits", "n"), [(0, 10), (7, 7), (771, 797), (3, 200)])
def test_wilson_agrees_with_scipy(hits, n):
    expected = stats.binomtest(hits, n).proportion_ci(method="wilson")
    assert wilson(hits / n, n) == pytest.approx(tuple(expected), abs=1e-12)


def test_a_mean_of_many_gets_about_the_normal_interval():
    given = arrays(2000)
    losses = np.log(np.exp(given["logits"]).sum(axis=1))
    losses -= given["logits"][np.arange(2000), given["targets"]]
    low, high = scores(**given)["cls/NLL"].ci
    assert (low + high) / 2 == pytest.approx(losses.mean(), abs=0.3 * stats.sem(losses))
    assert 1 < (high - low) / (2 * 1.96 * stats.sem(losses)) < 1.25


@pytest.mark.parametrize("signal", [0, 2, 30, -30])
def test_every_interval_holds_its_value_and_has_a_width(signal):
    for key, score in scores(**arrays(60, signal)).items():
        if key != "cal/MCE":
            low, high = score.ci
            assert low <= score.value <= high and low < high, key


def test_a_flawless_sample_does_not_prove_a_flawless_model():
    found = scores(**arrays(90, signal=30))
    assert found["cls/MacroF1"].ci == pytest.approx(found["cls/Acc"].ci)
    assert found["cls/NLL"].ci[1] > 3 / 90


def test_the_order_of_the_rows_changes_nothing_and_the_seed_does():
    given, order = arrays(90), np.random.default_rng(1).permutation(90)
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


def test_a_constant_without_bounds_gets_no_interval_of_width_zero():
    ones = he.CustomMetric("ones", lambda fields: np.ones(len(fields["ids"])), "Always 1.")
    zeros = he.CustomMetric("zeros", lambda fields: np.zeros(len(fields["ids"])), "Always 0.")
    found = scores(**arrays(60), metrics=[ones, zeros])
    assert found["ones"].ci[0] == pytest.approx(wilson(1, 60)[0])
    assert found["zeros"].ci is None and "every resample" in found["zeros"].ci_reason


def test_weights_are_multinomial_within_each_stratum():
    strata = np.arange(100) >= 70
    drawn = weights(ids=np.arange(100), strata=strata)
    assert (drawn[:, strata].sum(axis=1) == 30).all() and (drawn.sum(axis=1) == 100).all()
    assert (drawn == 0).mean() == pytest.approx(np.exp(-1), abs=0.015)
    assert np.abs(drawn.mean(axis=0) - 1).max() < 0.25


def test_weights_are_the_same_in_every_release():
    assert weights(ids=np.arange(6))[:2].tolist() == [[1, 2, 0, 2, 0, 1], [2, 1, 0, 1, 1, 1]]


def test_a_dominant_group_leaves_few_degrees_of_freedom():
    ids = np.arange(100)
    assert degrees_of_freedom(Rows({"ids": ids, "groups": ids // 4})) == 24
    assert degrees_of_freedom(Rows({"ids": ids, "groups": np.minimum(ids, 50)})) < 3


@pytest.mark.parametrize(("positives", "open_ended"), [(39, True), (40, False)])
def test_a_threshold_needs_two_positives_beyond_it(positives, open_ended):
    labels = (np.arange(200) < positives).astype(int)
    logits = np.random.default_rng(0).standard_normal(200) + 4 * labels
    found = he.score(he.Classification(2), targets=labels, logits=logits, checks=False).metrics
    assert (found["cls/FPR95"].ci[1] == 1) == open_ended
    assert found["cls/AUROC"].ci[0] <= found["cls/AUROC"].value - 0.5 / positives

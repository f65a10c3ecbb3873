"""Users' metrics keep to their bounds, and claim no certainty from a handful of samples."""

import numpy as np
import pytest
from scipy import stats

import honesteval as he

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")


def scored(function, positives, missed=0, bounds=None, **options):
    labels = (np.arange(500) < positives).astype(int)
    probs = np.where(labels, np.linspace(0.8, 0.9, 500), 0.1)
    probs[:missed] = 0.2
    metric = he.CustomMetric("own", function, "Mine.", higher_is_better=True, bounds=bounds)
    return he.score(he.Classification(2), targets=labels, probs=probs, metrics=metric, **options)


def confidences(fields):
    return np.where(fields["targets"] == 1, fields["probs"][:, -1], np.nan)


def found(fields):
    return np.where(fields["targets"] == 1, fields["probs"][:, -1] > 0.5, np.nan)


def of_the_set(per_sample):
    def mean(fields):
        values = per_sample(fields)
        return np.nan if np.isnan(values).all() else np.nanmean(values)

    return mean


@pytest.mark.parametrize("bounds", [None, (0, 1)])
@pytest.mark.parametrize("per_sample", [found, confidences])
@pytest.mark.parametrize(("positives", "missed"), [(1, 0), (3, 0), (10, 0), (10, 1)])
def test_a_function_of_a_handful_of_samples_gets_no_interval(positives, missed, per_sample, bounds):
    score = scored(of_the_set(per_sample), positives, missed, bounds).metrics["own"]
    assert score.value > 0.5 and score.ci is None and "resamples" in score.ci_reason


@pytest.mark.parametrize("function", [found, of_the_set(found)])
def test_an_interval_keeps_to_the_bounds(function):
    assert scored(function, 40, missed=1).metrics["own"].ci[1] > 1
    low, high = scored(function, 40, missed=1, bounds=(0, 1)).metrics["own"].ci
    assert low < 0.9 and 0.975 < high <= 1
    assert scored(function, 40, missed=1, bounds=(None, 1)).metrics["own"].ci[1] <= 1


@pytest.mark.parametrize(("positives", "missed"), [(1, 0), (10, 0), (60, 9)])
def test_a_share_of_the_samples_that_apply_gets_the_exact_interval(positives, missed):
    score = scored(found, positives, missed, bounds=(0, 1)).metrics["own"]
    expected = stats.binomtest(positives - missed, positives)
    assert (score.n, score.value) == (positives, pytest.approx(expected.statistic))
    assert score.ci == pytest.approx(tuple(expected.proportion_ci()))


def test_a_mean_rests_on_the_samples_that_it_applies_to():
    result = scored(confidences, 200, metadata={"half": np.arange(500) < 250})
    score, values = result.metrics["own"], np.linspace(0.8, 0.9, 500)[:200]
    assert (score.n, score.value) == (200, pytest.approx(values.mean()))
    assert np.ptp(score.ci) == pytest.approx(2 * 1.97 * stats.sem(values), rel=0.15)
    nowhere = result.slices["half"]["False"]["own"]
    assert (nowhere.n, nowhere.value) == (0, None)
    assert "applies to 5 of the samples" in scored(confidences, 5).metrics["own"].ci_reason


def test_runs_are_compared_though_a_metric_applies_to_other_samples_in_each():
    def precision(fields):
        return np.where(fields["probs"][:, -1] > 0.15, fields["probs"][:, -1] > 0.5, np.nan)

    def above(fields):
        return np.where(fields["probs"][:, -1] > 0.5, fields["probs"][:, -1], np.nan)

    gain = he.compare(scored(above, 200), scored(above, 200, missed=80)).metrics["own"]
    assert gain.verdict == "better"
    bounded, unbounded = scored(precision, 200, 9, (0, 1)), scored(precision, 200, 30)
    assert "bounds differ" in he.compare(bounded, unbounded).metrics["own"].reason


def test_booleans_are_a_share_and_a_constant_of_unknown_range_has_no_interval():
    always = scored(lambda fields: fields["targets"] < 2, 50).metrics["own"]
    assert always.ci == pytest.approx((0.025 ** (1 / 500), 1))
    constant = scored(lambda fields: np.full(len(fields["ids"]), 3.0), 50, missed=1).metrics["own"]
    assert constant.ci is None and "none of the samples moves it" in constant.ci_reason


def test_wrong_bounds_are_refused():
    with pytest.raises(he.InputError, match=r"returned 0.8, outside its bounds \(0.0, 0.5\)"):
        scored(confidences, 50, bounds=(0, 0.5))
    for bounds in ((1, 0), (0, np.nan)):
        with pytest.raises(he.InputError, match="lowest value, then a higher one"):
            he.CustomMetric("own", found, "Mine.", bounds=bounds)


def test_open_bounds_are_saved(tmp_path):
    result = scored(confidences, 50, bounds=(0, np.inf), out=tmp_path / "run")
    assert he.load(tmp_path / "run").metrics == result.metrics


def test_a_handful_of_samples_is_noticed_inside_a_larger_function():
    def balanced(fields):
        return of_the_set(found)(fields) / 2 + np.mean(fields["ids"] % 5 > 0) / 2

    score = scored(balanced, 3).metrics["own"]
    assert score.ci is None and "undefined in some resamples" in score.ci_reason


@pytest.mark.parametrize("bounds", [(0, 1e6), (-1e18, 1e18), (-1e18, 1000)])
def test_loose_bounds_hide_no_heavy_tail_and_cost_no_digits(bounds):
    losses = np.where(np.arange(500) < 3, 300, np.linspace(0, 1, 500))
    score = scored(lambda fields: losses, 50, bounds=bounds).metrics["own"]
    assert np.ptp(score.ci) == pytest.approx(2 * 1.96 * stats.sem(losses), rel=0.3)
    assert "a few extreme samples" in score.caution


def test_a_slice_without_weight_is_not_compared():
    def mean(fields, sample_weight):
        return np.average(fields["probs"][:, -1], weights=sample_weight)

    odd = np.arange(500) % 2
    run = scored(mean, 50, metadata={"odd": odd}, sample_weight=odd, lead="own", intervals=False)
    assert list(he.compare(run, run).pairs[0].slices["odd"]) == ["1"]

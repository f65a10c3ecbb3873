"""`compare_methods`, against the formulas and SciPy's Welch test."""

import json

import numpy as np
import pytest
from helpers import blobs, loader_of, passing_layer
from scipy import stats

import honesteval as he

N = 400
LABELS = np.arange(N) % 2


def guessing(right, labels=LABELS, **options):
    guesses = np.where(right, labels, 1 - labels)
    return he.score(he.Classification(2), targets=labels, predictions=guesses, **options)


def trainings(seed, *accuracies):
    """Which samples each run gets right."""
    rng = np.random.default_rng(seed)
    return np.array([rng.random(N) < accuracy for accuracy in accuracies])


def study_of(metrics="cls/Acc", **rights):
    methods = {name: [guessing(right) for right in own] for name, own in rights.items()}
    return he.compare_methods(methods, metrics=metrics)


def reach_by_the_formula(per_sample, *per_run):
    terms = [(np.var(own, ddof=1) / len(own), len(own) - 1) for own in per_run]
    terms.append((np.var(per_sample, ddof=1) / N, N - 1))
    variance = sum(own for own, _ in terms)
    freedom = variance**2 / sum(own**2 / own_freedom for own, own_freedom in terms)
    return stats.t.ppf(0.975, freedom) * np.sqrt(variance)


@pytest.mark.parametrize("spread", [0, 0.02, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_the_intervals_add_the_variance_of_runs_and_of_samples(seed, spread):
    a = trainings(seed, 0.7 - spread, 0.7, 0.7 + spread)
    b = trainings(seed + 10, 0.75, 0.75 + spread, 0.75, 0.75)
    study = study_of(a=a, b=b)

    found = study.pairs[0].metrics["cls/Acc"]
    reach = reach_by_the_formula(b.mean(0) - a.mean(0), a.mean(1), b.mean(1))
    assert found.difference == pytest.approx(b.mean() - a.mean())
    assert (found.ci[1] - found.ci[0]) / 2 == pytest.approx(reach, rel=0.08)
    assert (found.p_value < 0.05) == (found.verdict != "cannot tell") == (found.ci[0] > 0)

    own = study.methods["a"]["cls/Acc"]
    assert (own.mean, own.std) == pytest.approx((a.mean(), a.mean(1).std(ddof=1)))
    reach = reach_by_the_formula(a.mean(0), a.mean(1))
    assert (own.ci[1] - own.ci[0]) / 2 == pytest.approx(reach, rel=0.08)


def test_where_seeds_outweigh_the_samples_it_is_welchs_test():
    targets, errors = np.random.default_rng(0).standard_normal((2, N))
    offsets = {"a": [10, 14, 19], "b": [22, 31, 27, 38]}
    methods = {
        name: [
            he.score(he.Regression(), targets=targets, predictions=targets + offset + errors / 100)
            for offset in own
        ]
        for name, own in offsets.items()
    }
    study = he.compare_methods(methods, metrics="reg/MAE")
    found = study.pairs[0].metrics["reg/MAE"]
    welch = stats.ttest_ind(offsets["b"], offsets["a"], equal_var=False)
    assert found.p_value == pytest.approx(welch.pvalue, rel=1e-3)
    assert found.ci == pytest.approx(tuple(welch.confidence_interval()), rel=1e-3)
    assert found.verdict == "worse"


def test_a_lucky_seed_wins_as_a_checkpoint_and_not_as_a_method():
    a, b = trainings(0, 0.6, 0.75, 0.9), trainings(1, 0.9, 0.65, 0.8)
    assert he.compare(guessing(a[0]), guessing(b[0])).metrics["cls/Acc"].verdict == "better"
    assert study_of(a=a, b=b).pairs[0].metrics["cls/Acc"].verdict == "cannot tell"


def test_seeds_that_agree_do_not_make_up_for_few_samples():
    """Each run of b mends the same 3 samples, which a test of the runs alone takes for proof."""
    a = np.ones((3, N), dtype=bool)
    a[:, :40] = False
    for run in range(3):
        a[run, 100 + run] = False
    b = a.copy()
    b[:, :3] = True
    assert study_of(a=a, b=b).pairs[0].metrics["cls/Acc"].verdict == "cannot tell"


def test_swapping_the_methods_mirrors_the_interval():
    a, b = trainings(0, 0.7, 0.72, 0.71), trainings(1, 0.9, 0.91, 0.92)
    there, back = (
        own.pairs[0].metrics["cls/Acc"] for own in (study_of(a=a, b=b), study_of(b=b, a=a))
    )
    assert (there.verdict, back.verdict) == ("better", "worse")
    assert there.ci == pytest.approx((-back.ci[1], -back.ci[0]))


def test_several_methods_are_holm_corrected():
    a, b, c = (trainings(seed, *[0.7 + 0.04 * seed] * 3) for seed in range(3))
    found = [pair.metrics["cls/Acc"] for pair in study_of(a=a, b=b, c=c).pairs]
    low, high = sorted(own.uncorrected_p_value for own in found)
    assert sorted(own.p_value for own in found) == pytest.approx([2 * low, max(2 * low, high)])


def test_one_run_does_not_cover_the_seeds():
    a, b = map(guessing, trainings(0, 0.6, 0.9))
    with pytest.warns(he.EvaluationWarning, match="Training seeds are not covered for a, b"):
        found = he.compare_methods({"a": [a], "b": b}).pairs[0].metrics["cls/Acc"]
    assert found.ci == he.compare(a, b).metrics["cls/Acc"].ci and "seeds" in found.caution


def test_identical_weights_are_no_repeats():
    def evaluated(seed, scale):
        model = passing_layer()
        model.weight.data *= scale
        return he.Evaluator(he.Classification(3), seed=seed).run(model, loader_of(*blobs()))

    runs = [evaluated(0, 1), evaluated(1, 1), evaluated(0, 2)]
    with pytest.warns(he.EvaluationWarning, match=r"Not counted: m\[1\].*identical weights"):
        study = he.compare_methods({"m": runs}, metrics="cls/NLL")
    assert study.runs == {"m": ["m[0]", "m[2]"]} and study.methods["m"]["cls/NLL"].n_runs == 2


def test_identical_predictions_are_no_repeats():
    with pytest.warns(he.EvaluationWarning, match="identical predictions"):
        study = study_of(a=trainings(0, 0.7, 0.8)[[0, 0, 1]])
    assert study.methods["a"]["cls/Acc"].n_runs == 2


def test_groups_of_one_run_widen_every_method():
    patients = np.arange(N) // 10
    hard = np.random.default_rng(0).random(40)[patients] < 0.3
    rights = trainings(0, 0.98, 0.98, 0.98) & ~hard

    def width(**options):
        runs = [guessing(rights[0], **options), *map(guessing, rights[1:])]
        low, high = he.compare_methods({"a": runs}, metrics="cls/Acc").methods["a"]["cls/Acc"].ci
        return high - low

    with pytest.warns(he.EvaluationWarning, match="groups"):
        assert width(groups=patients) > 2.5 * width()


def test_other_definitions_leave_the_metric_out_and_name_the_runs():
    def scored(seed, n_bins):
        logits, labels = blobs(seed=seed)
        return he.score(he.Classification(3, n_bins=n_bins), targets=labels, logits=logits)

    methods = {"a": [scored(0, 15), scored(1, 15)], "b": [scored(2, 5), scored(3, 5)]}
    (pair,) = he.compare_methods(methods, metrics=["cls/Acc", "cal/ECE"]).pairs
    assert list(pair.metrics) == ["cls/Acc"] and "a[0] and b[0]" in pair.left_out["cal/ECE"]


def test_folders_give_what_results_give(tmp_path):
    rights = trainings(0, 0.7, 0.8)
    runs = [guessing(right, out=tmp_path / str(n)) for n, right in enumerate(rights)]
    of_folders = he.compare_methods({"a": [tmp_path / "0", str(tmp_path / "1")]})
    assert of_folders.to_json() == he.compare_methods({"a": runs}).to_json()
    assert json.dumps(of_folders.to_json(), allow_nan=False) and "a: 2 runs" in repr(of_folders)


def test_bad_input_gets_its_cause():
    run, other = guessing(LABELS == 0), guessing(LABELS == 0, labels=1 - LABELS)
    for methods, metrics, message in [
        ([run, run], None, "dict of their runs"),
        ({"a": [run], "b": []}, None, "'b' has no runs"),
        ({"a": [run], "b": [other]}, None, r"a\[0\].*b\[0\]"),
        ({"a": [run]}, "cls/Ac", "Did you mean 'cls/Acc'"),
    ]:
        with pytest.raises(he.InputError, match=message):
            he.compare_methods(methods, metrics=metrics)

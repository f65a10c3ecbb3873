import json

import numpy as np
import pytest
import torch
from scipy import stats
from torch.utils.data import DataLoader, TensorDataset

import honesteval as he
from honesteval.comparison.compare import compare_sweep

N = 150
LABELS = np.arange(N) % 3
TASK = he.Classification(3)


def logits(seed=0, signal=1.5):
    return np.random.default_rng(seed).standard_normal((N, 3)) + signal * np.eye(3)[LABELS]


def run(seed=0, signal=1.5, task=TASK, **options):
    given = {"targets": LABELS, "logits": logits(seed, signal), "intervals": False, **options}
    return he.score(task, checks=False, **given)


def live(inputs, **options):
    def loader(values):
        return DataLoader(TensorDataset(torch.tensor(values), torch.tensor(LABELS)), batch_size=N)

    sets = {"ood": loader(options.pop("ood"))} if "ood" in options else {}
    evaluator = he.Evaluator(TASK, intervals=False)
    return evaluator.run(torch.nn.Identity(), loader(inputs), **sets, **options)


def test_a_small_gap_on_797_samples_cannot_be_told():
    labels = np.arange(797) % 2
    wrong = np.arange(797) < 26, (np.arange(797) >= 6) & (np.arange(797) < 35)
    a, b = (he.score(he.Classification(2), targets=labels, predictions=labels ^ w) for w in wrong)
    found = he.compare(a, b).metrics["cls/Acc"]
    assert found.difference == pytest.approx(-3 / 797)
    assert found.p_value == pytest.approx(stats.binomtest(6, 15).pvalue)
    assert found.verdict == "cannot tell"
    assert 8 / 797 < found.detectable < 10 / 797


def test_verdicts_follow_each_metrics_direction():
    weak, strong = run(0, 0.5), run(1, 3.0)
    forward, back = he.compare(weak, strong).metrics, he.compare(strong, weak).metrics
    for key in ("cls/Acc", "cls/NLL", "sc/AURC", "cls/MacroF1"):
        assert (forward[key].verdict, back[key].verdict) == ("better", "worse")
        assert forward[key].ci == pytest.approx([-end for end in back[key].ci[::-1]])
    entropy, mce = forward["cls/Entropy"], forward["cal/MCE"]
    assert entropy.verdict == "cannot tell" and "lower, but neither" in entropy.reason
    assert (mce.ci, mce.p_value, mce.verdict) == (None, None, "cannot tell")


def test_pairing_shows_what_two_wide_intervals_hide():
    noise = 0.1 * np.random.default_rng(5).standard_normal((N, 3))
    scores = logits(), logits(signal=1.53) + noise
    a, b = (run(logits=values, intervals=True) for values in scores)
    found = he.compare(a, b).metrics["cls/NLL"]
    losses = [np.log(np.exp(z).sum(axis=1)) - z[np.arange(N), LABELS] for z in scores]
    expected = stats.ttest_rel(losses[1], losses[0]).confidence_interval()
    assert found.ci == pytest.approx(expected, abs=0.12 * np.ptp(expected))
    assert np.ptp(found.ci) < np.ptp(a.metrics["cls/NLL"].ci) / 5


def test_verdict_interval_and_p_value_agree_under_holm():
    runs = [run(seed, signal) for seed, signal in enumerate([1.5, 1.5, 1.8, 1.9, 2.0, 1.1])]
    comparison = he.compare(*runs)
    found = [one for pair in comparison.pairs for one in pair.metrics.values() if one.ci]
    assert any(one.uncorrected_p_value < 0.05 < one.p_value for one in found)
    for one in found:
        assert one.ci[0] <= one.difference <= one.ci[1]
        assert (one.p_value < 0.05) == (not one.ci[0] <= 0 <= one.ci[1])
        if one.definition.higher_is_better is not None:
            assert (one.p_value < 0.05) == (one.verdict != "cannot tell")
    with pytest.raises(he.InputError, match="pairs"):
        _ = comparison.metrics


def test_identical_runs_differ_in_nothing_but_prove_no_equality():
    metrics = he.compare(run(), run()).metrics
    for found in metrics.values():
        assert (found.difference, found.verdict) == (0, "cannot tell")
        assert found.p_value in (1, None)
    assert metrics["cls/Acc"].ci[0] < -3 / N and metrics["cls/MacroF1"].ci[0] < -3 / N


def test_samples_pair_by_id_in_any_order():
    ids, order = np.array([f"s{i}" for i in range(N)]), np.random.default_rng(0).permutation(N)
    shuffled = run(ids=ids[order], targets=LABELS[order], logits=logits(1)[order])
    comparison = he.compare(run(ids=ids), shuffled)
    assert comparison.metrics == he.compare(run(ids=ids), run(1, ids=ids)).metrics
    assert comparison.pairs[0].notices == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"targets": LABELS[:-1], "logits": logits()[:-1]}, "150 and the other 149"),
        ({"ids": np.arange(N) + 1}, "only one has sample 0"),
        ({"ids": np.arange(N).astype(str)}, "only one has sample 0"),
        ({"targets": np.where(np.arange(N) == 7, 0, LABELS)}, "labels, first sample 7"),
        ({"groups": np.arange(N) // 3}, "different groups"),
        ({"task": he.Classification(3, class_names=("1", "0", "2"))}, "number the same classes"),
    ],
)
def test_other_samples_are_refused(options, cause):
    with pytest.raises(he.InputError, match=cause):
        he.compare(run(groups=np.arange(N) // 5), run(**options))


def test_what_is_no_comparison_is_refused():
    with pytest.raises(he.InputError, match="two runs"):
        he.compare(run())
    with pytest.raises(he.InputError, match="not a result"):
        he.compare(run(), "outputs/a")


def test_other_preprocessing_compares_with_a_notice_and_another_split_does_not():
    a = live(logits(), split="test")
    assert he.compare(a, live(logits())).pairs[0].notices == []
    with pytest.warns(he.EvaluationWarning, match="Only position and label match: 150 of 150"):
        pair = he.compare(a, live(2 * logits(), split="test")).pairs[0]
    assert "data.fingerprint" in pair.provenance and "time" not in pair.provenance
    with pytest.raises(he.InputError, match="splits are test and val"):
        he.compare(a, live(logits(1), split="val"))
    with pytest.raises(he.InputError, match="another order"):
        he.compare(a, live(np.roll(logits(), 3, axis=0)))


def test_a_further_set_compares_only_if_it_is_the_same():
    a, same, other = (live(logits(), ood=logits(seed, 0)) for seed in (1, 1, 2))
    assert he.compare(a, same).metrics["ood/AUROC"].p_value == 1
    pair = he.compare(a, other).pairs[0]
    assert "different samples" in pair.left_out["ood/AUROC"] and "cls/Acc" in pair.metrics


def test_groups_of_either_run_hold_for_both():
    groups = np.arange(N) // 5
    both = he.compare(run(groups=groups), run(1, groups=groups + 100)).metrics
    one = he.compare(run(), run(1, groups=groups))
    assert one.metrics == both and "groups" in both["cls/Acc"].method
    assert any("used for both" in notice for notice in one.pairs[0].notices)
    few = he.compare(run(), run(1, 3.0, groups=groups // 3)).metrics["cls/Acc"]
    assert few.verdict == "cannot tell" and "10 groups" in few.reason


def test_metrics_that_mean_different_things_are_left_out():
    other = he.Classification(3, n_bins=7, absent_classes="skip")
    pair = he.compare(run(), run(1, task=other, metrics=["sc/AUSE"])).pairs[0]
    assert "7 equal-width" in pair.left_out["cal/ECE"] and "cls/MacroF1" in pair.left_out
    assert "only one" in pair.left_out["sc/AUSE"]
    assert "cls/Acc" in pair.metrics and not set(pair.metrics) & set(pair.left_out)
    wider = run(task=he.Classification(4), logits=np.pad(logits(), [(0, 0), (0, 1)]))
    assert "3 classes" in he.compare(run(), wider).pairs[0].left_out["cls/MacroF1"]


def test_folders_compare_as_results_do_but_hold_no_code(tmp_path):
    top = he.CustomMetric("top", lambda fields: fields["logits"].max(axis=1), "Top logit.", True)
    runs = [run(i, 1.5 + i, metrics=[top], out=tmp_path / str(i)) for i in (0, 1)]
    fresh = he.compare(*runs).metrics
    loaded = he.compare(*(he.load(result.path) for result in runs)).metrics
    assert fresh["top"].verdict == "better" and loaded["cls/NLL"] == fresh["cls/NLL"]
    assert loaded["top"].difference == fresh["top"].difference
    assert loaded["top"].ci is None and "users' code" in loaded["top"].reason
    document = json.loads((file := tmp_path / "1" / "results.json").read_text())
    document["metrics"]["cls/Acc"]["value"] = 0.999
    file.write_text(json.dumps(document))
    with pytest.raises(he.InputError, match="its predictions give"):
        he.compare(runs[0], he.load(file))


def test_a_sweep_compares_within_each_split():
    ids = [np.arange(N) + 1000 * split for split in (0, 1, 0, 1, 2)]
    runs = [run(i, ids=these, provenance={"name": f"job{i}"}) for i, these in enumerate(ids)]
    comparison = compare_sweep(runs)
    assert [(p.baseline, p.run) for p in comparison.pairs] == [("job0", "job2"), ("job1", "job3")]
    assert list(comparison.unpaired) == ["job4"]


def test_names_stay_text_in_a_notebook():
    comparison = he.compare(run(), run(1), names=["<script>", "b\x1b[2J"])
    assert "<script>" not in comparison._repr_html_() and "\x1b" not in repr(comparison)


def test_another_task_compares_too():
    rng = np.random.default_rng(0)
    y = rng.standard_normal(N)
    a, b = (he.score(he.Regression(), targets=y, predictions=y + s * rng.random(N)) for s in (1, 3))
    assert he.compare(a, b).metrics["reg/RMSE"].verdict == "worse"
    with pytest.raises(he.InputError, match="one task"):
        he.compare(a, run())


def test_a_steady_difference_of_rounding_size_is_no_verdict():
    targets = np.random.default_rng(0).standard_normal(500)
    runs = [
        he.score(he.Regression(), targets=targets, predictions=targets + off)
        for off in (1, 1 + 1e-9)
    ]
    assert {metric.verdict for metric in he.compare(*runs).metrics.values()} == {"cannot tell"}

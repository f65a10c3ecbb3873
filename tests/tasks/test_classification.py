import numpy as np
import pytest
import torch
from contract.cases_classification import draw
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import honesteval as he
from honesteval.runs.run import Run

QUICK = {"intervals": False, "checks": False}


def values(task, **arrays):
    return {key: s.value for key, s in he.score(task, **arrays, **QUICK).metrics.items()}


def echo(x):
    return x


def batch(outputs, labels=None):
    outputs = torch.as_tensor(np.asarray(outputs, dtype=float))
    return [(outputs, torch.as_tensor(np.zeros(len(outputs), int) if labels is None else labels))]


def detect(inside, outside, **options):
    task = he.Classification(2, ood_criterion=lambda scores: scores[:, 0])
    evaluator = he.Evaluator(task, **QUICK, metrics=options.pop("metrics", ()))
    return evaluator.run(echo, batch(inside), ood=batch(outside), **options)


@pytest.mark.parametrize(("rule", "classes"), [("zero", 5), ("skip", 3)])
def test_absent_classes_count_as_declared(rule, classes):
    task = he.Classification(5, absent_classes=rule)
    found = values(task, targets=[0, 0, 0, 3, 3, 1], predictions=[0, 0, 3, 3, 3, 0])
    assert found["cls/MacroF1"] == pytest.approx((2 / 3 + 4 / 5) / classes)


def test_an_ignored_class_is_in_no_mean_and_predicting_it_is_a_miss():
    task = he.Classification(3, ignore_index=0)
    found = values(task, targets=[0, 0, 1, 1, 1, 2, 2], predictions=[1, 2, 1, 1, 0, 2, 2])
    assert (found["cls/Acc"], found["cls/MacroRecall"]) == pytest.approx((4 / 5, 5 / 6))


def test_confidence_one_is_in_the_last_bin():
    probs = [[1, 0], [1, 0], [15 / 16, 1 / 16], [15 / 16, 1 / 16]]
    found = values(he.Classification(2, n_bins=10), targets=[0, 1, 0, 0], probs=probs)
    assert found["cal/ECE"] == found["cal/MCE"] == 31 / 32 - 3 / 4


def test_a_tie_in_top_k_goes_to_the_lower_index():
    found = values(he.Classification(4, top_k=2), targets=[0, 0, 1, 2], logits=np.zeros((4, 4)))
    assert (found["cls/Acc"], found["cls/Top2Acc"]) == (0.5, 0.75)


@pytest.mark.parametrize("right", [[1, 0, 1, 1], [1, 1, 1, 0]])
def test_tied_confidences_share_their_error(right):
    arrays = {"targets": [1] * 4, "predictions": right, "confidence": [0.9, 0.7, 0.7, 0.7]}
    found = values(he.Classification(2), **arrays)
    assert found["sc/AURC"] == pytest.approx(np.mean([0, 1 / 6, 2 / 9, 1 / 4]))


def test_nll_is_never_clipped():
    logits = np.array([[0, 200], [0, 0]], dtype=np.float32)
    found = values(he.Classification(2), targets=[0, 1], logits=logits)
    assert found["cls/NLL"] == pytest.approx((200 + np.log(2)) / 2)
    score = he.score(he.Classification(2), targets=[0, 1], probs=[[0, 1], [0.5, 0.5]]).metrics
    assert score["cls/NLL"].value is None
    assert "probability 0 in 1 of 2 rows" in score["cls/NLL"].reason


def test_a_constant_detector_gets_the_share_of_positives():
    found = detect([0.3] * 7, [0.3]).metrics
    assert (found["ood/AUPR"].value, found["ood/AUROC"].value) == (1 / 8, 0.5)


def test_fpr_names_its_positive_side():
    found = detect([1, 2, 3, 4, 9], [5, 6, 7, 8], metrics=["ood/FPR50_ID"]).metrics
    keys = ["AUROC", "FPR95", "FPR95_ID", "FPR50_ID", "AUPR"]
    wanted = [0.8, 0.2, 1, 0, np.mean([1 / 2, 2 / 3, 3 / 4, 4 / 5])]
    assert [found[f"ood/{key}"].value for key in keys] == pytest.approx(wanted)


def test_a_run_with_a_criterion_of_its_own_loads_without_the_code(tmp_path):
    detect([1, 2, 9], [5, 6], out=tmp_path / "run")
    assert he.load(tmp_path / "run").confusion.tolist() == [[0, 3], [0, 0]]


def test_named_sets_add_their_name():
    inside, labels = [[4, 0], [0, 4]], [0, 1]
    result = he.Evaluator(he.Classification(2), **QUICK).run(
        echo,
        batch(inside, labels),
        ood={"flat": batch([[0, 0]], [99]), "sure": batch([[9, 0]])},
        shift={"blur3": batch([[4, 0], [4, 0]], labels)},
        severity={"blur3": 3},
    )
    keys = ["ood/flat/AUROC", "ood/sure/AUROC", "shift/blur3/cls/Acc", "shift/blur3/severity"]
    assert [result.metrics[key].value for key in keys] == [1, 0, 0.5, 3]


@given(st.integers(0, 999), st.sampled_from([0.1, 1, 50]))
def test_one_logit_and_two_give_the_same(seed, scale):
    rng = np.random.default_rng(seed)
    logits, labels = scale * rng.normal(size=(30, 2)), rng.permutation(30) % 2
    one = values(he.Classification(1), targets=labels, logits=logits[:, 1] - logits[:, 0])
    assert one == pytest.approx(values(he.Classification(2), targets=labels, logits=logits))


@given(st.integers(0, 999), st.integers(2, 5))
def test_an_ensembles_entropy_is_its_members_plus_their_information(seed, members):
    logits = 3 * np.random.default_rng(seed).normal(size=(20, members, 4))
    found = values(he.Classification(4, ensemble=True), targets=np.arange(20) % 4, logits=logits)
    assert found["cls/Entropy"] == pytest.approx(found["ens_MI"] + found["ens_Entropy"])


def test_a_custom_metric_is_averaged_on_every_labelled_set():
    margin = he.CustomMetric("margin", lambda p: np.ptp(p["logits"], axis=1), "The logits' range.")
    evaluator = he.Evaluator(he.Classification(2), metrics=[margin], **QUICK)
    found = evaluator.run(echo, batch([[1, 0], [3, 0]]), shift=batch([[0, 5]])).metrics
    assert (found["margin"].value, found["shift/margin"].value) == (2, 5)


def never(x):
    raise AssertionError("the model ran")


@pytest.mark.parametrize(
    ("options", "metrics", "message"),
    [
        ({"post_processing": "temperature"}, (), "never fitted on the test set"),
        ({"ood_criterion": "post_processing"}, (), "needs a method"),
        ({"ood_criterion": "mutual_information"}, (), "needs an ensemble"),
        ({"ood_criterion": "energy", "output": "probs"}, (), "needs logits"),
        ({}, ["sc/AUSEE"], "Did you mean 'sc/AUSE'"),
        ({}, ["ood/FPR90"], "needs an out-of-distribution set"),
    ],
)
def test_what_cannot_be_had_is_refused_before_the_model_runs(options, metrics, message):
    with pytest.raises(he.InputError, match=message):
        he.Evaluator(he.Classification(2, **options), metrics=metrics).run(never, batch([[1, 0]]))


def samples(n=12):
    generator = torch.Generator().manual_seed(0)
    return TensorDataset(torch.randn(n, 5, generator=generator), torch.arange(n) % 3)


def network(seed=0, width=7):
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Linear(5, width), nn.BatchNorm1d(width), nn.Dropout(), nn.Linear(width, 3)
    )


@pytest.mark.parametrize("size", [1, 12])
def test_flops_are_for_one_sample(size):
    evaluator = he.Evaluator(he.Classification(3), **QUICK)
    found = evaluator.run(network(), DataLoader(samples(), size)).metrics
    assert found["cplx/flops"].value == 2 * (5 * 7 + 7 * 3)
    assert found["cplx/params"].value == 6 * 7 + 2 * 7 + 8 * 3


def test_an_ensemble_is_the_mean_of_its_members_probabilities():
    nets, (x, y) = [network(0), network(1, width=4)], samples().tensors
    evaluator = he.Evaluator(he.Classification(3, ensemble=True), **QUICK)
    found = evaluator.run(he.Ensemble(nets), DataLoader(samples(), 5)).metrics
    first, second = (net.eval()(x).detach().softmax(dim=1) for net in nets)
    nll = nn.functional.nll_loss(((first + second) / 2).log(), y)
    assert found["cls/NLL"].value == pytest.approx(nll.item())
    assert found["ens_Disagreement"].value == np.mean((first.argmax(1) != second.argmax(1)).numpy())


def test_mc_dropout_is_seeded_and_leaves_batch_norm_alone():
    net, task = network(), he.Classification(3, ensemble=True)
    first, again, other = (
        he.Evaluator(task, seed=seed).run(he.MCDropout(net, 4), DataLoader(samples(), 5))
        for seed in (0, 0, 1)
    )
    assert 0 < first.metrics["ens_MI"].value == again.metrics["ens_MI"].value
    assert first.metrics["ens_MI"].value != other.metrics["ens_MI"].value
    assert not {"weights-changed", "nondeterministic-model"} & {c.code for c in first.checks}
    assert net[1].num_batches_tracked == 0


@pytest.mark.parametrize(
    "make", [lambda: he.Ensemble([network()]), lambda: he.MCDropout(nn.ReLU())]
)
def test_what_is_no_ensemble_is_refused(make):
    with pytest.raises(he.InputError, match="needs two"):
        make()


def test_figures_show_the_numbers_that_are_logged():
    result = he.Evaluator(he.Classification(2, post_processing="temperature"), **QUICK).run(
        echo,
        batch(*draw(0, (2,), 200)),
        calibration=batch(*draw(1, (2,), 200)),
        ood=batch(*draw(2, (2,), margin=0)),
        shift=batch(*draw(3, (2,), margin=1)),
        severity=4,
    )
    found = {key: score.value for key, score in result.metrics.items()}
    grids = {figure.name: figure.grid for figure in Run.of(result).analysis.figures(result.metrics)}
    for column, prefix in enumerate(["", "post/"]):
        points, counts = (row[column].series[-1] for row in grids["reliability"])
        ece = np.average(np.abs(points.y - points.x), weights=counts.y[counts.y > 0])
        assert ece == pytest.approx(found[f"{prefix}cal/ECE"])
        risks = grids["risk_coverage"][0][0].series[column].y
        assert risks.mean() == pytest.approx(found[f"{prefix}sc/AURC"])
    for name, key in [("roc", "cls/AUROC"), ("ood_roc", "ood/AUROC")]:
        curve = grids[name][0][0].series[1]
        assert np.trapezoid(curve.y, curve.x) == pytest.approx(found[key])
    assert [bars.y.sum() for bars in grids["ood_scores"][0][0].series] == pytest.approx([1, 1])
    line = grids["shift"][0][1].series[0]
    assert (list(line.x), list(line.y)) == ([0, 4], [found["cal/ECE"], found["shift/cal/ECE"]])


def test_members_do_not_see_each_others_changes_to_the_input():
    class Centring(nn.Module):
        def forward(self, x):
            return x.sub_(1) + 0

    answer = he.Ensemble([Centring(), Centring()])(torch.ones(3, 2))
    assert answer.tolist() == torch.zeros(3, 2, 2).tolist()


def test_two_members_with_a_logit_each_are_not_taken_for_two_classes():
    model, data = he.Ensemble([nn.Identity(), nn.Identity()]), batch([2, -2], [1, 0])
    with pytest.raises(he.InputError, match="ensemble=True"):
        he.Evaluator(he.Classification(2), **QUICK).run(model, data)
    result = he.Evaluator(he.Classification(2, ensemble=True), **QUICK).run(model, data)
    assert result.metrics["cls/Acc"].value == 1


def test_members_of_different_widths_are_refused():
    with pytest.raises(he.InputError, match="differ in shape"):
        he.Ensemble([nn.Linear(2, 3), nn.Linear(2, 4)])(torch.ones(5, 2))


def test_members_that_agree_detect_nothing():
    logits = np.random.default_rng(0).normal(size=(2, 40, 1, 3)).repeat(3, axis=2)
    task = he.Classification(3, ensemble=True, ood_criterion="mutual_information")
    result = he.Evaluator(task, **QUICK).run(echo, batch(30 * logits[0]), ood=batch(logits[1]))
    assert result.metrics["ood/AUROC"].value == 0.5
    assert result.metrics["ens_MI"].value == 0


def test_a_criterion_may_be_written_for_tensors():
    task = he.Classification(2, ood_criterion=lambda z: -z.max(dim=1).values)
    result = he.Evaluator(task, **QUICK).run(echo, batch([[4, 0], [1, 0]]), ood=batch([[2, 0]]))
    assert result.metrics["ood/AUROC"].value == 0.5


def test_the_energy_of_log_probabilities_is_warned_of():
    evaluator = he.Evaluator(he.Classification(2, ood_criterion="energy"), **QUICK)
    with pytest.warns(he.EvaluationWarning, match="log-probabilities"):
        result = evaluator.run(nn.LogSoftmax(1), batch([[4, 0], [1, 0]]), ood=batch([[2, 0]]))
    assert [check.code for check in result.checks] == ["ood-criterion"]
    assert not evaluator.run(nn.Identity(), batch([[4, 0], [1, 0]]), ood=batch([[2, 0]])).checks


def test_the_grouping_loss_as_a_named_metric_points_to_its_option():
    with pytest.raises(he.InputError, match="Set the task's grouping_loss"):
        he.score(he.Classification(2), targets=[0, 1], logits=np.eye(2), metrics="cls/GroupingLoss")


def test_a_threshold_is_refused_for_predicted_labels():
    with pytest.raises(he.InputError, match="threshold"):
        values(he.Classification(2, threshold=0.9), targets=[0, 1], predictions=[0, 1])


def test_one_member_has_no_disagreement():
    task = he.Classification(2, ensemble=True)
    score = he.score(task, targets=[0, 1], logits=np.eye(2)[:, None]).metrics["ens_Disagreement"]
    assert score.value is None and "no pair" in score.reason

"""What may be fitted on, and what of the further sets may be compared."""

from functools import partial

import pytest
import torch
from helpers import blobs, codes, loader_of
from torch import nn
from torch.utils.data import default_collate

import honesteval as he

X, Y = blobs(300)
TEST, OTHER = [(X[:150], Y[:150])], [(X[150:], Y[150:])]


def run(model=None, loader=TEST, options=(), **sets):
    task = he.Classification(3, **dict(options))
    return he.Evaluator(task, intervals=False).run(model or nn.Identity(), loader, **sets)


def test_a_method_is_not_scored_on_its_own_samples_as_a_shifted_set():
    with pytest.raises(he.InputError, match="also in the shift set"):
        run(options={"post_processing": "isotonic"}, calibration=OTHER, shift=OTHER)


def test_discrete_inputs_may_meet_by_chance_but_a_copy_is_refused():
    test, other = ([(x.round(), y)] for ((x, y),) in (TEST, OTHER))
    options = {"post_processing": "temperature"}
    assert "train-overlap" in codes(run(loader=test, options=options, calibration=other))
    for copy in (list(test), [(test[0][0][:100], test[0][1][:100])]):
        with pytest.raises(he.InputError, match="scored on its own data"):
            run(loader=test, options=options, calibration=copy)


def nth_score(scores, k):
    return scores[:, k]


def test_a_criterions_arguments_are_part_of_its_definition():
    a, b = (run(options={"ood_criterion": partial(nth_score, k=k)}, ood=OTHER) for k in (0, 1))
    assert "nth_score(k=0)" in a.metrics["ood/AUROC"].definition.text
    assert "ood/AUROC" in he.compare(a, b).pairs[0].left_out


def test_other_severities_are_not_compared():
    a = run(shift=OTHER, severity=1)
    b = run(loader=[(X[:150] * 1.01, Y[:150])], shift=[(X[150:] / 9, Y[150:])], severity=5)
    (pair,) = he.compare(a, b).pairs
    assert "severities are 1 and 5" in pair.left_out["shift/cls/Acc"]
    assert "these sets are the same: shift" in pair.notices[1]


def test_a_head_that_is_not_the_last_to_run_must_be_named():
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.gate = nn.Linear(3, 3), nn.Linear(3, 3)

        def forward(self, x):
            return self.head(x * torch.sigmoid(self.gate(x)))

    with pytest.raises(he.InputError, match="'head' runs last"):
        run(Gated(), options={"post_processing": "laplace"}, calibration=OTHER)


@pytest.mark.parametrize(
    ("sets", "said"),
    [
        ({"ood": TEST}, "150 inputs of the ood set are the test set's own"),
        ({"ood": [(X[100:], Y[100:])]}, "50 inputs of the ood set"),
        ({"shift": [(X[:150].flip(0), Y[:150].flip(0))]}, "same samples as the test set"),
        ({"shift": {"a": OTHER, "b": OTHER}}, "shift/b set has the same samples as the shift/a"),
        ({"ood": {"a": OTHER, "b": OTHER}}, "ood/b set has the same samples as the ood/a"),
    ],
)
def test_a_set_that_is_another_one_again_is_a_check(sets, said):
    (check,) = run(**sets).checks
    assert check.code == "same-samples" and said in check.message


def test_sets_that_are_meant_to_be_alike_are_no_check():
    assert codes(run(shift=TEST, severity=0, ood=OTHER)) == []
    assert codes(run(shift=[(X[:150], Y[:150].roll(1))])) == []  # noise in the labels alone
    assert he.Evaluator(he.Classification(3), strict=True).run(nn.Identity(), TEST, ood=TEST).checks


def test_a_collate_function_may_make_the_shift():
    def noisy(items):
        x, y = default_collate(items)
        return x + torch.randn_like(x), y

    changed, plain = loader_of(X, Y, collate_fn=noisy), loader_of(X, Y)
    assert codes(run(loader=plain, shift=changed, ood=changed)) == []
    same = loader_of(X, Y, collate_fn=lambda items: default_collate(items))
    assert codes(run(loader=plain, shift=same)) == ["same-samples"]


def patients(count, seed):
    """Twenty nearly equal scans of each."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(3, (count,), generator=generator).repeat_interleave(20)
    inputs = torch.randn(count, 3, generator=generator).repeat_interleave(20, 0)
    inputs += 1.5 * torch.eye(3)[labels] + 0.01 * torch.randn(inputs.shape, generator=generator)
    return [(inputs, labels)], torch.arange(count).repeat_interleave(20)


def test_a_further_set_is_resampled_by_its_own_groups():
    (test, groups), (site, own) = patients(40, 0), patients(41, 1)
    run = partial(he.Evaluator(he.Classification(3)).run, nn.Identity())
    both = run(test, shift=site, ood=site, groups={"test": groups, "shift": own, "ood": own})
    assert both.metrics["shift/cls/Acc"].ci == run(site, groups=own).metrics["cls/Acc"].ci
    assert codes(both) == []
    without = run(test, shift=site, ood=site, groups=groups)
    assert codes(without) == ["ungrouped-samples"]
    for key in ("shift/cls/Acc", "ood/AUROC"):
        (low, high), (narrow_low, narrow_high) = both.metrics[key].ci, without.metrics[key].ci
        assert high - low > 1.2 * (narrow_high - narrow_low)
    with pytest.raises(he.InputError, match="Did you mean 'shift'"):
        run(test, shift=site, groups={"shifted": own})


def test_only_a_copy_takes_the_test_sets_groups_in_silence():
    (test, groups), (as_long, _) = patients(40, 0), patients(40, 1)
    assert codes(run(loader=test, groups=groups, shift=[(test[0][0] + 1, test[0][1])])) == []
    (check,) = run(loader=test, groups=groups, shift=as_long).checks
    assert check.code == "ungrouped-samples" and "since it is as long" in check.message

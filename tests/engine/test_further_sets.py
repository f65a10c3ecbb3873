"""What may be fitted on, and what of the further sets may be compared."""

from functools import partial

import pytest
import torch
from helpers import blobs, codes
from torch import nn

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

"""An ensemble that is only a part of the model."""

import pytest
from helpers import blobs, codes, loader_of, passing_layer, values
from torch import nn

import honesteval as he

X, Y = blobs()
RIGHT = (X.argmax(1) == Y).double().mean().item()


class TwoHeads(nn.Module):
    def __init__(self, right):
        super().__init__()
        self.layer, self.right = passing_layer(), right

    def forward(self, x):
        x = self.layer(x)
        return (x, -x) if self.right == 0 else (-x, x)


def ensemble(right):
    return he.Ensemble([TwoHeads(right), TwoHeads(right)])


def run(model, **options):
    task = he.Classification(3, ensemble=True)
    return he.Evaluator(task, intervals=False, **options).run(model, loader_of(X, Y))


@pytest.mark.parametrize(
    "around", [nn.Sequential, nn.DataParallel, lambda inner: lambda x: inner(x)]
)
def test_output_key_reaches_its_members(around):
    result = run(around(ensemble(right=1)), output_key=1)
    assert (values(result)["cls/Acc"], codes(result)) == (RIGHT, [])
    assert "ambiguous-output" in codes(run(around(ensemble(right=1))))


def test_its_flops_are_counted_once():
    result = run(nn.Sequential(ensemble(right=1)), output_key=1, checks=False)
    assert values(result)["cplx/flops"] == 2 * 18


def test_a_model_with_entries_of_its_own_keeps_the_key():
    inner = ensemble(right=0)
    assert values(run(lambda x: (x, inner(x)), output_key=1))["cls/Acc"] == RIGHT

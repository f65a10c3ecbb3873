"""A layer that `eval()` does not reach never runs in training mode unnoticed."""

import functools

import pytest
import torch
from helpers import blobs, codes, loader_of
from torch import nn

import honesteval as he

X, Y = blobs()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(0.5))

    def forward(self, x):
        return self.layers(x)

    def predict(self, x):
        return self(x)


class InPlainList(nn.Module):
    def __init__(self, network, used=True):
        super().__init__()
        self.members, self.used = [network], used

    def forward(self, x):
        return self.members[0](x) if self.used else x


def run(model):
    return he.Evaluator(he.Classification(3), intervals=False).run(model, loader_of(X, Y))


def test_a_bound_method_runs_in_eval_mode_and_its_network_is_handed_back():
    network = Network()
    found = he.evaluate(network.predict, loader_of(X, Y), 3)
    assert found["accuracy"] == pytest.approx((X.argmax(1) == Y).double().mean().item())
    assert network.training
    assert torch.equal(network.layers[0].running_mean, torch.zeros(3))


@pytest.mark.parametrize(
    "hide",
    [
        InPlainList,
        lambda network: lambda x: network(x),
        lambda network: functools.partial(Network.predict, network),
    ],
)
def test_a_hidden_network_in_training_mode_is_a_check(hide):
    network = Network()
    with pytest.warns(he.EvaluationWarning, match="BatchNorm1d ran in training mode"):
        he.evaluate(hide(network), loader_of(X, Y), 3)
    assert "training-mode" in codes(run(hide(network)))
    assert not any(layer._forward_pre_hooks for layer in network.modules())
    assert codes(run(hide(network.eval()))) == []


def test_a_hidden_network_that_never_runs_is_no_check():
    assert codes(run(InPlainList(Network(), used=False))) == []

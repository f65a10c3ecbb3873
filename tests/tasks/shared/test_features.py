import numpy as np
import pytest
import torch
from torch import nn

import honesteval as he
from honesteval.tasks.shared.features import captured, feature_vectors


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.relu, self.spare = nn.Identity(), nn.ReLU(inplace=True), nn.Identity()

    def forward(self, x):
        return self.relu(self.relu(input=self.body(x)))


def test_each_call_is_kept_as_it_was_before_an_in_place_activation():
    net = Net()
    with captured(net, ["body"]) as outputs, captured(net, ["relu"], "input") as inputs:
        net(torch.tensor([-1.0]))
    assert (outputs, inputs) == ({"body": [-1]}, {"relu": [-1, 0]})


def test_a_wrapped_model_keeps_its_names():
    net = nn.DataParallel(Net())
    with captured(net, ["body"], keep=torch.sum) as calls:
        net.module(torch.ones(3))
    assert calls == {"body": [3]}


@pytest.mark.parametrize(
    ("name", "message"), [("bdy", "Did you mean 'body'"), ("spare", "not run")]
)
def test_a_wrong_layer_is_named_and_leaves_no_hook(name, message):
    net = Net()
    with pytest.raises(he.InputError, match=message), captured(net, ["relu", name]):
        net(torch.ones(1))
    assert not any(layer._forward_hooks for layer in net.modules())


@pytest.mark.parametrize(("shape", "axes"), [((2, 3), ()), ((2, 5, 3), 1), ((2, 3, 4, 5), (2, 3))])
def test_maps_and_tokens_are_averaged(shape, axes):
    features = np.random.default_rng(0).random(shape)
    assert np.array_equal(feature_vectors([features], "a", np.arange(2)), features.mean(axes))


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ([np.ones((2, 1))] * 2, "ran 2 times"),
        ([np.ones((5, 2, 1))], "samples on its first axis"),
        ([np.array([[0], [np.nan]])], "NaN or inf for sample 1"),
    ],
)
def test_features_that_are_no_row_a_sample_are_refused(calls, message):
    with pytest.raises(he.InputError, match=message):
        feature_vectors(calls, "a", np.arange(2))

import copy

import numpy as np
import pytest
import torch
from helpers import blobs
from torch import nn

import honesteval as he
from honesteval.tasks._common.features import captured, feature_vectors

PAIR = he.extend.Batch(None, np.arange(2))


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
    assert np.array_equal(feature_vectors([features], "a", PAIR), features.mean(axes))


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
        feature_vectors(calls, "a", PAIR)


@pytest.mark.parametrize("compiled", ["wrapper", "in place", "forward"])
def test_layers_are_seen_in_a_model_that_is_compiled_and_has_run(compiled):
    class Steps(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(3, 3)

        def forward(self, x):
            return 2 * self.body(x)

    torch.compiler.reset()
    plain, (x, y) = Steps(), blobs(24)
    net = copy.deepcopy(plain)
    if compiled == "wrapper":
        net = torch.compile(net, backend="eager")
    elif compiled == "in place":
        net.compile(backend="eager")
    else:
        net.forward = torch.compile(net.forward, backend="eager")
    sets = {"train": [blobs(24, seed=1)], "calibration": [blobs(24, seed=2)]}
    steps = (x[:, None].repeat(1, 4, 1), y[:, None].repeat(1, 4))
    for task, batch, further, field in [
        (he.Classification(3, grouping_loss="body"), (x, y), {}, "features"),
        (he.Probe(3, layer="body", grid=[0.1]), (x, y), sets, "features"),
        (he.Temporal(3, layers="body"), steps, {}, "responses/body_response_avg"),
    ]:
        with torch.no_grad():
            net.eval()(batch[0])
        evaluator = he.Evaluator(task, intervals=False, checks=False)
        found, expected = (evaluator.run(model, [batch], **further) for model in (net, plain))
        assert np.array_equal(found.predictions()[field], expected.predictions()[field])


TOKENS = np.array([[1.0, 3, 99], [5, 99, 99]])[..., None]


def test_padding_is_not_averaged():
    batch = he.extend.Batch(({"attention_mask": TOKENS[..., 0] != 99}, None), np.arange(2))
    assert feature_vectors([TOKENS], "a", batch).tolist() == [[2], [5]]
    assert not batch.reading.doubts


@pytest.mark.parametrize("raw", [{"attention_mask": np.eye(2)}, {"padding_mask": np.eye(2, 3)}])
def test_a_mask_that_cannot_be_applied_is_a_check(raw):
    batch = he.extend.Batch(raw, np.arange(2))
    feature_vectors([TOKENS], "a", batch)
    assert [check.code for check in batch.reading.doubts] == ["ambiguous-output"]


def test_a_classifiers_token_features_are_saved_without_their_padding():
    class Tokens(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(1, 2)

        def forward(self, x, attention_mask):
            return (self.head(x) * attention_mask[..., None]).sum(dim=1)

    x = torch.tensor(TOKENS).float()
    batch = {"x": x, "attention_mask": x[..., 0] != 99, "labels": torch.arange(2)}
    evaluator = he.Evaluator(he.Classification(2, grouping_loss=True), intervals=False)
    assert evaluator.run(Tokens(), [batch]).predictions()["features"].tolist() == [[2], [5]]

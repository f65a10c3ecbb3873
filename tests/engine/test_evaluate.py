import random

import numpy as np
import pytest
import torch
from helpers import blobs, loader_of, passing_layer
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from torch import nn
from torch.utils.data import DataLoader, IterableDataset

import honesteval as he


def one_hot_batches(labels, predicted, n_classes, size=2):
    logits = torch.eye(n_classes)[predicted]
    return list(zip(logits.split(size), torch.tensor(labels).split(size), strict=True))


def test_the_worked_example():
    found = he.evaluate(nn.Identity(), one_hot_batches([0, 0, 1, 2, 2], [0, 1, 1, 2, 0], 3), 3)
    assert list(found) == ["accuracy", "macro_f1", "confusion"]
    assert type(found["accuracy"]) is type(found["macro_f1"]) is float
    assert found["accuracy"] == 0.6
    assert found["macro_f1"] == pytest.approx(11 / 18)
    assert found["confusion"].dtype == torch.int64
    assert found["confusion"].tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 1]]


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=60),
    st.integers(1, 9),
)
def test_equals_scikit_learn_at_any_batch_size(pairs, size):
    labels, predicted = map(list, zip(*pairs, strict=True))
    found = he.evaluate(nn.Identity(), one_hot_batches(labels, predicted, 6, size), 6)
    every = {"labels": range(6)}
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert found["macro_f1"] == pytest.approx(
        metrics.f1_score(labels, predicted, average="macro", zero_division=0, **every)
    )
    assert (
        found["confusion"].numpy() == metrics.confusion_matrix(labels, predicted, **every)
    ).all()


def failing_batches():
    yield torch.ones(2, 2), torch.zeros(2, dtype=torch.long)
    raise OSError("disk gone")


def test_a_frozen_layer_stays_frozen_even_when_the_loader_raises():
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 2)).train()
    model[0].eval()
    he.evaluate(model, loader_of(*blobs(6, 2)), 2)
    assert [module.training for module in model.modules()] == [True, False, True]
    with pytest.raises(OSError, match="disk gone"):
        he.evaluate(model, failing_batches(), 2)
    assert [module.training for module in model.modules()] == [True, False, True]


def test_the_model_runs_in_eval_mode_without_a_graph_and_can_train_afterwards():
    class Caching(nn.Linear):
        scale = None

        def forward(self, x):
            self.seen = self.training, torch.is_grad_enabled()
            self.scale = torch.ones(3) if self.scale is None else self.scale
            return super().forward(x) * self.scale

    model, (inputs, labels) = Caching(3, 3), blobs()
    he.evaluate(model, loader_of(inputs, labels), 3)
    assert model.seen == (False, False)
    model(inputs).sum().backward()
    assert model.weight.grad.abs().sum() > 0


@pytest.mark.parametrize(
    "run", [he.evaluate, lambda m, d, c: he.Evaluator(he.Classification(c)).run(m, d)]
)
def test_no_random_generator_moves(run):
    def drawing(x):
        random.random(), np.random.rand(), torch.rand(1)
        return x

    own = torch.Generator().manual_seed(1)

    def states():
        numpy_state = np.random.get_state()
        tensors = torch.get_rng_state().tolist(), own.get_state().tolist()
        return random.getstate(), numpy_state[1].tolist(), numpy_state[2], tensors

    before = states()
    run(drawing, loader_of(*blobs(3)), 3)
    run(drawing, loader_of(*blobs(), shuffle=True, generator=own), 3)
    assert states() == before


class Stream(IterableDataset):
    def __iter__(self):
        return zip(*blobs(10), strict=True)


@pytest.mark.parametrize("dataset", [loader_of(*blobs(10)).dataset, Stream()])
def test_dropped_samples_are_warned_of(dataset):
    with pytest.warns(he.EvaluationWarning, match="8 of the 10"):
        found = he.evaluate(nn.Identity(), DataLoader(dataset, 4, drop_last=True), 3)
    assert found["confusion"].sum() == 8


def test_a_padding_sampler_counts_each_sample_once():
    inputs = torch.eye(2)[[1, 1, 0, 0, 0, 0, 0]]
    loader = loader_of(inputs, torch.zeros(7).long(), sampler=[0, 3, 6, 1, 4, 0, 2, 5, 1])
    with pytest.warns(he.EvaluationWarning, match="2 samples again"):
        assert he.evaluate(nn.Identity(), loader, 2)["accuracy"] == pytest.approx(5 / 7)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
@pytest.mark.parametrize("n_classes", [1, 2])
def test_a_single_logit_is_binary(shape, n_classes):
    logits, labels = torch.tensor([-1.0, 2, 0, 3, -2]), torch.tensor([0.0, 1, 0, 0, 1])
    loader = loader_of(logits.reshape(shape), labels.reshape(shape), batch_size=2)
    found = he.evaluate(torch.squeeze, loader, n_classes)
    assert found["confusion"].tolist() == [[2, 1], [1, 1]]


def test_half_precision_weights_take_float_inputs():
    found = he.evaluate(passing_layer().bfloat16(), one_hot_batches([0, 1, 2], [0, 1, 1], 3), 3)
    assert found["accuracy"] == pytest.approx(2 / 3)


def with_value(tensor, index, value):
    tensor = tensor.clone()
    tensor[index] = value
    return tensor


X, Y = blobs(40)


@pytest.mark.parametrize(
    ("loader", "message"),
    [
        (loader_of(X, with_value(Y, 21, 3)), r"label 3 at sample 21 is outside 0\.\.2"),
        (loader_of(X, with_value(Y, 5, -100)), "ignore_index=-100"),
        (loader_of(X, with_value(Y.float(), 7, 0.5)), "sample 7 is not a whole number"),
        (loader_of(with_value(X, (33, 2), torch.nan), Y), "sample 33 holds NaN"),
        (loader_of(with_value(X, 4, -torch.inf), Y), "sample 4"),
        (loader_of(X, torch.eye(3)[Y]), "multi-label"),
        (loader_of(X[:, :2], Y), r"shape \(16, 2\)"),
        (loader_of(X), "no target"),
        ([], "no samples"),
        (loader_of(X, Y).dataset, "DataLoader"),
    ],
)
def test_bad_input_is_named(loader, message):
    with pytest.raises(he.InputError, match=message):
        he.evaluate(nn.Identity(), loader, 3)
    with pytest.raises(he.InputError, match=message):
        he.Evaluator(he.Classification(3)).run(nn.Identity(), loader)


def test_it_imports_neither_mlflow_nor_hydra(process):
    program = (
        "import sys, torch, honesteval as he\n"
        "he.evaluate(torch.nn.Identity(), [(torch.eye(2), torch.arange(2))], 2)\n"
        "print(sorted({'mlflow', 'hydra', 'omegaconf', 'matplotlib'} & set(sys.modules)))"
    )
    assert process("-c", program).out.strip() == "[]"


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_batches_follow_the_model_to_its_device(device):
    if not getattr(torch, device).is_available():
        pytest.skip(f"no {device} device")
    expected = he.evaluate(passing_layer(), loader_of(X, Y), 3)
    found = he.evaluate(passing_layer().to(device), loader_of(X, Y), 3)
    assert torch.equal(found["confusion"], expected["confusion"])
    model = passing_layer()
    result = he.Evaluator(he.Classification(3), device=device).run(model, loader_of(X, Y))
    assert (result.confusion == expected["confusion"].numpy()).all()
    assert model.weight.device.type == "cpu"


@pytest.mark.filterwarnings("error::honesteval.EvaluationWarning")
def test_a_sigmoid_output_is_not_silently_read_as_a_logit():
    batches = [(torch.tensor([[-2.0], [0.5], [3.0]]), torch.tensor([0, 1, 1]))]
    assert he.evaluate(nn.Identity(), batches, 2)["accuracy"] == 1
    with pytest.warns(he.EvaluationWarning, match="Remove the sigmoid"):
        he.evaluate(nn.Sigmoid(), batches, 2)

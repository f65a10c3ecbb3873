import shutil

import numpy as np
import pytest
import torch
from helpers import blobs, codes, loader_of, passing_layer
from torch import nn

import honesteval as he
from honesteval.core.predictions import store

X, Y = blobs(200)


class Interrupted(nn.Module):
    """Dies at a given batch, and has dropout that stays on."""

    random_by_design = True

    def __init__(self, dies_at=None):
        super().__init__()
        self.layer, self.dies_at, self.batches = passing_layer(), dies_at, 0

    def forward(self, x):
        self.batches += 1
        if self.batches == self.dies_at:
            raise KeyboardInterrupt
        return nn.functional.dropout(self.layer(x), 0.1)


def run(model, out, inputs=X, labels=Y, batch_size=10, n_bins=15, **options):
    evaluator = he.Evaluator(he.Classification(3, n_bins=n_bins))
    loader = loader_of(inputs, labels, batch_size=batch_size, shuffle=True)
    return evaluator.run(model, loader, out=out, **options)


@pytest.fixture
def killed(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SHARD_BYTES", 1000)
    with pytest.raises(KeyboardInterrupt):
        run(Interrupted(dies_at=14), tmp_path / "killed")
    return tmp_path / "killed"


def test_a_resumed_run_equals_an_unbroken_one_and_skips_what_was_saved(killed, tmp_path):
    model = Interrupted()
    run(model, killed, resume=True)
    run(Interrupted(), tmp_path / "whole")
    assert model.batches < 12
    assert (killed / "results.json").read_text() == (tmp_path / "whole/results.json").read_text()
    assert not (killed / store.PROGRESS).exists()
    with pytest.raises(he.InputError, match="has finished"):
        run(model, killed, resume=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": X + 1e-3}, "the data changed"),
        ({"labels": Y.roll(1)}, "the data changed"),
        ({"inputs": X[:150], "labels": Y[:150]}, "the data changed"),
        ({"batch_size": 7}, "batch size"),
        ({"n_bins": 7}, "the options changed"),
        ({"split": "val"}, "data.split"),
    ],
)
def test_other_data_or_options_are_refused_and_nothing_is_lost(killed, change, message):
    before = {path: path.read_bytes() for path in killed.glob("predictions/*")}
    with pytest.raises(he.InputError, match=message):
        run(Interrupted(), killed, resume=True, **change)
    assert {path: path.read_bytes() for path in killed.glob("predictions/*")} == before


def test_other_weights_are_refused(killed):
    model = Interrupted()
    with torch.no_grad():
        model.layer.bias += 1
    with pytest.raises(he.InputError, match="the weights changed"):
        run(model, killed, resume=True)


def test_another_step_or_dropout_rate_is_refused(killed):
    evaluator = he.Evaluator(he.Classification(3), step=lambda model, b: (-model(b[0]), b[1]))
    with pytest.raises(he.InputError, match=r"model\.step"):
        evaluator.run(Interrupted(), loader_of(X, Y, batch_size=10), out=killed, resume=True)
    model = Interrupted()
    model.dropout = nn.Dropout(0.5)
    with pytest.raises(he.InputError, match=r"model\.layers"):
        run(model, killed, resume=True)


def test_a_plain_attribute_that_changed_is_found_by_running_a_saved_batch_again(killed):
    model = Interrupted()
    model.register_forward_hook(lambda module, inputs, output: output / 3)
    before = {path: path.read_bytes() for path in killed.glob("predictions/*")}
    with pytest.raises(he.InputError, match="no longer gives what was saved"):
        run(model, killed, resume=True)
    assert {path: path.read_bytes() for path in killed.glob("predictions/*")} == before


def test_rounding_is_no_change_and_a_random_model_is_said_to_be_unchecked(killed, tmp_path):
    shutil.copytree(killed, tmp_path / "copy")
    rounding, noisy, noise = Interrupted(), Interrupted(), np.random.default_rng(0)
    rounding.register_forward_hook(lambda module, inputs, output: output * (1 + 1e-6))
    noisy.register_forward_hook(lambda module, inputs, output: output * noise.uniform(1, 2))
    assert codes(run(rounding, killed, resume=True)) == []
    assert codes(run(noisy, tmp_path / "copy", resume=True)) == ["unchecked"]

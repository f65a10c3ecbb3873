"""A checkpoint that says how its network was built is held against the one that takes it."""

import pytest
import torch
from torch import nn

from honesteval.core.doubts import collecting_doubts, take_doubts
from honesteval.sources.models.checkpoints import load_weights


class Network(nn.Module):
    def __init__(self, activation=nn.ReLU, temperature=1.0, dropout=0.1):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv1d(3, 4, 1), activation(), nn.Dropout(dropout))
        self.head = nn.Linear(4, 2)
        self.temperature = temperature

    def forward(self, x):
        return self.head(self.backbone(x).mean(2)) / self.temperature


def doubts_of(path, model, **options):
    with collecting_doubts():
        load_weights(model, path, **options)
        return {doubt.code: doubt.message for doubt in take_doubts()}


SAVERS = {
    "pickled": torch.save,
    "in a dict": lambda network, path: torch.save({"model": network, "epoch": 3}, path),
    "wrapped": lambda network, path: torch.save(nn.DataParallel(network), path),
    "scripted": lambda network, path: torch.jit.script(network).save(path),
}


@pytest.mark.filterwarnings("ignore:.*(TorchScript|torch.jit)")
@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_a_whole_network_with_other_layers_or_settings_is_a_check(tmp_path, save):
    path = tmp_path / "w.pt"
    save(Network(nn.Tanh, temperature=2.0, dropout=0.5), path)
    message = doubts_of(path, Network(), trusted=True)["other-network"]
    assert "backbone.1 is Tanh there and ReLU here" in message
    assert "temperature is 2.0 there and 1.0 here" in message
    assert doubts_of(path, Network(nn.Tanh, temperature=2.0).eval(), trusted=True) == {}


def test_lightnings_hyperparameters_are_compared_but_for_those_of_training(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Module(lightning.LightningModule):
        def __init__(self, activation="ReLU", widths=(4, 2), lr=0.1):
            super().__init__()
            self.save_hyperparameters()
            self.network = Network(getattr(nn, activation))

    trained, path = Module("Tanh", [4, 2], lr=0.003), tmp_path / "w.ckpt"
    torch.save({"state_dict": trained.state_dict(), "hyper_parameters": trained.hparams}, path)
    message = doubts_of(path, Module())["other-network"]
    assert "otherwise: activation is 'Tanh' there and 'ReLU' here. Give" in message
    assert doubts_of(path, Module("Tanh")) == {}


def test_a_state_dict_for_each_part_fills_the_whole_network(tmp_path):
    trained, fresh, path = Network(), Network(), tmp_path / "w.pt"
    parts = {name: part.state_dict() for name, part in trained.named_children()}
    torch.save({**parts, "epoch": 3}, path)
    assert doubts_of(path, fresh) == {}
    torch.testing.assert_close(fresh.state_dict(), trained.state_dict(), rtol=0, atol=0)
    torch.save({**parts, "ema": Network().state_dict()}, path)
    assert "ambiguous-weights" in doubts_of(path, fresh)

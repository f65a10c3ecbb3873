import argparse
import collections
import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from omegaconf import OmegaConf
from torch import nn

import honesteval as he
from honesteval.sources.models.checkpoints import load_weights


def network(width=4):
    return nn.Sequential(nn.Linear(3, width), nn.BatchNorm1d(width), nn.Linear(width, 2))


STATE = network().state_dict()


def renamed(pattern):
    return {pattern.format(*key.split(".")): value for key, value in STATE.items()}


class Planted:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


FORMS = {
    "a state dict": STATE,
    "DDP": renamed("module.{}.{}"),
    "compiled under DDP": renamed("module._orig_mod.{}.{}"),
    "compiled layers": renamed("{}._orig_mod.{}"),
    "wrapped": {"epoch": 3, "model_state_dict": STATE, "optimizer": {"state": {0: STATE}}},
    "with NumPy values": {"net": STATE, "best": np.float64(0.9), "curve": np.arange(3)},
    "Lightning": {
        "state_dict": {**renamed("model.{}.{}"), "loss.weight": torch.ones(2)},
        "hyper_parameters": argparse.Namespace(lr=0.1, home=Path("data"), kinds={1, 2}),
        "config": OmegaConf.create({"a": {"b": [1, 2]}}),
        "history": collections.defaultdict(list, loss=[1.0]),
    },
}


def assert_loads(path, **options):
    model = network()
    load_weights(model, path, **options)
    assert all(torch.equal(value, STATE[key]) for key, value in model.state_dict().items())


@pytest.mark.parametrize("form", FORMS)
def test_every_form_loads_every_tensor(tmp_path, form):
    torch.save(FORMS[form], tmp_path / "w.ckpt")
    assert_loads(tmp_path / "w.ckpt")


def test_files_are_told_by_their_content(tmp_path):
    safetensors.torch.save_file(STATE, tmp_path / "safe.bin")
    torch.save(STATE, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    assert_loads(tmp_path / "safe.bin")
    assert_loads(tmp_path / "old.pth")


@pytest.mark.parametrize("zipped", [True, False])
def test_no_code_runs_unless_the_file_is_trusted(tmp_path, zipped):
    content, path = {"state_dict": STATE, "x": Planted(tmp_path / "ran")}, tmp_path / "w.pt"
    torch.save(content, path, _use_new_zipfile_serialization=zipped)
    try:
        assert_loads(path)
    except he.InputError as error:
        assert "trust_checkpoint" in str(error)
    assert not (tmp_path / "ran").exists()
    assert_loads(path, trusted=True)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ({"model": network().state_dict(), "model_ema": STATE}, "model_ema"),
        ({"state_dict": network().state_dict(), "best_state_dict": STATE}, "best_state_dict"),
        ({"state_dict": {**renamed("student.{}.{}"), **renamed("teacher.{}.{}")}}, "teacher"),
    ],
)
def test_between_two_sets_of_weights_the_user_chooses(tmp_path, content, key):
    torch.save(content, tmp_path / "w.pt")
    with pytest.raises(he.InputError, match="checkpoint_key"):
        load_weights(network(), tmp_path / "w.pt")
    assert_loads(tmp_path / "w.pt", key=key)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({k: v for k, v in STATE.items() if k != "2.bias"}, r"1 missing \(2.bias\)"),
        ({**STATE, "3.bias": torch.ones(1)}, r"1 unexpected \(3.bias\)"),
        (network(5).state_dict(), r"0.weight is \(5, 3\), not \(4, 3\)"),
        ({"epoch": 3}, "no sets of weights"),
        (network(), "trust_checkpoint"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, content, message):
    torch.save(content, tmp_path / "w.pt")
    with pytest.raises(he.InputError, match=message):
        load_weights(network(), tmp_path / "w.pt")


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_a_file_cut_anywhere_gets_a_message(tmp_path, save):
    path = tmp_path / "w"
    save(STATE, path)
    whole = path.read_bytes()
    for size in range(0, len(whole), 97):
        path.write_bytes(whole[:size])
        with pytest.raises(he.InputError, match="truncated or damaged"):
            load_weights(network(), path)


def test_tied_weights_that_safetensors_keeps_once(tmp_path):
    def tied():
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        model[1].weight = model[0].weight
        return model

    saved, loaded = tied(), tied()
    safetensors.torch.save_model(saved, tmp_path / "w")
    load_weights(loaded, tmp_path / "w")
    assert torch.equal(loaded[1].weight, saved[0].weight)


@pytest.mark.filterwarnings("ignore")
def test_a_quantised_network_loads(tmp_path):
    saved, fresh = (torch.ao.quantization.quantize_dynamic(network()).eval() for _ in range(2))
    torch.save(saved.state_dict(), tmp_path / "int8.pt")
    load_weights(fresh, tmp_path / "int8.pt")
    assert torch.equal(fresh(torch.eye(3)), saved(torch.eye(3)))


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_not_called_damaged_and_loads_on_trust(tmp_path):
    saved, fresh = network(), network()
    torch.jit.script(saved).save(tmp_path / "script.pt")
    with pytest.raises(he.InputError, match="TorchScript program"):
        load_weights(fresh, tmp_path / "script.pt")
    load_weights(fresh, tmp_path / "script.pt", trusted=True)
    assert torch.equal(fresh[0].weight, saved[0].weight)


def export(path):
    torch.export.save(torch.export.export(nn.Linear(3, 2), (torch.ones(1, 3),)), path)


def save_arrays(path):
    with path.open("wb") as file:
        np.savez(file, weight=np.ones(3))


# A whole ONNX model of one Identity node.
ONNX = bytes.fromhex(
    "080a3a370a100a017812017922084964656e746974791201675a0f0a0178120a0a08080112040a020801"
    "620f0a0179120a0a08080112040a02080142021015"
)
OTHER_FORMATS = {
    "torch.export program": export,
    "ONNX model": lambda path: path.write_bytes(ONNX),
    "zip archive": save_arrays,
    "plain pickle": lambda path: path.write_bytes(pickle.dumps(STATE)),
    "compressed file": lambda path: path.write_bytes(gzip.compress(safetensors.torch.save(STATE))),
    "neither a torch nor": lambda path: path.write_text('{"architectures": ["BertModel"]}'),
}


@pytest.mark.parametrize("kind", OTHER_FORMATS)
def test_a_sound_file_of_another_format_is_called_what_it_is(tmp_path, kind):
    OTHER_FORMATS[kind](tmp_path / "model.pt2")
    for trusted in (False, True):
        with pytest.raises(he.InputError, match=kind) as refusal:
            load_weights(network(), tmp_path / "model.pt2", trusted=trusted)
        assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_class_that_is_not_installed_is_no_damage(tmp_path, monkeypatch, zipped):
    content = {"state_dict": STATE, "options": argparse.Namespace()}
    torch.save(content, tmp_path / "w.pt", _use_new_zipfile_serialization=zipped)
    monkeypatch.delattr(argparse, "Namespace")
    with pytest.raises(he.InputError, match=r"cannot be read here .*Namespace"):
        load_weights(network(), tmp_path / "w.pt", trusted=True)


def test_a_cut_file_of_the_old_format_is_damaged(tmp_path):
    torch.save(STATE, path := tmp_path / "w", _use_new_zipfile_serialization=False)
    whole = path.read_bytes()
    for size in (20, len(whole) // 2, len(whole) - 3):
        path.write_bytes(whole[:size])
        with pytest.raises(he.InputError, match="truncated or damaged"):
            load_weights(network(), path, trusted=True)

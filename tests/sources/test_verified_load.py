"""After a load the network holds the file's numbers, and whatever else the file holds is named."""

import copy
import types

import numpy as np
import pytest
import torch
from helpers import blobs, codes
from torch import nn
from torch.nn.utils import parametrizations

import honesteval as he
from honesteval.core.doubts import collecting_doubts, take_doubts
from honesteval.sources.models.checkpoints import load_weights


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2)).eval()


RAW, AVERAGE = network(), network()
STATE, OTHER = RAW.state_dict(), AVERAGE.state_dict()
X = torch.eye(3)


def under(prefix, state):
    return {prefix + name: value for name, value in state.items()}


@pytest.fixture
def load(tmp_path):
    """Saves the content, loads it into the model, and gives the messages of the checks."""

    def run(content, model, **options):
        torch.save(content, tmp_path / "w.pt")
        with collecting_doubts():
            load_weights(model, tmp_path / "w.pt", **options)
            doubts = take_doubts()
        assert {doubt.code for doubt in doubts} <= {"ambiguous-weights"}
        return " ".join(doubt.message for doubt in doubts)

    return run


LISTED = [parameter.detach() for parameter in AVERAGE.parameters()]
FLATTENED = {"ema_" + name.replace(".", "_"): value for name, value in OTHER.items()}
SECOND_SETS = {
    "a list": ({"model": STATE, "ema": {"decay": 0.9, "shadow_params": LISTED}}, "model"),
    "a list of any name": ({"model": STATE, "polyak": LISTED}, "model"),
    "a callback": ({"state_dict": STATE, "callbacks": {"Mean": {"net": OTHER}}}, "state_dict"),
    "an object": ({"model": STATE, "copy": types.SimpleNamespace(module=AVERAGE)}, "model"),
    "an optimiser": (
        {"model": STATE, "opt": {"param_groups": [], "state": {0: {"swa_buffer": LISTED[0]}}}},
        "model",
    ),
    "buffers": ({"state_dict": {**STATE, **FLATTENED}}, "state_dict"),
    "buffers at the top": ({**STATE, **FLATTENED}, "."),
    "another prefix": ({"state_dict": {**under("net.", STATE), **FLATTENED}}, "state_dict.net"),
    "the head alone": ({"model": STATE, "extra": {"ema": [LISTED[-1]]}}, "model"),
}


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("holder", SECOND_SETS)
def test_a_second_set_is_named_until_a_key_settles_it(load, holder, trusted):
    content, key = SECOND_SETS[holder]
    model = network()
    message = load(content, model, trusted=trusted)
    assert "second set" in message and f"model.checkpoint_key={key} " in message
    assert torch.equal(model(X), RAW(X))
    assert load(content, network(), key=key, trusted=trusted) == ""


@pytest.mark.parametrize(
    ("content", "key"),
    [
        (SECOND_SETS["a callback"][0], "callbacks.Mean.net"),
        (SECOND_SETS["an object"][0], "copy.module"),
        ([STATE, OTHER], "1"),
        ({**OTHER, **under("teacher.", STATE)}, "."),
    ],
)
def test_a_key_reaches_any_depth(load, content, key):
    assert load(content, model := network(), key=key, trusted=True) == ""
    assert torch.equal(model(X), AVERAGE(X))


@pytest.mark.parametrize("trusted", [False, True])
def test_an_optimiser_a_loss_and_an_equal_copy_are_no_second_set(load, trusted):
    trained = network()
    optimiser = torch.optim.Adam(trained.parameters(), amsgrad=True)
    trained(X).sum().backward()
    optimiser.step()
    content = {
        "state_dict": {**under("net.", trained.state_dict()), "criterion.weight": torch.rand(2)},
        "optimizer_states": [optimiser.state_dict(), optimiser],
        "hyper_parameters": {"parts": [copy.deepcopy(trained)]},
        "moments": optimiser.state_dict()["state"],
        "random_state": torch.get_rng_state(),
    }
    assert load(content, network(), trusted=trusted) == ""


def test_neither_a_layers_name_nor_a_generators_state_makes_a_second_set(load):
    moments = {f"slow.{name}": {"exp_avg": value} for name, value in AVERAGE.named_parameters()}
    optimiser = {"state": moments, "param_groups": []}
    content = {"mine": STATE, "optimizer": optimiser, "rng": {"torch": torch.get_rng_state()}}
    assert load(content, network()) == ""


def test_an_ensemble_of_networks_that_cannot_be_copied(cli, project, tmp_path):
    with (tmp_path / "mypkg.py").open("a") as file:
        file.write("\nfrom torch.nn.utils import prune\n")
        file.write("def pruned(): return prune.identity(nn.Linear(3, 3), 'weight')\n")
    state = {"weight_orig": torch.eye(3), "weight_mask": torch.ones(3, 3), "bias": torch.zeros(3)}
    torch.save(state, "w.pt")
    words = "model.net._target_=mypkg.pruned model.checkpoint=[w.pt,w.pt] tracking=none"
    assert cli("run", *project, *words.split(), "hydra.run.dir=two").status == 0
    assert cli("run", *project, "tracking=none", "hydra.run.dir=one").status == 0
    assert he.load("two").metrics["cls/Acc"].value == he.load("one").metrics["cls/Acc"].value


def test_layers_beside_the_network_are_named(load):
    content = {**under("net.", STATE), "adapter.lora_A": torch.ones(7, 3)}
    assert "adapter.lora_A" in load(content, network())
    assert load(content, network(), key="net") == ""
    assert load(content, network(), ignored=["adapter.*"]) == ""


def test_spare_tensors_pass_only_by_name(load):
    content = under("module.", {**STATE, "0.total_ops": torch.zeros(1)})
    with pytest.raises(he.InputError, match=r"1 unexpected(?s:.*)model.ignore_tensors"):
        load(content, network())
    assert load(content, model := network(), ignored=["*total_ops"]) == ""
    assert torch.equal(model(X), RAW(X))


def test_the_check_and_its_keys_through_the_app(cli):
    x, y = blobs()
    np.savez("d.npz", x=torch.eye(3)[y], y=y)
    state = {"weight": torch.eye(3), "bias": torch.zeros(3)}
    torch.save({**state, "ema_weight": x[:3], "ema_bias": x[0], "steps": x[0, 0]}, "w.pt")
    net = ["model.net._target_=torch.nn.Linear", "model.net.in_features=3"]
    run = ["run", "model=custom", *net, "model.net.out_features=3", "data=arrays"]
    run += ["data.path=d.npz", "tracking=none", "model.ignore_tensors=steps"]
    assert "none is named" in cli(*run).out
    run.append("model.checkpoint=w.pt")
    assert cli(*run, "hydra.run.dir=a").status == 0
    assert cli(*run, "hydra.run.dir=b", "model.checkpoint_key=.").status == 0
    assert he.load("a").metrics["cls/Acc"].value == he.load("b").metrics["cls/Acc"].value == 1
    assert "ambiguous-weights" in codes(he.load("a"))
    assert "ambiguous-weights" not in codes(he.load("b"))


class Renamed(nn.Linear):
    """Its first version had other names, and stored its weight transposed."""

    _version = 2

    def _load_from_state_dict(self, state, prefix, metadata, *arguments):
        if metadata.get("version", 1) < 2:
            state[prefix + "weight"] = state.pop(prefix + "kernel").T
        super()._load_from_state_dict(state, prefix, metadata, *arguments)


class WithExtraState(nn.Linear):
    scale = torch.ones(1)

    def get_extra_state(self):
        return {"scale": self.scale}

    def set_extra_state(self, state):
        self.scale = state["scale"]

    def forward(self, x):
        return super().forward(x) * self.scale


def observed():
    layer = torch.ao.quantization.PerChannelMinMaxObserver(ch_axis=1)
    return nn.Sequential(nn.Linear(3, 2), layer)


@pytest.mark.filterwarnings("ignore")
def test_what_torch_loads_strictly_loads(load):
    plain, scaled = nn.Linear(3, 2), WithExtraState(3, 2)
    scaled.scale = torch.tensor([3.0])
    old_norm = nn.utils.weight_norm(nn.Linear(3, 2))
    spectral = parametrizations.spectral_norm(nn.Linear(3, 2)).eval()
    (calibrated := observed())(X)
    for saved, state, model in [
        (plain, {"kernel": plain.weight.T, "bias": plain.bias}, Renamed(3, 2)),
        (plain, plain.state_dict(), nn.LazyLinear(2)),
        (scaled, scaled.state_dict(), WithExtraState(3, 2)),
        (old_norm, old_norm.state_dict(), parametrizations.weight_norm(nn.Linear(3, 2))),
        (spectral, spectral.state_dict(), parametrizations.spectral_norm(nn.Linear(3, 2))),
        (calibrated, calibrated.state_dict(), observed()),
    ]:
        assert load(state, model) == ""
        assert torch.allclose(model.eval()(X), saved(X))


class Lenient(nn.Sequential):
    def load_state_dict(self, state):
        return super().load_state_dict(state, strict=False)


def test_a_lenient_load_leaves_nothing_random(load):
    headless = {name: value for name, value in STATE.items() if not name.startswith("2.")}
    with pytest.raises(he.InputError, match=r"2.weight, 2.bias, which would stay random"):
        load(headless, Lenient(*network()))
    assert load(headless, Lenient(*network()), pretrained=True) == ""
    no_statistics = {name: value for name, value in STATE.items() if "running" not in name}
    assert "1.running_mean" in load(no_statistics, Lenient(*network()))


def test_a_hook_that_changes_values_is_named(load):
    model = network()
    model.register_load_state_dict_post_hook(lambda module, _: module[2].reset_parameters())
    assert "2 tensors of the network differ" in load(STATE, model)


def test_a_network_that_ties_what_the_file_does_not_is_refused(load):
    saved, model = (nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)) for _ in range(2))
    model[1].weight = model[0].weight
    with pytest.raises(he.InputError, match=r"ties 0.weight, 1.weight"):
        load(saved.state_dict(), model)


def test_rounding_is_named_and_widening_is_not(load):
    assert "float32 to bfloat16" in load(STATE, network().bfloat16())
    assert load(network().bfloat16().state_dict(), network()) == ""


@pytest.mark.filterwarnings("ignore")
def test_a_network_on_the_meta_device_is_refused(load):
    with pytest.raises(he.InputError, match="meta device"):
        load(STATE, network().to("meta"))

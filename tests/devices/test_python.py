"""The Python interface on the stand-in, with the model there and often the data too."""

import socket
import weakref
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
import torch
from devices.dense_jobs import as_on
from devices.stand_in import gpu, is_on_gpu
from helpers import blobs, codes, loader_of, passing_layer, values
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import DataLoader
from training.loops import read, same_weights

import honesteval as he
from honesteval.core.batches import map_leaves, split
from honesteval.engine import distributed
from honesteval.engine.model.complexity import MPS_FORMULAS
from honesteval.engine.model.forward import best_device, call
from honesteval.temporal import StimulusNoise
from honesteval.training import CheckpointSaver, EvaluatorHook, FinalEvaluator, Hooks, reference

pytestmark = pytest.mark.usefixtures("no_figures")
CPU = torch.device("cpu")
RECIPES = reference.all_recipes()
ONE_A_TASK = {recipe.task.name: name for name, recipe in RECIPES.items()}


def evaluator(task=None, **options):
    return he.Evaluator(task or he.Classification(3), intervals=False, **options)


def on_both(work, kind="cuda"):
    """What `work(device)` gives on the stand-in, and on the CPU."""
    torch.manual_seed(0)
    expected = work(CPU)
    with gpu(kind) as device:
        torch.manual_seed(0)
        return work(device), expected


def items_on(device, dataset, start=0, n=12):
    def move(value):
        return value.to(device) if isinstance(value, torch.Tensor) else value

    return [map_leaves(move, dataset[index]) for index in range(start, start + n)]


@pytest.mark.parametrize("task", ONE_A_TASK)
def test_each_task_takes_a_dataset_that_is_on_the_gpu(tmp_path, task):
    recipe = RECIPES[ONE_A_TASK[task]]
    parts = recipe.data("test")

    def run(device):
        loader = DataLoader(items_on(device, parts.dataset), 5, collate_fn=parts.collate)
        out = None if device == CPU else tmp_path / "run"  # previews read the inputs
        result = evaluator(recipe.task, step=recipe.step).run(
            recipe.build().to(device), loader, out=out
        )
        return values(result), codes(result), result.provenance["data"]["fingerprint"]

    found, expected = on_both(run, "mps")
    assert found == (as_on("mps", task, expected[0]), *expected[1:])


@pytest.mark.parametrize(
    "task", ["classification", "segmentation", "regression", "pixel_regression"]
)
def test_an_accumulator_takes_tensors_that_are_on_the_gpu(task):
    recipe = RECIPES[ONE_A_TASK[task]]

    def accumulate(device):
        net, meter = recipe.build().to(device), he.Accumulator(recipe.task, intervals=False)
        batch = next(iter(DataLoader(items_on(device, recipe.data("test").dataset), 12)))
        inputs, target = split(batch)
        ids = torch.arange(12, device=device)
        output = call(net, inputs)
        meter.update(output, target, ids=ids, groups=ids // 2, sample_weight=ids + 1.0)
        return values(meter.compute())

    found, expected = on_both(accumulate, "mps")
    assert found == as_on("mps", task, expected)


@pytest.mark.parametrize(
    "task",
    [
        he.Classification(3, post_processing=he.posthoc.Laplace(), grouping_loss=True),
        he.Probe(3, layer="0", grid=[0.1]),
    ],
)
def test_further_sets_and_columns_may_be_on_the_gpu(task):
    def run(device):
        def loader(seed):
            return loader_of(*(part.to(device) for part in blobs(48, seed=seed)))

        sets = {role: loader(seed) for seed, role in enumerate(("train", *task.roles), 1)}
        places = torch.arange(48, device=device)
        columns = {"groups": places // 2, "metadata": {"odd": places % 2}}
        net = nn.Sequential(passing_layer()).to(device)
        return values(evaluator(task).run(net, loader(0), **sets, **columns))

    found, expected = on_both(run)
    assert found == expected


def test_a_stimulus_shows_pictures_that_are_on_the_gpu():
    def shown(device):
        pictures = [(torch.rand(1, 4, 4).to(device), torch.tensor(1).to(device))]
        return StimulusNoise(pictures, dsteps=4, stim=2)[0][0].tolist()

    found, expected = on_both(shown, "mps")
    assert found == expected


def test_evaluate_takes_data_from_either_side_and_a_moved_model_comes_back():
    x, y = blobs()
    net, right = passing_layer(), (x.argmax(1) == y).double().mean().item()
    with gpu() as device:
        result = evaluator(device="cuda").run(net, loader_of(x, y))
        assert result.provenance["hardware"]["accelerator"] == "stand-in"
        assert not is_on_gpu(net.weight)
        for loader in (loader_of(x, y), loader_of(x.to(device), y.to(device))):
            assert he.evaluate(net.to(device), loader, 3)["accuracy"] == right


def test_workers_feed_a_model_on_the_gpu():
    def run(device):
        loader = loader_of(*blobs(), num_workers=1)
        return values(evaluator().run(passing_layer().to(device), loader))

    found, expected = on_both(run)
    assert found == expected


def test_score_takes_lists_of_tensors_that_are_on_the_gpu():
    def score(device):
        x, y = (list(part.to(device)) for part in blobs())
        return values(he.score(he.Classification(3), targets=y, logits=x, intervals=False))

    found, expected = on_both(score)
    assert found == expected


def test_the_hooks_select_save_and_test_on_the_gpu(tmp_path):
    def train(device):
        x, y = (part.to(device) for part in blobs())
        net, folder = nn.Linear(3, 3).to(device), tmp_path / device.type
        optimiser = torch.optim.SGD(net.parameters(), 0.5)
        hook = EvaluatorHook(evaluator(), loader_of(x[:60], y[:60]))
        final = FinalEvaluator(evaluator(), loader_of(x[60:], y[60:]))
        hooks = Hooks([hook, CheckpointSaver(folder), final])
        for _ in range(3):
            optimiser.zero_grad()
            nn.functional.cross_entropy(net(x), y).backward()
            optimiser.step()
            hooks.after_epoch(net)
        result = hooks.after_train(net)
        assert net.weight.device == device
        return hook.history, values(result)

    found, expected = on_both(train)
    assert found == expected
    saved = [read(tmp_path / kind / "model_best.pth")["state_dict"] for kind in ("cpu", "cuda")]
    assert same_weights(*saved)


def test_the_reference_trainer_follows_a_recipe_that_is_on_the_gpu(tmp_path):
    recipe = RECIPES["digits_mlp"]

    def train(device):
        def data(name):
            parts = recipe.data(name)
            return replace(parts, dataset=items_on(device, parts.dataset, n=30))

        moved = replace(recipe, build=lambda: recipe.build().to(device), data=data, epochs=2)
        return reference.train(moved, tmp_path / f"{device.type}.safetensors")["value"]

    found, expected = on_both(train)
    assert found == expected


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(2, 3)

    def forward(self, x):
        return self.rnn(x)[1][0]


@pytest.mark.parametrize("form", [lambda x, y: (x, y), lambda x, y: {"x": x, "y": y}])
@pytest.mark.filterwarnings("ignore:.*cuDNN")
def test_a_packed_sequence_keeps_its_batch_sizes_on_the_cpu(form):
    def collate(items):
        sequences, labels = zip(*items, strict=True)
        return form(pack_sequence(sequences, enforce_sorted=False), torch.tensor(labels))

    def run(device):
        items = [(torch.randn(1 + index % 4, 2), index % 3) for index in range(12)]
        loader = DataLoader(items, 5, collate_fn=collate)
        result = evaluator().run(Packed().to(device), loader)
        return values(result), codes(result)

    found, expected = on_both(run)
    assert found == expected


def test_auto_moves_only_what_has_weights():
    with gpu():
        assert best_device(passing_layer()) == "cuda"
        assert best_device(lambda x: x.numpy()) is None
        assert best_device(nn.Identity()) is None


class FixedScale(nn.Linear):
    def forward(self, x):
        return {"loc": super().forward(x), "scale": self.bias[0].exp()}


def test_a_members_constant_is_not_widened_on_mps():
    def run(device):
        members = he.Ensemble([FixedScale(3, 1), FixedScale(3, 1)]).to(device)
        x = blobs(20)[0]
        return values(
            evaluator(he.Regression(dist_family="normal", ensemble=True)).run(
                members, loader_of(x, x[:, :1])
            )
        )

    found, expected = on_both(run, "mps")
    assert found == expected


def test_mps_is_seeded_for_each_batch_and_left_as_it_was():
    x, y = blobs(32)
    states = []

    def drawing(inputs):
        states.append(bytes(torch.mps.get_rng_state().numpy()))
        return inputs

    with gpu("mps"):
        before = torch.mps.get_rng_state()
        evaluator(checks=False).run(drawing, loader_of(x, y))
        assert torch.equal(torch.mps.get_rng_state(), before)
    assert len({bytes(before.numpy()), *states}) == 3


def test_the_fused_kernels_of_mps_count_as_the_cpus_products_do():
    def flops(model, inputs):
        def step(model, batch):
            return model(batch[0])[0].flatten(1)[:, :3], batch[1]

        loader = loader_of(inputs, torch.zeros(1, dtype=torch.int64))
        return values(evaluator(step=step).run(model, loader))["cplx/flops"]

    class Attention(nn.Module):
        def forward(self, x):
            return [nn.functional.scaled_dot_product_attention(x, x[:, :, :3], x[:, :, :3, :4])]

    attention, lstm = MPS_FORMULAS.values()
    x = torch.randn(1, 2, 5, 8)
    assert attention(x, x[:, :, :3], x[:, :, :3, :4]) == flops(Attention(), x)
    rnn = nn.LSTM(8, 6, num_layers=2, bidirectional=True, batch_first=True)
    assert lstm(x[:, 0], None, list(rnn.parameters())) == flops(rnn, x[:, 0])
    assert all(hasattr(torch.ops.aten, name.removeprefix("aten.")) for name in MPS_FORMULAS)


class TwoReplicas(nn.DataParallel):
    """Torch's own forward, with the CPU for both of its devices."""

    def __init__(self, module):
        nn.Module.__init__(self)
        self.module, self.device_ids, self.src_device_obj = module, [0, 1], CPU
        self.output_device = CPU

    def scatter(self, inputs, kwargs, device_ids):
        parts = inputs[0].chunk(len(device_ids))
        return [(part,) for part in parts], [{}] * len(parts)

    def replicate(self, module, device_ids):
        return [module] * len(device_ids)

    def parallel_apply(self, replicas, inputs, kwargs):
        return [replica(*own) for replica, own in zip(replicas, inputs, strict=True)]

    def gather(self, outputs, output_device):
        return torch.cat(outputs)


def test_a_layers_features_are_whole_under_data_parallel():
    x, y = blobs()
    wrapped = TwoReplicas(nn.Sequential(passing_layer()))
    result = evaluator(he.Classification(3, grouping_loss="0")).run(wrapped, loader_of(x, y))
    assert np.array_equal(result.predictions()["features"], x)
    assert wrapped.device_ids == [0, 1]


@pytest.mark.skipif(not torch.distributed.is_gloo_available(), reason="needs gloo")
def test_the_gloo_group_beside_another_backend_has_the_users_timeout(tmp_path, monkeypatch):
    dist, timeout = torch.distributed, timedelta(hours=3)
    if "lo" not in dict(map(reversed, socket.if_nameindex())):
        pytest.skip("needs the loopback interface lo")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", (tmp_path / "meeting").as_uri(), timeout, world_size=1, rank=0)
    try:
        monkeypatch.setattr(dist, "get_backend", lambda group: "nccl")
        beside = weakref.ref(distributed._object_group(dist.group.WORLD))
        assert beside() is not dist.group.WORLD
        assert beside() is distributed._object_group(dist.group.WORLD)
        assert beside()._get_backend(CPU).options._timeout == timeout
    finally:
        dist.destroy_process_group()
    assert beside() is None


@pytest.mark.parametrize("how", ["cpu_offload", "device_map"])
def test_a_model_that_accelerate_has_placed_is_not_moved(tmp_path, how):
    accelerate = pytest.importorskip("accelerate", reason="accelerate is not installed")
    net, loader = (
        nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 3)),
        loader_of(*blobs()),
    )
    expected = values(evaluator().run(net, loader))
    if how == "cpu_offload":
        accelerate.cpu_offload(net, CPU)
    else:
        places = {"0": "cpu", "1": "disk", "2": "disk"}
        accelerate.dispatch_model(net, places, main_device="cpu", offload_dir=tmp_path)
    assert net[2].weight.is_meta
    assert values(evaluator(device="cpu").run(net, loader)) == expected
    assert he.evaluate(net, loader, 3)["accuracy"] == expected["cls/Acc"]
    with gpu(), pytest.warns(he.EvaluationWarning, match="accelerate has placed"):
        assert best_device(net) is None
        result = evaluator(device="cuda").run(net, loader)
    assert (values(result), result.provenance["hardware"]["device"]) == (expected, "cpu")

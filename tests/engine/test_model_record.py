"""The record names the weights and the precision that ran."""

import copy
import hashlib

import pytest
import torch
from helpers import blobs, codes, loader_of, passing_layer
from torch import nn

import honesteval as he

X, Y = blobs()


def run(model, inputs=X):
    return he.Evaluator(he.Classification(3), intervals=False).run(model, loader_of(inputs, Y))


def hash_of(model):
    return run(model).provenance["model"]["weights_sha256"]


def network():
    return nn.Sequential(nn.Linear(3, 32), nn.BatchNorm1d(32), nn.Linear(32, 3))


def test_the_hash_of_an_ordinary_model_is_as_released():
    def line(name, tensor):
        content = f"torch.float32{tuple(tensor.shape)}".encode() + tensor.numpy().tobytes()
        return f"{name} {hashlib.sha256(content).hexdigest()}\n"

    lines = line("bias", torch.zeros(3)) + line("weight", torch.eye(3))
    assert hash_of(passing_layer()) == hashlib.sha256(lines.encode()).hexdigest()


@pytest.mark.parametrize("to_disk", [False, True])
def test_an_offloaded_model_has_the_hash_of_its_weights(tmp_path, to_disk):
    accelerate = pytest.importorskip("accelerate")
    model, cpu = network(), torch.device("cpu")
    plain = run(model)
    if to_disk:
        accelerate.disk_offload(model, tmp_path, cpu)
    else:
        accelerate.cpu_offload(model, cpu)
    assert model[0].weight.is_meta
    offloaded = run(model)
    assert (
        offloaded.provenance["model"]["weights_sha256"]
        == (plain.provenance["model"]["weights_sha256"])
    )
    assert offloaded.metrics["cls/NLL"].value == plain.metrics["cls/NLL"].value
    assert codes(offloaded) == codes(plain)


def test_weights_that_cannot_be_read_have_no_hash_and_a_reason():
    model = passing_layer()
    model.elsewhere = nn.Parameter(torch.empty(3, device="meta"))
    record = run(model).provenance["model"]
    assert record["weights_sha256"] is None and "elsewhere" in record["weights_sha256_reason"]


def test_parameters_that_the_state_dict_leaves_out_are_hashed():
    class SavesOnlyBias(nn.Linear):
        def state_dict(self):
            return {"bias": self.bias.detach()}

    first = SavesOnlyBias(3, 3)
    second = copy.deepcopy(first)
    nn.init.eye_(second.weight)
    assert hash_of(first) != hash_of(second)


@pytest.mark.filterwarnings("ignore")
def test_two_quantised_lstms_have_two_hashes():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(3, 3, batch_first=True)

        def forward(self, x):
            return self.lstm(x[:, None])[0][:, 0]

    first, second = (torch.ao.quantization.quantize_dynamic(Recurrent()) for _ in range(2))
    assert hash_of(first) == hash_of(first) != hash_of(second)


class Int8(torch.Tensor):
    """Keeps its numbers in other tensors, as torchao's weights do."""

    def __new__(cls, steps, scale):
        return torch.Tensor._make_wrapper_subclass(cls, steps.shape, dtype=scale.dtype)

    def __init__(self, steps, scale):
        self.steps, self.scale = steps, scale

    def __tensor_flatten__(self):
        return ["steps", "scale"], None

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs=None):
        if function is torch.ops.aten.detach.default:
            return Int8(args[0].steps, args[0].scale)
        if function is torch.ops.aten.t.default:
            return (args[0].steps * args[0].scale).T
        raise NotImplementedError(function)


def test_a_tensor_subclass_is_hashed_by_what_it_holds():
    def quantised(scale):
        layer = passing_layer()
        layer.weight = nn.Parameter(Int8(torch.eye(3).char(), torch.tensor(scale)), False)
        return layer

    assert hash_of(quantised(1.0)) == hash_of(quantised(1.0)) != hash_of(quantised(2.0))
    accuracy = (X.argmax(1) == Y).double().mean().item()
    assert run(quantised(1.0)).metrics["cls/Acc"].value == pytest.approx(accuracy)


def test_torchao_int8_weights_evaluate():
    quantization = pytest.importorskip("torchao.quantization", reason="torchao is not installed")
    models = [network().eval(), network().eval()]
    for model in models:
        quantization.quantize_(model, quantization.Int8WeightOnlyConfig())
    result = run(models[0])
    assert result.predictions()["logits"] == pytest.approx(models[0](X).detach().numpy(), abs=1e-5)
    assert hash_of(models[0]) != hash_of(models[1])
    assert not {"weights-changed", "batch-dependent-model", "unchecked"} & set(codes(result))


def test_a_sharded_model_is_refused_plainly(tmp_path, monkeypatch):
    from torch import distributed
    from torch.distributed.device_mesh import init_device_mesh

    fsdp = pytest.importorskip("torch.distributed.fsdp")
    if not hasattr(fsdp, "fully_shard"):
        pytest.skip("this torch has no FSDP2")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", (tmp_path / "meet").as_uri(), rank=0, world_size=1)
    try:
        model = fsdp.fully_shard(network(), mesh=init_device_mesh("cpu", (1,)))
        with pytest.raises(he.InputError, match=r"sharded \(FSDP2"):
            run(model)
    finally:
        distributed.destroy_process_group()


class Autocasting(nn.Linear):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(x).float()


@pytest.mark.parametrize(
    ("model", "inputs", "precision"),
    [
        (passing_layer(), X, "fp32"),
        (passing_layer().bfloat16(), X, "bf16"),
        (passing_layer().double(), X.double(), "fp64"),
        (Autocasting(3, 3), X, "bf16"),
    ],
)
def test_the_precision_is_the_one_that_ran(model, inputs, precision):
    assert run(model, inputs).provenance["hardware"]["precision"] == precision


def test_tf32_is_recorded():
    assert not run(passing_layer()).provenance["hardware"]["tf32"]["matmul"]
    torch.set_float32_matmul_precision("high")
    try:
        assert run(passing_layer()).provenance["hardware"]["tf32"]["matmul"]
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_model_with_an_autocast_of_its_own_resumes_after_a_kill_in_the_report(
    tmp_path, monkeypatch
):
    def killed(*arguments):
        raise KeyboardInterrupt

    evaluator, model = he.Evaluator(he.Classification(3), intervals=False), Autocasting(3, 3)
    batches = [(X, torch.arange(len(X)) % 3)]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("honesteval.report.files.write_exhibits", killed)
        evaluator.run(model, batches, out=tmp_path / "run")
    result = evaluator.run(model, batches, out=tmp_path / "run", resume=True)
    assert result.provenance["hardware"]["precision"] == "bf16"

"""`model=exported` gives the numbers of the network that was exported, or says why it cannot."""

import importlib
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import blobs, codes, loader_of, values
from torch import nn

import honesteval as he
from honesteval.report import files
from honesteval.sources.models.exported.loading import exported

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # these tests import it before honesteval does
pytestmark = pytest.mark.filterwarnings("ignore")

CODE = """
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        return x + self.head(self.body(x))
"""
X, Y = blobs(50)
TRUST = "model.trust_checkpoint=true"


def onnx_file(net, example, path, dynamic=True, names=("x",), **options):
    pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    axes = {name: {0: "batch"} for name in names} if dynamic else None
    mode = torch.onnx.TrainingMode.PRESERVE
    options |= {"input_names": list(names), "dynamic_axes": axes, "training": mode}
    torch.onnx.export(net, example, path, dynamo=False, **options)


def program(net, example, path, dynamic=True):
    shapes = [{0: torch.export.Dim.AUTO}] * len(example) if dynamic else None
    with Path(path).open("wb") as file:
        torch.export.save(torch.export.export(net, example, dynamic_shapes=shapes), file)


def traced(net, example, path):
    torch.jit.trace(net, example, check_trace=False, strict=False).save(path)


def scripted(net, example, path):
    torch.jit.script(net).save(path)


def frozen(net, example, path):
    torch.jit.freeze(torch.jit.script(net)).save(path)


@pytest.fixture
def net(tmp_path, monkeypatch):
    (tmp_path / "exporting.py").write_text(CODE)
    monkeypatch.syspath_prepend(tmp_path)
    torch.manual_seed(0)
    net = importlib.import_module("exporting").Net()
    net(3 * X)  # running statistics of its own
    yield net.eval()
    del sys.modules["exporting"]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Gives the result, or the message of a refusal."""
    monkeypatch.setattr(files, "write_exhibits", lambda *arguments: None)  # most of a run's time
    np.savez("test.npz", x=X, y=Y)
    data = ["data=arrays", "data.path=test.npz", "data.batch_size=16"]

    def run(*words, model="exported"):
        out = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        quick = ["tracking=none", "evaluator.intervals=false", f"hydra.run.dir={out}"]
        outcome = cli("run", f"model={model}", *data, *quick, *words)
        run.printed = outcome.err
        if outcome.status == 0:
            return he.load(out)
        assert outcome.status == 2 and len(outcome.err.splitlines()) == 2, outcome.err
        return outcome.err

    return run


@pytest.fixture
def reload(tmp_path):
    def reload(save, net, example, **options):
        save(net, example, tmp_path / "model", **options)
        return exported(tmp_path / "model", trusted=True).net

    return reload


def evaluate(net, loader=None, **options):
    evaluator = he.Evaluator(he.Classification(3), intervals=False, **options)
    return evaluator.run(net, loader or loader_of(X, Y))


def logits(result):
    return result.predictions()["logits"]


@pytest.mark.parametrize(
    ("save", "kind", "uncounted"),
    [
        (onnx_file, "ONNX", ["cplx/params", "cplx/flops"]),
        (program, "torch.export", []),
        (traced, "TorchScript", []),
        (scripted, "TorchScript", []),
        (frozen, "TorchScript", ["cplx/params"]),
    ],
)
def test_the_numbers_are_those_of_the_network_itself(run, net, save, kind, uncounted):
    torch.save(net.state_dict(), "weights.pt")
    own = run("model.net._target_=exporting.Net", "model.checkpoint=weights.pt", model="custom")
    save(net, (X[:4],), "net.bin")
    result = run("model.checkpoint=net.bin", *([] if kind == "ONNX" else [TRUST]))

    assert not result.checks and "warning" not in run.printed
    assert values(result) == pytest.approx(values(own) | dict.fromkeys(uncounted), abs=1e-5)
    assert all(result.metrics[key].reason.startswith("undefined: ") for key in uncounted)
    np.testing.assert_allclose(logits(result), logits(own), atol=1e-5)
    model, hardware = result.provenance["model"], result.provenance["hardware"]
    assert (model["name"], model["format"], model["untrained"]) == ("net", kind, False)
    assert (hardware["precision"], model["dtypes"]) == ("fp32", ["float32"]) or save is frozen
    assert result.provenance["checkpoint"]["path"] == str(Path("net.bin").absolute())
    same_hash = model["weights_sha256"] == own.provenance["model"]["weights_sha256"]
    assert model["weights_sha256"] and same_hash == (not uncounted)


@pytest.mark.parametrize("save", [onnx_file, program, traced])
def test_an_export_in_training_mode_raises_a_check(run, net, save):
    for layer in net.body[1:]:
        net.eval()
        layer.train()
        save(net, (X[:4],), "net.bin")
        result = run("model.checkpoint=net.bin", TRUST, "evaluator.checks=false")
        assert codes(result) == ["training-mode"] and "eval()" in result.checks[0].message


def test_a_script_in_training_mode_is_put_into_eval_mode(net, reload):
    result = evaluate(reload(scripted, net.train(), ()))
    assert not result.checks
    np.testing.assert_allclose(logits(result), logits(evaluate(net)), atol=1e-6)


@pytest.mark.parametrize("save", [program, traced])
def test_layers_that_are_the_same_in_both_modes_raise_nothing(reload, save):
    net = nn.Sequential(nn.Dropout(0.0), nn.InstanceNorm1d(2), nn.LSTM(3, 3, batch_first=True))
    loaded = reload(save, net.train(), (torch.randn(4, 2, 3),))
    assert loaded.facts.in_training_mode == ()


@pytest.mark.parametrize("size", [1, 7, 64])
@pytest.mark.parametrize("save", [onnx_file, program])
def test_a_fixed_batch_size_takes_batches_of_any_size(net, reload, save, size):
    example = (torch.randn(size, 3),)
    result, own = evaluate(reload(save, net, example, dynamic=False)), evaluate(net)
    np.testing.assert_allclose(logits(result), logits(own), atol=1e-5)
    counted = save is program and size == 1  # else the repeats would count too
    assert values(result)["cplx/flops"] == (values(own)["cplx/flops"] if counted else None)
    assert not result.checks


def test_a_program_keeps_to_its_range_of_batch_sizes(net, tmp_path):
    shapes = [{0: torch.export.Dim("batch", min=4, max=10)}]
    torch.export.save(torch.export.export(net, (X[:5],), dynamic_shapes=shapes), tmp_path / "a.pt2")
    loaded = exported(tmp_path / "a.pt2", trusted=True).net
    for count in (1, 4, 11, 50):
        torch.testing.assert_close(loaded(X[:count]), net(X[:count]))


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


class Transposed(nn.Module):
    def forward(self, x):
        return x, x.T


class Baked(nn.Module):
    def forward(self, x):
        return x.reshape(len(x), 3)


def test_what_cannot_be_cut_into_other_batches_is_said(reload):
    centred = reload(program, Centred(), (X[:7],), dynamic=False)
    assert "batch-dependent-model" in codes(evaluate(centred))
    with pytest.raises(he.InputError, match=r"batches of 7.*\(3, 7\).*\n.*dynamic first axis"):
        evaluate(reload(program, Transposed(), (X[:7],), dynamic=False))
    with pytest.raises(he.InputError, match=r"fails on .* \(2, 3\).*\n.*batch size"):
        evaluate(reload(traced, Baked(), (X[:16],)))  # only the last batch is shorter


class Pair(nn.Module):
    def forward(self, left, right):
        return left - 2 * right, right


@pytest.mark.parametrize("save", [onnx_file, program, traced])
def test_several_inputs_go_by_name_and_several_outputs_by_output_key(reload, save):
    names = {"names": ("left", "right"), "output_names": ["a", "b"]} if save is onnx_file else {}
    loaded = reload(save, Pair(), (X[:4], X[4:8]), **names)
    batches = [{"right": X / 4, "unused": X, "left": X, "label": Y}]
    for key, expected in enumerate([X / 2, X / 4]):
        result = evaluate(loaded, batches, output_key=key)
        np.testing.assert_allclose(logits(result), expected, atol=1e-6)
    by_place = evaluate(loaded, [((X, X / 4), Y)], output_key=0)
    np.testing.assert_allclose(logits(by_place), X / 2, atol=1e-6)

    if save is onnx_file:
        np.testing.assert_allclose(logits(evaluate(loaded, batches, output_key="b")), X / 4)
        with pytest.raises(he.InputError, match=r"keys a, b.*\n.*output_key"):
            evaluate(loaded, batches)
    else:
        assert "ambiguous-output" in codes(evaluate(loaded, batches))
    with pytest.raises(he.InputError, match="inputs left, right, and the batch has the keys a, b"):
        evaluate(loaded, [{"a": X, "b": X, "label": Y}])


class Options(nn.Module):
    def forward(self, pair, *, scale, negated):
        return (pair[0] + pair[1]) * (-scale if negated else scale)


def test_a_program_keeps_its_keywords_flags_and_nested_inputs(tmp_path):
    keywords = {"scale": X[8:12], "negated": True}
    saved = torch.export.export(Options(), ((X[:4], X[4:8]),), keywords)
    torch.export.save(saved, tmp_path / "a.pt2")
    loaded = exported(tmp_path / "a.pt2", trusted=True).net
    torch.testing.assert_close(loaded([X, 2 * X], scale=X), -3 * X * X)


@pytest.mark.parametrize("save", [onnx_file, program])
def test_inputs_are_cast_only_where_their_meaning_stays(net, reload, save):
    loaded = reload(save, net, (X[:4],))
    torch.testing.assert_close(loaded(X.double()), net(X))
    with pytest.raises(he.InputError, match=r"as torch\.float32, and a batch has torch\.uint8"):
        loaded(X.to(torch.uint8))
    with pytest.raises(he.InputError, match=r"shape \(any, 3\), and a batch has \(50, 2\)"):
        loaded(X[:, :2])

    table = nn.Embedding(3, 3)
    loaded = reload(save, table, (Y[:4].int(),))
    torch.testing.assert_close(loaded(Y), table(Y))
    for unfit in (Y + 2**32, Y.float()):
        with pytest.raises(he.InputError, match=r"as torch\.int32"):
            loaded(unfit)


def test_a_mask_that_the_export_dropped_raises_a_check(reload):
    loaded = reload(program, nn.Identity(), (X[:4],))
    for mask, wanted in ((torch.ones(50, 3), []), (torch.ones(50, 3).tril(), ["preprocessing"])):
        assert codes(evaluate(loaded, [{"x": X, "attention_mask": mask, "label": Y}])) == wanted


class Constants(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.full((3,), 2.0)

    def forward(self, x):
        return torch.cat([x * self.scale, torch.ones(x.shape, device=x.device)], 1)


def test_a_program_moves_to_another_device_whole(reload):
    loaded = reload(program, Constants(), (X[:4],))
    torch.testing.assert_close(loaded(X), Constants()(X))
    assert loaded.to("meta")(X.to("meta")).is_meta


@pytest.mark.parametrize("save", [program, traced, scripted])
def test_the_flops_of_attention_are_right_or_left_out(reload, save):
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    net = nn.Sequential(layer, nn.Flatten(), nn.Linear(8, 3)).eval()
    inputs = torch.randn(50, 2, 4)
    with torch.no_grad():  # under which torch fuses the layer
        loaded = reload(save, net, (inputs[:4],))
    flops, own = (evaluate(m, loader_of(inputs, Y)).metrics["cplx/flops"] for m in (loaded, net))
    assert flops.value == own.value or (flops.value is None and "fused" in flops.reason)


def test_a_quantised_script_has_no_counts(net, reload):
    result = evaluate(reload(traced, torch.ao.quantization.quantize_dynamic(net), (X[:4],)))
    assert "quantised" in result.metrics["cplx/params"].reason
    assert result.provenance["model"]["weights_sha256"]


def test_onnx_records_what_ran_and_refuses_what_it_would_not_heed(run, net):
    onnx_file(net, (X[:4],), "net.onnx")
    for key in ("evaluator.precision=bf16", "evaluator.device=cuda"):
        assert f"{key} cannot apply" in run("model.checkpoint=net.onnx", key)
    onnx_file(net.half(), (X[:4].half(),), "net.onnx")
    provenance = run("model.checkpoint=net.onnx", TRUST, "model.pretrained=true").provenance
    assert (provenance["hardware"]["device"], provenance["hardware"]["precision"]) == (
        "cpu",
        "fp16",
    )
    assert provenance["model"]["dtypes"] == ["float16"] and provenance["versions"]["onnxruntime"]
    assert "model.trust_checkpoint has no effect on an ONNX model" in run.printed
    assert "model.pretrained has no effect" in run.printed


def test_a_quantised_onnx_model_is_recorded_as_such(run, net):
    onnx_file(net, (X[:4],), "net.onnx")
    importlib.import_module("onnxruntime.quantization").quantize_dynamic("net.onnx", "int8.onnx")
    result = run("model.checkpoint=int8.onnx")
    assert result.provenance["hardware"]["precision"] == "quantised" and not result.checks


def test_external_data_is_part_of_the_hash(run, cli):
    pytest.importorskip("onnxscript", reason="torch's exporter needs it")
    net = nn.Sequential(nn.Linear(3, 400), nn.ReLU(), nn.Linear(400, 3)).eval()
    torch.onnx.export(net, (X[:4],), "net.onnx", dynamo=True, external_data=True, verbose=False)
    before = run("model.checkpoint=net.onnx")
    np.testing.assert_allclose(logits(before), net(X).detach(), atol=1e-5)
    assert cli("rerun", before.path, "--out", "same").status == 0

    weights = Path("net.onnx.data")
    weights.write_bytes(b"\0\0\0\0" + weights.read_bytes()[4:])
    old, new = before.provenance, run("model.checkpoint=net.onnx").provenance
    assert old["checkpoint"]["files"][0] == new["checkpoint"]["files"][0]
    assert old["checkpoint"]["sha256"] != new["checkpoint"]["sha256"]
    assert old["model"]["weights_sha256"] != new["model"]["weights_sha256"]
    outcome = cli("rerun", before.path, "--out", "other")
    assert outcome.status == 1 and "Changed: the checkpoint" in outcome.out
    weights.unlink()
    assert "net.onnx.data, which is not beside it" in run("model.checkpoint=net.onnx")


def test_several_files_make_an_ensemble(run, net):
    program(net, (X[:4],), "a.pt2")
    onnx_file(nn.Identity(), (X[:4],), "b.onnx")
    scripted(net.train(), (), "c.pt")
    result = run("model.checkpoint=[a.pt2,b.onnx,c.pt]", TRUST)
    own = net.eval()(X).detach()
    np.testing.assert_allclose(logits(result), torch.stack([own, X, own], 1), atol=1e-5)
    assert len(result.provenance["checkpoint"]["members"]) == 3 and not result.checks
    assert values(result)["cplx/params"] is None


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_a_program_is_code_and_is_not_opened_without_trust(run, net):
    saved = torch.export.export(net, (X[:4],))
    saved._example_inputs = ((Marker(),), {})
    torch.export.save(saved, "a.pt2")
    traced(net, (X[:4],), "b.pt")
    for name in ("a.pt2", "b.pt"):
        assert TRUST in run(f"model.checkpoint={name}")
    assert not Path("unpickled").exists()
    run("model.checkpoint=a.pt2", TRUST)
    assert Path("unpickled").exists()


def test_files_and_keys_that_do_not_fit_are_refused(run, net):
    torch.save(net.state_dict(), "weights.pt")
    Path("pointer").write_text("version https://git-lfs.github.com/spec/v1")
    program(net, (X[:4],), "a.pt2")
    onnx_file(net, (X[:4],), "a.onnx")
    traced(net, (X[:4],), "a.pt")
    for name in ("a.pt2", "a.onnx"):
        Path(f"cut_{name}").write_bytes(Path(name).read_bytes()[:300])
    with zipfile.ZipFile("hollow.pt2", "w") as archive:
        archive.writestr("a/archive_format", "pt2")
    refusals = {
        "weights.pt": "model=custom",
        "pointer": "git lfs pull",
        "test.npz": "Name an ONNX",
        "nowhere": "does not exist",
        "null": "model.checkpoint is not set",
        "cut_a.pt2": "truncated or damaged",
        "cut_a.onnx": "cannot be loaded as ONNX",
        "hollow.pt2": "cannot be loaded as torch.export",
        "a.pt2 model.checkpoint_key=ema": "model.checkpoint_key cannot apply",
        "a.pt2 model.mc_dropout=2": "MC dropout needs",
    }
    for words, message in refusals.items():
        assert message in run(*f"model.checkpoint={words}".split(), TRUST), words
    for name in ("a.pt2", "a.onnx", "a.pt"):
        own = ["model.net._target_=exporting.Net", f"model.checkpoint={name}"]
        assert "model=exported" in run(*own, model="custom")

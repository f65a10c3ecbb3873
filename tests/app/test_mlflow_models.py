"""`model=mlflow` on a real SQLite registry, with models that MLflow itself has logged."""

import contextlib
import hashlib
import importlib
import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import blobs, client_of, codes, free_port, passing_layer, runs_in

import honesteval as he
from honesteval.report import files
from honesteval.tracking.store import Store

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
pytestmark = pytest.mark.filterwarnings("ignore")

X, Y = blobs(300)
TRUST = "model.trust_checkpoint=true"
CODE = """
import pathlib
import torch

pathlib.Path("imported").touch()


class Net(torch.nn.Module):
    def forward(self, x):
        return {factor} * x
"""


def layer(sign=1):
    net = passing_layer().eval()
    net.weight.data *= sign
    return net


@contextlib.contextmanager
def logged_code(folder, factor):
    """A network of a module that only MLflow has afterwards."""
    file = folder / f"code{factor}" / "logged_net.py"
    file.parent.mkdir()
    file.write_text(CODE.format(factor=factor))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(file.parent)
        yield importlib.import_module("logged_net").Net(), [str(file)]
    del sys.modules["logged_net"]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """`net` has the versions 1 and 3, which are good, and 2, which is bad."""
    import mlflow

    folder = tmp_path_factory.mktemp("registry")
    store = Store(str(folder / "mlflow.db"))
    with store.client() as client:
        experiment = store.experiment_id(client, "training")

    def log(net, registered=None, flavour=mlflow.pytorch, **options):
        options |= {"registered_model_name": registered, "pip_requirements": []}
        return flavour.log_model(net, name="model", **options)

    def in_a_run(*arguments, **options):
        with mlflow.start_run(experiment_id=experiment):
            return log(*arguments, **options)

    example = {"input_example": X[:4].numpy()}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_TRACKING_URI", store.uri)
        first = in_a_run(layer(), "net", **example)
        in_a_run(layer(-1), "net", serialization_format="pickle")
        in_a_run(torch.jit.script(layer(2)), "net", serialization_format="pickle")
        in_a_run(torch.nn.Sequential(layer(), torch.nn.Dropout()).train(), "training", **example)
        for factor in (2, 3):
            with logged_code(folder, factor) as (net, paths):
                in_a_run(net, "coded", serialization_format="pickle", code_paths=paths)
        with mlflow.start_run(experiment_id=experiment) as twice:
            epochs = [log(layer(), serialization_format="pickle") for _ in range(2)]
            mlflow.pytorch.save_model(layer(), "old", pip_requirements=[], **example)
            mlflow.log_artifacts("old", "as/artifact")
            mlflow.log_text("flavors: {python_function: {}, sklearn: {}}", "forest/MLmodel")
        with contextlib.suppress(ModuleNotFoundError):
            import onnx

            wide = torch.nn.Sequential(torch.nn.Linear(3, 400), torch.nn.Linear(400, 3))
            torch.onnx.export(wide, (X[:1],), "wide.onnx", dynamo=False)
            in_a_run(onnx.load("wide.onnx"), "wide", mlflow.onnx)
    client = client_of(store.uri)
    return SimpleNamespace(**locals(), uri=store.uri, run_id=twice.info.run_id)


@pytest.fixture
def run(cli, registry, tmp_path, monkeypatch):
    """Gives the result, or the message of a refusal."""
    monkeypatch.setattr(files, "write_exhibits", lambda *arguments: None)  # most of a run's time
    monkeypatch.delenv("MLFLOW_REGISTRY_URI", raising=False)
    registry.client.set_registered_model_alias("net", "champion", 1)
    np.savez("test.npz", x=X, y=Y)
    in_registry = ["tracking=none", f"tracking.uri={registry.uri}"]

    def run(uri, *words, out=None, tracking=in_registry):
        out = out or f"run{len(list(tmp_path.glob('run*')))}"
        model = ["model=mlflow", f"model.uri={uri}", "data=arrays", "data.path=test.npz"]
        outcome = cli("run", *model, *tracking, f"hydra.run.dir={out}", *words)
        if outcome.status == 0:
            assert "warning" not in outcome.err
            return he.load(out)
        assert outcome.status == 2 and len(outcome.err.splitlines()) == 2, outcome.err
        return outcome.err

    yield run
    assert not Path("mlflow.db").exists() and not Path("mlruns").exists()


def logits(result):
    return result.predictions()["logits"]


def test_a_challenger_is_gated_against_the_champion(run, cli, registry):
    tracking = [f"tracking.uri={registry.uri}"]
    champion = run("models:/net@champion", TRUST, out="champion", tracking=tracking)
    run("models:/net/3", TRUST, out="good", tracking=tracking)
    run("models:/net/2", TRUST, out="bad", tracking=tracking)

    gate = ["--require-no-worse", "cls/Acc", "--margin", "0.03"]
    passed, failed = (cli("compare", "champion", name, *gate) for name in ("good", "bad"))
    assert (passed.status, failed.status) == (0, 1)
    assert "passed: cls/Acc of net v3 test.npz" in passed.err and "against net v1 " in passed.err

    model = champion.provenance["model"]
    assert (model["name"], model["version"], model["alias"]) == ("net", "1", "champion")
    assert (model["uri"], model["format"]) == ("models:/net@champion", "torch.export")
    assert (model["run_id"], model["model_id"]) == (registry.first.run_id, registry.first.model_id)
    (file,) = registry.folder.glob(f"**/{registry.first.model_id}/**/model.pt2")
    sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
    assert champion.provenance["checkpoint"] == {"path": None, "sha256": sha256}
    assert not champion.checks and np.array_equal(logits(champion), X)
    assert [own.data.params["model.revision"] for own in runs_in(registry.uri)] == ["1", "3", "2"]


def test_each_form_of_uri_and_each_flavour_gives_its_network(run, registry):
    first = registry.first
    by_uri = {
        "models:/net/2": (-1, "2", "pickle"),
        "models:/net/3": (2, "3", "TorchScript"),
        f"models:/{first.model_id}": (1, None, "torch.export"),
        f"runs:/{first.run_id}/model": (1, None, "torch.export"),
        f"runs:/{registry.run_id}/as/artifact": (1, None, "torch.export"),
    }
    for uri, (factor, version, kind) in by_uri.items():
        assert TRUST in run(uri)
        result = run(uri, TRUST)
        model = result.provenance["model"]
        assert (model["version"], model["format"]) == (version, kind) and model["run_id"]
        assert np.array_equal(logits(result), factor * X) and not model["untrained"]


def test_a_version_may_point_at_a_run(run, registry):
    registry.client.create_registered_model("pointing")
    source = f"runs:/{registry.run_id}/as/artifact"
    registry.client.create_model_version("pointing", source, registry.run_id)
    assert np.array_equal(logits(run("models:/pointing/1", TRUST)), X)


def test_the_onnx_flavour_needs_no_trust(run, registry):
    pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    result = run("models:/wide/1")
    np.testing.assert_allclose(logits(result), registry.wide(X).detach(), atol=1e-5)
    assert len(result.provenance["checkpoint"]["files"]) == 2  # MLflow splits the weights off


def test_a_network_that_was_logged_in_training_mode_raises_a_check(run):
    assert "training-mode" in codes(run("models:/training/1", TRUST))


def test_each_version_runs_its_own_code_and_only_on_trust(run, tmp_path, monkeypatch):
    assert TRUST in run("models:/coded/1") and not Path("imported").exists()
    (tmp_path / "logged_net.py").write_text(CODE.format(factor=9))
    monkeypatch.syspath_prepend(tmp_path)
    todays = importlib.import_module("logged_net")
    for version, factor in ((1, 2), (2, 3)):
        assert np.array_equal(logits(run(f"models:/coded/{version}", TRUST)), factor * X)
    assert sys.modules.pop("logged_net") is todays


def test_what_is_not_there_is_refused_with_what_is(run, registry):
    latest = f"models:/{registry.epochs[1].model_id}"
    refusals = {
        "models:/nett@champion": ("no model 'nett'", "coded, net"),
        "models:/net@champ": ("no alias 'champ'", "models:/net@champion (version 1)"),
        "models:/net/9": ("no version 9", "models:/net/3, models:/net/2"),
        "models:/net/latest": ("no version latest", "models:/net/3"),
        "models:/net": ("without a version", "models:/net@champion"),
        f"models:/m-{'0' * 32}": ("no logged model", latest),
        f"runs:/{'0' * 32}/model": ("no run", f"runs:/{registry.run_id}/model"),
        f"runs:/{registry.first.run_id}/net": ("no model 'net'", "It has: model"),
        f"runs:/{registry.run_id}/model": ("logged 2 models", f"are: {latest}"),
        f"runs:/{registry.run_id}/forest": ("python_function, sklearn", "honesteval score"),
        "net@champion": ("not the URI", "models:/NAME@ALIAS"),
        "models:/net/1 model.checkpoint=a.pt": ("model.checkpoint cannot apply", "Leave it out"),
    }
    for words, (cause, remedy) in refusals.items():
        first, second = run(*words.split(), TRUST).splitlines()
        assert cause in first and remedy in second, words


def test_the_store_is_that_of_the_key_or_the_environment_and_is_never_made(
    run, registry, monkeypatch
):
    uri, off = "models:/net/2", ["tracking=none"]
    assert "no MLflow store at" in run(uri, TRUST, tracking=off)
    assert not Path("outputs").exists()
    for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        with monkeypatch.context() as patch:
            patch.setenv(variable, registry.uri)
            assert run(uri, TRUST, tracking=off).provenance["model"]["registry"] == registry.uri
            patch.setenv(variable, "sqlite:///other.db")
            assert run(uri, TRUST).provenance["model"]["registry"] == registry.uri
    assert not list(Path().glob("*.db")) and not Path("outputs").exists()


def test_a_dead_server_is_one_quick_error_without_its_password(run):
    start, server = time.monotonic(), f"http://me:hunter2@127.0.0.1:{free_port()}"
    message = run("models:/net@champion", tracking=[f"tracking.uri={server}"])
    assert "cannot be read" in message and "hunter2" not in message
    assert time.monotonic() - start < 20


def test_a_rerun_keeps_to_its_version_after_the_alias_has_moved(run, cli, registry):
    run("models:/net@champion", TRUST, out="first")
    registry.client.set_registered_model_alias("net", "champion", 2)
    for old, new in (("first", "second"), ("second", "third")):
        outcome = cli("rerun", old, "tracking=none", "--out", new)
        assert outcome.status == 0 and "using version 1" in outcome.err
        assert he.load(new).provenance["model"]["version"] == "1"
    outcome = cli("rerun", "first", "model.uri=models:/net/2", "--out", "other")
    assert outcome.status == 1 and "Changed: the weights" in outcome.out
    assert run("models:/net@champion", TRUST).provenance["model"]["version"] == "2"


@pytest.mark.parametrize("how", ["alone", "untracked", "whole command"])
def test_a_resumed_run_keeps_to_its_version(run, cli, registry, monkeypatch, how):
    from honesteval.engine import evaluator

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(evaluator, "inspect_model", interrupt)
        with pytest.raises(AssertionError, match="interrupted"):
            run("models:/net@champion", TRUST, out="killed")
    registry.client.set_registered_model_alias("net", "champion", 2)
    if how == "whole command":
        run("models:/net@champion", TRUST, "resume=killed", out="killed")
    else:
        outcome = cli("run", "resume=killed", *["tracking=none"] if how == "untracked" else [])
        assert outcome.status == 0 and "using version 1" in outcome.err, outcome.err
    provenance = json.loads(Path("killed/provenance.json").read_text())
    assert provenance["model"]["version"] == "1" and provenance["resumed_from"]
    assert np.array_equal(logits(he.load("killed")), X)

import gc
import io
import json
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.pop("MLFLOW_TRACKING_URI", None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
STARTUP = ROOT / "tests/startup"
# Every test in these folders has the mark `draws`.
DRAWING = [ROOT / "tests" / name for name in ("examples", "extend", "report", "tasks", "temporal")]
EMPTY_STORE = pytest.StashKey[bytes]()


def with_startup(environment):
    paths = [environment.get("PYTHONPATH"), str(STARTUP)]
    return {**environment, "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def pytest_configure(config):
    config.addinivalue_line("markers", "draws: its PNG figures are drawn, and not left blank")
    config.addinivalue_line("markers", "makes_store: its MLflow stores are made, and not copied")
    runpy.run_path(str(STARTUP / "sitecustomize.py"))
    os.environ.update(with_startup(os.environ))


def pytest_collection_finish():
    gc.freeze()  # what is imported stays, and need not be searched for cycles again


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Spares small runs what takes most of their time. As a hook, it covers wider fixtures too."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("draws") and not any(map(item.path.is_relative_to, DRAWING)):
            leave_figures_blank(patch)
        if not item.get_closest_marker("makes_store"):
            copy_new_stores(patch, item.config.stash)
        return (yield)


def leave_figures_blank(patch):
    from PIL import Image

    from honesteval.report import canvas

    drawn = canvas._drawn

    def blank(paint, suffix):
        if suffix != ".png":
            return drawn(paint, suffix)
        Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "png")
        return file.getvalue()

    patch.setattr(canvas, "_drawn", blank)


def copy_new_stores(patch, stash):
    """Only the first store of a session goes through MLflow's migrations."""
    from honesteval.tracking import store

    create = store._create

    def copy(file):
        if EMPTY_STORE in stash:
            file.write_bytes(stash[EMPTY_STORE])
        else:
            create(file)
            stash[EMPTY_STORE] = file.read_bytes()

    patch.setattr(store, "_create", copy)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which is kept beside the checkout and not in it."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def reference(real_data):
    return json.loads((real_data / "reference.json").read_text())


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty working directory."""
    from honesteval.app.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code or 0
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def process(tmp_path):
    """Runs Python as a process of its own, which costs seconds: prefer `cli`."""

    def run(*arguments, **environment):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=with_startup({**os.environ, **environment}),
            capture_output=True,
            text=True,
            timeout=600,
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


USER_CODE = """
import os, time
import torch
from torch import nn
from torch.utils.data import TensorDataset


class Net(nn.Module):
    def __init__(self, width=3, layers=()):
        super().__init__()
        assert isinstance(layers, tuple | list)
        self.head = nn.Linear(3, width)

    def forward(self, x):
        time.sleep(float(os.environ.get("PAUSE", 0)))
        return self.head(x)


def test_set(n=90, seed=0, token=None):
    labels = torch.arange(n) % 3
    inputs = torch.randn(n, 3, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(inputs + 2 * torch.eye(3)[labels], labels)


def margin(predictions):
    return predictions["logits"].max(1) - predictions["logits"].min(1)
"""


@pytest.fixture
def project(tmp_path):
    """A user's folder: mypkg.py, best.pt and test.npz. Gives the overrides that evaluate it."""
    import numpy as np
    import torch
    from helpers import blobs

    (tmp_path / "mypkg.py").write_text(USER_CODE)
    torch.save({"head.weight": torch.eye(3), "head.bias": torch.zeros(3)}, tmp_path / "best.pt")
    x, y = blobs()
    np.savez(tmp_path / "test.npz", x=x.double(), y=y, site=np.arange(120) % 2)
    model = "model=custom model.net._target_=mypkg.Net model.checkpoint=best.pt"
    yield f"{model} data=custom data.dataset._target_=mypkg.test_set".split()
    sys.modules.pop("mypkg", None)


@pytest.fixture(scope="session")
def hub():
    """Gives back the name of a Hugging Face model, and skips the test if it cannot be had."""
    pytest.importorskip("transformers", reason="the hf extra is not installed")
    from huggingface_hub import hf_hub_download

    def reachable(repo):
        try:
            hf_hub_download(repo, "model.safetensors")
        except Exception as error:
            pytest.skip(f"{repo} cannot be downloaded: {type(error).__name__}")
        return repo

    return reachable


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)

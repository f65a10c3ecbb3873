import json
import shutil
import sys

import numpy as np
import pytest
import torch

import honesteval as he
from honesteval.app.rerun import snapshot

PROJECT = {
    "lab/__init__.py": "",
    "lab/net.py": """
import importlib
import torch
from .parts.scaling import SCALE

class Net(torch.nn.Linear):
    def __init__(self, token=None):
        super().__init__(3, 3)
        self.shift = importlib.import_module("lab_plugin").SHIFT

    def forward(self, x):
        from lab_late import finish
        return finish(SCALE * super().forward(x) + torch.tensor(self.shift))
""",
    "lab/parts/scaling.py": "SCALE = 1.0",
    "lab/data.py": """
from pathlib import Path
import numpy as np

def test_set():
    x = np.load(Path(__file__).parent / "x.npy")
    return list(zip(x, np.arange(len(x)) % 3))
""",
    "lab/unused.py": "",
    "lab_plugin.py": "SHIFT = [0.0, 0.0, 0.0]",
    "lab_late.py": "def finish(z): return z",
    "lab_private.py": "KEY = 'of another script'",
}
RUN = (
    *("run", "model=custom", "model.net._target_=lab.net.Net", "model.checkpoint=best.pt"),
    *("data=custom", "data.dataset._target_=lab.data.test_set", "tracking=none"),
    *("evaluator.intervals=false", "hydra.run.dir=first"),
)


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0].startswith("lab")]:
        del sys.modules[name]


@pytest.fixture
def project(tmp_path, cli, monkeypatch):
    """Returns `cli`, with the project's modules forgotten between commands as a process would."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("honesteval.report.files.write_exhibits", lambda *args: None)
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    x = np.eye(3)[np.arange(30) % 3] + np.random.default_rng(0).normal(0, 0.4, (30, 3))
    np.save(tmp_path / "lab/x.npy", x.astype(np.float32))
    torch.save({"weight": torch.eye(3), "bias": torch.zeros(3)}, tmp_path / "best.pt")

    def command(*arguments, status=0):
        outcome = cli(*arguments)
        forget()
        assert outcome.status == status, outcome.err
        return outcome

    yield command
    forget()


def values(folder):
    return {key: score.value for key, score in he.load(folder).metrics.items()}


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_the_snapshot_is_the_source_that_the_targets_reach_and_nothing_else(project, tmp_path):
    project(*RUN)
    wanted = sorted(PROJECT.keys() - {"lab/unused.py", "lab_private.py"})
    assert files_in(tmp_path / "first/snapshot") == wanted


def test_after_edits_a_rerun_gives_the_old_numbers_and_current_code_the_new(project, tmp_path):
    project(*RUN)
    before = files_in(tmp_path / "first")
    (tmp_path / "lab/parts/scaling.py").write_text("SCALE = 2.0")
    (tmp_path / "lab_plugin.py").write_text("SHIFT = [1.0, 0.0, 0.0]")
    (tmp_path / "lab_late.py").write_text("def finish(z): return 3 * z")
    assert "numbers are the same" in project("rerun", "first", "--out", "again").out
    project("rerun", "again", "--out", "third")
    assert values("first") == values("again") == values("third")
    report = json.loads(project("rerun", "first", "--out", "new", "--current-code", "--json").out)
    assert report["differences"]["cls/NLL"] == {
        "old": values("first")["cls/NLL"],
        "new": values("new")["cls/NLL"],
    }
    assert report["changed_source"] == ["lab/parts/scaling.py", "lab_late.py", "lab_plugin.py"]
    codes = [he.load(name).provenance["rerun"]["code"] for name in ("again", "new")]
    assert codes == ["snapshot", "current"]
    assert files_in(tmp_path / "first") == before


def test_it_works_from_another_folder_with_the_source_deleted(project, tmp_path, monkeypatch):
    project(*RUN)
    for name in PROJECT:
        (tmp_path / name).unlink()
    (tmp_path / "lab/parts").rmdir()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    project("rerun", "../first", "--out", "again")
    assert values(tmp_path / "elsewhere/again") == values(tmp_path / "first")


def test_a_moved_project_is_named(project, tmp_path):
    project(*RUN)
    (tmp_path / "moved").mkdir()
    for name in ("lab", "best.pt"):
        shutil.move(name, "moved")
    assert "numbers are the same" in project("rerun", "first", "--project", "moved").out


def test_another_checkpoint_fails_before_any_work(project, tmp_path):
    project(*RUN)
    shutil.move("best.pt", "old.pt")
    torch.save({"weight": 2 * torch.eye(3), "bias": torch.zeros(3)}, "best.pt")
    assert "best.pt has changed" in project("rerun", "first", "--out", "again", status=1).err
    assert not (tmp_path / "again").exists()
    project("rerun", "first", "model.checkpoint=old.pt", "--out", "again")


def test_other_data_fails_even_where_the_numbers_agree(project):
    project(*RUN)
    x = np.load("lab/x.npy")
    x[0, 0] = np.nextafter(x[0, 0], np.float32(9))
    np.save("lab/x.npy", x)
    said = project("rerun", "first", status=1).out
    assert "numbers are the same" in said and "Changed: the data" in said


def test_a_changed_snapshot_is_not_run(project, tmp_path):
    project(*RUN)
    (tmp_path / "first/snapshot/lab_late.py").write_text("raise SystemExit(7)")
    assert "SHA-256" in project("rerun", "first", status=2).err


@pytest.mark.parametrize(("flags", "limit"), [(["snapshot=false"], 10**6), ([], 100)])
def test_without_a_snapshot_only_current_code_runs(project, tmp_path, monkeypatch, flags, limit):
    monkeypatch.setattr(snapshot, "LIMIT", limit)
    assert ("no snapshot was kept" in project(*RUN, *flags).err) == (not flags)
    assert not list((tmp_path / "first").rglob("*.py"))
    assert "--current-code" in project("rerun", "first", status=2).err
    project("rerun", "first", "--current-code")


def test_a_masked_secret_is_asked_for_and_masked_again(project, tmp_path):
    project(*RUN, "model.net.token=hunter2")
    assert "masks model.net.token" in project("rerun", "first", status=2).err
    project("rerun", "first", "model.net.token=hunter2", "--out", "again")
    assert "hunter2" not in (tmp_path / "again/provenance.json").read_text()
    assert "cannot be set" in project("rerun", "first", "model=digits_mlp", status=2).err


def test_a_sweep_keeps_the_source_that_it_imported(project, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    __import__("lab_plugin")
    config = {"metrics": [{"function": "lab_plugin.f"}], "net": {"_target_": "torch.nn.Linear"}}
    snapshot.keep(tmp_path / "a", config)
    (tmp_path / "lab_plugin.py").write_text("SHIFT = None")
    snapshot.keep(tmp_path / "b", config)
    assert files_in(tmp_path / "b") == ["snapshot/lab_plugin.py"]
    assert (tmp_path / "b/snapshot/lab_plugin.py").read_text() == PROJECT["lab_plugin.py"]


def test_an_embedded_example_needs_no_snapshot(project):
    project("run", "model=digits_mlp", "data.limit=30", "snapshot=false", *RUN[-3:])
    assert "to the last bit" in project("rerun", "first").out


def test_a_run_made_from_python_is_refused(project):
    he.score(he.Classification(2), targets=[0, 1], predictions=[0, 1], out="scored")
    assert "honesteval verify" in project("rerun", "scored", status=2).err


def test_a_stimulus_and_a_collate_function_are_code_too():
    data = {"stimulus": {"name": "lab.Flicker"}, "collate": "lab.pad", "name": "lab.v2"}
    assert snapshot.named_code({"data": data}) == ["lab.pad", "lab.Flicker"]

"""A sweep that was stopped is finished, under its one parent run, and never with stale numbers."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import runs_in, wait_for

import honesteval as he
from honesteval.app.hydra import sweep, sweep_state
from honesteval.tracking import Tracking

CODE = """
import os, time
from pathlib import Path
import torch


class Net(torch.nn.Module):
    def forward(self, x):
        with open("calls", "a") as calls:
            calls.write(".")
        return x


class Data(torch.utils.data.Dataset):
    '''While the file `stop` exists, the set of 61 samples stops halfway, as the file says.'''

    def __init__(self, n, token=None):
        self.inputs = 4 * torch.eye(3)[torch.arange(n) % 3]
        self.labels = [int(label) for label in Path("labels").read_text()[:n]]

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        if (len(self), index) == (61, 30) and Path("stop").exists():
            if Path("stop").read_text() == "wait":
                Path("waiting").touch()
                time.sleep(600)
            raise {"interrupt": KeyboardInterrupt, "fail": OSError}[Path("stop").read_text()]
        return self.inputs[index], self.labels[index]
"""
SWEEP = shlex.split(
    "run -m model=custom model.net._target_=stopping.Net data=custom "
    "data.dataset._target_=stopping.Data data.dataset.n=60,61 data.batch_size=2 "
    "data.n_classes=3 evaluator.intervals=false evaluator.checks=false"
)
UNTRACKED = [*SWEEP, "tracking=none", "hydra.sweep.dir=sweep"]


@pytest.fixture
def store(tmp_path):
    file = tmp_path / "outputs/mlflow.db"
    Tracking(f"sqlite:///{file}", "another").curves()
    return file


@pytest.fixture(autouse=True)
def stopping(tmp_path, monkeypatch):
    (tmp_path / "stopping.py").write_text(CODE)
    (tmp_path / "labels").write_text("012" * 30)
    (tmp_path / "stop").write_text("interrupt")
    monkeypatch.setattr("honesteval.core.predictions.store.SHARD_BYTES", 400)
    monkeypatch.setattr("honesteval.report.files.write_exhibits", lambda *arguments: None)  # slow
    yield
    sys.modules.pop("stopping", None)


def stopped(cli, *command):
    outcome = cli(*command)
    assert outcome.status == 130 and "honesteval run resume=" in outcome.err
    Path("stop").unlink()
    Path("calls").unlink()


def accuracies(folder):
    jobs = json.loads(Path(folder, "sweep.json").read_text())["jobs"]
    return [he.load(job["folder"]).metrics["cls/Acc"].value for job in jobs]


def statuses(store):
    """Of the one parent and of its children."""
    parent, *others = runs_in(store)
    under = [r for r in others if r.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    return [run.info.status for run in (parent, *under)], len(others) - len(under)


@pytest.mark.parametrize("how", ["the same command", "resume=", "resume= from elsewhere"])
def test_finished_jobs_are_kept_and_a_half_done_one_goes_on(cli, store, tmp_path, how):
    stopped(cli, *SWEEP)
    assert statuses(store) == (["KILLED", "FINISHED", "KILLED"], 0)
    (folder,) = store.parent.glob("2*")
    first = (folder / "0/results.json").stat().st_mtime_ns
    if "elsewhere" in how:
        os.chdir(folder)
    outcome = cli(*SWEEP) if how == "the same command" else cli("run", f"resume={folder}")
    assert outcome.status == 0 and "warning" not in outcome.err
    assert list(tmp_path.rglob("mlflow.db")) == [store] and list(store.parent.glob("2*")) == [
        folder
    ]
    assert statuses(store) == (["FINISHED"] * 3, 0)
    assert (folder / "0/results.json").stat().st_mtime_ns == first
    assert accuracies(folder) == [1.0, 1.0]
    assert len((tmp_path / "calls").read_text()) < 31  # the second job alone has 31 batches
    assert sorted(path.name for path in folder.iterdir()) == ["0", "1", "sweep.html", "sweep.json"]
    assert cli("verify", folder / "0").status == 0 and not list(folder.rglob("progress.json"))
    assert "has finished" in cli("run", f"resume={folder}").err


@pytest.mark.skipif(os.name != "posix", reason="the signal is POSIX's")
def test_a_sweep_is_left_alone_while_it_runs_and_finished_after_sigkill(cli, store, monkeypatch):
    monkeypatch.setattr(sweep, "LOCK_SECONDS", 0)
    monkeypatch.setattr(sweep_state, "LOCK_SECONDS", 0)
    Path("stop").write_text("wait")
    with subprocess.Popen([sys.executable, "-m", "honesteval", *SWEEP]) as running:
        try:
            wait_for(Path("waiting").exists, running)
            (folder,) = store.parent.glob("2*")
            assert "still under way" in cli("run", f"resume={folder}").err
            launch = sweep_state.Launch(SWEEP[1:], str(Path.cwd()))
            assert sweep_state.killed_sweep(store.parent, launch) is None
        finally:
            running.kill()
    Path("stop").unlink()
    assert cli(*SWEEP).status == 0
    assert statuses(store) == (["FINISHED"] * 3, 0) and accuracies(folder) == [1.0, 1.0]
    assert sweep_state.killed_sweep(store.parent, launch) is None


@pytest.mark.parametrize("what", ["data", "code", "config"])
def test_a_job_whose_basis_changed_is_evaluated_again(cli, store, monkeypatch, what):
    monkeypatch.setenv("REVISION", "one")
    stopped(cli, *SWEEP, "data.revision=${oc.env:REVISION}", "hydra.sweep.dir=sweep")
    expected = [1.0, 1.0]
    if what == "data":
        Path("labels").write_text("012" * 15 + "112" + "012" * 14)
        expected = [59 / 60, 60 / 61]
    elif what == "code":
        Path("stopping.py").write_text(CODE.replace("return x", "return x.roll(1, 1)"))
        del sys.modules["stopping"]
        expected = [0.0, 0.0]
    else:
        monkeypatch.setenv("REVISION", "two")
    outcome = cli("run", "resume=sweep")
    assert f"job 0 is evaluated again: the {what} changed" in outcome.err
    assert accuracies("sweep") == pytest.approx(expected)
    (old,) = Path("sweep/replaced").glob("0-*")
    assert he.load(old).metrics["cls/Acc"].value == 1.0
    assert statuses(store) == (["FINISHED"] * 3, 1)


def test_failed_jobs_are_tried_again_and_a_missing_file_costs_no_finished_one(cli, store):
    Path("stop").write_text("fail")
    command = [*SWEEP, "hydra.sweep.dir=sweep"]
    assert cli(*command).status == 1
    assert "To try its failed jobs again" in cli(*command).err
    Path("stop").unlink()
    Path("labels").rename("away")
    assert cli("run", "resume=sweep").status == 1
    Path("away").rename("labels")
    assert cli("run", "resume=sweep").status == 0 and not Path("sweep/replaced").exists()
    assert statuses(store) == (["FINISHED"] * 3, 0)
    assert not any("error" in run.data.tags for run in runs_in(store))


def test_the_comparison_and_mlflow_get_the_jobs_of_both_launches(cli, store):
    stopped(cli, *UNTRACKED[:2], "seed=0,1", *UNTRACKED[2:])
    assert cli("run", "resume=sweep", "tracking=mlflow").status == 0
    assert len(json.loads(Path("sweep/comparison.json").read_text())["pairs"]) == 2
    assert statuses(store) == (["FINISHED"] * 5, 0)


def test_another_sweep_is_refused_the_folder_and_a_secret_must_be_given_again(cli):
    command = [*UNTRACKED, "data.dataset.token=hunter2"]
    stopped(cli, *command)
    assert not any(b"hunter2" in f.read_bytes() for f in Path("sweep").rglob("*") if f.is_file())
    assert "other overrides" in cli(*command, "seed=1").err
    assert "masks a secret" in cli("run", "resume=sweep").err
    assert cli(*command, "resume=sweep").status == 0 and accuracies("sweep") == [1.0, 1.0]


def test_a_job_that_a_killed_launch_had_queued_leaves_the_sweep_to_its_successor(cli, monkeypatch):
    from honesteval.app.hydra import member

    stopped(cli, *UNTRACKED)
    old_token, run_member = sweep_state.SweepState(Path("sweep")).launch().token, member.run_member

    def after_an_orphan(config, job, token):
        run_member(config, lambda *arguments: pytest.fail("the orphan ran"), old_token)
        return run_member(config, job, token)

    monkeypatch.setattr(member, "run_member", after_an_orphan)
    assert cli(*UNTRACKED).status == 0 and accuracies("sweep") == [1.0, 1.0]

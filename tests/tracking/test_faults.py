"""Faults, with real processes and a real MLflow server on the loopback."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import blobs, free_port, runs_in, serving, wait_for

import honesteval as he

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the signals are POSIX's")
X, Y = blobs()


@contextlib.contextmanager
def started(folder, *arguments, **environment):
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell that starts the tests in the background has them ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def test_with_the_server_down_the_run_is_whole_and_is_logged_later_once(cli, project, tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    outcome = cli("run", *project, f"tracking.uri={uri}", "hydra.run.dir=run")
    assert outcome.status == 0 and cli("verify", "run").status == 0
    command = shlex.split(re.search(r"honesteval (log .*)", outcome.err)[1])
    assert cli(*command).status == cli("ui", "--uri", uri).status == 2
    assert "leaderboard" not in outcome.err
    server = ["mlflow", "server", "--port", port, "--workers", "1"]
    with serving(tmp_path, port, *server, "--backend-store-uri", "sqlite:///server.db"):
        assert "already" not in cli(*command).out
        assert "already logged" in cli(*command).out
        (run,) = runs_in(uri)
        assert run.info.status == "FINISHED"
        Path("run").rename("moved")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", uri)
            assert cli("verify", run.info.run_id).status == 0
        with_password = uri.replace("//", "//me:secret@")
        link = cli("ui", "--uri", with_password).out.splitlines()[0]
        assert link.startswith(f"classification leaderboard, best cls/Acc first: {uri}/#/")
        assert link in cli("run", *project, f"tracking.uri={with_password}").err.splitlines()


def test_a_server_that_never_answers_does_not_hold_the_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.warns(he.EvaluationWarning, match="honesteval log"):
            he.score(he.Classification(3), targets=Y, logits=X, out=tmp_path, tracking=uri)
    assert he.load(tmp_path).confusion.sum() == 120


@pytest.mark.parametrize(
    ("stop", "status", "ending"),
    [
        (signal.SIGINT, 130, "KILLED"),
        (signal.SIGTERM, 143, "KILLED"),
        (signal.SIGKILL, -9, "RUNNING"),
    ],
)
def test_a_stopped_run_is_plainly_unfinished_and_resumes_to_the_same_numbers(
    cli, project, tmp_path, stop, status, ending
):
    job = [*project, "data.batch_size=1"]
    with started(
        tmp_path, "-m", "honesteval.run", *job, "hydra.run.dir=run", PAUSE="0.5"
    ) as process:
        wait_for(lambda: len(list(tmp_path.glob("run/predictions/test-*"))) > 1, process)
        process.send_signal(stop)
        output = process.communicate(timeout=120)[0]
    assert process.returncode == status and "Traceback" not in output
    store = tmp_path / "outputs/mlflow.db"
    assert [run.info.status for run in runs_in(store)] == [ending]
    assert "did not finish" in cli("show", "run").err

    assert "the data changed" in cli("run", *job, "data.dataset.seed=1", "resume=run").err
    assert cli("run", "resume=run").status == 0
    assert cli("run", *job, "tracking=none", "hydra.run.dir=whole").status == 0
    assert Path("run/results.json").read_text() == Path("whole/results.json").read_text()
    assert [run.info.status for run in runs_in(store)] == ["FINISHED"]


SCORE = (
    "import honesteval as he; he.score(he.Classification(2), targets=[0, 1], predictions=[0, 1], "
)


@pytest.mark.makes_store
def test_a_kill_while_the_store_is_being_made_leaves_it_usable(tmp_path):
    with started(tmp_path, "-c", SCORE + "tracking=True)") as process:
        wait_for(lambda: any(p.stat().st_size for p in tmp_path.glob("outputs/.*.part")), process)
    store = tmp_path / "outputs/mlflow.db"
    he.score(he.Classification(3), targets=Y, logits=X, tracking=f"sqlite:///{store}")
    assert runs_in(store)[-1].info.status == "FINISHED"


# Forked from a fresh process, so that the imports are paid for once.
EIGHT = f"""
import multiprocessing, matplotlib.figure, mlflow, mlflow.store.tracking.sqlalchemy_store
{SCORE}checks=False)
fork = multiprocessing.get_context("fork")
all_ready = fork.Barrier(8)

def land():
    all_ready.wait(300)
    {SCORE}checks=False, tracking=True)

processes = [fork.Process(target=land) for _ in range(8)]
for process in processes:
    process.start()
for process in processes:
    process.join()
print([process.exitcode for process in processes])
"""


def test_eight_processes_on_a_new_store_all_land(process, tmp_path):
    done = process("-W", "error::UserWarning", "-c", EIGHT)
    assert done.out.strip() == str([0] * 8), done.err
    assert [run.info.status for run in runs_in(tmp_path / "outputs/mlflow.db")] == ["FINISHED"] * 8


def test_a_run_lands_when_another_inserts_its_dataset_first(tmp_path):
    from sqlalchemy import event
    from sqlalchemy.orm import Session

    store, overtaken = tmp_path / "mlflow.db", []

    def score():
        he.score(he.Classification(3), targets=Y, logits=X, tracking=f"sqlite:///{store}")

    def overtake(session, context, instances):
        """Between this run's search for the dataset and its insert, a whole other run lands."""
        if not overtaken and any(type(row).__name__ == "SqlDataset" for row in session.new):
            overtaken.append(True)
            score()

    event.listen(Session, "before_flush", overtake)
    try:
        score()
    finally:
        event.remove(Session, "before_flush", overtake)
    assert overtaken
    landed = [(run.info.status, len(run.inputs.dataset_inputs)) for run in runs_in(store)]
    assert landed == [("FINISHED", 1)] * 2


def test_a_full_disk_leaves_the_folder_plainly_unfinished(cli, project, tmp_path, process):
    store = tmp_path / "outputs/mlflow.db"
    he.score(he.Classification(3), targets=Y, logits=X, tracking=f"sqlite:///{store}")
    # No file may grow past this size, which the predictions fit in and the figures do not.
    program = (
        "import resource, sys, matplotlib.font_manager; from honesteval.app.cli import main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); sys.exit(main(sys.argv[1:]))"
    )
    outcome = process("-B", "-c", program, "run", *project, "hydra.run.dir=run")
    assert outcome.status == 2 and "disk space" in outcome.err and "Traceback" not in outcome.err
    assert "did not finish" in cli("show", "run").err
    assert [run.info.status for run in runs_in(store)].count("FINISHED") == 1
    assert cli("run", "resume=run").status == 0 and cli("verify", "run").status == 0


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=0,1"]])
def test_no_secret_reaches_a_file_the_store_or_the_console(cli, project, monkeypatch, sweep):
    secrets = {"in-the-environment": "MY_KEY", "hf-in-the-environment": "HF_TOKEN"}
    for value, name in secrets.items():
        monkeypatch.setenv(name, value)
    down = f"tracking.uri=http://me:in-the-uri@127.0.0.1:{free_port()}"
    outcomes = [
        cli("run", *project, *sweep, "evaluator.intervals=false", *more)
        for more in (
            ["data.dataset.token=in-the-config", "data.revision=${oc.env:MY_KEY}"],
            ["data.dataset.token=${oc.env:HF_TOKEN}", down],
        )
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0]
    files = [path for path in Path("outputs").rglob("*") if path.is_file()]
    assert any(path.name == "mlflow.db" for path in files)
    for name, text in [*((p, p.read_bytes()) for p in files), ("console", str(outcomes).encode())]:
        assert b"in-the-" not in text, name

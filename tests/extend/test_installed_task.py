"""A stranger's package, installed by pip, works wherever honesteval's own tasks do."""

import ast
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, codes, loader_of, runs_in

import honesteval as he

PACKAGE = Path(__file__).with_name("angles_package")
SOURCE = (PACKAGE / "angles/__init__.py").read_text()
TRUE = np.arange(0, 360, 9.0)
OFF = np.tile([-3.0, 10, -20, 7], 10)
PREDICTED = (TRUE + OFF) % 360
IDENTITY = ["model=custom", "model.net._target_=torch.nn.Identity", "data=arrays"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, PACKAGE]
    done = subprocess.run(install, capture_output=True, text=True)
    if done.returncode and "No matching distribution" in done.stdout + done.stderr:
        pytest.skip("the build backend cannot be downloaded")
    assert done.returncode == 0, done.stdout + done.stderr
    return site


@pytest.fixture
def angles(site, cli, monkeypatch):
    """The installed task's class, in a folder with predictions for it."""
    monkeypatch.syspath_prepend(site)
    np.savez("test.npz", x=PREDICTED, y=TRUE)
    pd.DataFrame({"target": TRUE, "prediction": PREDICTED}).to_csv("file.csv", index=False)
    from angles import Angles

    return Angles


@pytest.fixture
def command(site, process):
    """In a new process, which knows the task only if it is installed there."""

    def run(*arguments, installed=(site,)):
        return process("-m", "honesteval", *arguments, PYTHONPATH=":".join(map(str, installed)))

    return run


def test_the_manual_builds_it_in_under_sixty_lines_from_public_names():
    assert SOURCE in (ROOT / "docs/extending.md").read_text()
    assert len(SOURCE.splitlines()) < 60
    imports = [n for n in ast.walk(ast.parse(SOURCE)) if isinstance(n, ast.Import | ast.ImportFrom)]
    assert [ast.unparse(n) for n in imports if "honesteval" in ast.unparse(n)] == [
        "from honesteval import extend"
    ]
    assert set(re.findall(r"extend\.(\w+)", SOURCE)) <= set(he.extend.__all__)


def test_it_keeps_the_contract(angles):
    he.extend.check_task(angles(), {"targets": TRUE, "predictions": PREDICTED})


def test_the_commands_find_it_by_its_entry_point(angles, command, tmp_path):
    outcome = command("run", *IDENTITY, "data.path=test.npz", "evaluator=angles", "hydra.run.dir=a")
    assert outcome.status == 0, outcome.err
    result = he.load("a")
    assert (result.metrics["angle/Within"].value, result.metrics["angle/MAE"].value) == (0.75, 10)
    (run,) = runs_in(tmp_path / "outputs/mlflow.db")
    assert run.data.metrics["ci_low/angle/MAE"] == result.metrics["angle/MAE"].ci[0]
    assert run.data.params["task.tolerance"] == "15.0"
    report = (tmp_path / "a/report.html").read_text()
    assert all(part in report for part in ("angle/Within", "Worst cases", "Errors"))
    assert (tmp_path / "a/errors.png").exists()
    found = json.loads(command("verify", "a", "--json").out)
    assert (found["problems"], found["numbers"]) == ([], 2)
    assert not [each for each in found["unchecked"] if "angle/" in str(each)]


def test_files_are_scored_rescored_and_compared(angles, cli):
    pd.DataFrame({"target": TRUE, "prediction": TRUE + 1}).to_csv("better.csv", index=False)
    for name in ("file", "better"):
        outcome = cli("score", f"{name}.csv", "--task", "angles", "tolerance=8", "--out", name)
        assert outcome.status == 0, outcome.err
    assert he.load("file").metrics["angle/Within"].value == 0.5
    assert cli("rescore", "file", "tolerance=30", "--out", "wider").status == 0
    assert he.load("wider").metrics["angle/Within"].value == 1
    (pair,) = json.loads(cli("compare", "file", "better", "--json").out)["pairs"]
    assert {key: found["verdict"] for key, found in pair["metrics"].items()} == {
        "angle/Within": "better",
        "angle/MAE": "better",
    }


def test_a_sweep_covers_its_options(angles, cli):
    sweep = ["evaluator=angles", "evaluator.tolerance=5,25", "hydra.sweep.dir=sweep"]
    outcome = cli("run", "-m", *IDENTITY, "data.path=test.npz", *sweep, "tracking=none")
    assert outcome.status == 0, outcome.err
    assert [he.load(f"sweep/{job}").metrics["angle/Within"].value for job in "01"] == [0.25, 1]


def test_the_hooks_select_by_its_lead(angles):
    model = torch.nn.Linear(1, 1)
    loader = loader_of(torch.tensor(TRUE).float()[:, None], torch.tensor(TRUE))
    evaluator = he.Evaluator(angles())
    hooks = he.training.Hooks(
        [
            he.training.EvaluatorHook(evaluator, loader),
            he.training.CheckpointSaver("checkpoints"),
            he.training.FinalEvaluator(evaluator, loader),
        ]
    )
    for bias, within in ((40, 0), (4, 1), (90, 0)):
        model.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.tensor([bias])})
        assert hooks.after_epoch(model)["angle/Within"] == within
    assert hooks.after_train(model).metrics["angle/MAE"].value == pytest.approx(4)


def test_its_own_check_is_reported_and_can_be_strict_or_off(angles):
    radians = {"targets": np.radians(TRUE), "predictions": np.radians(PREDICTED)}
    with pytest.warns(he.EvaluationWarning, match="Convert radians"):
        he.score(angles(), **radians, out="run")
    assert codes(he.load("run")) == ["radians"]
    assert codes(he.score(angles(), **radians, checks=["class-order"])) == []
    for strict in (True, ["radians"]):
        with pytest.raises(he.CheckFailed):
            he.score(angles(), **radians, strict=strict)


def test_where_it_is_not_installed_a_run_shows_and_is_not_imported(angles, command, tmp_path):
    he.score(angles(), targets=TRUE, predictions=PREDICTED, out="run")
    (tmp_path / "angles.py").write_text("open('imported', 'w')")  # on the path of `python -m`
    shown = command("show", "run", installed=())
    assert shown.status == 0 and "angle/MAE" in shown.out
    verified = command("verify", "run", installed=())
    assert verified.status == 0
    assert re.search("unchecked.*the task 'angles' is not installed", verified.out)
    rescored = command("rescore", "run", "tolerance=3", installed=())
    assert rescored.status == 2 and "Install its package" in rescored.err
    assert not (tmp_path / "imported").exists()


def test_a_target_names_a_task_that_is_not_installed(angles, command, tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    keys = ["evaluator._target_=mine.Angles", "evaluator.tolerance=5", "hydra.run.dir=run"]
    outcome = command("run", *IDENTITY, "data.path=test.npz", *keys, "tracking=none", installed=())
    assert outcome.status == 0, outcome.err
    assert he.load("run").metrics["angle/Within"].value == 0.25


def test_two_packages_that_share_a_name_are_an_error(angles, site, command, tmp_path):
    rival = shutil.copytree(site / "angles-1.0.dist-info", tmp_path / "site/rival-1.0.dist-info")
    for file in ("METADATA", "entry_points.txt"):
        text = (rival / file).read_text()
        (rival / file).write_text(re.sub("(Name: |= )angles", r"\1rival", text))
    outcome = command("score", "file.csv", "--task", "angles", installed=(site, rival.parent))
    assert outcome.status == 2
    assert "the packages angles, rival each install a task called 'angles'" in outcome.err

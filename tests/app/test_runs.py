"""`honesteval runs`, and `show` on a folder of sweeps."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import honesteval as he

JOBS = {"mon/0": ("mlp", 1e-3, 3), "mon/1": ("cnn", 1e-3, 1), "tue/a/0": ("cnn_big", 0.1, 2)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, targets = tmp_path_factory.mktemp("outputs"), np.arange(50.0)
    for path, (model, lr, error) in JOBS.items():
        record = {"model": {"name": model}, "overrides": [f"model={model}", f"+vars.lr={lr}"]}
        guesses = targets + error * (-1) ** np.arange(50)
        he.score(
            he.Regression(),
            targets=targets,
            predictions=guesses,
            out=folder / path,
            provenance=record,
        )
    return folder


@pytest.fixture
def outputs(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "outputs")


def found(cli, *options):
    runs = json.loads(cli("runs", "--json", *options).out)
    return [Path(own["path"]).resolve().relative_to(Path("outputs").resolve()) for own in runs]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], list(JOBS)),
        (["--where", "model=cnn"], ["mon/1"]),
        (["--where", "model=cnn*"], ["mon/1", "tue/a/0"]),
        (["--where", "vars.lr=1e-3", "--where", "model=cnn*"], ["mon/1"]),
        (["--where", "model=vit"], []),
        (["--sort", "reg/MAE"], ["mon/1", "tue/a/0", "mon/0"]),
        (["--sort", "reg/R2"], ["mon/1", "tue/a/0", "mon/0"]),
    ],
)
def test_it_finds_and_sorts(cli, outputs, options, expected):
    assert found(cli, *options) == list(map(Path, expected))


def test_no_match_lists_the_values(cli, outputs):
    assert "the values of model are mlp, cnn, cnn_big" in cli("runs", "--where", "model=vit").err


def test_a_damaged_run_and_a_circle_of_links_hide_no_other(cli, outputs):
    (outputs / "mon/0/results.json").write_text("{")
    (outputs / "tue/back").symlink_to(outputs)
    done = cli("runs")
    assert done.status == 0 and "Missing: outputs/mon/0" in done.err
    assert len(done.out.splitlines()) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--where", "model"], "KEY=VALUE"),
        (["--where", "nothing=1"], "no run records"),
        (["--sort", "reg/MAF"], "Did you mean 'reg/MAE'"),
        (["absent"], "not a run folder"),
    ],
)
def test_bad_input_gets_one_message(cli, outputs, options, message):
    done = cli("runs", *options)
    assert (done.status, done.out) == (2, "") and message in done.err


def test_show_holds_every_run_to_a_gate_and_a_missing_one_fails(cli, outputs):
    assert cli("show", "outputs", "--require", "reg/MAE<=3").status == 0
    assert cli("show", "outputs", "--require", "reg/MAE<=2").status == 1
    (outputs / "mon/0/results.json").unlink()
    assert cli("show", "outputs", "--require", "reg/MAE<=3").status == 1


def test_a_run_that_lacks_the_metric_fails_by_name(cli, outputs):
    he.score(he.Classification(2), targets=[0, 1], predictions=[0, 1], out=outputs / "other")
    done = cli("show", "outputs", "--require", "reg/MAE<=3")
    assert done.status == 1 and "outputs/other: failed: it has no reg/MAE" in done.err
    assert cli("show", "outputs", "--require", "reg/MAF<=3").status == 2


def test_compare_takes_a_folder_of_sweeps(cli, outputs):
    assert len(json.loads(cli("compare", "outputs", "--json").out)["pairs"]) == 2

import json
import shutil
from statistics import mean, stdev

import numpy as np
import pytest

import honesteval as he
from honesteval.comparison.compare import compare_sweep
from honesteval.comparison.files import write_comparison

LABELS = np.arange(400) % 2
WRONG = {"0": range(40), "1": range(2, 43), "2": range(120), "3": range(20, 130)}


def job(folder, wrong, model, labels=LABELS):
    guesses = labels ^ np.isin(np.arange(len(labels)), wrong)
    overrides = [f"model={model}", f"seed={folder.name}"]
    record = {"name": ",".join(overrides), "overrides": overrides, "config": {"lr": len(model)}}
    task = he.Classification(2)
    return he.score(task, targets=labels, predictions=guesses, out=folder, provenance=record)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for name, wrong in WRONG.items():
        job(folder / name, wrong, "good" if len(wrong) < 50 else "p&or_|")
    return folder


def test_a_sweep_folder_stands_for_its_runs(cli, sweep):
    done = cli("compare", sweep, "--json")
    pairs = json.loads(done.out)["pairs"]
    assert done.status == 0 and done.err == ""
    verdicts = [pair["metrics"]["cls/Acc"]["verdict"] for pair in pairs]
    assert verdicts == ["cannot tell", "worse", "worse"]
    assert pairs[1]["provenance"]["config.lr"] == [4, 6]


@pytest.mark.parametrize(
    ("format", "expected"),
    [("text", "p&or_|"), ("markdown", r"p&amp;or\_\|"), ("latex", r"p\&or\_")],
)
def test_each_format_keeps_names_as_text(cli, sweep, format, expected):
    out = cli("compare", sweep / "0", sweep / "2", "--format", format).out
    assert expected in out and "0.2000" in out and "worse" in out


@pytest.mark.parametrize(("run", "margin", "status"), [(1, 0.02, 0), (1, 0.005, 1), (2, 0.02, 1)])
def test_the_gate_passes_only_if_a_loss_is_ruled_out(cli, sweep, run, margin, status):
    gate = "--require-no-worse", "cls/Acc", "--margin", margin
    done = cli("compare", sweep / "0", sweep / str(run), *gate, "--json")
    assert done.status == status and "cls/Acc" in done.err
    assert [gate["passed"] for gate in json.loads(done.out)["gates"]] == [status == 0]


@pytest.mark.parametrize("margin", [0.01, 1])
def test_a_margin_that_is_typed_in_points_gets_a_warning(cli, sweep, margin):
    done = cli(
        "compare", sweep / "0", sweep / "2", "--require-no-worse=cls/Acc", "--margin", margin
    )
    assert ("give --margin 0.01" in done.err) == (margin == 1)


def test_a_failed_gate_says_if_only_samples_are_lacking(cli, sweep):
    for run, is_open in (("0", True), ("2", False)):
        done = cli("compare", sweep / "0", sweep / run, "--require-no-worse", "cls/Acc")
        assert done.status == 1 and ("not shown to be worse" in done.err) == is_open


def test_too_little_data_does_not_pass(cli, tmp_path):
    job(tmp_path / "a", [0], "m", LABELS[:12])
    for key in ("cls/Acc", "cls/MacroF1"):
        assert cli("compare", "a", "a", "--require-no-worse", key, "--margin", 0.1).status == 1


def test_the_gate_knows_where_lower_is_better(cli, tmp_path):
    y, errors = np.random.default_rng(0).standard_normal((2, 50))
    for name, scale in (("close", 1), ("far", 2)):
        he.score(he.Regression(), targets=y, predictions=y + scale * errors, out=tmp_path / name)
    assert cli("compare", "far", "close", "--require-no-worse", "reg/MAE").status == 0
    assert cli("compare", "close", "far", "--require-no-worse", "reg/MAE").status == 1


def test_an_unfinished_job_is_named_and_fails_the_gate(cli, sweep, tmp_path):
    shutil.copytree(sweep, tmp_path / "s")
    (tmp_path / "s" / "3" / "results.json").unlink()
    done = cli("compare", "s", "--require-no-worse", "cls/Acc", "--margin", 1)
    assert done.status == 1 and "did not finish" in done.out and done.err.count("passed") == 2


@pytest.mark.parametrize("key", ["model", "lr"])
def test_group_by_gives_mean_and_spread(cli, sweep, key):
    groups = json.loads(cli("compare", sweep, "--group-by", key, "--json").out)["groups"]
    poor = groups[1]["metrics"]["cls/Acc"]
    assert [len(group["runs"]) for group in groups] == [2, 2]
    assert (poor["mean"], poor["std"]) == pytest.approx((mean([0.7, 0.725]), stdev([0.7, 0.725])))
    assert "0.7125" in cli("compare", sweep, "--group-by", key).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--require-no-worse", "cls/Ac"], "Did you mean 'cls/Acc'"),
        (["--require-no-worse", "cls/Acc", "--margin", "nan"], "margin"),
        (["--margin", "0.1"], "belongs to a gate"),
        (["--group-by", "nothing"], "no run records"),
        (["--plot", "absent/f.png"], "existing folder"),
        (["absent"], "not a run folder"),
    ],
)
def test_bad_input_gets_one_message(cli, sweep, options, message):
    done = cli("compare", sweep, *options)
    assert (done.status, done.out) == (2, "") and message in done.err


@pytest.mark.draws
def test_the_forest_plot_is_drawn(cli, sweep, tmp_path):
    assert cli("compare", sweep / "0", sweep / "1", "--plot", "f.png").status == 0
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


def test_a_sweep_leaves_its_comparison_only_if_runs_compare(sweep, tmp_path):
    runs = [he.load(sweep / name) for name in "02"]
    assert write_comparison(tmp_path, compare_sweep(runs[:1])) == []
    files = write_comparison(tmp_path, compare_sweep(runs))
    assert sorted(files) == sorted(tmp_path.iterdir()) and len(files) == 3
    assert "worse" in (tmp_path / "comparison.md").read_text()


def test_files_with_other_classes_get_the_flag_and_a_plot_spoils_no_run(cli, tmp_path):
    for name, guess in (("a", "v"), ("b", "t")):
        (tmp_path / f"{name}.csv").write_text(f"y,pred\nu,u\nv,{guess}\nv,u\n")
        outcome = cli("score", f"{name}.csv", "--out", name, "--tracking", "none", "--json")
        assert "[no-better-than-baseline]" in outcome.err
    assert "--classes" in cli("compare", "a", "b").err
    outcome = cli("compare", "a", "a", "--plot", "a/confusion.png")
    assert outcome.status == 2 and "part of a run" in outcome.err

"""Each example is one command, and shows what it says it shows."""

import csv
import json

import pytest

import honesteval as he

QUICK = ["tracking=none", "snapshot=false", "evaluator.intervals=false", "hydra.run.dir=run"]


@pytest.fixture
def example(cli, tmp_path):
    def run(name, *overrides):
        outcome = cli("run", f"experiment={name}", *QUICK, *overrides)
        assert outcome.status == 0, outcome.err
        result = he.load(tmp_path / "run")
        assert not result.checks
        with (result.path / "metrics.csv").open(encoding="utf-8") as file:
            assert [row["metric"] for row in csv.DictReader(file)] == list(result.metrics)
        pictures = {path.stem for path in result.path.glob("*.png")}
        return {key: score.value for key, score in result.metrics.items()}, pictures

    return run


def test_temperature_and_then_other_methods_without_the_model(example, cli):
    found, pictures = example("temperature")
    assert found["post/temperature"] > 1.5
    assert found["post/cal/ECE"] < found["cal/ECE"] / 2
    assert {"reliability", "risk_coverage"} <= pictures
    sets = ["post_processing.name=conformal", "post_processing.alpha=0.2"]
    metrics = json.loads(cli("rescore", "run", *sets, "--out", "sets", "--json").out)["metrics"]
    assert metrics["post/CoverageRate"]["value"] == pytest.approx(0.8, abs=0.08)
    assert "post/temperature" not in metrics
    assert cli("verify", "sets").status == 0
    refused = cli("rescore", "run", "post_processing=laplace", "--out", "laplace")
    assert (refused.status, "needs features" in refused.err) == (2, True)


def test_conformal(example):
    found, pictures = example("conformal")
    assert found["post/CoverageRate"] == pytest.approx(0.95, abs=0.04)
    assert 1 < found["post/SetSize"] < 3
    assert "set_sizes" in pictures


def test_ensemble_also_with_laplace_and_a_layer_named_by_its_number(example):
    found, _ = example(
        "ensemble",
        "data.calibration=val",
        "evaluator.post_processing.name=laplace",
        "evaluator.post_processing.layer=3",
        "evaluator.post_processing.prior_precision=100",
        "evaluator.grouping_loss=1",
    )
    assert found["cls/Acc"] > 0.87
    assert found["ens_MI"] > 0.1
    assert found["post/cls/Entropy"] > found["cls/Entropy"]
    assert "cls/GroupingLoss" in found


def test_ood(example):
    found, pictures = example("ood")
    assert min(found["ood/photos/AUROC"], found["ood/noise/AUROC"]) > 0.9
    assert {"ood_scores", "ood_roc"} <= pictures


def test_shift(example):
    found, pictures = example("shift")
    for kind in ("blur", "noise"):
        assert found["cls/Acc"] > found[f"shift/{kind}3/cls/Acc"] > found[f"shift/{kind}5/cls/Acc"]
    assert found["shift/blur3/severity"] == 3
    assert "shift" in pictures

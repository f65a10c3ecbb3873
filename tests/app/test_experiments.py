from pathlib import Path

import pandas as pd
import pytest

import honesteval as he
from honesteval.report import canvas

QUICK = ("data.limit=20", "tracking=none", "snapshot=false", "hydra.sweep.dir=sweep")
PARAMETERS = {"interval": "interval", "contrast": "contrast", "noise": "ssnr"}


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of the time of a small run."""
    monkeypatch.setattr(canvas, "save", lambda paint, path: False)


@pytest.mark.draws
def test_one_command_leaves_the_table_and_the_plots(cli):
    few = ("model=digits_rnn_full", "data.stimulus.stim=3", "evaluator.measures=[response_avg]")
    done = cli("run", "-m", "experiment=duration", *few, *QUICK)
    assert done.status == 0, done.err
    for name in ("performance", "response_avg"):
        assert Path(f"sweep/{name}.png").read_bytes().startswith(b"\x89PNG")
    table = pd.read_csv("sweep/test_data.csv")
    metrics = he.load("sweep/0").metrics
    curve = [metrics[f"time/Acc/t{step}"].value for step in range(20)]
    assert table.groupby("times_index").accuracy.mean().tolist() == pytest.approx(curve)
    assert curve[0] < 0.4 and curve[3] > 0.8
    assert cli("process", "sweep", "--parameter", "stim", "--category", "model").status == 0
    assert Path("test_data.csv").read_text() == Path("sweep/test_data.csv").read_text()


@pytest.mark.parametrize("name", PARAMETERS)
def test_each_experiment_sweeps_its_parameter(cli, undrawn, name):
    light = ("model=digits_rnn_self", "evaluator.checks=false", "evaluator.intervals=false")
    swept = f"data.stimulus.{PARAMETERS[name]}=" + ("1,4" if name == "interval" else "0.2,1")
    done = cli("run", f"experiment={name}", swept, *light, *QUICK)
    assert done.status == 0, done.err
    levels = pd.read_csv("sweep/test_data.csv").groupby(PARAMETERS[name]).V1_response_avg.mean()
    assert levels.nunique() == 2


def test_models_stages_and_other_swept_keys_each_get_a_column(cli, undrawn):
    swept = ("data.stimulus.stim=5", "model.epoch=2,null", "data.stimulus.idle=0,3")
    done = cli("run", "experiment=duration", *swept, "analysis.sample_resolution=class", *QUICK)
    assert done.status == 0, done.err
    table = pd.read_csv("sweep/test_data.csv")
    runs = table.fillna({"epoch": -1}).groupby(["model", "epoch", "data.stimulus.idle"])
    assert runs.IT_response_avg_avg.mean().nunique() == 8
    assert set(table.epoch.dropna()) == {2}

import json

import numpy as np
import pytest
from helpers import blobs, runs_in

import honesteval as he

X, Y = blobs()
TASK = he.Classification(3)


def test_the_lead_heads_the_console_the_report_and_mlflow(cli, tmp_path):
    lead, site = ["cls/NLL", "cal/ECE"], {"site": np.arange(120) % 2}
    store = f"sqlite:///{tmp_path}/store.db"
    result = he.score(TASK, targets=Y, logits=X, lead=lead, metadata=site, out="a", tracking=store)
    assert result.lead == he.load("a").lead == list(result.metrics)[:2] == lead
    page = (tmp_path / "a/report.html").read_text().replace("<wbr>", "")
    for text in (repr(result), cli("show", "a").out, page):
        assert text.index("cls/NLL") < text.index("cal/ECE") < text.index("cls/Acc")
    (run,) = runs_in(store)
    assert run.data.tags["honesteval.lead"] == "cls/NLL, cal/ECE"
    assert {"slice/site/0/cls/NLL", "slice/site/0/cal/ECE"} <= run.data.metrics.keys()
    assert cli("verify", "a").status == 0


def test_slices_are_ranked_by_the_first_leading_metric():
    probs = [0.4, 0.4, 0.4, 0.4, 0.9, 0.9, 0.9, 1e-9]  # always a little wrong; once very wrong
    arrays = {"targets": [1] * 8, "probs": probs, "metadata": {"site": list("aaaabbbb")}}
    result = he.score(he.Classification(2), **arrays)
    assert list(result.slices["site"]) == ["a", "b"]
    assert list(he.rescore(result, lead="cls/NLL").slices["site"]) == ["b", "a"]


def test_a_lead_may_be_a_metric_on_request_or_a_custom_one(cli):
    own = he.CustomMetric("own", lambda p: p["targets"], "Mean label.")
    lead = ["own", "cal/ClasswiseECE"]
    assert he.score(TASK, targets=Y, logits=X, metrics=own, lead=lead, out="a").lead == lead
    assert cli("verify", "a").status == 0


def test_a_mistyped_lead_names_the_right_key():
    with pytest.raises(he.InputError, match="Did you mean 'cls/NLL'"):
        he.score(TASK, targets=Y, logits=X, lead="cls/nll")


def test_the_commands_take_a_lead(cli):
    np.savez("file.npz", labels=Y, logits=X)
    found = cli("score", "file.npz", "--lead", "cls/Brier, cls/Acc", "--tracking", "none", "--json")
    assert list(json.loads(found.out)["metrics"])[:2] == ["cls/Brier", "cls/Acc"]
    sweep = ["-m", "model=digits_cnn,digits_mlp", "evaluator.lead=[cls/Brier]", "tracking=none"]
    table = cli("run", *sweep, "evaluator.intervals=false").out
    assert any("job" in line and "cls/Brier" in line for line in table.splitlines())

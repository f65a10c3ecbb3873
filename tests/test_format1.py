"""Run folders as the first release wrote them. They are never regenerated."""

import json
from pathlib import Path

import pytest

import honesteval as he
from honesteval.app.arguments import BUILT_IN

KEPT = Path(__file__).with_name("format1")


@pytest.mark.parametrize("task", sorted(file.stem for file in BUILT_IN.glob("evaluator/*.yaml")))
def test_a_kept_run_of_each_task_opens_verifies_rescores_and_compares(cli, task):
    stored = json.loads((KEPT / task / "results.json").read_text())
    result = he.load(KEPT / task)
    assert (stored["format"], result.task) == (1, task)
    assert len(result.predictions()["ids"]) == result.provenance["data"]["n_samples"]
    found = json.loads(cli("verify", KEPT / task, "--json").out)
    assert found["problems"] == []
    assert found["numbers"] >= len(stored["metrics"]) - len(found["unchecked"]) > 0
    differences = he.compare(result, he.rescore(result, intervals=False)).metrics
    assert max(abs(metric.difference) for metric in differences.values()) < 1e-6

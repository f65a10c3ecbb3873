"""Run folders as releases wrote them. They are never regenerated."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import codes

import honesteval as he
from honesteval.app.hydra.arguments import BUILT_IN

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


def test_a_kept_run_keeps_its_weights_and_its_lead(cli):
    result = he.load(KEPT / "weighted")
    assert json.loads(cli("verify", KEPT / "weighted", "--json").out)["problems"] == []
    again, saved = he.rescore(result), result.predictions()
    errors = abs(saved["predictions"].ravel() - saved["targets"].ravel())
    wanted = np.average(errors, weights=saved["sample_weight"])
    assert again.metrics["reg/MAE"].value == pytest.approx(wanted)
    assert again.lead == result.lead == ["reg/MAE"]


def test_a_kept_run_keeps_its_fitted_threshold_and_its_files(cli):
    assert json.loads(cli("verify", KEPT / "threshold", "--json").out)["problems"] == []
    result = he.load(KEPT / "threshold")
    samples, threshold = result.samples(), result.metrics["post/decision_threshold"].value
    assert samples["file"].tolist() == [f"scans/{index:03d}.png" for index in range(90)]
    assert (samples["predicted"] == "1").tolist() == (samples["probability"] > threshold).tolist()


def test_a_kept_run_of_masks_answers_for_another_cap(cli):
    assert json.loads(cli("verify", KEPT / "detection_masks", "--json").out)["problems"] == []
    result = he.load(KEPT / "detection_masks")
    capped = he.rescore(result, max_detections=(1,)).metrics
    assert capped["det/AR1"].value == pytest.approx(result.metrics["det/AR1"].value)
    assert 0 < capped["det/AP"].value < result.metrics["det/AP"].value


def test_a_kept_run_of_cases_answers_for_a_missed_distance(cli):
    assert json.loads(cli("verify", KEPT / "cases", "--json").out)["problems"] == []
    result, structures = he.load(KEPT / "cases"), pd.read_csv(KEPT / "cases" / "per_case.csv")
    again = he.rescore(result, missed_distance=20)
    wanted = structures.fillna(20).groupby("class").HD95.mean().mean()
    assert again.metrics["case/HD95"].value == pytest.approx(wanted)
    assert "missed-structures" in set(codes(result)) - set(codes(again))


def test_a_result_and_tasks_that_the_first_release_pickled_load():
    result, tasks = pickle.loads((KEPT / "result_and_tasks.pickle").read_bytes())
    assert result.metrics["cls/Acc"].value == 0.75 and "cls/Acc" in repr(result)
    assert he.rescore(result).confusion.tolist() == [[1, 0], [1, 2]]
    assert tasks == [
        he.Classification(2),
        he.Segmentation(2),
        he.InstanceSegmentation(),
        he.Regression(),
        he.PixelRegression(),
        he.Probe(2),
        he.Reconstruction(),
    ]

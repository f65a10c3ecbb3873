"""A caution goes wherever its interval goes, and each class has intervals of its own."""

import contextlib
import csv
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import honesteval as he
from honesteval.tracking.records import tags

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")
CAUTION = "a few extreme samples carry the value"


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_caution_is_shown_everywhere_and_changes_no_gate(cli):
    targets, errors = np.random.default_rng(0).standard_normal((2, 100))
    he.score(he.Regression(), targets=targets, predictions=targets + 30 * errors, out="old")
    errors[0] = 12
    result = he.score(he.Regression(), targets=targets, predictions=targets + errors, out="new")
    assert f"Caution on reg/RMSE, reg/MSE, reg/R2: {CAUTION}" in repr(result)
    assert CAUTION in result._repr_html_() and tags(result)["cautions"].startswith("reg/RMSE")
    assert he.load("new").metrics["reg/MSE"].caution.startswith(CAUTION)
    assert CAUTION in json.loads(cli("show", "new", "--json").out)["metrics"]["reg/R2"]["caution"]
    assert CAUTION in cli("show", "new", "--format", "markdown").err
    assert CAUTION in rows(result.path / "metrics.csv")[0]["caution"]
    page = (result.path / "report.html").read_text()
    assert f"Caution: {CAUTION}" in page and f"below 95% for RMSE, R2: {CAUTION}" in page
    gate = cli("show", "new", "--require", "reg/MSE<5")
    assert gate.status == 0 and CAUTION in gate.err
    gate = cli("compare", "old", "new", "--require-no-worse", "reg/MSE")
    assert gate.status == 0 and CAUTION in gate.err and "better; caution" in gate.out
    gate = json.loads(cli("compare", "old", "new", "--require-no-worse", "reg/MSE", "--json").out)
    assert CAUTION in gate["gates"][0]["caution"]
    assert CAUTION in gate["pairs"][0]["metrics"]["reg/MSE"]["caution"]


def ends(row, name):
    return float(row[f"{name}_ci_low"]), float(row[f"{name}_ci_high"])


def test_each_class_has_exact_intervals(tmp_path):
    labels, predicted = (
        np.repeat([0, 0, 1, 1], [90, 10, 2, 7]),
        np.repeat([0, 1, 0, 1], [90, 10, 2, 7]),
    )
    he.score(he.Classification(3), targets=labels, predictions=predicted, out=tmp_path / "run")
    _, rare, absent = rows(tmp_path / "run" / "per_class.csv")
    assert ends(rare, "recall") == pytest.approx(tuple(stats.binomtest(7, 9).proportion_ci()))
    assert ends(rare, "precision") == pytest.approx(tuple(stats.binomtest(7, 17).proportion_ci()))
    overlap = np.array(stats.binomtest(7, 19).proportion_ci())
    assert ends(rare, "f1") == pytest.approx(2 * overlap / (1 + overlap))
    assert absent["recall_ci_low"] == absent["f1_ci_high"] == ""
    assert "[0.3999, 0.9719]" in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.parametrize("images", [19, 40])
def test_a_class_of_pixels_is_as_certain_as_its_images(tmp_path, images):
    targets = np.tile([0, 1], (images, 8, 4))
    predicted = np.where(np.arange(images)[:, None, None] < 10, 0, targets)
    he.score(he.Segmentation(2), targets=targets, predictions=predicted, out=tmp_path / "run")
    found = rows(tmp_path / "run" / "per_class.csv")[1]
    if images < 20:
        assert found["iou_ci_low"] == ""
    else:
        assert ends(found, "iou") == pytest.approx(
            stats.binomtest(30, 40).proportion_ci(), abs=0.02
        )


WAITING = """
import sys, time
import numpy as np
import honesteval as he
from honesteval._utils import progress

progress.PATIENCE = float(sys.argv[1])

def slow(fields):
    time.sleep(0.0005)
    return fields["predictions"].mean()

values = np.arange(50.0)
metric = he.CustomMetric("slow", slow, "Mean.")
he.score(he.Regression(), targets=values, predictions=values + 1, metrics=metric)
"""


@pytest.mark.parametrize(("patience", "shown"), [(0.01, True), (600, False)])
def test_only_a_wait_gets_a_progress_bar(patience, shown):
    ours, terminal = pty.openpty()
    command, drawn = [sys.executable, "-c", WAITING, str(patience)], b""
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as child:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := os.read(ours, 4096):
                drawn += chunk
    os.close(ours)
    assert child.returncode == 0
    assert (b"metrics and intervals" in drawn and b"100%" in drawn) if shown else not drawn

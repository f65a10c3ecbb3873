"""Each slice against the rest, and two runs slice by slice: in Python, files and commands."""

import csv
import json
import pickle
import re

import numpy as np
import pytest
from scipy import stats

import honesteval as he

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")
N = 1200
SITE, SEX = np.array(list("ABCDEF"))[np.arange(N) % 6], np.where(np.arange(N) < 500, "F", "M")
LABELS = np.random.default_rng(0).integers(2, size=N)


def evaluated(weak="C", seed=1, **options):
    signal = np.where(np.equal(SITE, weak), 0.4, 1.2)
    logits = 2 * (np.random.default_rng(seed).standard_normal(N) + signal * (2 * LABELS - 1))
    options = {"metadata": {"site": SITE, "sex": SEX}, **options}
    return he.score(he.Classification(2), targets=LABELS, logits=logits, **options)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return evaluated(out=tmp_path_factory.mktemp("gaps") / "run")


def test_a_gap_is_the_slice_less_the_rest_scored_alone(result):
    logits = result.predictions()["logits"]
    rest = he.score(he.Classification(2), targets=LABELS[SITE != "C"], logits=logits[SITE != "C"])
    gaps = result.slice_gaps["site"]["C"]
    assert list(gaps) == list(result.metrics)
    for key, gap in gaps.items():
        own = result.slices["site"]["C"][key].value
        assert (gap.value, gap.baseline) == pytest.approx((own, rest.metrics[key].value)), key
        assert gap.difference == pytest.approx(own - gap.baseline)
    assert gaps["cal/MCE"].ci is None and gaps["cal/MCE"].reason


def test_two_slices_are_one_test_by_newcombes_rule(result):
    right = (result.predictions()["logits"][:, -1] > 0) == LABELS
    women, men = (stats.binomtest(right[own].sum(), own.sum()) for own in (SEX == "F", SEX == "M"))
    down = np.hypot(
        women.statistic - women.proportion_ci().low, men.proportion_ci().high - men.statistic
    )
    gap, mirrored = (result.slice_gaps["sex"][sex]["cls/Acc"] for sex in "FM")
    assert gap.ci[0] == pytest.approx(women.statistic - men.statistic - down)
    assert gap.ci == pytest.approx((-mirrored.ci[1], -mirrored.ci[0]))
    assert gap.p_value == gap.uncorrected_p_value


def test_only_the_weak_slice_is_worse_after_holms_correction(result):
    gaps = {site: own["cls/Acc"] for site, own in result.slice_gaps["site"].items()}
    assert [site for site, gap in gaps.items() if gap.verdict == "worse"] == ["C"]
    ranked = sorted(gaps.values(), key=lambda gap: gap.uncorrected_p_value)
    steps = [(6 - rank) * gap.uncorrected_p_value for rank, gap in enumerate(ranked)]
    assert [gap.p_value for gap in ranked] == pytest.approx(np.maximum.accumulate(steps).clip(0, 1))
    assert all((gap.p_value < 0.05) == (gap.verdict != "cannot tell") for gap in ranked)


def test_a_folder_and_a_pickle_give_the_same_gaps(result):
    assert he.load(result.path).slice_gaps == result.slice_gaps
    assert pickle.loads(pickle.dumps(result)).slice_gaps == result.slice_gaps


def test_what_cannot_be_tested_says_why():
    metadata = {"same": np.zeros(N, int), "rare": np.arange(N) < 5}
    gaps = evaluated(metadata=metadata).slice_gaps
    assert gaps["same"] == {"0": {}}
    assert gaps["rare"]["True"]["cls/Acc"].ci is not None
    assert gaps["rare"]["False"]["cls/NLL"].reason.startswith("for the rest, there are 5 samples")
    off = evaluated(intervals=False).slice_gaps["site"]["C"]["cls/Acc"]
    assert off.difference < -0.1 and off.reason == "intervals were turned off"
    assert evaluated(metadata=None).slice_gaps == {}


def test_the_report_marks_just_the_slices_with_a_verdict(result):
    with (result.path / "slice_gaps.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["metric"] for row in rows} == set(result.lead)
    for row in rows:
        gap = result.slice_gaps[row["column"]][row["slice"]][row["metric"]]
        assert (float(row["p_value"]), row["verdict"]) == (pytest.approx(gap.p_value), gap.verdict)
    marks = re.findall(r">(\w+) than the rest", (result.path / "report.html").read_text())
    assert sorted(marks) == sorted(r["verdict"] for r in rows if r["verdict"] != "cannot tell")
    assert "worse" in marks


def test_a_slice_can_be_gated(result, cli):
    passed = cli("show", result.path, "--require", "slice/sex/F/cls/AUROC>=0.7")
    assert passed.status == 0 and "passed: slice/sex/F/cls/AUROC>=0.7" in passed.err
    assert cli("show", result.path, "--require", "ci_low/slice/site/C/cls/AUROC>=0.8").status == 1
    mistyped = cli("show", result.path, "--require", "slice/sex/f/cls/AUROC>=0.7")
    assert mistyped.status == 2 and "slice/sex/" in mistyped.err.splitlines()[1]


def test_compare_finds_the_slice_that_a_new_model_lost(result, cli):
    before = evaluated(weak="", seed=2, out="before", lead="cls/AUROC")
    (pair,) = he.compare(before, result).pairs
    assert next(iter(pair.metrics)) == "cls/AUROC"
    verdicts = {site: own["cls/AUROC"].verdict for site, own in pair.slices["site"].items()}
    assert list(verdicts.values()) == ["worse"] + 5 * ["cannot tell"] and verdicts["C"] == "worse"
    lost = pair.slices["site"]["C"]["cls/AUROC"]
    assert lost.value == pytest.approx(result.slices["site"]["C"]["cls/AUROC"].value)
    assert lost.p_value == pytest.approx(6 * lost.uncorrected_p_value)
    printed = cli("compare", "before", result.path).out
    assert re.search(r"^C .* worse$", printed, re.M) and "Holm-corrected over 6 slices" in printed
    assert "cls/AUROC leads. The others are not corrected" in printed
    document = json.loads(cli("compare", "before", result.path, "--json").out)
    assert document["pairs"][0]["slices"]["site"]["C"]["cls/AUROC"]["verdict"] == "worse"


def test_compare_leaves_out_a_column_that_the_runs_fill_differently(result):
    other = evaluated(metadata={"site": SITE[::-1], "sex": SEX}, intervals=False)
    assert list(he.compare(result, other).pairs[0].slices) == ["sex"]

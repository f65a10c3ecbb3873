"""`honesteval table`, on runs whose accuracies are known."""

import csv
import io
import itertools
import json
import shutil
import subprocess
from statistics import mean, stdev

import numpy as np
import pytest

import honesteval as he
from honesteval.comparison.differences import summary_of
from honesteval.comparison.table.digits import decimal_places

LABELS = {"first": np.arange(400) % 2, "second": np.arange(300) // 150}
ODD_NAME = r"=p&or_|%#$^~\x{<b>β"
MISTAKES = {"good": (40, 44, 36), "close": (42, 47, 39), ODD_NAME: (120, 128, 124)}


def job(folder, model, mistakes, data="first", split="test", labels=None, **settings):
    labels = LABELS[data] if labels is None else labels
    wrong = np.random.default_rng(mistakes).permutation(len(labels))[:mistakes]
    record = {
        "model": {"name": model},
        "data": {"name": data},
        "overrides": [f"{key}={value}" for key, value in settings.items()],
    }
    guesses = labels ^ np.isin(np.arange(len(labels)), wrong)
    return he.score(
        he.Classification(2),
        targets=labels,
        predictions=guesses,
        split=split,
        out=folder,
        provenance=record,
    )


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The odd one has no run on the second data set."""
    folder = tmp_path_factory.mktemp("sweep")
    plan = [("first", model) for model in MISTAKES] + [("second", "good"), ("second", "close")]
    for place, (data, model) in enumerate(plan):
        for run, mistakes in enumerate(MISTAKES[model]):
            job(folder / str(3 * place + run), model, mistakes, data, run=run)
    return folder


def cells(cli, *arguments):
    done = cli("table", *arguments, "--json")
    assert done.status == 0, done.err
    return {
        (own["row"], own["column"], own["metric"]): own for own in json.loads(done.out)["cells"]
    }


def test_a_cell_is_the_mean_and_spread_of_its_runs(cli, sweep):
    done = cli("table", sweep, "--metrics", "cls/Acc", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(done.out)))
    assert ",".join(rows[0]) == "row,column,metric,mean,std,ci_low,ci_high,n_runs"
    for row, n in zip(rows[:2], (400, 300), strict=True):
        accuracies = [1 - mistakes / n for mistakes in MISTAKES["good"]]
        assert float(row["mean"]) == pytest.approx(mean(accuracies))
        assert float(row["std"]) == pytest.approx(stdev(accuracies))
        assert float(row["ci_low"]) < float(row["mean"]) < float(row["ci_high"])
    assert (rows[-1]["mean"], rows[-1]["n_runs"]) == ("", "0")
    assert not rows[-1]["row"].startswith("="), "a spreadsheet would run it"


def test_bold_is_the_best_and_all_that_cannot_be_told_from_it(cli, sweep):
    found = list(cells(cli, sweep, "--metrics", "cls/Acc").values())
    assert [own["bold"] for own in found[:3]] == [True, True, False]
    assert found[0]["against_best"] is None and found[2]["against_best"]["verdict"] == "worse"


def test_bold_knows_where_lower_is_better(cli, tmp_path):
    targets, *errors = np.random.default_rng(0).standard_normal((7, 200))
    for place, own in enumerate(errors):
        name, scale = [("far", 2), ("near", 1)][place % 2]
        saved = {"out": tmp_path / f"s/{place}", "provenance": {"model": {"name": name}}}
        he.score(he.Regression(), targets=targets, predictions=targets + scale * own, **saved)
    found = cells(cli, "s", "--metrics", "reg/MAE")
    assert [row for (row, _, _), own in found.items() if own["bold"]] == ["near"]
    assert "reg/MAE ↓" in cli("table", "s", "--metrics", "reg/MAE").out


def test_the_caption_says_what_the_marks_mean(cli, sweep):
    done = cli("table", sweep, "--metrics", "Accuracy=cls/Acc", "--format", "markdown", "--percent")
    assert "| good | **90.0 ± 1.0** | **86.7 ± 1.3** |" in done.out
    assert r"p&amp;or\_\|" in done.out and "| 69.0 ± 1.0 | – |" in done.out
    for words in ("Accuracy ↑", "over 3 runs", "400 samples", "300 samples", "Bold marks", "dash"):
        assert words in done.out
    assert f"No run of {ODD_NAME} is on second" in done.err


@pytest.mark.parametrize("preamble", ["", r"\usepackage{booktabs}"])
def test_the_latex_compiles_and_shows_the_names_as_typed(cli, sweep, tmp_path, preamble):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex or pdftotext is not on the PATH")
    table = cli("table", sweep, "--metrics", "cls/Acc", "--format", "latex").out
    paper = [r"\documentclass{article}", preamble, r"\begin{document}", table, r"\end{document}"]
    (tmp_path / "paper.tex").write_text("\n".join(paper))
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)
    assert "0.900 ± 0.010" in text and "=p&or" in text and "%#$" in text and "<b>β" in text


@pytest.mark.draws
@pytest.mark.parametrize(("kind", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<")])
def test_the_figure_is_drawn(cli, sweep, tmp_path, kind, start):
    assert cli("table", sweep, "--metrics", "cls/Acc", "--plot", f"t.{kind}").status == 0
    assert (tmp_path / f"t.{kind}").read_bytes().startswith(start)


def test_a_pattern_is_averaged_within_each_run(cli, sweep):
    keys = ["cls/MacroF1", "cls/MacroPrecision", "cls/MacroRecall"]
    runs = [he.load(sweep / str(number)) for number in range(3)]
    expected = [mean(run.metrics[key].value for key in keys) for run in runs]
    found, *_ = cells(cli, sweep, "--metrics", "cls/Macro*").values()
    assert found["values"] == pytest.approx(expected)


def test_other_samples_never_share_a_column(cli, tmp_path):
    job(tmp_path / "s/0", "a", 10)
    job(tmp_path / "s/1", "b", 20, labels=1 - LABELS["first"])
    found = cells(cli, "s", "--metrics", "cls/Acc")
    assert len({column for _, column, _ in found}) == 2
    assert not any(own["bold"] for own in found.values())
    assert "2 different sets of samples (a (s/0), b (s/1))" in cli("table", "s").err


def test_rows_follow_a_swept_key(cli, tmp_path):
    for place, mistakes in enumerate((10, 12, 50, 53)):
        job(tmp_path / f"s/{place}", "net", mistakes, lr=[0.1, 0.5][place // 2], run=place % 2)
    assert "differ in lr, run count as repeats" in cli("table", "s").err
    found = cells(cli, "s", "--rows", "model,lr", "--metrics", "cls/Acc")
    assert [(row, own["n_runs"]) for (row, _, _), own in found.items()] == [
        ("net, 0.1", 2),
        ("net, 0.5", 2),
    ]


def test_the_winner_is_to_be_picked_on_validation_data(cli, tmp_path):
    for model, mistakes in (("a", 10), ("b", 50)):
        job(tmp_path / "test" / model, model, 60 - mistakes)
        job(tmp_path / "val" / model, model, mistakes, split="val", labels=LABELS["second"])
    alone = cli("table", "test")
    assert "The winner (b on" in alone.err and "picked on the samples" in alone.err
    assert "training seeds are not covered" in " ".join(alone.out.split())
    assert "Pick the winner on validation data (a on" in cli("table", "val", "test").err


def test_a_missing_job_is_named(cli, sweep, tmp_path):
    shutil.copytree(sweep, tmp_path / "s")
    (tmp_path / "s/1/results.json").unlink()
    done = cli("table", "s", "--metrics", "cls/Acc")
    assert "Missing: s/1: it did not finish" in done.err
    assert "3 runs (good on first test: 2)" in " ".join(done.out.split())


def test_other_definitions_are_named_and_left_out(cli, tmp_path):
    logits = np.random.default_rng(0).standard_normal((2, 400, 2))
    for name, own, n_bins in zip("ab", logits, (5, 15), strict=True):
        saved = {"out": tmp_path / "s" / name, "provenance": {"model": {"name": name}}}
        he.score(he.Classification(2, n_bins=n_bins), targets=LABELS["first"], logits=own, **saved)
    done = cli("table", "s", "--metrics", "cls/Acc,cal/ECE")
    assert "cal/ECE" not in done.out and "between a (s/a) and b (s/b)" in done.err
    assert cli("table", "s", "--metrics", "cal/ECE").status == 2


def test_group_by_keeps_data_sets_apart_that_share_their_labels(cli, tmp_path):
    for place, (data, model) in enumerate(itertools.product(("clean", "fog"), "ab")):
        job(tmp_path / f"s/{place}", model, 10 + 40 * place, data, labels=LABELS["first"])
    groups = json.loads(cli("compare", "s", "--group-by", "model", "--json").out)["groups"]
    assert [len(group["runs"]) for group in groups] == [1] * 4


def test_other_corruptions_get_columns_and_captions_of_their_own(cli):
    sweep = "-m", "data.corruptions=[noise]", "data.severities=[1],[5]", "hydra.sweep.dir=s"
    assert cli("run", *sweep, "tracking=none", "evaluator.intervals=false").status == 0
    table = json.loads(cli("table", "s", "--metrics", "Noisy=shift/*/cls/Acc", "--json").out)
    for cell, job, level in zip(table["cells"], "01", "15", strict=True):
        assert cell["mean"] == he.load(f"s/{job}").metrics[f"shift/noise{level}/cls/Acc"].value
        assert f"Noisy on {cell['column']} is the mean over noise{level}." in table["caption"]


def test_the_caption_names_what_is_in_percent(cli, tmp_path):
    he.score(he.Classification(2), targets=[0, 1, 1], probs=[0.2, 0.9, 0.4], out=tmp_path / "r")
    out = cli("table", "r", "--metrics", "cls/Acc,cls/NLL", "--percent").out
    assert "In percent: cls/Acc." in " ".join(out.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metrics", "cls/Ac"], "Did you mean 'cls/Acc'"),
        (["--metrics", "shift/*/cls/Acc"], "shift/*/cls/Acc"),
        (["--rows", "nothing"], "no run records"),
        (["--columns", "nothing"], "no run records"),
        (["--folds", "--columns", "data.name"], "finds no folds"),
        (["--percent", "--json"], "Leave out --percent"),
        (["--plot", "t.doc"], "png"),
        (["absent"], "not a run folder"),
    ],
)
def test_bad_input_gets_one_message(cli, sweep, options, message):
    done = cli("table", sweep, *options)
    assert (done.status, done.out) == (2, "") and message in done.err


@pytest.mark.parametrize(("spread", "places"), [(0.0035, 4), (0.0036, 3), (0.2, 2), (12, 0)])
def test_the_digits_fit_the_uncertainty(spread, places):
    summary = summary_of([5 - spread, 5, 5 + spread], he.Definition("A value."))
    assert decimal_places([summary]) == places

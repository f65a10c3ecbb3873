import json
import sqlite3

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import honesteval as he
from honesteval._utils.files import file_sha256

QUICK = ("--no-intervals", "--tracking", "none")
DENSE = {
    "dense/coco40.npz": "segmentation",
    "dense/motorcycle.npz": "pixel_regression",
    "dense/nuclei.npz": "instance_segmentation",
}
TABLES = ("top1_resnet110_c10", "hpc_cv", "two_class_example", "crabnet_test", "mljar_iris")


@pytest.fixture
def values(cli, monkeypatch):
    """The metrics of a file. Drawing takes most of a run's time, and is left out."""
    monkeypatch.setattr("honesteval.report.files.write_exhibits", lambda *arguments: None)

    def run(*arguments):
        outcome = cli("score", *arguments, "--json", *QUICK)
        assert outcome.status == 0, outcome.err
        return {key: score["value"] for key, score in json.loads(outcome.out)["metrics"].items()}

    return run


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    probs = rng.dirichlet([1, 1, 1], 60)
    names = np.array(["VF", "F", "NA"])
    labels = names[[rng.choice(3, p=row) for row in probs]]
    columns = {f".pred_{name}": column for name, column in zip(names, probs.T, strict=True)}
    return pd.DataFrame({"id": np.arange(60) * 7, "truth": labels, **columns, "site": [*"ab"] * 30})


@pytest.mark.parametrize(
    "name", [*(f"tables/{name}.csv" for name in TABLES), "sst2/distilbert_dev_logits.npz", *DENSE]
)
def test_real_files_give_their_reference_values(values, real_data, reference, name):
    found = values(real_data / name, *(["--task", DENSE[name]] if name in DENSE else []))
    for key, value in reference[name].items():
        assert found[key] == pytest.approx(value, abs=1e-4 if key == "cal/SmECE" else 1e-6), key


def test_a_file_without_labels_says_so_and_leaves_nothing(cli, real_data, tmp_path):
    outcome = cli("score", real_data / "tables" / "kaggle_sample_submission.csv")
    assert (outcome.status, outcome.out) == (2, "")
    assert "no labels were found" in outcome.err
    assert "--labels FILE" in outcome.err
    assert not list(tmp_path.iterdir())


def test_it_makes_an_ordinary_run_without_torch(process, frame, tmp_path):
    frame.to_csv(tmp_path / "forest.csv", sep=";", decimal=",")
    code = (
        "import sys; from honesteval.app.cli import main; status = main(sys.argv[1:]); "
        "assert 'torch' not in sys.modules; sys.exit(status)"
    )
    flags = ["--json", "--metadata", "site", "--split", "test", "n_bins=7"]
    outcome = process("-c", code, "score", "forest.csv", *flags)
    assert outcome.status == 0, outcome.err
    assert "60 rows, semicolons, decimal commas" in outcome.err
    assert "probs: .pred_VF, .pred_F, .pred_NA" in outcome.err
    (results,) = tmp_path.glob("outputs/*/results.json")
    assert outcome.out == results.read_text()
    assert (results.parent / "report.html").is_file()
    result = he.load(results.parent)
    sorted_probs = frame[[".pred_F", ".pred_NA", ".pred_VF"]]
    assert result.metrics["cls/NLL"].value == pytest.approx(
        metrics.log_loss(frame.truth, sorted_probs)
    )
    assert result.metrics["cls/Acc"].ci is not None
    assert set(result.slices["site"]) == {"a", "b"}
    assert result.provenance["file"]["sha256"] == file_sha256(tmp_path / "forest.csv")
    assert result.provenance["evaluation"]["task"]["n_bins"] == 7
    with sqlite3.connect(tmp_path / "outputs" / "mlflow.db") as store:
        assert store.execute("select status from runs").fetchall() == [("FINISHED",)]


def test_files_in_other_orders_and_formats_compare_as_equal(cli, values, frame, tmp_path):
    frame.to_parquet(tmp_path / "a.parquet")
    frame[::-1].drop(columns="truth").to_json(tmp_path / "b.jsonl.gz", orient="records", lines=True)
    frame[["id", "truth"]].sample(frac=1, random_state=0).to_excel(tmp_path / "labels.xlsx")
    first = values("a.parquet", "--out", "a")
    assert values("b.jsonl.gz", "--labels", "labels.xlsx", "--out", "b") == pytest.approx(first)
    assert he.compare(he.load("a"), he.load("b")).metrics["cls/Acc"].difference == 0
    assert cli("verify", "b").status == 0
    assert "already holds a run" in cli("score", "a.parquet", "--out", "a").err


@pytest.mark.parametrize("labels", [("ham", "spam"), ("spam", "ham"), (0, 1), (1, 0)])
def test_one_score_is_that_of_the_positive_class(values, tmp_path, labels):
    rng = np.random.default_rng(1)
    score = rng.random(50)
    positive = rng.random(50) < score
    pd.DataFrame({"y": np.array(labels)[positive * 1], "score": score}).to_csv(tmp_path / "p.csv")
    found = values("p.csv", "--positive", labels[1])
    assert found["cls/AUPR"] == pytest.approx(metrics.average_precision_score(positive, score))
    assert found["cls/Acc"] == pytest.approx(np.mean((score > 0.5) == positive))


def test_labels_from_1_get_no_class_0_and_no_metric_of_confidence(values, tmp_path):
    y, predicted = [1, 2, 3, 3, 5], [1, 3, 3, 4, 5]
    pd.DataFrame({"y_true": y, "y_pred": predicted}).to_csv(tmp_path / "p.csv")
    found = values("p.csv")
    assert found["cls/MacroF1"] == pytest.approx(metrics.f1_score(y, predicted, average="macro"))
    assert "cal/ECE" not in found


def test_the_classes_of_imagenet_21k(values, tmp_path):
    names = [f"n{index:08}" for index in range(21_841)]
    rows = [",".join([names[-y], *["1e-6"] * 21_839, "0.228161", "0.75"]) for y in (1, 2, 1, 1)]
    (tmp_path / "p.csv").write_text("\n".join([",".join(["label", *names]), *rows]))
    assert values("p.csv")["cls/Acc"] == 0.75


def test_a_tasks_complaint_names_the_row(cli, tmp_path):
    (tmp_path / "p.csv").write_text("Title\nid,y,p0,p1\n9,0,.5,.5\n\n1000,1,.9,.9\n")
    outcome = cli("score", "p.csv", *QUICK)
    assert outcome.status == 2
    assert "the probabilities of row 5 of p.csv are no distribution" in outcome.err


def test_a_strict_check_fails_after_the_run_is_saved(cli, values, tmp_path):
    (tmp_path / "p.csv").write_text("y,pred\n0,1\n1,0\n")
    (tmp_path / "names.txt").write_bytes("cat\r\ndog, hound\r\n".encode("utf-16"))
    outcome = cli("score", "p.csv", "--strict", "--classes", "@names.txt", "--out", "a", *QUICK)
    assert outcome.status == 1
    assert "cls/Acc" in outcome.out
    assert he.load("a").provenance["data"]["classes"] == ["cat", "dog, hound"]

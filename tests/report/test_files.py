import csv
import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score

import honesteval as he
from honesteval.core.exhibits import Confusion, Figure, Plot, Series
from honesteval.report.confusion import _worst_pairs, draw_confusion, write_counts
from honesteval.report.files import write_exhibits
from honesteval.runs.run import Run

NAMES = ["=1+1", "b,c", "-1"]
rng = np.random.default_rng(0)
TARGETS, LOGITS = rng.integers(0, 3, 90), rng.normal(size=(90, 3))


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    probs = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
    probs[0] = np.eye(3)[TARGETS[0] - 1]  # so that the NLL has no value
    return he.score(
        he.Classification(3, class_names=NAMES),
        targets=TARGETS,
        probs=probs,
        metadata={"site": ["@a", "b"] * 45},
        out=tmp_path_factory.mktemp("run"),
    )


def test_metrics_csv_holds_every_score_exactly(result):
    table = {row["metric"]: row for row in rows(result.path / "metrics.csv")}
    assert list(table) == list(result.metrics)
    for key, score in result.metrics.items():
        numbers = [table[key][name] for name in ("value", "ci_low", "ci_high", "n")]
        expected = [score.value, *(score.ci or (None, None)), score.n]
        assert [float(cell) if cell else None for cell in numbers] == expected
        assert table[key]["definition"].lstrip("'") == score.definition.text
    assert table["cls/NLL"]["reason"].startswith("infinite")
    assert table["cal/MCE"]["ci_reason"]


def test_slices_have_their_own_file(result):
    found = [row for row in rows(result.path / "slices.csv") if row["metric"] == "cls/Acc"]
    right = result.predictions()["probs"].argmax(axis=1) == TARGETS
    assert {row["slice"]: float(row["value"]) for row in found} == pytest.approx(
        {"'@a": right[::2].mean(), "b": right[1::2].mean()}
    )


def test_the_class_tables_equal_scikit_learn(result):
    predicted = result.predictions()["probs"].argmax(axis=1)
    matrix = rows(result.path / "confusion.csv")
    inert = ["'=1+1", "b,c", "-1"]
    assert [row["true \\ predicted"] for row in matrix] == inert
    counts = [[int(row[name]) for name in inert] for row in matrix]
    assert counts == confusion_matrix(TARGETS, predicted).tolist()
    f1 = [float(row["f1"]) for row in rows(result.path / "per_class.csv")]
    assert f1 == pytest.approx(f1_score(TARGETS, predicted, average=None))


@pytest.mark.parametrize(("n", "name"), [(2000, "confusion.csv"), (2001, "confusion_pairs.csv")])
def test_pairs_replace_the_matrix_above_2000_classes(tmp_path, n, name):
    write_counts(Confusion.of(TARGETS, TARGETS, [str(i) for i in range(n)]), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_21000_classes_never_make_a_dense_matrix(result, tmp_path):
    true, predicted = np.random.default_rng(1).integers(20_950, 21_000, (2, 3000))
    confusion = Confusion.of(true, predicted, [f"n{i}" for i in range(21_000)])
    tracemalloc.start()
    write_counts(confusion, tmp_path)
    assert draw_confusion(confusion, tmp_path / "confusion.png")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6
    pairs = rows(tmp_path / "confusion_pairs.csv")
    counts = {(int(row["true"]), int(row["predicted"])): int(row["count"]) for row in pairs}
    assert counts == Counter(zip(true, predicted, strict=True))


def test_the_most_confused_pairs_come_first_and_namesakes_stay_apart():
    true, predicted = np.array([[0, 0, 0, 1, 1, 2, 2, 2], [0, 0, 1, 2, 2, 2, 2, 2]])
    pairs = _worst_pairs(Confusion.of(true, predicted, ["owl", "crane", "crane"]))
    assert pairs == [("1: crane → 2: crane", 2, 2), ("0: owl → 1: crane", 1, 3)]


def test_a_model_without_mistakes_is_drawn(tmp_path):
    perfect = Confusion.of(np.arange(40), np.arange(40), [str(i) for i in range(40)])
    assert draw_confusion(perfect, tmp_path / "confusion.png")


def test_an_exhibits_name_cannot_lead_out_of_the_folder(result, tmp_path):
    figure = Figure("../a/b", "", [[Plot("x", "y", [Series([0], [0])])]])
    analysis = replace(
        Run.of(result).analysis,
        confusion=None,
        figures=lambda scores: [figure],
        tables=lambda: {"../t": {"x": [1]}},
    )
    (tmp_path / "run").mkdir()
    write_exhibits(tmp_path / "run", result, Run.of(result).plan.task, analysis, {}, {}, {})
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert {"_._a_b.png", "_._t.csv"} < {path.name for path in (tmp_path / "run").iterdir()}


@pytest.mark.parametrize("part", ["figures", "mistakes"])
def test_an_exhibit_that_fails_warns_and_the_rest_is_written(tmp_path, part):
    failing = type("Failing", (he.Classification,), {part: lambda *_: 1 / 0})
    with pytest.warns(he.EvaluationWarning, match="could not be made.*ZeroDivisionError"):
        he.score(failing(3), targets=TARGETS, logits=LOGITS, checks=False, out=tmp_path)
    assert "cls/Acc" in (tmp_path / "report.html").read_text(encoding="utf-8")

"""`honesteval score FILE --task multiple_choice`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import honesteval as he
from honesteval.app.prediction_files import read_predictions
from honesteval.sources.files.prediction_file import FileFlags

ROWS = pd.DataFrame(
    {
        "id": ["a", "b", "c"],
        "log_likelihoods": [[-4.0, -3.0], [-1.0, -2.5, -np.inf], [-3.0, -2.0, -1e-3]],
        "choices": [["x   ", "y"], ["x", "y", "z"], ["x", "y", "z"]],
        "label": [0, 0, 2],
    }
)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def values(path, options=None, **flags):
    file = read_predictions(path, FileFlags(task="multiple_choice", **flags), options or {})
    result = he.score(he.MultipleChoice(**file.options), **file.arguments, intervals=False)
    return [round(score.value, 2) for score in result.metrics.values()]


def test_columns_of_lists():
    ROWS.to_csv("a.csv", index=False)
    ROWS.to_parquet("a.parquet")
    Path("a.jsonl").write_text("\n".join(map(json.dumps, ROWS.to_dict("records"))))
    assert values("a.csv") == values("a.parquet") == values("a.jsonl") == [0.67, 1.0]


def test_labels_and_choices_from_a_second_file():
    ROWS[["id", "log_likelihoods"]].to_csv("a.csv", index=False)
    ROWS.drop(columns="log_likelihoods").assign(label=[1, 1, 3])[::-1].to_parquet("b.parquet")
    assert values("a.csv", {"label_format": "one_based"}, labels="b.parquet") == [0.67, 1.0]
    with pytest.raises(he.InputError, match=r"row 1 of b\.parquet has the label 3"):
        values("a.csv", labels="b.parquet")


def test_a_column_for_each_choice_and_arrays():
    Path("a.csv").write_text("B,A,answer\n-1,-2,B\n-1,-2,B\n-1,-2,A\n")
    assert values("a.csv", pred="B,A") == [0.67]
    with pytest.raises(he.InputError, match="no log-likelihoods were found"):
        values("a.csv")
    with pytest.raises(he.InputError, match=r"row 2 of a\.csv .* a list is needed"):
        values("a.csv", pred="A")
    np.savez("a.npz", log_likelihoods=[[-1.0, -2.0], [-1.0, -2.0]], labels=[0, 1])
    assert values("a.npz") == [0.5]


def test_the_command(cli):
    ROWS.to_csv("a.csv", index=False)
    outcome = cli("score", "a.csv", "--task", "multiple_choice", "--tracking", "none")
    assert outcome.status == 0 and "mc/AccNorm" in outcome.out

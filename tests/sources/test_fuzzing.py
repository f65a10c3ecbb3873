"""Damaged files end in a result or an InputError. HONESTEVAL_FUZZ=50 runs 50 times as long."""

import contextlib
import gzip
import io
import os
import random

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import honesteval as he
from honesteval.app.prediction_files import read_predictions
from honesteval.core.options import build
from honesteval.core.registry import task_class
from honesteval.core.task_names import built_in_tasks
from honesteval.sources.data.text import text_table
from honesteval.sources.files.prediction_file import FileFlags
from honesteval.sources.parts import ForTask, ModelParts

ROUNDS = 40 * int(os.environ.get("HONESTEVAL_FUZZ", 1))
TABLE = 'id,text,label,p_a,p_b\n1,"x, y",a,0.9,0.1\n2,z,b,0.25,0.75\n3,w,b,0.5,0.5\n'
ARRAYS = {"y": np.array([0, 1, 1]), "logits": np.eye(3, dtype=np.float32)}
PIECES = [
    *b'" , ; \t \n \r \0 . - [ ] { } # % NA 1e999 1000000000 \xff\xfe \xe9 null \\ud800'.split(
        b" "
    ),
    *(b" ", b"", b"label", b"pred", b"0,5", b"1.234", b"\n\n", b"inf", b"9" * 30),
]


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


FRAME = pd.read_csv(io.StringIO(TABLE))
SEEDS = {
    "a.csv": TABLE.encode(),
    "b.csv": b"Title\n\ny_true;y_pred;score\n1;1;0,9\n0;1;0,6\n2;2;0,7\n",
    "c.txt": b"# target pred std\n1.5 1.0 0.5\n2.5 3 1\n-4 -3.5 2\n",
    "d.tsv": b'sentence\tlabel\tscore\n"so\t1\t0.9\nit is"\t0\t0.2\n',
    "e.csv": TABLE.encode("utf-16"),
    "a.csv.gz": gzip.compress(TABLE.encode(), mtime=0),
    "a.jsonl": b'{"y": 1, "probs": [0.2, 0.8]}\n{"y": 0, "probs": [0.5, 0.5], "m": {"a": 1}}\n',
    "a.parquet": written(FRAME.to_parquet),
    "a.xlsx": written(FRAME.to_excel),
    "a.npz": written(lambda to: np.savez(to, **ARRAYS)),
    "a.npy": written(
        lambda to: np.save(to, np.array([(1, 0.75), (0, 0.5)], [("y", int), ("pred", float)]))
    ),
    "a.safetensors": safetensors.numpy.save(ARRAYS),
}


def damaged(data, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(data) + 1)
        piece = rng.choice([*PIECES, rng.randbytes(1), data[rng.randrange(start + 1) : start]])
        data = data[:start] + piece + data[start + rng.choice([0, 1, len(piece), 3, 12]) :]
    return data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data


def is_scored(path, **flags):
    try:
        reading = read_predictions(str(path), FileFlags(**flags), {})
        task = build(task_class(reading.task), reading.options, "the task")
        he.score(task, **reading.arguments, intervals=False, checks=False)
    except he.InputError:
        return False
    return True


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_files(tmp_path, name):
    rng, path = random.Random(name), tmp_path / name
    path.write_bytes(SEEDS[name])
    assert is_scored(path)
    for _ in range(ROUNDS):
        path.write_bytes(damaged(SEEDS[name], rng))
        is_scored(path, **rng.choice([{}, {}, {"labels": str(path)}, {"task": "regression"}]))
        with contextlib.suppress(he.InputError):
            text_table(str(path), ModelParts(None, labels=["a", "b"]))


SEVERAL = {
    "wide.csv": b"id,prob_a,prob_b,true_a,true_b\n1,0.9,0.2,1,0\n2,0.4,0.7,True,-1\n3,0,1,0,1\n",
    "lists.csv": b"""id,p_a,p_b,labels\n1,.9,.2,a;b\n2,.4,.7,\n3,0,1,"['b', 'a']"\n4,1,1,[0]\n""",
    "hot.csv": b'probs,y\n"[0.9, 0.2]","[1, 1]"\n[0.4 0.7],0 1\n',
    "lists.jsonl": b'{"labels": [1], "probs": [0.2, 0.8]}\n{"labels": [], "probs": [0.5, 0.5]}\n',
    "lists.parquet": written(FRAME.assign(label=[["a", "b"], [], ["b"]]).to_parquet),
    "named.npz": written(lambda to: np.savez(to, y=np.eye(2), probs=np.eye(2), classes=["a", "b"])),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_damaged_multilabel_files(tmp_path, name):
    rng, path, whole = random.Random(name), tmp_path / name, tmp_path / f"whole_{name}"
    whole.write_bytes(SEVERAL[name])
    assert is_scored(whole, task="multilabel")
    choices = [{"labels": str(whole), "same_order": True}, {"labels": str(path)}, {"pred": "*"}]
    choices += [{"classes": ["b", "a"]}, {"logits": "*"}, {"target": "column2"}, {}, {}]
    for _ in range(ROUNDS):
        path.write_bytes(damaged(SEVERAL[name], rng))
        is_scored(path, task="multilabel", **rng.choice(choices))
        with contextlib.suppress(he.InputError):
            model = ModelParts(None, labels=rng.choice([["a", "b"], None]))
            text_table(str(path), model, "column1", task=ForTask("multilabel", "labels"))


def test_arrays_of_any_shape_and_type(tmp_path):
    rng, path = random.Random(0), tmp_path / "a.npz"
    shapes = [(), (0,), (3,), (3,), (3,), (2,), (3, 1), (3, 2), (3, 2), (3, 0), (3, 2, 2), (1, 1)]
    kinds = [int, int, float, float, bool, np.uint8, np.float16, str, bytes, complex, "M8[s]"]

    def array():
        values = np.resize(rng.choices([0, 1, 1, 2, 0.5, -1, np.nan], k=2), rng.choice(shapes))
        with np.errstate(all="ignore"):
            return values.astype(rng.choice(kinds))

    outcomes = set()
    for _ in range(8 * ROUNDS):
        others = ["pred", "probs", "logits", "score", "confidence", "std", "id", "classes", "p_0"]
        np.savez(path, **{name: array() for name in ["y", *rng.sample(others, rng.randint(1, 2))]})
        outcomes.add(is_scored(path, task=rng.choice([*[None] * 5, *built_in_tasks()])))
    assert outcomes == {True, False}

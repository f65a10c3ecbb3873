"""What the further sets inherit, and how the classes of data and model are reconciled."""

import numpy as np
import pytest
import torch

import honesteval as he
from honesteval.app.assembly import _width
from honesteval.sources.class_names import numbered_otherwise

ARRAYS = ("data=arrays", "data.path=test.npz", "tracking=none", "evaluator.intervals=false")


@pytest.fixture
def run(cli, project):
    return lambda *words: cli("run", *project[:3], *ARRAYS, "hydra.run.dir=out", *words)


@pytest.mark.parametrize(("own", "size"), [((), 120), (("data.ood.keep_classes=[2]",), 40)])
def test_an_outside_set_has_only_its_own_filter(run, own, size):
    assert run("data.keep_classes=[0,1]", "data.ood.path=test.npz", *own).status == 0
    assert he.load("out").provenance["data"]["sets"]["ood"]["n_samples"] == size


def test_a_limit_hides_no_overlap(run):
    np.savez("train.npz", **{key: values[::-1] for key, values in np.load("test.npz").items()})
    assert "10 of 10 inputs also stand" in run("data.limit=10", "data.train.path=train.npz").out


def test_classes_cannot_be_kept_by_names_that_nothing_has(run):
    outcome = run("data.keep_classes=[dog]")
    assert outcome.status == 2 and "Give their indices" in outcome.err


def test_which_classes_are_numbered_otherwise():
    for fitting in (["a", "b"], ["A", "B", "C"], ["n01", "n02", "n03"]):
        assert not numbered_otherwise(fitting, ["a", "b", "c"])
    for other in (["a", "c"], ["b", "a", "c"], ["n01", "n03"]):
        assert numbered_otherwise(other, ["a", "b", "c"])


def test_other_numbering_is_refused_unless_the_user_names_the_classes(cli, project, tmp_path):
    with (tmp_path / "mypkg.py").open("a") as file:
        file.write("def named(names): d = test_set(); d.classes = list(names); return d")
    words = ("run", *project[:4], "data.dataset._target_=mypkg.named", "data.dataset.names=abc")
    outcome = cli(*words, "tracking=none", "data.shift.dataset.names=ac")
    assert outcome.status == 2 and "data.shift set numbers its classes as a, c" in outcome.err
    outcome = cli(
        *words, "tracking=none", "data.class_names=[c,b,a]", "data.shift.dataset.names=abc"
    )
    assert outcome.status == 0 and "unless its labels already follow" in outcome.err


@pytest.mark.parametrize(
    ("output", "labels", "width"),
    [
        (torch.zeros(2, 3, 4, 4), (2, 8, 8), 3),
        (torch.zeros(2, 3, 8, 8), (2, 1, 8, 8), 3),
        (torch.zeros(2, 8, 8), (2, 8, 8), 2),
        (torch.zeros(2, 8, 8).long(), (2, 8, 8), None),
        (torch.zeros(2, 16, 3), (2, 16), 3),
        (torch.zeros(50, 3), (50,), 3),
    ],
)
def test_a_side_of_a_map_is_not_taken_for_the_number_of_classes(output, labels, width):
    assert _width(output, torch.zeros(labels), 1, False) == width

"""What the further sets inherit, and how the classes of data and model are reconciled."""

import json

import numpy as np
import pytest
import torch
from helpers import codes
from PIL import Image
from torch.utils.data import DataLoader

import honesteval as he
from honesteval.sources.class_names import numbered_otherwise
from honesteval.sources.data.datasets import custom
from honesteval.tasks.segmentation.inputs import output_width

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
    assert outcome.status == 0 and "[ambiguous-classes]" in outcome.out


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
    assert output_width(output, torch.zeros(labels), False, None) == width


def scans(name, patients):
    rng = np.random.default_rng(patients)
    y = rng.integers(3, size=patients).repeat(20)
    x = rng.normal(size=(patients, 3)).repeat(20, 0) + 1.5 * np.eye(3)[y]
    np.savez(name, x=x + 0.01 * rng.normal(size=x.shape), y=y, who=np.arange(patients).repeat(20))


@pytest.mark.parametrize("named", [(), ("data.shift.groups=who",)])
def test_a_shifted_file_is_resampled_by_its_own_groups(run, named):
    scans("a.npz", 40), scans("b.npz", 41)
    grouped = "evaluator.intervals=true", "data.groups=who"
    assert run(*grouped, "data.path=a.npz", "data.shift.path=b.npz", *named).status == 0
    assert run(*grouped, "data.path=b.npz", "hydra.run.dir=alone").status == 0
    assert he.load("out").metrics["shift/cls/Acc"].ci == he.load("alone").metrics["cls/Acc"].ci


def test_a_split_that_would_select_nothing_is_refused_with_the_key_that_does(cli, project):
    outcome = cli("run", *project, "tracking=none", "data.shift.split=val")
    assert outcome.status == 2 and "data.shift.dataset.split=val" in outcome.err


@pytest.mark.parametrize("names", [("yes", "no"), ("010", "007")])
def test_class_names_that_yaml_reads_as_other_types_must_be_quoted(cli, tmp_path, names):
    (tmp_path / "configs/data").mkdir(parents=True)
    for channel, name in enumerate(names):
        (tmp_path / "pictures" / name).mkdir(parents=True)
        colour = (0, 200, 0) if channel else (200, 0, 0)
        Image.new("RGB", (1, 1), colour).save(tmp_path / "pictures" / name / "0.png")

    def run(spelling):
        text = f"defaults: [image_folder]\npath: pictures\nclass_names: {spelling}\n"
        (tmp_path / "configs/data/mine.yaml").write_text(text)
        words = "data=mine model=custom model.net._target_=tinted.Net data.transform.std=1"
        return cli("run", "--config-dir", "configs", *words.split(), "tracking=none", "--json")

    (tmp_path / "tinted.py").write_text("def Net(): return lambda x: x.flatten(1)[:, :2]")
    unquoted, quoted = run(f"[{', '.join(names)}]"), run(list(names))
    assert unquoted.status == 2 and "quote each name" in unquoted.err.lower()
    assert json.loads(quoted.out)["metrics"]["cls/Acc"]["value"] == 1


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("data.shift.split=val data.shift.limit=50", "ambiguous-split"),
        ("data.class_names=[a,b,c] evaluator.class_names=[c,b,a]", "ambiguous-classes"),
        (
            "data.keep_classes=[0,1] data.shift.source=custom "
            "data.shift.dataset._target_=mypkg.test_set data.shift.dataset.seed=1",
            "ambiguous-classes",
        ),
    ],
)
def test_keys_that_do_less_than_they_seem_to_are_checks(run, words, code):
    assert run(*words.split()).status == 0
    assert code in codes(he.load("out"))


def test_what_a_users_batch_sampler_leaves_out_is_said():
    loader = DataLoader(list(zip(range(10), range(10), strict=True)), batch_sampler=[[0, 1], [2]])
    with pytest.warns(he.EvaluationWarning, match="3 of its dataset's 10 samples"):
        assert len(custom(loader).dataset) == 10

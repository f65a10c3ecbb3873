"""The samples behind a number: `samples()`, mistakes.csv and `compare --disagreements`."""

import csv
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from contract.scored_arrays import EXAMPLES, N
from helpers import ROOT, blobs, loader_of
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset

import honesteval as he
from honesteval.core.predictions import store
from honesteval.report import files

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")
KEPT = ROOT / "tests" / "format1"
X, Y = blobs(40)
QUICK = ["tracking=none", "evaluator.intervals=false", "evaluator.checks=false"]


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """They would take most of the time."""
    monkeypatch.setattr(files, "_draw_all", lambda *_: [])


def scored(task, **arguments):
    return he.score(task, **arguments, intervals=False)


def evaluated(dataset, out=None, previews=True, model=None, resume=False, **loading):
    evaluator = he.Evaluator(he.Classification(3), intervals=False, checks=False, previews=previews)
    loader = DataLoader(dataset, 8, **loading)
    return evaluator.run(model or torch.nn.Identity(), loader, out=out, resume=resume)


def read(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


# For each task, a metric, and the column whose mean it is under the weights of another.
AGREES = {
    "classification": [("cls/Acc", "correct", None), ("cls/NLL", "loss", None)],
    "multilabel": [("ml/NLL", "loss", None)],
    "segmentation": [("seg/pixAcc", "pixAcc", "pixels")],
    "instance_segmentation": [("ins/ARI", "ARI", None)],
    "regression": [("reg/MSE", "loss", None)],
    "pixel_regression": [("reg/AbsRel", "loss", None)],
    "reconstruction": [("rec/Loss", "loss", "elements")],
    "temporal": [("time/OffsetAcc", "correct", None), ("time/StimulusAcc", "while_shown", None)],
    "probe": [("probe/Acc", "correct", None)],
    "language_model": [("lm/NLL", "loss", "tokens")],
    "multiple_choice": [("mc/Acc", "correct", None)],
}


def assert_agrees(result):
    if result.task == "detection":  # no metric of it is a mean over images
        errors = pd.read_csv(result.path / "errors.csv")
        totals = result.samples()[errors.kind.str.replace(" ", "_")].sum()
        assert list(totals) == list(errors.from_threshold)
        return
    if result.task == "token_classification":  # the loss counts missed and false entities
        types = pd.read_csv(result.path / "per_type.csv").sum()
        assert result.samples().loss.sum() == types.support + types.predicted - 2 * types.correct
        return
    for key, column, weight in AGREES[result.task]:
        samples = result.samples().dropna(subset=column)
        mean = np.average(samples[column], weights=samples.get(weight or "sample_weight"))
        assert mean == pytest.approx(result.metrics[key].value), key


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_task_has_samples_that_give_its_metrics_and_lists_the_worst(name, tmp_path):
    task, arguments = EXAMPLES[name]
    ids = np.array([f"s{number:02}" for number in range(N)])[::-1]
    result = scored(task, **arguments, ids=ids, metadata={"tail": ids > "s11"}, out=tmp_path)
    assert_agrees(result)
    samples, mistakes = result.samples(), pd.read_csv(tmp_path / "mistakes.csv")
    pd.testing.assert_frame_equal(he.load(tmp_path).samples(), samples)
    assert list(samples.id) == sorted(ids)
    assert list(samples["tail"]) == ["False"] * 12 + ["True"] * 12
    wrong = samples[~samples.correct if "correct" in samples else samples.loss > 0]
    assert sorted(mistakes.id) == list(wrong.id) != []
    if order := next((name for name in ("confidence", "loss") if name in mistakes), None):
        assert mistakes[order].is_monotonic_decreasing


# Of the runs that have fitted thresholds, the samples are not at those of the plain metrics.
@pytest.mark.parametrize(
    "name",
    sorted({own.name for own in KEPT.iterdir() if own.is_dir()} - {"multilabel", "threshold"}),
)
def test_a_run_of_the_first_release_has_samples(name):
    assert_agrees(he.load(KEPT / name))


def test_ignored_samples_have_no_row_and_the_others_keep_their_own_context():
    meter = he.Accumulator(he.Classification(3, ignore_index=2), intervals=False)
    for rows in torch.arange(40).flip(0).split(16):
        context = {"groups": rows // 2, "sample_weight": rows + 1, "metadata": {"loss": rows % 2}}
        meter.update(X[rows], Y[rows], ids=rows, **context)
    result = pickle.loads(pickle.dumps(meter.compute()))
    assert_agrees(result)
    samples = result.samples()
    assert list(samples.id) == [i for i in range(40) if i % 3 != 2]
    assert (samples.group == samples.id // 2).all()
    assert (samples["metadata/loss"] == samples.id % 2).all()


def test_a_sample_without_elements_of_one_loss_keeps_the_others():
    def model(x):
        return {"losses": {"a": x[:, 0], "b": x[:, 1]}, "counts": {"a": x[:, 2], "b": x[:, 3]}}

    x = torch.tensor([[2.0, 3, 1, 1], [9, 0, 1, 0], [0, 0, 0, 0]])
    result = he.Evaluator(he.Reconstruction(), intervals=False).run(model, loader_of(x))
    np.testing.assert_equal(result.samples().loss.to_numpy(), [5, 9, np.nan])


def test_a_probe_of_points_gives_each_samples_share_of_wrong_ones():
    sets = [blobs(60, seed=seed) for seed in range(3)]
    test, train, other = (loader_of(x.view(12, 5, 3), y.view(12, 5)) for x, y in sets)
    evaluator = he.Evaluator(he.Probe(3, feature_axis=-1), intervals=False)
    result = evaluator.run(torch.nn.Identity(), test, train=train, calibration=other)
    assert 1 - result.samples().loss.mean() == pytest.approx(result.metrics["probe/Acc"].value)


@dataclass(frozen=True)
class Gaps(he.extend.Task):
    """As tasks were written before they had a `sample_table`."""

    name = "gaps"
    listing: str = "none"

    def read(self, output, target, batch):
        return {"gap": np.abs(np.subtract(batch.prediction(output), target))}

    def metrics(self, sets):
        return [he.extend.mean_of("gap", "gap/Mean", he.extend.Definition("A gap.", "m", False))]

    def mistakes(self, sets):
        ids = sets.test["ids"].tolist()
        return {
            "none": {},
            "all": {"id": ids[::-1]},
            "empty": {"id": []},
            "others": {"id": ["a pair"]},
            "uneven": {"id": ids, "gap": [1]},
            "own": {"id": ids},
        }[self.listing]

    def write_files(self, result, folder):
        if self.listing == "own":
            (folder / "mistakes.csv").write_text("own\n1\n")


@pytest.mark.parametrize(
    ("listing", "first", "count"),
    [
        ("all", [{"id": "10049", "site": "1"}], 10_000),
        ("empty", [], 0),
        ("others", [{"id": "a pair"}], 1),
        ("own", [{"own": "1"}], 1),
        ("none", None, None),
        ("uneven", None, None),
    ],
)
def test_an_older_task_has_samples_and_keeps_its_mistakes(listing, first, count, tmp_path):
    gaps = np.arange(10_050)
    arguments = {"targets": 0 * gaps, "predictions": gaps, "metadata": {"site": gaps % 2}}
    samples = scored(Gaps(listing), **arguments, out=tmp_path).samples()
    assert list(samples) == ["id", "gap", "site"] and (samples.gap == gaps).all()
    if first is None:
        assert not (tmp_path / "mistakes.csv").exists() and (tmp_path / "report.html").exists()
    else:
        mistakes = read(tmp_path / "mistakes.csv")
        assert (mistakes[:1], len(mistakes)) == (first, count)


def test_only_the_worst_ten_thousand_are_listed(tmp_path):
    errors = np.random.default_rng(0).permutation(10_500)
    scored(he.Regression(), targets=0 * errors, predictions=errors, out=tmp_path)
    assert list(pd.read_csv(tmp_path / "mistakes.csv").error) == list(range(10_499, 499, -1))


class Files:
    """Like torchvision's ImageFolder. The file `7.png` holds the sample 7 of X."""

    def __init__(self, numbers=range(40), order=None, pattern="{}.png"):
        self.imgs = self.samples = [(pattern.format(i), i) for i in numbers]
        self.order = order or range(len(self.samples))

    def __len__(self):
        return len(self.order)

    def __getitem__(self, index):
        _, number = self.samples[self.order[index]]
        return X[number], Y[number]


class Skipping(Files):
    def __getitem__(self, index):
        return super().__getitem__(index + (self.samples[index][0] == "5.png"))


class Preloaded(Files):
    def __getitem__(self, index):
        return X[39 - index], Y[39 - index]


class Wrapped:
    def __init__(self, base, shift=0):
        self.base, self.shift = base, shift

    def __len__(self):
        return len(self.base)

    def __getitem__(self, index):
        return self.base[(index + self.shift) % len(self)]


class Reversed(Subset):
    def __getitem__(self, index):
        return super().__getitem__(-1 - index)

    def __getitems__(self, indices):
        return [self[index] for index in indices]


class Named(Files):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return {"image": x, "label": y, "id": f"n{index * 7 % 40}"}


def by_label(items):
    return torch.utils.data.default_collate(sorted(items, key=lambda item: int(item[1])))


def named_files(result):
    """How many samples have a file. Each must be the one that the model saw."""
    seen = torch.cdist(torch.tensor(result.predictions()["logits"]), X).argmin(1).tolist()
    pairs = zip(result.samples().get("file", []), seen, strict=False)
    known = [(name, f"{number}.png") for name, number in pairs if isinstance(name, str)]
    assert all(name == true for name, true in known)
    return len(known)


@pytest.mark.parametrize(
    ("dataset", "loading", "count"),
    [
        (Files(), {"shuffle": True}, 40),
        (Files(), {"sampler": [9, 3, 3, 30]}, 3),
        (Named(), {"shuffle": True}, 40),
        (Subset(Subset(Files(), range(39, 0, -1)), torch.tensor([7, 2, 2, -1])), {}, 4),
        (ConcatDataset([Files(range(30, 40)), Files([]), Subset(Files(), [4, 1])]), {}, 12),
        (Wrapped(Files()), {}, 40),
        (Skipping(), {}, 39),
        (Files(order=[*range(39), 0]), {}, 39),
        (Files(order=range(39, -1, -1)), {}, 0),
        (Files(order=range(0, 40, 2)), {}, 0),
        (ConcatDataset([Files(range(38)), Files([38, 39], order=[1, 0])]), {}, 0),
        (ConcatDataset([Files(range(9)), list(zip(X[9:], Y[9:], strict=True))]), {}, 0),
        (Preloaded(), {}, 0),
        (Wrapped(Files(), shift=1), {}, 0),
        (Reversed(Files(), range(40)), {}, 0),
        (Files(), {"collate_fn": by_label}, 0),
        (Files(pattern="A text, number {}."), {}, 0),
    ],
)
def test_a_file_is_named_only_if_it_is_the_samples_own(dataset, loading, count):
    assert named_files(evaluated(dataset, **loading)) == count
    assert type(getattr(dataset, "samples", [])) is list


def test_files_last_through_a_resume_and_a_rescore(cli, monkeypatch):
    def dying(_, inputs):
        if next(batches) == 3:
            raise KeyboardInterrupt

    model, batches = torch.nn.Identity(), iter(range(9))
    hook = model.register_forward_pre_hook(dying)
    monkeypatch.setattr(store, "SHARD_BYTES", 100)
    with pytest.raises(KeyboardInterrupt):
        evaluated(Files(), "run", model=model)
    hook.remove()
    assert named_files(evaluated(Files(), "run", model=model, resume=True)) == 40
    he.rescore("run", n_bins=5, out="again")
    assert named_files(he.load("again")) == 40
    assert read("again/mistakes.csv") == read("run/mistakes.csv") != []
    assert cli("verify", "run").status == cli("verify", "again").status == 0


TWO_RANKS = """
import os, torch.distributed as dist, torch.distributed.nn
from report.test_samples import *

files._draw_all, rank = lambda *_: [], int(os.fork() == 0)  # which saves importing twice
dist.init_process_group("gloo", Path("meeting").absolute().as_uri(), rank=rank, world_size=2)
evaluator = he.Evaluator(he.Classification(3), intervals=False, checks=False, distributed=True)
own = range(rank, 39, 2)
mixed = Files(own, order=range(len(own))[:: 1 - 2 * rank])
for dataset, out, count in [
    (Files(), "run", 40), (Subset(Files(), own), None, 39), (Files(own), None, 39), (mixed, None, 0)
]:
    result = evaluator.run(torch.nn.Identity(), DataLoader(dataset, 8, shuffle=True), out=out)
    assert named_files(result) == count
dist.destroy_process_group()
assert rank or os.wait()[1] == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback is named for Linux")
def test_two_processes_name_the_files_of_both(process):
    done = process("-c", TWO_RANKS, GLOO_SOCKET_IFNAME="lo", PYTHONPATH=str(ROOT / "tests"))
    assert done.status == 0, done.err


def test_a_files_name_stays_text_and_is_in_no_file_without_previews(tmp_path):
    dataset = Files(pattern="=cmd()<b>\udcff{}.png")
    evaluated(dataset, tmp_path / "shown")
    worst = read(tmp_path / "shown/mistakes.csv")[0]
    assert worst["file"] == rf"'=cmd()<b>\udcff{worst['id']}.png"
    page = (tmp_path / "shown/report.html").read_text(encoding="utf-8")
    assert "=cmd()&lt;b&gt;" in page and "=cmd()<b>" not in page
    assert "file" not in evaluated(dataset, tmp_path / "hidden", previews=False).samples()
    written = [file for file in (tmp_path / "hidden").rglob("*") if file.is_file()]
    assert not any(b"cmd()" in file.read_bytes() for file in written)
    assert len(read(tmp_path / "hidden/mistakes.csv")) == len(read(tmp_path / "shown/mistakes.csv"))


def test_a_limited_folder_of_pictures_names_each_on_its_card(cli):
    for number in range(12):  # its colour tells its class, but for every fourth
        folder = Path("pictures", "abc"[number % 3])
        folder.mkdir(parents=True, exist_ok=True)
        colour = 200 * np.eye(3, dtype=int)[(number + (number % 4 == 0)) % 3] + number
        Image.new("RGB", (8, 8), tuple(colour.tolist())).save(folder / f"{number}.png")
    Path("colours.py").write_text(
        "import torch\ndef net():\n    "
        "return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())"
    )
    model = ["model=custom", "model.net._target_=colours.net", "model.checkpoint=null"]
    data = ["data=image_folder", "data.path=pictures", "data.transform.size=8", "data.limit=9"]
    done = cli("run", *model, *data, *QUICK, "hydra.run.dir=run")
    assert done.status == 0, done.err
    samples, page = he.load("run").samples(), Path("run/report.html").read_text(encoding="utf-8")
    assert list(samples.correct) == [int(Path(file).stem) % 4 > 0 for file in samples.file]
    assert list(samples.label) == [Path(file).parent.name for file in samples.file]
    mistakes = read("run/mistakes.csv")
    assert mistakes and all(f"<small>{own['file']}</small>" in page for own in mistakes)


def test_limited_arrays_give_each_samples_index_even_without_previews(cli, project):
    data = ["data=arrays", "data.path=test.npz", "data.limit=20", "evaluator.previews=false"]
    assert cli("run", *project[:3], *data, *QUICK, "hydra.run.dir=run").status == 0
    result = he.load("run")
    np.testing.assert_allclose(result.predictions()["logits"], blobs()[0][result.samples().row])


def test_a_limited_table_of_texts_gives_each_samples_line(cli):
    lines = ["text,label", "", *(f"{'x' * line},{line % 2}" for line in range(3, 13))]
    Path("texts.csv").write_text("\n".join(lines))
    Path("lengths.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n    def forward(self, texts):\n"
        "        return torch.tensor([[0.0, len(text)] for text in texts])"
    )
    model = ["model=custom", "model.net._target_=lengths.Net", "model.checkpoint=null"]
    data = ["data=text_table", "data.path=texts.csv", "data.limit=6", "evaluator.n_classes=2"]
    done = cli("run", *model, *data, *QUICK, "hydra.run.dir=run")
    assert done.status == 0, done.err
    result = he.load("run")
    assert list(result.samples().row) == list(result.predictions()["logits"][:, 1])


def score_file(cli, *arguments, out="run"):
    done = cli("score", *arguments, "--out", out, "--tracking", "none", "--no-intervals")
    assert done.status == 0, done.err
    return he.load(out).samples()


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        ("a.csv", "target,pred\n1,2.0\n\n2,4.0\n3,5.0\n", [2, 4, 5]),
        ("a.csv", '# a note\nid,target,pred\n"z\nz",1,3.0\nb,2,5.0\nk,3,6.0\n', [5, 6, 3]),
        (
            "a.jsonl",
            '{"id": 9, "target": 1, "pred": 1}\n\n{"id": 2, "target": 2, "pred": 3}',
            [3, 1],
        ),
        ("a.parquet", None, [2, 3, 1]),
        ("a.npz", None, [1, 2, 0]),
    ],
)
def test_score_gives_each_samples_row(cli, name, text, rows):
    """Each row predicts its own number."""
    columns = {"id": ["z", "b", "k"], "target": [0.5, 1.5, 2.5]}
    if name == "a.parquet":
        pd.DataFrame({**columns, "pred": [1.0, 2, 3]}).to_parquet(name)
    elif name == "a.npz":
        np.savez(name, **columns, pred=[0.0, 1, 2])
    else:
        Path(name).write_text(text)
    samples = score_file(cli, name, "--task", "regression")
    assert list(samples.row) == rows == list(samples.predicted)


def test_the_row_is_that_of_the_predictions_when_labels_are_joined(cli):
    Path("a.csv").write_text("id,pred\nz,2\nb,3\nk,4\n")
    Path("labels.csv").write_text("id,target,site\nq,1,a\nk,0.5,=1+1\nz,1.5,b\nb,2.5,b\n")
    flags = ["--labels", "labels.csv", "--subset", "--metadata", "site", "--task", "regression"]
    assert list(score_file(cli, "a.csv", *flags).row) == [3, 4, 2]
    worst = read("run/mistakes.csv")[0]
    assert (worst["id"], worst["row"], worst["site"]) == ("k", "4", "'=1+1")
    assert cli("verify", "run").status == 0


def test_no_row_is_given_where_it_would_be_a_guess(cli, monkeypatch):
    def sorting(file):
        he.extend.read_columns(file)
        file.arguments = {name: own[::-1] for name, own in file.arguments.items()}

    maps = {f"{role}_{i}": np.eye(2, dtype=int) for role in ("target", "pred") for i in (1, 0)}
    np.savez("maps.npz", **maps)
    assert "row" not in score_file(cli, "maps.npz", "--task", "segmentation", out="maps")
    monkeypatch.setattr(he.Regression, "read_file", staticmethod(sorting))
    Path("a.csv").write_text("target,pred\n1,2.5\n2,4.5\n")
    assert "row" not in score_file(cli, "a.csv", "--task", "regression")


def differing(cli, baseline="a", run="b"):
    done = cli("compare", baseline, run, "--disagreements", "differing.csv")
    assert done.status == 0, done.err
    return pd.read_csv("differing.csv")


@pytest.mark.parametrize("name", ["logits", "labels", "values", "pixels"])
def test_disagreements_are_the_samples_that_differ_with_the_runs_worst_first(cli, name):
    task, arguments = EXAMPLES[name]
    other = arguments[task.output_kind].copy()
    other[:16] = other[:16][::-1]
    was = scored(task, **arguments, out="a").samples()
    now = scored(task, targets=arguments["targets"], **{task.output_kind: other}, out="b").samples()
    found, key = differing(cli), "correct" if "correct" in was else "loss"
    assert sorted(found.id) == list(was.id[was[key] != now[key]]) != []
    np.testing.assert_allclose(found[f"baseline_{key}"], was[key][found.id])
    np.testing.assert_allclose(found[f"run_{key}"], now[key][found.id])
    gain = found.run_correct if key == "correct" else found.baseline_loss - found.run_loss
    assert gain.is_monotonic_increasing


def test_each_run_decides_at_its_own_threshold_and_has_its_own_rows(cli):
    lines = ["n,0,0.2", "o,0,0.4", "p,1,0.45", "q,1,0.9"]
    for name, own, threshold in (("a", lines, 0.5), ("b", lines[::-1], 0.3)):
        Path(f"{name}.csv").write_text("\n".join(["id,label,prob", *own]))
        score_file(cli, f"{name}.csv", f"threshold={threshold}", out=name)
    found = differing(cli)[["id", "baseline_row", "run_row", "label", "run_correct"]]
    assert found.to_numpy().tolist() == [["o", 3, 4, 0, False], ["p", 4, 3, 1, True]]
    assert differing(cli, "a", "a").empty


def test_disagreements_name_the_files_that_either_run_knows(cli):
    evaluated(Files(), "a")
    scored(he.Classification(3), targets=Y, predictions=Y, out="b")
    for found in (differing(cli), differing(cli, "b", "a")):
        assert list(found.file) == [f"{i}.png" for i in found.id] != []


def test_a_list_of_disagreements_that_cannot_be_made_is_refused(cli):
    Path("a.csv").write_text("label,pred\n0,0\n1,1\n1,0\n")
    score_file(cli, "a.csv", out="a")
    scored(he.Classification(2), targets=[0, 1, 1], predictions=[0, 1, 1], out="b")
    scored(he.Classification(2), targets=[1, 0, 1], predictions=[0, 1, 1], out="other")
    for runs, file, words in [
        (["a", "other"], "d.csv", "different samples"),
        (["a", "b", "other"], "d.csv", "two runs"),
        (["a", "b"], "d.txt", "cannot be written"),
        (["a", "b"], "nowhere/d.csv", "cannot be written"),
        (["a", "b"], "b/mistakes.csv", "belongs to one of the runs"),
        (["a", "b"], "a.csv", "belongs to one of the runs"),
    ]:
        done = cli("compare", *runs, "--disagreements", file)
        assert done.status == 2 and words in done.err
    assert not Path("d.csv").exists() and cli("verify", "b").status == 0

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset

import honesteval as he
from honesteval.core.reading import Batch
from honesteval.training import CheckpointSaver, EvaluatorHook, Hooks

SETS = ("train", "calibration", "test")


def blobs(seed, n=60, classes=3):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(n) % classes
    return TensorDataset(3 * torch.eye(4)[labels] + torch.randn(n, 4, generator=generator), labels)


def probe(model=None, task=None, collate=None, options=(), out=None, **given):
    sets = {name: blobs(seed) for seed, name in enumerate(SETS)} | given
    loaders = {k: DataLoader(v, 16, collate_fn=collate) for k, v in sets.items() if v is not None}
    evaluator = he.Evaluator(task or he.Probe(3, grid=[1]), **{"intervals": False, **dict(options)})
    return evaluator.run(model or nn.Identity(), loaders.pop("test"), **loaders, out=out)


def test_it_records_what_was_fitted_and_loads_again(tmp_path):
    task = he.Probe(3, grid=[10, 1e-6, 1])
    result = probe(
        task=task, options={"seed": 5, "intervals": True}, out=tmp_path, train=blobs(0, 91)
    )
    fitted = json.loads((tmp_path / "fitted.json").read_text())
    assert [size["samples"] for size in fitted["sizes"].values()] == [91, 60, 60]
    assert [row["C"] for row in fitted["grid"]] == [1e-6, 1, 10]
    assert fitted["winner"] == max(fitted["grid"], key=lambda row: row["probe/mF1"])["C"] > 1e-6
    assert fitted["seed"] == 5 and "logistic regression" in fitted["classifier"]
    score = result.metrics["probe/mF1"]
    assert score.ci[0] < score.value < score.ci[1] and result.checks == []
    assert np.trace(he.load(tmp_path).confusion) / 60 == result.metrics["probe/Acc"].value


def test_the_test_labels_play_no_part_in_the_choice():
    x, y = blobs(2).tensors
    task = he.Probe(3, grid=[1e-6, 1])
    sets = [TensorDataset(x, labels) for labels in (y, 0 * y)]  # 1e-6 would always answer 0
    winners = [probe(task=task, train=blobs(0, 61), test=s).metrics["probe/C"].value for s in sets]
    assert winners == [1, 1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("train", "calibration"),
        ("train", "test"),
        ("calibration", "test"),
        *(("pretrain", name) for name in SETS),
    ],
)
def test_overlap_is_refused_and_a_single_shared_input_reported(first, second):
    def sharing(n):
        return {first: ConcatDataset([blobs(9), Subset(blobs(SETS.index(second)), range(n))])}

    with pytest.raises(he.InputError, match=f"{first} set are also in the {second} set"):
        probe(**sharing(30))
    assert [check.code for check in probe(**sharing(1)).checks] == ["train-overlap"]


def test_a_layer_is_pooled_by_its_shape():
    def features(shape, **options):
        model = nn.Sequential(nn.Unflatten(1, shape), nn.ReLU(inplace=True), nn.Flatten())
        result = probe(model, he.Probe(3, layer="0", grid=[1], **options))
        return result.predictions()["features"]

    x = blobs(2).tensors[0].numpy()
    tokens = x.reshape(-1, 2, 2).astype(float)
    assert features((2, 2)) == pytest.approx(tokens.mean(axis=1))
    assert features((2, 2), feature_axis=1) == pytest.approx(tokens.mean(axis=2))
    assert features((2, 1, 2)) == pytest.approx(tokens.mean(axis=2))
    assert features((2, 2), pooling="first") == pytest.approx(x[:, :2])
    assert features((2, 2), pooling="flatten") == pytest.approx(x)


def test_a_squeezed_last_batch_of_one_is_aligned():
    found = probe(torch.squeeze, test=blobs(2, 17)).predictions()["features"]
    assert np.array_equal(found, blobs(2, 17).tensors[0])


def events(seed, by_point):
    x, y = blobs(seed, 210).tensors
    cuts = list(zip(x.split(list(range(1, 21))), y.split(list(range(1, 21))), strict=True))
    return cuts if by_point else [(x, y[:1]) for x, y in cuts]


def with_offsets(items):
    x, y = zip(*items, strict=True)
    ends = torch.tensor([len(event) for event in x]).cumsum(0)
    return {"x": torch.cat(x), "labels": torch.cat(y), "offset": ends}


def of_events(by_point, **options):
    sets = {name: events(seed, by_point) for seed, name in enumerate(SETS)}
    return probe(lambda x: x, he.Probe(3, grid=[1], **options), with_offsets, **sets)


def test_points_with_offsets_score_as_the_same_points_alone_but_count_as_events():
    by_point = of_events(True).metrics
    alone = probe(**{name: blobs(seed, 210) for seed, name in enumerate(SETS)}).metrics
    assert by_point["probe/mF1"].value == pytest.approx(alone["probe/mF1"].value)
    assert (by_point["probe/Acc"].n, alone["probe/Acc"].n) == (20, 210)


def test_max_points_is_seeded_and_an_event_with_one_label_is_pooled():
    first, second = (of_events(True, max_points=5).predictions()["features"] for _ in range(2))
    assert [len(points) for points in first] == [1, 2, 3, 4, *[5] * 16]
    assert np.array_equal(np.concatenate(first), np.concatenate(second))
    means = [x.mean(0).numpy() for x, _ in events(2, False)]
    assert of_events(False).predictions()["features"] == pytest.approx(np.stack(means), abs=1e-6)


def test_a_class_that_was_never_fitted_is_reported():
    checks = probe(train=blobs(0, classes=2)).checks
    assert [check.code for check in checks] == ["absent-classes"]


def spoilt(change):
    return TensorDataset(*change(*blobs(2).tensors))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"calibration": None}, "has no calibration set"),
        ({"train": blobs(0, classes=1)}, "one class"),
        ({"test": spoilt(lambda x, y: (x / y[:, None], y))}, "sample 0 hold NaN or inf"),
        ({"test": spoilt(lambda x, y: (x, y + 1))}, "label 3 at sample 2"),
        ({"test": spoilt(lambda x, y: (x, torch.eye(3)[y]))}, "not one-hot"),
        ({"test": spoilt(lambda x, y: (x[:, :2], y))}, "number of features"),
    ],
)
def test_bad_sets_are_refused(given, message):
    with pytest.raises(he.InputError, match=message):
        probe(**given)


def test_as_a_hook_it_selects_the_more_useful_features(tmp_path):
    fit, choose, score = (DataLoader(blobs(seed), 32) for seed in range(3))
    hook = EvaluatorHook(he.Evaluator(he.Probe(3)), score, train=fit, calibration=choose)
    hooks, model = Hooks([hook, CheckpointSaver(tmp_path)]), nn.Linear(4, 4)
    for kept in (1, 4, 0):
        model.weight.data = torch.diag(1.0 * (torch.arange(4) < kept))
        hooks.after_epoch(model)
    best = torch.load(tmp_path / "model_best.pth", weights_only=True)
    assert (best["epoch"], best["honesteval_selection"]["metric"]) == (2, "probe/mF1")


def test_the_example(cli):
    done = cli("run", "experiment=probe", "evaluator.grid=[1]", "tracking=none", "--json")
    results = json.loads(done.out)
    assert results["metrics"]["probe/Acc"]["value"] > 0.85 and results["checks"] == []
    leaking = cli("run", "experiment=probe", "data.pretrain=test", "tracking=none")
    assert leaking.status == 2 and "pretrain set are also in the test set" in leaking.err


@pytest.mark.parametrize(("pooling", "expected"), [("mean", [2.0, 5.0]), ("first", [1.0, 5.0])])
def test_padding_is_not_pooled(pooling, expected):
    tokens = torch.tensor([[1.0, 3, 99], [99, 99, 5]])[..., None]
    raw = {"x": tokens, "attention_mask": (tokens[..., 0] != 99).long()}
    task, batch = he.Probe(2, pooling=pooling), Batch(raw, np.arange(2))
    assert task.read(tokens, [0, 1], batch)["features"].ravel().tolist() == expected
    assert not batch.reading.doubts
    task.read(tokens[:, :2], [0, 1], batch)
    assert [check.code for check in batch.reading.doubts] == ["ambiguous-output"]


def test_a_winner_that_did_not_converge_is_a_check(monkeypatch):
    monkeypatch.setattr("honesteval.tasks.probe.linear_probe._MAX_ITERATIONS", 2)
    assert [check.code for check in probe().checks] == ["unconverged-fit"]

import hashlib
import io
import json
import pickle
import subprocess
import warnings
from collections import namedtuple

import numpy as np
import pytest
import torch
from helpers import blobs, codes, loader_of, passing_layer, values
from sklearn import metrics
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, default_collate

import honesteval as he
from honesteval.core.predictions import store

X, Y = blobs()
TASK = he.Classification(3)


def run(model, loader, task=TASK, step=None, **options):
    return he.Evaluator(task, intervals=False, step=step).run(model, loader, **options)


class Stream(IterableDataset):
    def __iter__(self):
        return zip(X, Y.tolist(), strict=True)


class ByKeyword(nn.Module):
    def forward(self, features, scale):
        return features * scale


Output = namedtuple("Output", "loss logits")
PAIRS = list(zip(X.split(50), Y.split(50), strict=True))


@pytest.mark.parametrize(
    ("model", "loader"),
    [
        (nn.Identity(), loader_of(X, Y, shuffle=True, batch_size=7)),
        (nn.Identity(), loader_of(X, Y, num_workers=2)),
        (nn.Identity(), DataLoader(Stream(), 9)),
        (nn.Identity(), PAIRS),
        (nn.Identity(), iter([[x.numpy(), y.numpy()] for x, y in PAIRS])),
        (nn.Identity(), [{"image": x, "label": y, "path": ["p"] * len(y)} for x, y in PAIRS]),
        (ByKeyword(), [{"features": x, "scale": x * 0 + 1, "labels": y} for x, y in PAIRS]),
        (lambda x: (x, x.sum(1)), PAIRS),
        (lambda x: (x.sum(), x), PAIRS),
        (lambda x: {"hidden": x * 0, "logits": x}, PAIRS),
        (lambda x: Output(None, x), PAIRS),
    ],
)
def test_every_form_of_batch_and_output(model, loader):
    result = run(model, loader)
    assert (result.confusion == metrics.confusion_matrix(Y, X.argmax(1))).all()
    assert result.confusion.dtype == np.int64
    saved = result.predictions()
    assert (saved["ids"] == np.arange(120)).all()
    assert (saved["logits"] == X.numpy()).all()
    assert (saved["targets"] == Y.numpy()).all()
    assert codes(result) == []


def test_step_serves_a_model_with_several_inputs():
    def step(model, batch):
        return model(batch[0], batch[1]), batch[2]

    result = run(ByKeyword(), loader_of(X * 0 + 1, X, Y), step=step)
    assert result.metrics["cls/Acc"].value == pytest.approx(metrics.accuracy_score(Y, X.argmax(1)))
    assert codes(result) == []


def test_a_model_that_reuses_its_output_buffer_is_saved_right():
    buffer = torch.zeros(16, 3)
    result = run(lambda x: buffer[: len(x)].copy_(x), loader_of(X, Y))
    assert (result.predictions()["logits"] == X.numpy()).all()


def test_changing_the_returned_predictions_changes_no_result():
    result = he.score(TASK, targets=Y, logits=X)
    result.predictions()["logits"][:] = 0
    assert he.rescore(result).metrics == result.metrics


def test_absent_classes_count_as_zero_unless_skipped():
    given = {"targets": [0, 0, 0, 3, 3, 1], "predictions": [0, 0, 3, 3, 3, 0]}
    zero = he.score(he.Classification(5), **given)
    skip = he.score(he.Classification(5, absent_classes="skip"), **given)
    assert zero.metrics["cls/MacroF1"].value == pytest.approx(22 / 75)
    assert skip.metrics["cls/MacroF1"].value == pytest.approx(22 / 45)
    assert zero.metrics["cls/MacroF1"].definition != skip.metrics["cls/MacroF1"].definition
    assert "0.2933" in zero.checks[0].message and "0.4889" in zero.checks[0].message
    assert "absent-classes" not in codes(skip)


def test_an_ignored_class_is_in_no_mean_and_predicting_it_is_a_miss():
    task = he.Classification(3, ignore_index=0)
    result = he.score(task, targets=[0, 0, 1, 1, 1, 2, 2], predictions=[1, 2, 1, 1, 0, 2, 2])
    accuracy = result.metrics["cls/Acc"]
    assert (accuracy.value, accuracy.n, accuracy.definition.ignored_labels) == (0.8, 5, (0,))
    assert result.metrics["cls/MacroRecall"].value == pytest.approx(5 / 6)


def test_ids_come_from_the_batch_and_groups_follow_the_dataset():
    items = [{"x": X[i], "y": Y[i], "id": f"case-{119 - i:03d}"} for i in range(120)]
    result = run(nn.Identity(), DataLoader(items, 8, shuffle=True), groups=np.arange(120))
    saved = result.predictions()
    assert saved["ids"][0] == "case-000"
    assert (saved["groups"] == np.arange(120)[::-1]).all()
    assert (saved["logits"] == X.numpy()[::-1]).all()


def test_an_id_that_several_samples_share_is_refused():
    items = [{"x": X[i], "y": 0, "id": i // 2} for i in range(10)]
    with pytest.raises(he.InputError, match="id 0 stands for several"):
        run(nn.Identity(), DataLoader(items, 4))
    with pytest.raises(he.InputError, match="occurs 2 times"):
        he.score(TASK, targets=Y[:2], logits=X[:2], ids=[5, 5])


def test_a_collate_function_that_reorders_or_drops_is_noticed():
    reordering = loader_of(X, Y, collate_fn=lambda items: default_collate(items[::-1]))
    with pytest.warns(he.EvaluationWarning, match="reorders"):
        run(nn.Identity(), reordering)
    with pytest.raises(he.InputError, match="reorders"):
        run(nn.Identity(), reordering, groups=np.arange(120))
    with pytest.raises(he.InputError, match="drops none"):
        run(nn.Identity(), loader_of(X, Y, collate_fn=lambda items: default_collate(items[1:])))


@pytest.mark.parametrize("length", [119, 121])
@pytest.mark.parametrize("loader", [loader_of(X, Y), PAIRS])
def test_groups_of_another_length_are_refused(loader, length):
    with pytest.raises(he.InputError, match=f"{length} values"):
        run(nn.Identity(), loader, groups=np.arange(length))


def test_the_fingerprint_follows_content_and_nothing_else():
    def fingerprint(loader):
        return run(nn.Identity(), loader).provenance["data"]["fingerprint"]

    same = [loader_of(X, Y, batch_size=5, shuffle=True), loader_of(X.flip(0), Y.flip(0)), PAIRS]
    assert {fingerprint(loader) for loader in same} == {fingerprint(DataLoader(Stream(), 9))}
    nudged, swapped = X.clone(), Y.clone()
    nudged[77, 1] += 1e-6
    swapped[[0, 1]] = Y[[1, 0]]
    others = [loader_of(nudged, Y), loader_of(X, swapped), loader_of(X[1:], Y[1:]), PAIRS]
    assert len({fingerprint(loader) for loader in others}) == 4


def test_the_fingerprint_does_not_see_padding():
    def pad(items):
        rows, labels = zip(*items, strict=True)
        return nn.utils.rnn.pad_sequence(rows, batch_first=True), torch.stack(labels)

    items = [(X[: 1 + i % 7] + i, Y[i]) for i in range(30)]
    results = [run(lambda x: x.sum(1), DataLoader(items, n, collate_fn=pad)) for n in (1, 11)]
    assert len({result.provenance["data"]["fingerprint"] for result in results}) == 1


def test_provenance_names_the_weights_the_file_and_the_users_commit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = passing_layer()
    torch.save(model.state_dict(), "w.pt")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "w.pt"], ["commit", "-m", "weights"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    first = run(model, loader_of(X, Y), split="val", checkpoint="w.pt").provenance
    digest = hashlib.sha256((tmp_path / "w.pt").read_bytes()).hexdigest()
    assert (first["checkpoint"]["sha256"], first["data"]["split"]) == (digest, "val")
    assert first["git"] == {"commit": head, "dirty": False}
    assert first["versions"]["torch"] == torch.__version__

    wrapped = run(nn.DataParallel(model), loader_of(X, Y)).provenance
    assert wrapped["model"]["weights_sha256"] == first["model"]["weights_sha256"]
    with torch.no_grad():
        model.bias[0] += 1e-6
    torch.save(model.state_dict(), "w.pt")
    second = run(model, loader_of(X, Y)).provenance
    assert second["model"]["weights_sha256"] != first["model"]["weights_sha256"]
    assert (second["git"]["dirty"], second["data"]["split"]) == (True, "unspecified")


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.half)])
def test_half_precision_is_for_the_model_only(precision, dtype):
    evaluator = he.Evaluator(TASK, precision=precision, intervals=False)
    result = evaluator.run(passing_layer(), loader_of(X, Y))
    rounded = X.to(dtype).double()
    assert (result.predictions()["logits"] == rounded.numpy()).all()
    nll = nn.functional.cross_entropy(rounded, Y).item()
    assert result.metrics["cls/NLL"].value == pytest.approx(nll, abs=1e-9)
    assert result.provenance["hardware"]["precision"] == precision
    assert codes(result) == []


@pytest.mark.draws
def test_a_run_folder_reads_back_whole_and_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SHARD_BYTES", 1000)
    evaluator, out = he.Evaluator(TASK), tmp_path / "run"
    sites = {"si:te": ["é", "b"] * 60}
    result = evaluator.run(passing_layer(), loader_of(X, Y, shuffle=True), out=out, metadata=sites)
    assert len(list(out.glob("predictions/*.safetensors"))) > 2
    for other in (he.load(out), pickle.loads(pickle.dumps(result))):
        assert (other.metrics, other.slices) == (result.metrics, result.slices)
        assert other.provenance == result.provenance
        assert (other.confusion == result.confusion).all()
        assert (other.predictions()["logits"] == X.numpy()).all()
    names = "confusion.csv confusion.png per_class.csv metrics.csv report.html config.yaml"
    assert all((out / name).stat().st_size for name in names.split())
    with pytest.raises(he.InputError, match="already holds a run"):
        evaluator.run(lambda x: pytest.fail("the model ran"), loader_of(X, Y), out=out)

    evaluator.run(
        passing_layer(), loader_of(X, Y, batch_size=50), out=tmp_path / "b", metadata=sites
    )
    assert (tmp_path / "b/results.json").read_bytes() == (out / "results.json").read_bytes()


def test_a_failed_run_leaves_nothing_or_is_plainly_unfinished(tmp_path, monkeypatch):
    broken = X.clone()
    broken[100] = torch.nan
    with pytest.raises(he.InputError):
        run(nn.Identity(), loader_of(broken[100:], Y[100:]), out=tmp_path / "early")
    assert not (tmp_path / "early").exists()
    monkeypatch.setattr(store, "SHARD_BYTES", 100)
    with pytest.raises(he.InputError):
        run(nn.Identity(), loader_of(broken, Y), out=tmp_path / "late")
    with pytest.raises(he.InputError, match="did not finish"):
        he.load(tmp_path / "late")


def test_files_of_the_user_are_not_overwritten(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(he.InputError, match="overwrite"):
        he.score(TASK, targets=Y, logits=X, out=tmp_path)


def test_an_infinite_value_is_null_with_its_reason_in_strict_json(tmp_path):
    he.score(he.Classification(2), targets=[0, 1], probs=[[1, 0], [1, 0]], out=tmp_path)
    document = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    nll = document["metrics"]["cls/NLL"]
    assert nll["value"] is None and "1 of 2 rows" in nll["reason"]


def test_slices_are_the_metrics_of_each_value_worst_first():
    site = np.where(np.arange(120) < 45, "north", "south")
    logits = torch.where(torch.tensor(site == "south")[:, None], X.roll(1, 0) + X, X)
    result = he.score(TASK, targets=Y, logits=logits, metadata={"site": site})
    assert list(result.slices["site"]) == ["south", "north"]
    alone = he.score(TASK, targets=Y[:45], logits=logits[:45])
    assert result.slices["site"]["north"] == alone.metrics
    assert "south" in repr(result)


def test_the_model_sees_each_sample_once_beyond_a_few_for_the_checks():
    counts = []
    run(lambda x: counts.append(len(x)) or x, loader_of(X, Y))
    assert counts == [*[16] * 7, 8, 4, 4, 2, 2]


def test_a_result_prints_users_text_as_text():
    result = he.score(TASK, targets=Y, logits=X, split="<b>\x1b[2J")
    assert "\x1b" not in repr(result) and "cls/MacroF1" in repr(result)
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: he.score(TASK, targets=Y), "exactly one"),
        (lambda: he.score(TASK, targets=Y, logits=X[1:]), "119 values"),
        (lambda: he.score(TASK, targets=[], logits=[]), "no samples"),
        (lambda: he.score(TASK, targets=Y, probs=X), "no distribution"),
        (lambda: he.score(TASK, targets=Y, logits=X, groups=[None] * 120), "no value"),
        (lambda: he.Classification(3, n_bins=2.5), "n_bins=2.5"),
        (lambda: he.Classification(10**9), "n_classes"),
        (lambda: he.Evaluator(TASK, checks=["class_order"]), "Did you mean 'class-order'"),
        (lambda: he.Evaluator(TASK, precision="half"), "fp16"),
        (lambda: he.Evaluator(TASK, device="abacus"), "abacus"),
        (lambda: run({"weight": X}, PAIRS), "cannot be called"),
        (lambda: run(nn.Identity(), PAIRS, checkpoint="absent.pt"), "absent.pt"),
        (lambda: he.load("absent"), "not a run folder"),
    ],
)
def test_bad_arguments_get_a_cause_and_a_remedy(call, message):
    with pytest.raises(he.InputError, match=message) as error:
        call()
    assert len(str(error.value).splitlines()) == 2


def test_score_gives_the_values_of_a_live_run():
    live, scored = run(lambda x: x, PAIRS), he.score(TASK, targets=Y, logits=X)
    assert values(live) == values(scored)


SITE = (np.arange(len(Y)) < 40).astype(int)
RIGHT_AT_SITE_1 = torch.eye(3)[(Y + torch.from_numpy(1 - SITE)) % 3]


def test_metadata_finds_its_samples_through_a_progress_bar():
    tqdm = pytest.importorskip("tqdm", reason="the hf extra is not installed").tqdm
    bar = tqdm(loader_of(RIGHT_AT_SITE_1, Y, shuffle=True, batch_size=10), file=io.StringIO())
    slices = run(nn.Identity(), bar, metadata={"site": SITE}).slices["site"]
    assert [slices[site]["cls/Acc"].value for site in "01"] == [0, 1]
    assert bar.n == bar.total


@pytest.mark.parametrize(
    ("loader", "doubted"),
    [
        (lambda: (batch for batch in loader_of(X, Y, shuffle=True)), True),
        (lambda: [{"x": X, "y": Y, "id": torch.arange(len(Y)).flip(0)}], True),
        (lambda: PAIRS, False),
        (lambda: DataLoader(Stream(), 9), False),
    ],
)
def test_columns_that_may_miss_their_samples_are_warned_of(loader, doubted):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run(nn.Identity(), loader(), groups=SITE)
    assert any("in the order that they came" in str(w.message) for w in caught) == doubted


def test_a_shifted_list_of_batches_keeps_the_groups_and_a_stream_says_that_it_cannot():
    shifted = [(x + 1, y) for x, y in PAIRS]
    result = run(nn.Identity(), PAIRS, groups=SITE, shift=shifted)
    assert (result.predictions("shift")["groups"] == SITE).all()
    assert codes(run(nn.Identity(), PAIRS, groups=SITE, shift=iter(shifted))) == [
        "ungrouped-samples"
    ]


def test_a_slice_that_lacks_a_class_is_named():
    result = run(nn.Identity(), [(X, Y)], metadata={"site": (Y == 2).int(), "fold": SITE})
    (check,) = result.checks
    assert check.code == "absent-classes" and "of site" in check.message


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"provenance": {"checkpoint": "best.pt"}}, "would replace a section"),
        ({"provenance": "mine"}, "not a dict"),
        ({"groups": ["a"] * (len(Y) - 1) + [float("nan")]}, "no value at position 119"),
    ],
)
def test_what_would_spoil_the_record_is_refused(given, message):
    with pytest.raises(he.InputError, match=message):
        run(nn.Identity(), PAIRS, **given)
    with pytest.raises(he.InputError, match=message):
        he.score(TASK, targets=Y, logits=X, **given)


def test_rescoring_under_a_new_seed_keeps_the_seed_of_the_predictions():
    again = he.rescore(he.rescore(run(nn.Identity(), PAIRS), seed=1), seed=2)
    assert (again.provenance["seed"], again.provenance["seed_of_predictions"]) == (2, 0)


@pytest.mark.parametrize(("other", "warned"), [(Y.flip(0), True), (Y > 0, False), (X, False)])
def test_a_second_field_that_could_be_the_target_is_warned_of(other, warned):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run(nn.Identity(), [{"x": X, "label": Y, "y": other}])
    assert any("'label' was taken" in str(w.message) for w in caught) == warned


def test_rescoring_by_an_index_that_is_also_a_name_says_which_class_it_means():
    result = he.score(he.Classification(3, class_names=["1", "2", "3"]), targets=Y, logits=X)
    with pytest.warns(he.EvaluationWarning, match="means class '2'.*ignore_index=0"):
        he.rescore(result, ignore_index=1)

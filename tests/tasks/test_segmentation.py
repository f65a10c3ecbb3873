import json

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import honesteval as he
from honesteval.core.arrays import size_in_bytes
from honesteval.runs.run import Run


def scene(n=6, side=8, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=(n, side, side))
    evidence = labels[:, None] == np.arange(classes)[:, None, None]
    return labels, 3 * evidence + rng.normal(size=evidence.shape)


def score(task, labels, **given):
    return he.score(task, targets=labels, **{"intervals": False, **given})


def values(result):
    return {key: score.value for key, score in result.metrics.items() if "cplx" not in key}


def run(task, batches, **options):
    return he.Evaluator(task, intervals=False, checks=False).run(lambda x: x, batches, **options)


def codes(result):
    return [check.code for check in result.checks]


def test_coco_label_maps_match_the_reference(real_data, reference):
    file = np.load(real_data / "dense" / "coco40.npz")
    maps = {
        side: [file[key] for key in sorted(file) if key.startswith(side)]
        for side in ("target", "prediction")
    }
    found = values(score(he.Segmentation(81), maps["target"], predictions=maps["prediction"]))
    assert "seg/NLL" not in found
    for key, value in reference["dense/coco40.npz"].items():
        assert found[key] == pytest.approx(value, abs=1e-8)


def test_an_ignored_class_is_in_no_mean_and_predicting_it_is_a_miss():
    task = he.Segmentation(3, ignore_index=0)
    found = values(score(task, [[0, 0, 1, 1, 1, 2, 2]], predictions=[[1, 2, 1, 1, 0, 2, 2]]))
    assert [found[f"seg/{key}"] for key in ("pixAcc", "mAcc", "mIoU")] == pytest.approx(
        [4 / 5, 5 / 6, 5 / 6]
    )


@pytest.mark.parametrize(("absent", "miou"), [("skip", 0.775), ("zero", 1.55 / 3)])
def test_counts_are_pooled_and_an_absent_class_follows_the_rule(absent, miou):
    labels, predicted = [[[0, 0], [0, 0]], [[0, 1], [1, 1]]], [[[0, 0], [0, 1]], [[0, 1], [1, 1]]]
    result = score(he.Segmentation(3, absent_classes=absent), labels, predictions=predicted)
    assert result.metrics["seg/mIoU"].value == pytest.approx(miou)
    assert result.confusion.tolist() == [[4, 1, 0], [0, 3, 0], [0, 0, 0]]
    np.testing.assert_allclose(
        Run.of(result).analysis.tables()["per_class"]["iou"], [0.8, 0.75, np.nan]
    )
    assert ("absent-classes" in codes(result)) == (absent == "zero")


def test_what_is_kept_of_an_image_does_not_grow_with_its_pixels():
    def kept(side):
        labels, logits = map(torch.tensor, scene(1, side))
        result = run(he.Segmentation(3), [(logits.requires_grad_(), labels)])
        return size_in_bytes(result.predictions())

    assert max(kept(64), kept(512)) < 34_000


def test_subsampling_follows_the_seed_and_the_id_and_spares_the_counts():
    labels, logits = scene(side=40)
    task, order = he.Segmentation(3, metric_subsampling_rate=0.1), np.arange(6)[::-1]
    whole = values(score(he.Segmentation(3), labels, logits=logits))
    first, other = (score(task, labels, logits=logits, seed=seed) for seed in (0, 1))
    assert first.predictions()["measured"].sum() == pytest.approx(labels.size / 10, rel=0.1)
    assert values(score(task, labels[order], logits=logits[order], ids=order)) == values(first)
    assert values(run(task, [(logits, labels)])) == values(first)
    assert values(first)["seg/NLL"] != values(other)["seg/NLL"]
    assert values(first)["seg/mIoU"] == whole["seg/mIoU"]
    assert "10%" in first.metrics["cal/ECE"].definition.text


def test_no_sampled_pixel_gives_null():
    labels, logits = scene()
    task = he.Segmentation(3, metric_subsampling_rate=1e-9, ood_labels=True)
    found = values(score(task, labels, logits=logits))
    assert {key for key in found if found[key] is not None} == set(list(found)[:7])


def test_intervals_resample_images():
    labels = np.zeros((40, 10, 10), dtype=int)
    predicted = labels + (np.arange(40) % 2)[:, None, None]  # every other image is all wrong
    result = score(he.Segmentation(2), labels, predictions=predicted, intervals=True)
    assert result.metrics["seg/pixAcc"].ci == pytest.approx((0.35, 0.65), abs=0.06)


def test_ignored_pixels_may_hold_anything_and_a_masked_class_survives_resizing():
    labels, logits = scene()
    labels[0], labels[1, 0] = 255, 255
    clean = values(score(he.Segmentation(3), labels, logits=logits))
    logits[0], logits[1, :, 0] = np.nan, np.inf
    assert values(score(he.Segmentation(3), labels, logits=logits)) == clean

    coarse = np.zeros((1, 3, 2, 2))
    coarse[:, 2] = -np.inf
    nll = score(he.Segmentation(3), np.zeros((1, 6, 6)), logits=coarse).metrics["seg/NLL"]
    assert nll.value == pytest.approx(np.log(2))
    nll = score(he.Segmentation(3), np.full((1, 6, 6), 2), logits=coarse).metrics["seg/NLL"]
    assert nll.value is None and "36 pixels" in nll.reason


def test_layouts_agree():
    labels, logits = scene(side=4)
    task = he.Segmentation(3)
    wanted = pytest.approx(values(score(task, labels, logits=logits)))
    flat_labels, flat = labels.reshape(6, -1), logits.reshape(6, 3, -1)
    assert values(score(task, labels[:, None], logits=logits)) == wanted
    assert values(score(task, labels[:, None], logits=logits[:, :, None])) == wanted
    assert values(score(task, flat_labels, logits=flat)) == wanted
    assert values(score(task, list(flat_labels), logits=list(flat.mT))) == wanted
    assert values(run(task, [([z[None] for z in logits], list(labels))])) == wanted
    assert values(run(task, [(z, y[None]) for z, y in zip(logits, labels, strict=True)])) == wanted


def test_a_confidence_map_gives_calibration_without_proper_scores():
    labels, logits = scene()
    probs = torch.tensor(logits).softmax(1).numpy()
    wanted = values(score(he.Segmentation(3), labels, probs=probs))
    given = {"predictions": probs.argmax(1), "confidence": probs.max(1)}
    found = values(score(he.Segmentation(3), labels, **given))
    assert wanted.keys() - found.keys() == {"seg/NLL", "seg/Brier", "seg/Entropy"}
    assert found == pytest.approx({key: wanted[key] for key in found})


def test_named_ood_sets_stand_beside_ood_labels_and_shift():
    labels, logits = scene()
    labels[:, 0], logits[:, :, 0] = 9, 0
    task, batches = he.Segmentation(3, ood_labels=True), [(logits, labels)]
    found = values(run(task, batches, ood={"flat": [(0 * logits,)]}, shift=batches))
    assert found["ood/AUROC"] == found["shift/ood/AUROC"] == found["ood/flat/AUROC"] == 1
    with pytest.raises(he.InputError, match="name the OOD set"):
        run(task, batches, ood=batches)


def test_an_ood_set_is_resized_to_its_labels_and_their_values_are_ignored():
    labels, logits = scene()
    outside = [(logits[..., ::2, ::2], labels - 77)]
    result = run(he.Segmentation(3), [(logits, labels)], ood=outside)
    assert result.predictions("ood")["ood/measured"].sum() == labels.size


def spoilt(array, value):
    array = array.astype(np.result_type(array, value))
    array[4, ..., 2, 3] = value
    return array


LABELS, LOGITS = scene()


@pytest.mark.parametrize(
    ("labels", "given", "message"),
    [
        (spoilt(LABELS, 3), {"logits": LOGITS}, "label 3 at sample 4 is outside 0..2"),
        (spoilt(LABELS, -1), {"logits": LOGITS}, "ignore_index=-1"),
        (spoilt(LABELS, 0.5), {"logits": LOGITS}, "sample 4 is not a whole number"),
        (LABELS, {"logits": spoilt(LOGITS, np.nan)}, "sample 4 holds NaN"),
        (LABELS, {"logits": spoilt(LOGITS, -np.inf)}, "sample 4 holds .inf, or only -inf"),
        (LABELS, {"probs": LOGITS}, "sample 0 are no distribution"),
        (LABELS, {"predictions": spoilt(LABELS, 255)}, "prediction 255 at sample 4"),
        (LABELS, {"predictions": LABELS[:, :4]}, r"sample 0 has shape \(4, 8\)"),
        (LABELS, {"logits": LOGITS.transpose(0, 2, 3, 1)}, "Set class_axis"),
        (LABELS[:, :4], {"logits": LOGITS[..., :4]}, "axes in the target's order"),
        (LOGITS > 2, {"logits": LOGITS}, "one-hot"),
        (LABELS, {"logits": np.stack([LOGITS] * 2, axis=1)}, "set ensemble=True"),
        (LABELS[:, 0], {"logits": LOGITS[:, :, 0, :5]}, "only images and volumes are resized"),
        (0 * LABELS + 255, {"logits": LOGITS}, "no pixel of the test set has a class"),
        (LABELS, {"predictions": LABELS, "metrics": "sc/AUSE"}, "cannot be had from label maps"),
        (LABELS, {"logits": LOGITS, "metrics": "ood/FPR90"}, "needs an out-of-distribution set"),
    ],
)
def test_bad_input_is_refused(labels, given, message):
    with pytest.raises(he.InputError, match=message):
        score(he.Segmentation(3), labels, **given)


def test_offsets_must_cut_the_points():
    batch = {"x": torch.zeros(5, 3), "segment": torch.zeros(5), "offset": torch.tensor([2, 4])}
    with pytest.raises(he.InputError, match=r"offsets \[2, 4\] do not cut the 5 rows"):
        run(he.Segmentation(3), [batch])


def test_checks_fire_on_their_faults_alone():
    labels, logits = scene(n=20)
    task = he.Segmentation(3)
    assert codes(score(task, labels, logits=logits)) == []
    assert "class-order" in codes(score(task, labels, logits=logits[:, [0, 2, 1]]))
    assert codes(score(task, labels, predictions=0 * labels)) == ["no-better-than-baseline"]
    probs = torch.tensor(logits).softmax(1)
    assert codes(score(task, labels, logits=probs)) == ["probabilities-as-logits"]

    lesions, generous = np.zeros((2, 20, 20, 20), dtype=int)
    lesions[:, :2, :2], generous[:, :3, :3] = 1, 1
    assert codes(score(he.Segmentation(2), lesions, predictions=generous)) == []


@pytest.mark.parametrize(
    ("save", "kind", "option", "remedy"),
    [
        ("logits", "logits", {"n_bins": 7, "ignore_index": 1}, None),
        ("maps", "predictions", {"ignore_index": 1}, None),
        ("summary", "logits", {"exclude_classes": [0]}, None),
        ("summary", "logits", {"n_bins": 7}, "save=logits"),
        ("maps", "logits", {"ignore_index": 1}, "save=logits"),
        ("summary", "predictions", {"ignore_index": 1}, "save=maps"),
    ],
)
def test_rescore_answers_or_says_that_it_cannot(cli, monkeypatch, save, kind, option, remedy):
    monkeypatch.setattr("honesteval.report.canvas.save", lambda *arguments: False)
    given = {kind: LOGITS if kind == "logits" else LOGITS.argmax(axis=1)}
    score(he.Segmentation(3, save=save), LABELS, out="first", **given)
    assert cli("verify", "first").status == 0
    words = [f"{key}={value}" for key, value in option.items()]
    outcome = cli("rescore", "first", *words, "--out", "second")
    if remedy:
        assert outcome.status == 2 and "cannot answer" in outcome.err and remedy in outcome.err
    else:
        wanted = score(he.Segmentation(3, **option), LABELS, **given)
        assert values(he.load("second")) == pytest.approx(values(wanted))


def test_runs_pair_whatever_they_saved():
    labels, logits = scene(n=30)
    loader = DataLoader(list(zip(logits, labels.astype(np.uint8), strict=True)), 4)
    good = run(he.Segmentation(3, save="maps"), loader)
    worse = score(he.Segmentation(3), labels, logits=logits + scene(n=30, seed=1)[1])
    difference = he.compare(good, worse).metrics["seg/mIoU"]
    assert difference.ci[0] < difference.difference < difference.ci[1] < 0


def test_the_example_runs_with_one_command(cli, tmp_path):
    options = ("data.strangers=true", "evaluator.ood_labels=true", "evaluator.intervals=false")
    outcome = cli("run", "evaluator=segmentation", "tracking=none", "hydra.run.dir=run", *options)
    assert outcome.status == 0, outcome.err
    results = json.loads((tmp_path / "run" / "results.json").read_text())
    assert results["metrics"]["seg/mIoU"]["value"] > 0.8
    assert results["metrics"]["ood/AUROC"]["value"] > 0.8
    assert results["checks"] == []
    for name in ("per_class_iou.png", "worst_images.png", "ood_roc.png", "per_sample.csv"):
        assert list((tmp_path / "run").rglob(name)), name


def test_the_energy_of_log_probabilities_is_warned_of():
    labels, logits = scene(classes=4)
    task, logits = he.Segmentation(3, ood_labels=True, ood_criterion="energy"), logits[:, :3]
    assert score(task, labels, logits=logits).checks == []
    (check,) = score(task, labels, logits=torch.from_numpy(logits).log_softmax(1)).checks
    assert check.code == "ood-criterion"


def test_masks_of_0_and_255_do_not_pass_as_perfect():
    labels, _ = scene(classes=2)
    result = score(he.Segmentation(2), 255 * labels, predictions=0 * labels)
    assert result.metrics["seg/mIoU"].value == 1
    assert any("divide them by 255" in check.message for check in result.checks)


def test_a_coarse_first_map_is_warned_of():
    labels, logits = map(torch.from_numpy, scene())
    with pytest.warns(he.EvaluationWarning, match="1 would fit too"):
        he.Evaluator(he.Segmentation(3)).run(lambda x: [x[..., ::2, ::2], x], [(logits, labels)])


class Member(torch.nn.Module):
    def forward(self, batch):
        return batch["feat"]


def test_an_ensemble_takes_a_single_event_and_needs_its_option():
    labels = torch.arange(30) % 3
    batch = {"offset": torch.tensor([30]), "feat": torch.eye(3)[labels], "segment": labels}
    model = he.Ensemble([Member(), Member()])
    result = he.Evaluator(he.Segmentation(3, ensemble=True)).run(model, [batch])
    assert result.metrics["seg/mIoU"].value == 1
    with pytest.raises(he.InputError, match="ensemble=True"):
        he.Evaluator(he.Segmentation(3)).run(model, [batch])


def test_a_single_member_has_no_disagreement():
    logits = np.random.default_rng(0).normal(size=(1, 1, 3, 4, 4))
    task = he.Segmentation(3, ensemble=True)
    result = he.score(task, targets=np.zeros((1, 4, 4), int), logits=logits, intervals=False)
    assert result.metrics["ens_Disagreement"].value is None


def test_padding_with_the_lowest_float_survives_resizing():
    logits, labels = torch.zeros(1, 2, 4, 4), torch.zeros(1, 8, 8, dtype=torch.long)
    logits[..., 3], labels[..., 6:] = torch.finfo(torch.float32).min, 255
    result = he.score(he.Segmentation(2), targets=labels, logits=logits, intervals=False)
    assert result.metrics["seg/NLL"].value == pytest.approx(np.log(2))


def test_logits_may_be_wider_than_torch_takes():
    logits = np.zeros((1, 2, 4, 4), np.longdouble)
    result = he.score(he.Segmentation(2), targets=np.zeros((1, 4, 4), int), logits=logits)
    assert result.metrics["seg/NLL"].value == pytest.approx(np.log(2))


def test_an_ood_set_counts_where_class_0_is_ignored():
    known = [(torch.tensor([0.0, 9, 0]).view(1, 3, 1, 1).repeat(1, 1, 4, 4), torch.ones(1, 4, 4))]
    unknown = [(torch.zeros(1, 3, 4, 4), torch.zeros(1, 4, 4))]
    evaluator = he.Evaluator(he.Segmentation(3, ignore_index=0), intervals=False)
    assert evaluator.run(lambda x: x, known, ood=unknown).metrics["ood/AUROC"].value == 1

"""`honesteval score` on masks that have a file each."""

import csv
import hashlib
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import values
from PIL import Image
from sources.mask_files import LABEL_IDS, LABELS, TRAIN_IDS, write, write_all, write_cityscapes

import honesteval as he
from honesteval.app.prediction_files import read_predictions
from honesteval.core.doubts import collecting_doubts, take_doubts
from honesteval.core.options import build
from honesteval.core.registry import task_class
from honesteval.engine import score as scoring
from honesteval.sources.files.prediction_file import FileFlags

QUICK = ("--no-intervals", "--tracking", "none", "--out", "run")
GUESSES = np.array([[0, 1, 1, 1], [0, 2, 2, 1], [0, 0, 2, 1]], np.uint8)
WHITE = (LABELS > 0).astype(np.uint8) * 255
PREDICTED_TRAIN_IDS = np.where(TRAIN_IDS == 255, 0, TRAIN_IDS).astype(np.uint8)
CITIES = "bonn_000000_000019_leftImg8bit.png ulm_000000_000019_leftImg8bit.png"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path="pred", options=(), **flags):
    """The file, with the messages of its doubts as `doubts`."""
    flags = FileFlags(**{"task": "segmentation", "labels": "truth", **flags})
    with collecting_doubts():
        file = read_predictions(path, flags, dict(options))
        file.doubts = " ".join(check.message for check in take_doubts())
    return file


def scored(file):
    task = build(task_class(file.task), file.options, "the task")
    return values(he.score(task, **file.arguments, intervals=False, checks=False))


def test_folders_score_as_their_arrays_do_and_are_recorded(cli):
    for name in ("a/one", "a/two", "b/three"):
        write(f"truth/{name}_mask.png")
    write_all("unet_v1.2/pred", "one.png two_pred.npy", GUESSES)
    write("unet_v1.2/pred/three.tif")
    folders = ("unet_v1.2/pred", "--labels", "truth", "--task", "segmentation")
    outcome = cli("score", *folders, "--group", "folder", "--metadata", "folder", *QUICK)
    assert outcome.status == 0 and "3 cases, paired by name" in outcome.err, outcome.err
    result = he.load("run")
    arrays = {"targets": [LABELS] * 3, "predictions": [GUESSES, GUESSES, LABELS]}
    expected = values(he.score(he.Segmentation(3), **arrays, intervals=False))
    assert {key: result.metrics[key].value for key in expected} == expected
    samples = result.samples().set_index("id")
    assert samples.loc["two", "file"] == "unet_v1.2/pred/two_pred.npy"
    assert samples.loc["three", ["folder", "mIoU"]].tolist() == ["b", 1]
    masks = sorted(Path("truth").rglob("*.png"))
    listing = "".join(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to('truth')}\n"
        for path in masks
    )
    record = result.provenance
    assert record["labels_file"]["sha256"] == hashlib.sha256(listing.encode()).hexdigest()
    assert record["model"]["name"] == "unet_v1.2/pred" and record["file"]["n_files"] == 3
    assert cli("verify", "run").status == 0


def test_the_spine_has_the_values_of_metrics_reloaded(cli, real_data):
    pytest.importorskip("nibabel", reason="the medical extra is not installed")
    known = json.loads((real_data / "reference_tasks.json").read_text())["medical"]
    files = (real_data / known["prediction"], "--labels", real_data / known["reference"])
    assert cli("score", *files, "--task", "segmentation", *QUICK).status == 0
    with Path("run/per_case.csv").open() as table:
        rows = {row["class"]: row for row in csv.DictReader(table)}
    assert rows.keys() == known["labels"].keys()
    for label, own in known["labels"].items():
        for metric in ("Dice", "HD95", "ASSD", "NSD"):
            expected = own["reloaded"][metric.lower()]
            assert float(rows[label][metric]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("masks", "predictions", "pairs"),
    [
        ("2007_01.png 2007_02.png", "2007_02.png 2007_01.jpg.png", "2007_01 2007_02"),
        ("ADE_val_1_seg.png", "ADE_val_1.PNG", "ADE_val_1"),
        ("a_gt.png b-mask.tif", "a_pred_mask.png B.prediction.npy", "a b"),
        ("gt_1.png mask_2.png", "pred_1.png pred_2.png", "gt_1 mask_2"),
        ("label0001.npy label0002.npy", "img0001.npy 0002.npy", "label0001 label0002"),
        ("case_7.npy", "fold_0/case_7_0000.npy fold_0/summary.json", "case_7"),
        ("a_0000.png a_0001.png", "a_0000.png a_0001.png a_0001.npz", "a_0000 a_0001"),
        ("bear/0.png cow/0.png", "val/cow/0.png val/bear/0.png", "bear/0 cow/0"),
        ("k1/segmentation.npy k2/segmentation.npy", "k1.npy k2/pred.npy", "k1 k2"),
        ("caf\u00e9.png .DS_Store", "cafe\u0301.png ._cafe.png Thumbs.db", "caf\u00e9"),
    ],
    ids=range(10),
)
def test_names_pair_under_the_usual_suffixes(masks, predictions, pairs):
    write_all("truth", masks)
    write_all("pred", predictions)
    file = read()
    assert file.arguments["ids"].tolist() == pairs.split() and not file.doubts


@pytest.mark.parametrize(
    ("masks", "predictions", "cause"),
    [
        ("a.png b.png", "a.png", "the mask truth/b.png has no prediction in pred.\n.*--subset"),
        ("a.png", "a.png b.png c.png", r"pred/b.png has no mask in truth, nor .* \(c.png\)"),
        ("a.png", "a.png a_pred.npy", "pred/a.png and pred/a_pred.npy could each be"),
        ("a.png", "a.png a_0000.png", "pred/a.png and pred/a_0000.png could each be"),
        ("a_gt.png a_seg.png", "a.png", "truth/a_gt.png and truth/a_seg.png could each be"),
        ("x/0.png y/0.png", "0.png", "truth/x/0.png and truth/y/0.png could each be"),
        ("bear/0.png", "cow/0.png", "pred/cow/0.png has no mask"),
        ("a.png", "a.jpg", "pred/a.jpg is a JPEG"),
        ("a.png", "notes.txt", "pred holds no predictions"),
        ("a.png b_gtFine_color.png", "a.png", "no _labelIds file lies beside it"),
    ],
    ids=range(10),
)
def test_nothing_is_guessed(masks, predictions, cause):
    write_all("truth", masks)
    write_all("pred", predictions)
    with pytest.raises(he.InputError, match=cause):
        read()


def test_a_subset_suffixes_of_ones_own_and_files_that_are_not_read():
    write_all("truth", "a_manual1.png a_manual2.png b_manual1.png")
    write_all("pred", "a_out.png")
    file = read(target="_manual1", pred="_out.png", subset=True)
    assert file.arguments["ids"].tolist() == ["a"] and file.n_unpredicted == 1
    write_all("both", "a_gt.png a_pred.png b.nrrd")
    file = read("both", labels="both")
    assert file.origins["file"].tolist() == ["both/a_pred.png"] and "b.nrrd" in file.doubts
    with pytest.raises(he.InputError, match="no name marks a mask"):
        read(labels="pred")
    write_all("nested", "a.png pred/a.png")
    assert read("nested/pred", labels="nested").arguments["ids"].tolist() == ["a"]


def test_two_files_pair_whatever_their_names_and_need_a_task():
    write("mine.npy", GUESSES)
    write("truth/yours.png")
    assert scored(read("mine.npy", labels="truth/yours.png"))["seg/pixAcc"] == 10 / 12
    for path in ("truth", "truth/yours.png"):
        with pytest.raises(he.InputError, match="--task segmentation"):
            read(path, task=None)
        with pytest.raises(he.InputError, match="--labels"):
            read(path, labels=None)
    write("mine.png", GUESSES.T)
    with pytest.raises(he.InputError, match=r"mine.png has the shape 4 x 3, and truth/yours.png"):
        read("mine.png", labels="truth/yours.png")


@pytest.mark.parametrize("kinds", ["labelIds", "labelTrainIds", "labelIds labelTrainIds"])
def test_cityscapes_is_scored_on_its_19_classes(kinds):
    write_cityscapes("truth", kinds.split())
    write_all("pred", CITIES, PREDICTED_TRAIN_IDS)
    write_all("benchmark", CITIES, LABEL_IDS)
    mapped = {"label_map": "cityscapes"}
    for file in (
        read("pred", mapped),
        read("benchmark", {**mapped, "prediction_map": "cityscapes"}),
    ):
        assert scored(file)["seg/mIoU"] == 1 and not file.doubts
        assert file.options["class_names"][13] == "car" and file.options["n_classes"] == 19
    with pytest.raises(he.InputError, match="add prediction_map=cityscapes"):
        read("benchmark", mapped)
    if " " in kinds:
        with pytest.raises(he.InputError, match="set label_map=cityscapes"):
            read("benchmark")
    else:
        assert "_map=cityscapes" in read("benchmark").doubts


def test_label_maps_apply_to_the_labels_alone():
    write("truth/a.png")
    write("pred/a.png", np.maximum(LABELS, 1) - 1)
    write("unshifted/a.png")
    for options in ({}, {"ignore_index": -1}):
        file = read("pred", {"label_map": "reduce_zero", **options})
        assert scored(file)["seg/mIoU"] == 1 and file.options["n_classes"] == 2 and not file.doubts
    assert "prediction_map=reduce_zero" in read("unshifted", {"label_map": "reduce_zero"}).doubts
    assert scored(read("pred", {"label_map": {1: 0, 2: 1}}))["seg/mIoU"] == 1
    np.savez("both.npz", target=LABELS[None], pred=np.maximum(LABELS, 1)[None] - 1)
    assert scored(read("both.npz", {"label_map": "reduce_zero"}, labels=None))["seg/mIoU"] == 1
    write("truth/a.png", TRAIN_IDS)
    for options, cause in (
        ({"label_map": "cityscapes"}, "as Cityscapes' train ids are"),
        ({"label_map": "ade"}, "label_map='ade' is not valid"),
        ({"label_map": "reduce_zero", "ignore_index": 0}, "Leave ignore_index out"),
    ):
        with pytest.raises(he.InputError, match=cause):
            read("pred", options)


@pytest.mark.parametrize("white", [1, 255, 65535])
@pytest.mark.parametrize("predicted_white", [1, 255])
def test_white_is_the_object_of_black_and_white_masks(white, predicted_white):
    write("truth/a.png", (LABELS > 0).astype(np.uint16) * white)
    write("pred/a.png", (GUESSES > 0).astype(np.uint8) * predicted_white)
    for file in (read(), read(options={"label_map": {white: 1}})):
        assert scored(file)["seg/mIoU"] == pytest.approx((3 / 5 + 7 / 9) / 2) and not file.doubts


def test_a_label_255_that_may_be_a_class_is_never_ignored_in_silence():
    def doubts(labels, predicted, options=()):
        write("truth/a.png", labels)
        write("pred/a.png", predicted)
        return read(options=options).doubts

    shades, void = np.array([0, 128, 255], np.uint8)[LABELS], np.where(LABELS == 2, 255, LABELS)
    assert "label 255, which was ignored" in doubts(shades, shades // 255 * 128)
    assert "label 255, which was ignored" in doubts(void, void)
    assert not doubts(void, LABELS) and not doubts(void, void, {"ignore_index": 255})
    assert not doubts(shades, shades, {"ignore_index": None})
    with pytest.raises(he.InputError, match=r"pred/a\.png predicts no class"):
        doubts(LABELS, void)
    with pytest.raises(he.InputError, match="Threshold the predictions"):
        doubts(WHITE, shades)


def test_palettes_that_number_a_colour_otherwise_are_doubted():
    def paint(name, labels, palette):
        image = Image.fromarray(labels)
        image.putpalette(palette)
        write(name, image)

    paint("truth/a.png", LABELS, [0, 0, 0, 128, 0, 0, 0, 128, 0])
    paint("pred/a.png", LABELS, [0, 0, 0, 9, 9, 9, 7, 7, 7])
    assert not read().doubts
    paint("pred/a.png", (3 - LABELS) % 3, [0, 0, 0, 0, 128, 0, 128, 0, 0])
    assert "#008000 has the index 1 in pred/a.png, and 2" in read().doubts


def test_each_nifti_case_brings_its_spacing():
    slab = np.zeros((3, 4, 9), np.uint8)
    slab[:, :, 2] = 1
    for name, depth in (("a", 1), ("b", 4)):
        write(f"truth/{name}.nii.gz", slab, spacing=(1, 1, depth))
        write(f"pred/{name}.nii", np.roll(slab, 3, 2).astype(np.float32), spacing=(1, 1, depth))
    assert scored(read())["case/HD95"] == (3 + 12) / 2
    assert "case/HD95" not in scored(read(options={"surface": False}))
    declared = read(options={"spacing": [1, 1, 1]})
    assert (
        scored(declared)["case/HD95"] == 3 and "b.nii.gz has voxels of 1 x 1 x 4" in declared.doubts
    )
    write("array.npy", slab)
    assert "says how it lies" in read("array.npy", labels="truth/a.nii.gz").doubts
    with pytest.raises(he.InputError, match=r"b\.nii\.gz and pred/a\.nii differ in spacing"):
        read("pred/a.nii", labels="truth/b.nii.gz")
    write_all(".", "truth/c.npy pred/c.npy", slab)
    with pytest.raises(he.InputError, match=r"c\.npy has no spacing"):
        read()


def test_an_option_of_distances_turns_them_on_and_large_labels_leave_255_a_class():
    write_all(".", "truth/a.png pred/a.png", LABELS.astype(np.uint16) * 1000)
    assert "case/NSD" not in scored(read())
    file = read(options={"tolerance": 2})
    assert scored(file)["case/NSD"] == 1 and file.options["ignore_index"] is None


def test_an_array_that_may_hold_colours_is_doubted():
    write_all(".", "truth/a.npy pred/a.npy", np.ones((20, 20, 3), np.uint8))
    assert "was scored as a volume" in read().doubts


def test_a_folder_of_scores():
    write("truth/a.png")
    write("pred/a.npy", np.eye(4)[GUESSES].transpose(2, 0, 1))
    file = read(logits="*")
    assert file.options["n_classes"] == 4 and scored(file)["seg/pixAcc"] == 10 / 12
    with pytest.raises(he.InputError, match="give --logits"):
        read()


def test_instances_and_depth_come_in_folders_too():
    write("truth/a.png", LABELS.astype(np.uint16) * 1000)
    write("pred/a.npy", LABELS.astype(np.float32))
    assert scored(read(task="instance_segmentation"))["ins/PQ"] == 1
    assert "label_scale" in read(task="pixel_regression").doubts
    depth = read(options={"label_scale": 0.001}, task="pixel_regression")
    assert scored(depth)["reg/RMSE"] == 0 and not depth.doubts
    write("pred/a.npy", WHITE)
    assert "single instance" in read(task="instance_segmentation").doubts


def test_only_a_stretch_of_the_cases_is_held_at_a_time(monkeypatch):
    monkeypatch.setattr(scoring, "SHARD_BYTES", 2**18)
    for number in range(40):
        write_all(".", f"truth/{number}.npy pred/{number}.npy", np.eye(256, dtype=np.int64))
    scored(read("pred/0.npy", subset=True))  # so that all is imported
    tracemalloc.start()
    scored(read())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80 * 256 * 256 * 8 / 5

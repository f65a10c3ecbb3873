"""What detection takes, as arrays and as COCO files, and how it refuses the rest."""

import copy
import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from contract.coco_jobs import as_dicts, job, of_pycocotools
from helpers import codes, values
from pycocotools import mask as coco_mask

import honesteval as he
from honesteval.app.prediction_files import read_predictions
from honesteval.report import files
from honesteval.sources.files.prediction_file import FileFlags
from honesteval.tasks.detection.masks import run_lengths

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")
TRUE = {"boxes": [[10, 10, 50, 50]], "labels": [1], "image_id": 4}
FOUND = {"boxes": [[10, 10, 50, 50]], "labels": [1], "scores": [0.9]}
MAP = np.pad(np.ones((1, 6, 6), dtype=bool), ((0, 0), (2, 4), (3, 1)))
SQUARE = [3, 2, 9, 2, 9, 8, 3, 8]
EMPTY_RUNS = {"size": [12, 10], "counts": [38, 0, 0, *[6] * 11, 16]}


def score(true, found, **options):
    task = he.Detection(**options)
    return he.score(task, targets=[true], predictions=[found], ids=["a"], intervals=False)


def score_masks(true, found):
    targets = TRUE | {"masks": true, "image_size": (12, 10)}
    return score(targets, FOUND | {"masks": found}, iou_type="segm")


@pytest.mark.parametrize(
    ("true", "found", "cause"),
    [
        ({}, {"boxes": [[10, 10, 5, 5]]}, r"\[10.0, 10.0, 5.0, 5.0\].\nRead as xyxy.*negative"),
        ({}, {"boxes": [[0, 0, np.nan, 5]]}, "Give finite ones"),
        ({}, {"boxes": [[10, 10, 50, 50, 0.9]]}, r"boxes of shape \(1, 5\)"),
        ({}, {"boxes": [[1, 2, 3, 4], [1, 2]]}, "boxes of shape"),
        ({}, {"boxes": None, "masks": MAP}, 'set iou_type="segm"'),
        ({}, {"labels": ["cat"]}, "A class is given by its index"),
        ({"labels": [-1]}, {}, "no padding"),
        ({}, {"labels": [1.5]}, "the label 1.5"),
        ({}, {"scores": None}, "have no 'scores', only {'boxes', 'labels'}"),
        ({}, {"scores": [[0.1, 0.9]]}, r"scores of shape \(1, 2\)"),
        ({}, {"scores": [np.nan]}, "the score nan"),
        ({}, {"image_id": torch.tensor([5])}, "and its objects 4"),
        ({"iscrowd": [2]}, {}, "Give 0 or 1"),
        ({"area": [-1]}, {}, "the area -1"),
        ({"image_size": (3, 90, 90)}, {}, r"Give \(height, width\)"),
        ({"image_size": (None, None)}, {}, r"Give \(height, width\)"),
    ],
)
def test_a_bad_entry_is_refused_with_its_image(true, found, cause):
    with pytest.raises(he.InputError, match=cause) as refusal:
        score(TRUE | true, FOUND | found)
    assert "sample 'a'" in str(refusal.value)


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        ([None], r"a list of 1 \(NoneType\)"),
        (np.ones((1, 3, 6)), "a dict for each image"),
        ({"logits": np.ones((1, 3, 6)), "pred_boxes": np.ones((1, 3, 4))}, "post_process"),
    ],
)
def test_other_kinds_of_output_are_refused(found, cause):
    with pytest.raises(he.InputError, match=cause):
        he.score(he.Detection(), targets=[TRUE], predictions=found)


def test_a_dict_of_stacked_entries_loses_none_of_them():
    def run(**more):
        true = {"boxes": torch.tensor([[[10, 10, 40, 40]]] * 2), "labels": torch.ones(2, 1), **more}
        evaluator = he.Evaluator(he.Detection(), checks=False, step=lambda *_: ([FOUND] * 2, true))
        return values(evaluator.run(torch.nn.Identity(), [(torch.eye(2), torch.zeros(2))]))

    assert run(box_format="xywh")["det/AP"] == 1
    with pytest.raises(he.InputError, match="not each with a row an image"):
        run(iscrowd=torch.ones(1, 1))


@pytest.mark.parametrize(
    "masks",
    [
        torch.tensor(MAP)[:, None].bfloat16() * 0.6,
        torch.tensor(MAP).to(torch.uint8) * 255,
        MAP.tolist(),
        [[SQUARE]],
        [[SQUARE, [0, 0, 5, 5]]],
        [coco_mask.encode(np.asfortranarray(MAP[0]))],
        [EMPTY_RUNS],
    ],
    ids=["soft", "bytes", "lists", "polygon", "and a line", "RLE", "empty runs"],
)
def test_a_mask_is_the_same_in_every_form(masks):
    assert values(score_masks(MAP, masks))["det/AP"] == 1
    assert values(score_masks(masks, masks))["det/AP"] == 1


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        (8.0 * MAP - 4, "for logits, their sigmoid"),
        (3 * MAP + 1, "several values, 1 to 4"),
        ([np.reshape(SQUARE, (4, 2))], "or polygons as lists"),
        (MAP.transpose(0, 2, 1), r"the sizes \(12, 10\), \(10, 12\)"),
        (MAP[0], "not as many masks"),
        (MAP.astype(str), "a map of booleans"),
        ([SQUARE], "no list of polygons"),
        ([np.reshape(SQUARE, (4, 2)).tolist()], "no list of polygons"),
        ([[[0, 0, 1e9, 0, 5, 5]]], "no list of polygons"),
        ([[[0, 0, 48, 48] * 30_000]], "no list of polygons"),
        ([{"size": [12, 10], "counts": [50, 50]}], "no valid RLE"),
        ([{"size": [12, 10], "counts": [130, -10]}], "no valid RLE"),
        ([{"size": [2**15, 2**15], "counts": [2**30]}], "no valid RLE"),
    ],
)
def test_a_bad_mask_is_refused_with_its_image(masks, cause):
    with pytest.raises(he.InputError, match=cause) as refusal:
        score_masks(MAP, masks)
    assert "sample 'a'" in str(refusal.value)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of pycocotools, under NumPy 2
def test_any_runs_keep_their_pixels_and_a_changed_code_is_refused_or_whole():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(400):
        counts = np.diff([0, *np.sort(rng.choice([0, 7, 300, 600, *rng.integers(600, size=4)], 6))])
        counts = [*counts.tolist(), 600 - int(counts.sum())]
        (rle,) = run_lengths([{"size": [20, 30], "counts": counts}], None, "x")
        pixels = np.repeat(np.arange(len(counts)) % 2, counts)
        assert (coco_mask.decode(rle).ravel(order="F") == pixels).all()
        code, at = rle["counts"], rng.integers(len(rle["counts"]))
        changed = code[:at] + bytes([rng.integers(40, 120)]) + code[at + rng.integers(2) :]
        try:
            (rle,) = run_lengths([rle | {"counts": changed}], None, "x")
        except he.InputError:
            refused += 1
        else:
            assert coco_mask.iou([rle], [rle], [0]) == (coco_mask.decode(rle).sum() > 0)
    assert 300 < refused < 400


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Writes the two files, and gives the arguments that score them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "_draw_all", lambda *_: [])

    def save(annotations, results):
        for name, content in (("truth.json", annotations), ("found.json", results)):
            Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
        command = "score found.json --labels truth.json --task detection --out run"
        return [*command.split(), "--no-intervals", "--tracking", "none"]

    return save


def score_files(results="found.json", **options):
    file = read_predictions(results, FileFlags(task="detection", labels="truth.json"), options)
    return he.score(he.Detection(**file.options), **file.arguments, intervals=False)


def close(wanted):
    return pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("kind", ["bbox", "segm"])
@pytest.mark.parametrize("shapes", ["both", "masks"])
def test_result_files_with_and_without_boxes_equal_pycocotools(saved, shapes, kind):
    for seed in range(4):
        saved(*job(seed, shapes=shapes))
        wanted = of_pycocotools(*job(seed, shapes=shapes), kind)
        assert values(score_files(iou_type=kind)) == close(wanted), seed


def test_the_boxes_around_masks_are_scored_with_a_check(cli, saved):
    assert cli(*saved(*job(1, shapes="masks"))).status == 0
    assert any("set iou_type=segm" in check.message for check in he.load("run").checks)


def test_files_are_read_as_people_have_them(saved):
    annotations, results = job(1)
    wanted = close(of_pycocotools(annotations, results))
    annotations["info"] = {"year": ""}
    for image in annotations["images"]:
        image |= {"date_captured": 0, "height": float(image["height"]), "license": None}
    for own in annotations["annotations"]:  # pycocotools would match no object whose id is 0
        own |= {"id": 0, "iscrowd": float(own["iscrowd"]), "segmentation": []}
    results = [own | {"category_id": float(own["category_id"])} for own in results]
    saved(annotations, annotations | {"annotations": results})
    assert values(score_files()) == wanted
    Path("found.json.gz").write_bytes(gzip.compress(json.dumps(results).encode("utf-8-sig")))
    assert values(score_files("found.json.gz")) == wanted
    saved(annotations, [])
    assert values(score_files())["det/AP"] == 0


def test_lvis_annotations_are_doubted(cli, saved):
    annotations, results = job(1)
    annotations["images"][0]["neg_category_ids"] = []
    cli(*saved(annotations, results))
    assert any("LVIS" in check.message for check in he.load("run").checks)


def test_the_images_fields_give_groups_and_slices_of_a_subset(cli, saved):
    annotations, results = job(2, n_images=12)
    for at, image in enumerate(annotations["images"]):
        image |= {"camera": at // 2, "light": ["day", "night"][at % 2]}
    seen = {own["image_id"] for own in results} - {own["id"] for own in annotations["images"][:4]}
    results = [own for own in results if own["image_id"] in seen]
    command = saved(annotations, results)
    cli(*command, "--out", "all")
    assert values(he.load("all")) == close(of_pycocotools(annotations, results))
    assert "ambiguous-rows" in codes(he.load("all"))

    def among(ids):
        images = [image for image in annotations["images"] if image["id"] in ids]
        own = [entry for entry in results if entry["image_id"] in ids]
        return close(of_pycocotools(annotations | {"images": images}, own))

    cli(*command, "--subset", "--group", "camera", "--metadata", "light")
    result, by_day = he.load("run"), {image["id"] for image in annotations["images"][::2]}
    assert values(result) == among(seen) and "ambiguous-rows" not in codes(result)
    assert {k: own.value for k, own in result.slices["light"]["day"].items()} == among(
        seen & by_day
    )
    cameras = {image["id"]: image["camera"] for image in annotations["images"]}
    assert result.predictions()["groups"].tolist() == [cameras[own] for own in sorted(seen)]
    refusal = cli(*command, "--out", "other", "--group", "site").err
    assert "truth.json" in refusal and "camera" in refusal


def test_files_and_arrays_of_the_same_images_compare_whatever_has_a_name(saved):
    files = job(4)
    saved(*files)
    targets, predictions = as_dicts(*files)
    arrays = {"targets": targets, "predictions": predictions, "intervals": False}
    ids = [target["image_id"] for target in targets]
    result = he.score(he.Detection(box_format="xywh"), **arrays, ids=ids)
    assert {own.difference for own in he.compare(result, score_files()).metrics.values()} == {0}


def changed(content, path, value):
    """A copy with `value` at `path`; an ellipsis removes what is there."""
    if not path:
        return value
    content = copy.copy(content)
    if len(path) == 1 and value is ...:
        del content[path[0]]
    else:
        content[path[0]] = changed(content[path[0]], path[1:], value)
    return content


FILES = json.loads(json.dumps(job(1, n_images=2, shapes="both")))
TRUTH, OBJECT, RESULT = (0,), (0, "annotations", 0), (1, 0)
FAULTS = {
    "unknown image": ((*RESULT, "image_id"), 5000, "image ids 5000, which are not among"),
    "id as text": ((*RESULT, "image_id"), str(FILES[1][0]["image_id"]), "not the same as its text"),
    "unknown category": ((*RESULT, "category_id"), 77, "category ids 77, which are not among"),
    "shifted": ((1,), [FILES[1][0] | {"category_id": 0}], "shifted by one: if so, add 1"),
    "negative result": ((*RESULT, "bbox", 2), -3, "entry 1 of .* negative size"),
    "negative object": ((*OBJECT, "bbox", 3), -3, "entry 1 of .* negative size"),
    "infinite box": ((*RESULT, "bbox", 2), "inf", "entry 1 of .* not finite"),
    "five numbers": ((*RESULT, "bbox"), [1, 2, 3, 4, 5], "entry 1 of .* has no box"),
    "one without a box": ((*RESULT, "bbox"), ..., "has no bbox, and others do"),
    "no score": ((*RESULT, "score"), ..., "entry 1 of .* has no score"),
    "NaN": ((*RESULT, "score"), np.nan, "without NaN"),
    "cut off": ((1,), json.dumps(FILES[1])[:-9], "not whole JSON"),
    "captions": ((1,), [{"image_id": 1, "caption": "a cat"}], "missing required field"),
    "results as labels": (TRUTH, FILES[1], "annotations are needed here"),
    "no annotations": ((0, "annotations"), ..., "has no annotations"),
    "image twice": ((0, "images", 1), FILES[0]["images"][0], "image id .* twice"),
    "one without area": ((*OBJECT, "area"), ..., "has no area, and others do"),
    "crowd of two": ((*OBJECT, "iscrowd"), 2, "another iscrowd than 0 or 1"),
    "negative height": ((0, "images", 0, "height"), -1, "the image_size of"),
    "mask: none": ((*RESULT, "segmentation"), ..., "has no segmentation"),
    "mask: cut off": ((*RESULT, "segmentation", "counts"), "0", "no valid RLE"),
    "mask: turned": ((*RESULT, "segmentation", "size"), [160, 144], "have the sizes"),
    "mask: odd polygon": ((*OBJECT, "segmentation"), [[1, 2, 3, 4, 5]], "no list of polygons"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(cli, saved, name):
    path, value, cause = FAULTS[name]
    kind = "segm" if name.startswith("mask") else "bbox"
    outcome = cli(*saved(*changed(FILES, path, value)), f"iou_type={kind}")
    refusal = outcome.err[outcome.err.index("error: ") :]
    assert outcome.status == 2 and not Path("run").exists()
    assert ("truth.json", "found.json")[path[0]] in refusal
    assert re.search(cause, refusal), refusal


ODD = [..., None, True, -1, 0.5, 1e308, 2**31, 10**400, "", "7", "nan", [], [[]], [1, 2], {}]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_file_with_any_odd_value_is_scored_or_refused_with_its_name(saved):
    def paths(content):
        keys = range(min(len(content), 3)) if isinstance(content, list) else ()
        for key in content if isinstance(content, dict) else keys:
            yield from ((key, *rest) for rest in [(), *paths(content[key])])

    rng, places, refused = np.random.default_rng(0), [own for own in paths(FILES) if own[1:]], 0
    for trial in range(120):
        path = places[rng.integers(len(places))]
        saved(*changed(FILES, path, ODD[rng.integers(len(ODD))]))
        try:
            found = values(score_files(iou_type=("bbox", "segm")[trial % 2]))
        except he.InputError as error:
            assert ("truth.json", "found.json")[path[0]] in str(error), path
            refused += 1
        else:
            assert all(value is None or 0 <= value <= 1 for value in found.values())
    assert 40 < refused < 110

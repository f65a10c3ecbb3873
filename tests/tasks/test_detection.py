"""The figures of detection equal pycocotools', however the images arrive."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from contract.coco_jobs import CATEGORIES, as_dicts, as_map, job, of_pycocotools
from helpers import codes, values
from PIL import Image

import honesteval as he
from honesteval.report import files

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")
TASK = he.Detection(box_format="xywh", class_names=CATEGORIES)
BY_CLASS = [f"det/AP/{name}" for name in CATEGORIES.values()]
ONE = {"boxes": [[10, 10, 40, 40]], "labels": [1]}


def score(targets, predictions, task=TASK, **options):
    return he.score(task, targets=targets, predictions=predictions, intervals=False, **options)


def close(wanted):
    return pytest.approx(wanted, abs=1e-9)


def picked(images, rows):
    return [[side[row] for row in rows] for side in images]


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(files, "_draw_all", lambda *_: [])


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_cocos_demo_gives_the_published_figures(cli, real_data, no_figures, kind):
    wanted = json.loads((real_data / "reference_tasks.json").read_text())["detection"][kind]
    files = real_data / wanted["dt"], "--labels", real_data / wanted["gt"]
    flags = "--task detection --no-intervals --tracking none --out run --strict-all"
    assert "absent-classes" in cli("score", *files, *flags.split(), f"iou_type={kind}").err
    result = he.load("run")
    found = {key.removeprefix("det/"): value for key, value in values(result).items()}
    assert {key: round(value, 3) for key, value in found.items()} == wanted["published"]
    assert found == close(wanted["stats"])
    by_class = pd.read_csv("run/per_class.csv", dtype={"class": str}).set_index("class").AP.dropna()
    assert by_class.to_dict() == close(wanted["AP_by_category_id"])
    assert codes(result) == ["absent-classes"]


@pytest.mark.parametrize("caps", [(1, 10, 100), (1, 2, 3), (2, 300)])
def test_boxes_equal_pycocotools(caps):
    task = he.Detection(box_format="xywh", class_names=CATEGORIES, max_detections=caps)
    for seed in range(10):
        files = job(caps[-1] + seed, n_images=1 + seed)
        found = values(score(*as_dicts(*files), task, metrics=BY_CLASS, checks=False))
        assert found == close(of_pycocotools(*files, caps=caps, by_class=True)), seed


@pytest.mark.parametrize(
    "form",
    [as_map, lambda mask: as_map(mask).astype(np.uint8) * 255, lambda mask: mask],
    ids=["booleans", "bytes", "polygons and RLE"],
)
def test_masks_equal_pycocotools(form):
    for seed in range(4):
        files = job(seed, shapes="masks")
        found = values(score(*as_dicts(*files, form), he.Detection(iou_type="segm"), checks=False))
        assert found == close(of_pycocotools(*files, "segm")), seed


def test_the_random_jobs_reach_the_edge_cases():
    from pycocotools.mask import iou

    images = [pair for seed in range(10) for pair in zip(*as_dicts(*job(seed)), strict=True)]
    full = [(t, p) for t, p in images if len(t["labels"]) > 1 and len(p["labels"])]
    overlaps = [iou(p["boxes"], t["boxes"], t["iscrowd"].tolist()) for t, p in full]
    assert {0.5, 0.75, 0.95} <= {value for own in overlaps for value in own.ravel()}
    assert any(0.5 < a == b < 1 for own in overlaps for *_, a, b in np.sort(own))
    assert {32**2, 96**2} <= {area for t, _ in images for area in t["area"]}
    assert any(t["iscrowd"].any() for t, _ in full)
    assert all(any(not len(pair[side]["labels"]) for pair in images) for side in (0, 1))


def test_no_detection_scores_zero_and_no_object_null():
    nothing = {"boxes": [], "labels": [], "scores": []}
    found = values(score([ONE], [nothing]))
    assert (found["det/AP"], found["det/AR100"], found["det/APs"]) == (0, 0, None)
    undefined = score([nothing], [ONE | {"scores": [1]}]).metrics["det/AP"]
    assert undefined.value is None and "no objects to find" in undefined.reason


def test_a_cap_of_300_finds_what_100_cannot():
    true = {"boxes": [[20 * at, 0, 10, 10] for at in range(150)], "labels": [1] * 150}
    capped = score([true], [true | {"scores": [0.5] * 150}])
    assert values(capped)["det/AP"] == close(67 / 101) and codes(capped) == ["detection-cap"]
    assert "50 objects cannot be found" in capped.checks[0].message
    raised = he.rescore(capped, max_detections=(1, 10, 300))
    assert (values(raised)["det/AP"], values(raised)["det/AR300"], codes(raised)) == (1, 1, [])


@pytest.mark.parametrize("box_format", ["xyxy", "cxcywh"])
def test_each_format_gives_the_same_figures_and_fingerprint(box_format):
    def converted(record):
        corner, size = np.hsplit(record["boxes"], 2)
        both = (corner, corner + size) if box_format == "xyxy" else (corner + size / 2, size)
        return record | {"boxes": np.hstack(both)}

    images = [[r | {"boxes": r["boxes"].round()} for r in side] for side in as_dicts(*job(1))]
    task = he.Detection(box_format=box_format, class_names=CATEGORIES)
    plain, other = score(*images), score(*(list(map(converted, side)) for side in images), task)
    assert values(other) == values(plain)
    assert other.provenance["data"]["fingerprint"] == plain.provenance["data"]["fingerprint"]


@pytest.mark.parametrize("seed", range(6))
def test_a_weight_counts_as_so_many_copies_at_any_scale(seed):
    images = as_dicts(*job(seed, n_images=12, ties=False))
    copies = np.random.default_rng(seed).integers(4, size=12)
    wanted = values(score(*picked(images, np.repeat(range(12), copies)), checks=False))
    for scale in (1, 0.37, 1e-12):
        assert values(score(*images, sample_weight=scale * copies, checks=False)) == close(wanted)


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_merged_accumulators_give_the_same_in_any_order(kind):
    files = job(5, n_images=9, shapes="boxes" if kind == "bbox" else "masks")
    images = as_dicts(*files, None if kind == "bbox" else as_map)
    task = he.Detection(iou_type=kind, **({"box_format": "xywh"} if kind == "bbox" else {}))
    first, second = (he.Accumulator(task, intervals=False) for _ in range(2))
    for meter, rows in ((second, [8, 2]), (first, [5]), (second, [0, 7, 1, 3]), (first, [6, 4])):
        meter.update(*picked(images, rows)[::-1])
    first.merge(pickle.loads(pickle.dumps(second)))
    assert values(first.compute()) == close(of_pycocotools(*files, kind))


def test_without_image_ids_ties_go_by_the_samples_ids():
    hit, miss = ONE | {"scores": [0.5]}, {"boxes": [[70, 0, 9, 9]], "labels": [1], "scores": [0.5]}
    assert values(score([ONE, ONE], [hit, miss], ids=[1, 2]))["det/AP"] == close(51 / 101)
    assert values(score([ONE, ONE], [hit, miss], ids=[2, 1]))["det/AP"] == close(51 / 202)


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_a_slice_is_its_images_scored_alone(kind):
    images = as_dicts(*job(2, 12, "both"), None if kind == "bbox" else as_map)
    task = TASK if kind == "bbox" else he.Detection(iou_type="segm")
    result = score(*images, task, metadata={"site": np.arange(12) % 2}, groups=np.arange(12) // 3)
    assert values(result) == values(score(*images, task))
    for site in (0, 1):
        found = {key: own.value for key, own in result.slices["site"][str(site)].items()}
        assert found == close(values(score(*picked(images, range(site, 12, 2)), task)))


def test_copies_of_an_image_in_one_group_do_not_narrow_the_interval():
    targets, predictions = picked(as_dicts(*job(3, 25, ties=False)), np.repeat(range(25), 6))

    def width(**groups):
        result = he.score(TASK, targets=targets, predictions=predictions, checks=False, **groups)
        return np.diff(result.metrics["det/AR100"].ci)

    assert width(groups=np.repeat(range(25), 6)) > 1.7 * width()


def test_a_saved_run_verifies_rescores_and_compares(cli, no_figures):
    files = job(3, n_images=30)
    targets, predictions = as_dicts(*files)
    score(targets, predictions, metrics=["det/AP/owl"], out="good")
    assert json.loads(cli("verify", "good", "--json").out)["problems"] == []
    capped = he.rescore("good", max_detections=(1, 2), metrics=BY_CLASS)
    assert values(capped) == close(of_pycocotools(*files, caps=(1, 2), by_class=True))
    with pytest.raises(he.InputError, match="iou_type"):
        he.rescore("good", iou_type="segm")

    good = he.load("good")
    worse = score(targets, [own | {"boxes": own["boxes"] + [6, 6, 0, 0]} for own in predictions])
    found = he.compare(good, worse, metrics=["det/AP"]).metrics["det/AP"]
    assert found.difference == close(values(worse)["det/AP"] - of_pycocotools(*files)["det/AP"])
    assert found.ci[0] < found.difference < found.ci[1] < 0
    other_labels = [own | {"iscrowd": 0 * own["iscrowd"]} for own in targets]
    with pytest.raises(he.InputError, match="labels"):
        he.compare(good, score(other_labels, predictions))


def test_a_class_is_asked_for_by_a_name_that_only_it_has_or_by_its_label():
    task = he.Detection(box_format="xywh", class_names={1: "crane", 2: "crane", 3: "owl"})
    images = [ONE], [ONE | {"scores": [1]}], task
    found = values(score(*images, metrics=["det/AP/1", "det/AP/owl"]))
    assert (found["det/AP/1"], found["det/AP/owl"]) == (1, None)
    with pytest.raises(he.InputError, match="several classes are called 'crane'"):
        score(*images, metrics=["det/AP/crane"])
    with pytest.raises(he.InputError, match="Did you mean 'det/AP/owl'"):
        score(*images, metrics=["det/AP/owls"])


OBJECTS = {
    "boxes": [[0, 0, 40, 40], [100, 0, 40, 40], [200, 200, 99, 99]],
    "labels": [1, 2, 1],
    "iscrowd": [0, 0, 1],
}
HIT = ([0, 0, 40, 40], 1, 0.9)
# Each scene's detections, and how many there are of each kind of error.
SCENES = {
    "all found": ([HIT, ([100, 0, 40, 20], 2, 0.9)], {"found": 2}),
    "nothing": ([], {"missed": 2}),
    "wrong class": ([HIT, ([100, 0, 40, 40], 1, 0.95)], {"found": 1, "wrong_class": 1}),
    "poor box": ([HIT, ([100, 0, 40, 19], 2, 0.95)], {"found": 1, "poor_box": 1}),
    "duplicate": ([([0, 0, 40, 30], 1, 0.95), HIT], {"found": 1, "duplicate": 1, "missed": 1}),
    "background": ([([100, 0, 40, 3], 2, 0.95)], {"background": 1, "missed": 2}),
    "both wrong": ([([100, 0, 40, 19], 1, 0.95)], {"background": 1, "missed": 2}),
    "in a crowd": ([([210, 210, 9, 9], 1, 0.95)] * 2, {"missed": 2}),
    "too faint": ([HIT, ([100, 0, 40, 19], 2, 0.1)], {"found": 1, "missed": 1}),
}


def test_each_error_has_its_kind(tmp_path):
    predictions = [
        {key: [own[at] for own in found] for at, key in enumerate(("boxes", "labels", "scores"))}
        for found, _ in SCENES.values()
    ]
    result = score([OBJECTS] * len(SCENES), predictions, ids=list(SCENES), out=tmp_path)
    samples, errors = result.samples().set_index("id"), pd.read_csv(tmp_path / "errors.csv")
    kinds = samples[errors.kind.str.replace(" ", "_")]
    assert {name: row[row > 0].to_dict() for name, row in kinds.iterrows()} == {
        name: wanted for name, (_, wanted) in SCENES.items()
    }
    assert list(samples.loss) == list(kinds.drop(columns="found").sum(axis=1))
    assert set(errors.threshold) == {0.9} and list(errors.from_threshold) == list(kinds.sum())
    assert list(errors.at_any_score - errors.from_threshold) == [0, 0, 1, 0, 0, -1]
    for figure in ("precision_recall", "errors", "worst_images"):
        assert len(Image.open(tmp_path / f"{figure}.png").getcolors(1 << 24)) > 2

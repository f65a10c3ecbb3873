"""A misreading of boxes or labels raises a check, and a detector that is merely weak none."""

import itertools
import json

import numpy as np
import pytest
from contract.coco_jobs import as_dicts
from helpers import codes

import honesteval as he

pytestmark = pytest.mark.filterwarnings("ignore::honesteval.EvaluationWarning")
FORMATS = ("xyxy", "xywh", "cxcywh")


def street(seed=0, n_images=10, n_classes=6, noise=0.04, confused=0.1):
    """Images of three sizes with six objects each, some at an edge; boxes are xywh."""
    rng = np.random.default_rng(seed)
    targets, predictions = [], []
    for image in range(n_images):
        height, width = [(480, 640), (600, 400), (300, 500)][image % 3]
        size = rng.uniform(20, 150, (6, 2))
        corner = rng.uniform(-0.1, 1.1, (6, 2)).clip(0, 1) * ([width, height] - size)
        boxes, labels = np.hstack([corner, size]), rng.integers(1, n_classes + 1, 6)
        targets.append({"boxes": boxes, "labels": labels, "image_size": (height, width)})
        found = np.abs(boxes + noise * rng.normal(size=(6, 4)) * np.tile(size, 2))
        named = np.where(rng.random(6) < confused, rng.integers(1, n_classes + 1, 6), labels)
        predictions.append({"boxes": found, "labels": named, "scores": rng.random(6)})
    return targets, predictions


def written(records, targets, form):
    """`form` is a format, and perhaps what else was done to the boxes."""
    box_format, _, how = form.partition(" ")
    for record, target in zip(records, targets, strict=True):
        boxes, (height, width) = record["boxes"], target["image_size"]
        fitted = 416 / max(height, width)
        boxes = {
            "": boxes,
            "fractions": boxes / [width, height, width, height],
            "stretched": boxes / [width, height, width, height] * 800,
            "doubled": 2 * boxes,
            "fitted": fitted * boxes,
            "padded": fitted * boxes + [208 - fitted * width / 2, 208 - fitted * height / 2, 0, 0],
            "y first": boxes[:, [1, 0, 3, 2]],
        }[how]
        corner, size = np.hsplit(boxes, 2)
        parts = {"xyxy": (corner, corner + size), "cxcywh": (corner + size / 2, size)}
        yield record | {"boxes": np.hstack(parts.get(box_format, (corner, size)))}


def checked(images, declared="xywh", forms=None, sized=True, **options):
    targets, predictions = (
        list(written(side, images[0], form))
        for side, form in zip(images, forms or (declared, declared), strict=True)
    )
    targets = targets if sized else [own | {"image_size": None} for own in targets]
    task = he.Detection(box_format=declared, **options)
    return he.score(task, targets=targets, predictions=predictions, intervals=False)


def noticed(images, declared, forms, sized=True):
    try:
        return "box-format" in codes(checked(images, declared, forms, sized))
    except he.InputError as error:
        return "its size is negative" in str(error)


def relabelled(images, change):
    return images[0], [own | {"labels": change(own["labels"])} for own in images[1]]


@pytest.fixture(scope="module")
def coco(real_data):
    names = "instances_val2014_100.json", "instances_val2014_fakebbox100_results.json"
    return as_dicts(*(json.loads((real_data / "detection" / name).read_text()) for name in names))


@pytest.mark.parametrize("sized", [True, False])
@pytest.mark.parametrize("declared", FORMATS)
def test_every_mix_up_of_formats_is_noticed_in_ten_images(declared, sized):
    images = street()
    mix_ups = set(itertools.product(FORMATS, repeat=2)) - {(declared, declared)}
    mix_ups |= {(declared, f"{declared} y first"), (f"{declared} fractions",) * 2}
    mix_ups |= {(declared, "cxcywh fractions"), ("cxcywh fractions", declared)}
    assert [forms for forms in mix_ups if not noticed(images, declared, forms, sized)] == []


@pytest.mark.parametrize("sized", [True, False])
@pytest.mark.parametrize("how", ["stretched", "doubled", "fitted", "padded"])
def test_detections_in_pixels_of_a_resized_input_are_noticed(how, sized):
    (check,) = checked(street(), "xyxy", ("xyxy", f"xyxy {how}"), sized).checks
    assert check.code == "box-format" and "detections' boxes scaled (by about" in check.message


def test_the_check_says_which_reading_fits():
    (check,) = checked(street(), "xywh", ("xywh", "xyxy")).checks
    assert "the detections' boxes read as xyxy (two corners)" in check.message
    (check,) = checked(street(noise=0), "xyxy", ("xyxy", "xyxy doubled")).checks
    assert "by about 0.50 in x and 0.50 in y" in check.message


@pytest.mark.parametrize(
    "kind",
    [
        {"noise": 0.2, "confused": 0.6},
        {"noise": 0.15, "n_classes": 1},
        {"n_classes": 2, "confused": 0.7, "n_images": 5},
        {"n_classes": 2, "n_images": 1},
    ],
    ids=["weak", "one class", "two classes", "one image"],
)
def test_sound_data_raises_no_doubt_of_its_reading(kind):
    for seed, (declared, sized) in enumerate(itertools.product(FORMATS, (True, False))):
        assert set(codes(checked(street(seed, **kind), declared, sized=sized))) <= {
            "absent-classes"
        }


@pytest.mark.parametrize(("step", "words"), [(1, "one above"), (-1, "one below")])
@pytest.mark.parametrize("n_classes", [1, 6])
def test_labels_that_are_off_by_one_are_noticed(step, words, n_classes):
    result = checked(relabelled(street(n_images=2, n_classes=n_classes), lambda own: own + step))
    assert codes(result) == ["absent-classes", "label-shift"] and words in result.checks[1].message


def test_two_swapped_classes_are_noticed_among_many_that_are_right():
    swapped = np.array([0, 1, 5, 3, 4, 2, 6])
    images = relabelled(street(n_images=40), swapped.__getitem__)
    (check,) = checked(images, class_names=dict(enumerate("abcdef", start=1))).checks
    assert check.code == "class-order" and "output 5 behaves as 'b'" in check.message


def test_cocos_demo_raises_the_checks_only_when_it_is_misread(coco):
    images = [side[:20] for side in coco]
    in_order = np.unique([label for side in coco for own in side for label in own["labels"]])
    for declared in FORMATS:
        assert codes(checked(images, declared)) == ["absent-classes"]
        assert all(noticed(images, declared, (own, own)) for own in FORMATS if own != declared)
    assert noticed(images, "xyxy", ("xyxy", "xyxy stretched"))
    assert "label-shift" in codes(checked(relabelled(images, lambda own: own - 1)))
    by_place = relabelled(coco, lambda own: 1 + np.searchsorted(in_order, own))
    assert "class-order" in codes(checked(by_place))


def test_a_lucky_class_does_not_hide_that_nothing_else_is_found():
    targets, predictions = street(n_images=60, n_classes=1000, noise=0, confused=0)
    astray = predictions[1:] + predictions[:1]
    astray[0] = {key: own[:1] for key, own in predictions[0].items()}
    result = checked((targets, astray))
    assert 0 < result.metrics["det/AP50"].value < 0.005
    assert "no-better-than-baseline" in codes(result)


def test_false_detections_that_cost_nothing_are_named_in_the_slice_too():
    true = [{"boxes": [[0, 0, 9, 9]], "labels": [label]} for label in (0, 1)]
    found = {"boxes": [[0, 0, 9, 9]] * 2, "labels": [0, 1], "scores": [0.9, 0.8]}
    task = he.Detection(class_names=["cat", "dog"])
    (check,) = he.score(task, targets=true[:1], predictions=[found], intervals=False).checks
    assert check.code == "absent-classes" and "(dog)" in check.message
    both = {"targets": true, "predictions": [found] * 2, "intervals": False}
    assert codes(he.score(task, **both)) == []
    assert "absent-classes" in codes(he.score(task, **both, metadata={"site": ["a", "b"]}))


def test_names_that_leave_out_the_background_are_doubted():
    images = street(n_classes=2)
    assert codes(checked(images, class_names=["cat", "dog"])) == ["ambiguous-classes"]
    assert codes(checked(images, class_names=["background", "cat", "dog"])) == []
    assert codes(checked(images, class_names={1: "cat", 2: "dog"})) == []


def test_areas_that_were_never_filled_in_are_doubted():
    targets, predictions = street()
    result = checked(([own | {"area": np.zeros(6)} for own in targets], predictions))
    assert codes(result) == ["ambiguous-columns"] and result.metrics["det/APm"].value is None


def test_strict_fails_on_a_misreading():
    targets, predictions = street()
    with pytest.raises(he.CheckFailed, match="box-format"):
        task = he.Detection(box_format="cxcywh")
        he.score(task, targets=targets, predictions=predictions, intervals=False, strict=True)

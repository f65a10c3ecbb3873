"""Small COCO jobs that are full of edge cases, and what pycocotools makes of them."""

import contextlib
import copy
import io
import warnings

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

HEIGHT, WIDTH = 144, 160
CATEGORIES = {1: "cat", 2: "dog", 5: "owl", 9: "fox"}
# Areas of 32² and 96², and sides whose twentieths are whole, for IoUs that lie on a threshold.
SIDES = [(32, 32), (16, 64), (96, 96), (20, 10), (40, 30), (60, 50), (100, 100), (5, 4)]


def job(seed, n_images=6, shapes="boxes", ties=True):
    """Annotations and results. `shapes` are "boxes", "masks", or "both" for results with each."""
    rng = np.random.default_rng(seed)
    image_ids = rng.choice(1000, n_images, replace=False).tolist()
    labels = rng.choice(list(CATEGORIES), rng.integers(1, 4), replace=False)
    objects, results = [], []
    for image in image_ids:
        boxes = []
        for _ in range(rng.integers(6)):
            boxes.append(_near(rng, boxes[-1]) if boxes and rng.random() < 0.5 else _box(rng))
        own = [{"image_id": image, "category_id": int(rng.choice(labels))} for _ in boxes]
        for entry, box in zip(own, boxes, strict=True):
            area = rng.choice([box[2] * box[3], 32**2, 96**2], p=[0.8, 0.1, 0.1])
            entry |= {"bbox": box, "area": float(area), "iscrowd": int(rng.random() < 0.15)}
        objects += own
        for _ in range(rng.choice([0, 3, 8, 14]) if results else 3):
            aim = own[rng.integers(len(own))] if own and rng.random() < 0.8 else None
            label = aim["category_id"] if aim and rng.random() < 0.85 else rng.choice([*labels, 9])
            results.append(
                {
                    "image_id": image,
                    "category_id": int(label),
                    "bbox": _near(rng, aim["bbox"]) if aim else _box(rng),
                    "score": int(rng.integers(5)) / 4 if ties else rng.random(),
                }
            )
    for entry in objects + results if shapes != "boxes" else ():
        entry["segmentation"] = _mask(rng, entry["bbox"], is_result="score" in entry)
        if shapes == "masks" and "score" in entry:
            del entry["bbox"]
    annotations = {
        "images": [{"id": image, "height": HEIGHT, "width": WIDTH} for image in image_ids],
        "categories": [{"id": label, "name": name} for label, name in CATEGORIES.items()],
        "annotations": [own | {"id": at + 1} for at, own in enumerate(_shuffled(rng, objects))],
    }
    return annotations, _shuffled(rng, results)


def _shuffled(rng, entries):
    return [entries[at] for at in rng.permutation(len(entries))]


def _box(rng):
    return [*(8.0 * rng.integers(6, size=2)).tolist(), *map(float, SIDES[rng.integers(len(SIDES))])]


def _near(rng, box):
    x, y, width, height = box
    return [
        box,
        [x, y, width * int(rng.integers(9, 21)) / 20, height],
        [x + int(rng.integers(-2, 3)) * 2, y, width, height],  # as far from two objects, at times
        [round(max(own + rng.normal(0, 0.06 * width), 0), 2) for own in box],
        [x, y, 0.0, height],
    ][rng.choice(5, p=[0.2, 0.3, 0.25, 0.22, 0.03])]


def _mask(rng, box, is_result):
    """Polygons, or an RLE of either kind. pycocotools takes only compressed ones as results."""
    x, y, width, height = box
    right, bottom = x + width, y + height
    polygons = [[x, y, right, y, right, bottom, x, bottom]]
    if rng.random() < 0.3:
        polygons = [[x, y, right, y, right, bottom], [x, y + height / 3, right, bottom, x, bottom]]
    form = 0 if is_result else rng.integers(3)
    if form == 1:
        return polygons
    rle = as_rle(polygons)
    if form == 0:
        return rle | {"counts": rle["counts"].decode()}
    pixels = as_map(rle).ravel(order="F")
    edges = np.flatnonzero(np.diff(pixels, prepend=False, append=~pixels[-1]))
    return rle | {"counts": np.diff(edges, prepend=0).tolist()}


def as_rle(mask):
    if isinstance(mask, list):
        return coco_mask.merge(coco_mask.frPyObjects(mask, HEIGHT, WIDTH))
    return coco_mask.frPyObjects(mask, *mask["size"]) if isinstance(mask["counts"], list) else mask


def as_map(mask):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of pycocotools, under NumPy 2
        return coco_mask.decode(as_rle(mask)).astype(bool)


def as_dicts(annotations, results, masks=None):
    """The targets and the predictions as torchvision has them, in the order of the images.

    Boxes stay xywh. `masks` is a function that gives each mask its form.
    """

    def of_image(entries, image, fields):
        own = [entry for entry in entries if entry["image_id"] == image["id"]]
        made = {key: np.array([entry[field] for entry in own]) for key, field in fields.items()}
        if masks:
            return made | {"masks": [masks(entry["segmentation"]) for entry in own]}
        return made | {"boxes": np.array([entry["bbox"] for entry in own]).reshape(-1, 4)}

    of_objects = {"labels": "category_id", "area": "area", "iscrowd": "iscrowd"}
    targets = [
        of_image(annotations["annotations"], image, of_objects)
        | {"image_id": image["id"], "image_size": (image["height"], image["width"])}
        for image in annotations["images"]
    ]
    of_results = {"labels": "category_id", "scores": "score"}
    return targets, [of_image(results, image, of_results) for image in annotations["images"]]


def of_pycocotools(annotations, results, iou_type="bbox", caps=(1, 10, 100), by_class=False):
    """Our keys for its figures. They are read off its tables, as its summary knows only cap 100."""
    with contextlib.redirect_stdout(io.StringIO()):
        true = COCO()
        true.dataset = {"info": {}, **copy.deepcopy(annotations)}
        true.createIndex()
        run = COCOeval(true, true.loadRes(copy.deepcopy(results)), iou_type)
        run.params.maxDets = list(caps)
        run.evaluate()
        run.accumulate()

    def mean(values):
        return float(values[values > -1].mean()) if (values > -1).any() else None

    precision, recall = run.eval["precision"][..., -1], run.eval["recall"]
    sizes = list(enumerate("sml", start=1))
    found = {
        "det/AP": mean(precision[..., 0]),
        "det/AP50": mean(precision[0, ..., 0]),
        "det/AP75": mean(precision[5, ..., 0]),
        **{f"det/AP{letter}": mean(precision[..., size]) for size, letter in sizes},
        **{f"det/AR{cap}": mean(recall[:, :, 0, at]) for at, cap in enumerate(caps)},
        **{f"det/AR{letter}": mean(recall[:, :, size, -1]) for size, letter in sizes},
    }
    for at, label in enumerate(run.params.catIds if by_class else ()):
        found[f"det/AP/{true.cats[label]['name']}"] = mean(precision[:, :, at, 0])
    return found

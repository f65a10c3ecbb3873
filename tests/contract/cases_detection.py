import numpy as np
import torch
from contract import coco_jobs
from contract.case import Case
from contract.cases_segmentation import as_lists
from contract.oracles import under
from pycocotools import mask as coco_mask

import honesteval as he


def draw(seed, masks=None):
    """Boxes have two corners, which lie on whole pixels so that no precision moves them."""
    job = coco_jobs.job(seed, 9, "masks" if masks else "boxes", ties=False)
    targets, predictions = coco_jobs.as_dicts(*job, masks)
    for own in () if masks else (*targets, *predictions):
        corner, size = np.hsplit(own["boxes"].round(), 2)
        own["boxes"] = np.hstack([corner, corner + size])
    return predictions, targets


def soft_maps(seed):
    """As Mask R-CNN gives them: (k, 1, H, W) probabilities."""
    predictions, targets = draw(seed, coco_jobs.as_map)
    for own in (*targets, *predictions):
        own["masks"] = np.reshape(own["masks"], (-1, coco_jobs.HEIGHT, coco_jobs.WIDTH)) > 0
    return [own | {"masks": 0.3 + 0.4 * own["masks"][:, None]} for own in predictions], targets


def of_images(predictions, targets, **options):
    """By pycocotools, after writing both as COCO has them."""

    def entries(record, image):
        for at, label in enumerate(record["labels"].tolist()):
            entry = {"image_id": image, "category_id": int(label)}
            if "masks" in record:
                pixels = np.asfortranarray(record["masks"][at].squeeze() > 0.5, dtype=np.uint8)
                entry["segmentation"] = coco_mask.encode(pixels)
            else:
                left, top, right, bottom = record["boxes"][at].tolist()
                entry["bbox"] = [left, top, right - left, bottom - top]
            names = {"scores": "score", "area": "area", "iscrowd": "iscrowd"}
            yield entry | {name: record[key][at] for key, name in names.items() if key in record}

    ids = [target["image_id"] for target in targets]
    results, objects = (
        [entry for own, image in zip(side, ids, strict=True) for entry in entries(own, image)]
        for side in (predictions, targets)
    )
    annotations = {
        "images": [{"id": at, "height": coco_jobs.HEIGHT, "width": coco_jobs.WIDTH} for at in ids],
        "categories": [{"id": at, "name": name} for at, name in coco_jobs.CATEGORIES.items()],
        "annotations": [own | {"id": at + 1} for at, own in enumerate(objects)],
    }
    return coco_jobs.of_pycocotools(annotations, results, **options)


def with_cats(predictions, targets):
    found = of_images(predictions, targets, by_class=True)
    return {key: found[key] for key in found if key == "det/AP/cat" or "AP/" not in key}


def few_scores(predictions, targets):
    """Ties go by image id, as in COCO, and each image takes its id along."""
    return [own | {"scores": own["scores"].round(0)} for own in predictions], targets


CASES = [
    Case(
        "boxes",
        he.Detection(class_names=coco_jobs.CATEGORIES),
        lambda: {"test": draw(1), "shift": draw(4)},
        lambda sets: with_cats(*sets["test"]) | under("shift/", with_cats(*sets["shift"])),
        collate=as_lists,
        options={"metrics": ["det/AP/cat"]},
        tie=few_scores,
    ),
    Case(
        "masks",
        he.Detection(iou_type="segm"),
        lambda: {"test": soft_maps(7)},
        lambda sets: of_images(*sets["test"], iou_type="segm"),
        collate=as_lists,
        tie=few_scores,
        dtypes=(torch.bfloat16,),
        batch_sizes=(4, 1),
    ),
]

"""Pictures of coloured rectangles, a detector of them in torchvision's manner, and pycocotools."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image

CATEGORIES = {2: "red", 5: "green", 9: "blue"}  # in the order of the channels
TWELVE = [
    f"det/{key}"
    for key in (
        "AP",
        "AP50",
        "AP75",
        "APs",
        "APm",
        "APl",
        "AR1",
        "AR10",
        "AR100",
        "ARs",
        "ARm",
        "ARl",
    )
]


def scene(index, size=None):
    """(H, W, 3) bytes with a rectangle in each channel, and their corners, a little off."""
    rng = np.random.default_rng(index)
    height, width = size or (40 + 4 * (index % 3), 60 - 4 * (index % 2))
    pixels, boxes = np.zeros((height, width, 3), np.uint8), []
    for channel in range(3):
        left, top = 17 * channel + rng.integers(2, 5), rng.integers(2, 15)
        right, bottom = left + rng.integers(8, 12), top + rng.integers(10, 20)
        pixels[top:bottom, left:right, channel] = rng.integers(180, 256)
        boxes.append([left, top, right + rng.integers(3), bottom + rng.integers(4)])
    return pixels, np.array(boxes, float)


def as_tensor(pixels):
    return torch.from_numpy(np.array(pixels)).permute(2, 0, 1) / 255


def samples(n=7, size=None):
    """As a torchvision dataset gives them."""
    return [
        (as_tensor(pixels), {"boxes": torch.tensor(boxes).float(), "labels": torch.arange(1, 4)})
        for pixels, boxes in (scene(index, size) for index in range(n))
    ]


def collate(batch):
    return tuple(zip(*batch, strict=True))


class Detector(torch.nn.Module):
    """Finds what is bright in each channel. With `pads`, its scores depend on the batch."""

    def __init__(self, labels=(1, 2, 3), pads=False):
        super().__init__()
        self.labels, self.pads = list(labels), pads
        self.gain = torch.nn.Parameter(torch.ones(3))

    def forward(self, images, targets=None):
        if self.training:
            assert targets is not None, "targets should not be none when in training mode"
            return {"loss": (self.gain - 2).square().sum()}
        height = max(image.shape[1] for image in images)
        return [self.detect(image, height / 50 if self.pads else 1) for image in images]

    def detect(self, image, factor):
        masks = image > 0.5
        found = masks.flatten(1).any(dim=1)
        boxes = []
        for mask in masks[found]:
            rows, columns = mask.nonzero().T
            boxes.append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        return {
            "boxes": torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4),
            "labels": torch.tensor(self.labels)[found],
            "scores": factor * (self.gain * image.amax(dim=(1, 2))).sigmoid()[found],
            "masks": masks[found, None].float(),
        }


def write_coco(path="coco.json", n=6, categories=CATEGORIES):
    """Its pictures go to pictures/. Gives the file's content."""
    Path("pictures").mkdir(exist_ok=True)
    images, annotations = [], []
    for index in range(n):
        pixels, boxes = scene(index)
        Image.fromarray(pixels).save(f"pictures/{index}.png")
        image = {"id": 900 - 7 * index, "file_name": f"{index}.png", "camera": "ab"[index % 2]}
        images.append({**image, "height": pixels.shape[0], "width": pixels.shape[1]})
        for category, (left, top, right, bottom) in zip(categories, boxes.tolist(), strict=False):
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image["id"],
                "category_id": category,
                "bbox": [left, top, right - left, bottom - top],
                "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
                "area": 2000 if index == 1 else (right - left) * (bottom - top),
                "iscrowd": int(len(annotations) == 7),
            }
            annotations.append(annotation)
    named = [{"id": own, "name": name} for own, name in categories.items()]
    return saved({"images": images, "annotations": annotations, "categories": named}, path)


def saved(content, path="coco.json"):
    Path(path).write_text(json.dumps(content))
    return content


def coco_results(content, detect, category_of, masks=False):
    """`detect` takes a picture of Pillow's. A label without a category is left out."""
    from pycocotools import mask as coco

    results = []
    for image in content["images"]:
        with torch.no_grad():
            found = detect(Image.open(Path("pictures", image["file_name"])).convert("RGB"))
        for row, label in enumerate(found["labels"].tolist()):
            result = {"image_id": image["id"], "score": found["scores"][row].item()}
            if masks:
                mask = np.asfortranarray(found["masks"][row, 0].numpy() > 0.5).view(np.uint8)
                rle = coco.encode(mask)
                result["segmentation"] = {**rle, "counts": rle["counts"].decode()}
            else:
                left, top, right, bottom = found["boxes"][row].tolist()
                result["bbox"] = [left, top, right - left, bottom - top]
            if label in category_of:
                results.append({**result, "category_id": category_of[label]})
    return results


def by_pycocotools(results, iou_type="bbox", path="coco.json"):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(path)
        evaluation = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results))), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return [None if value == -1 else value for value in evaluation.stats]


def twelve(result):
    return [result.metrics[key].value for key in TWELVE]

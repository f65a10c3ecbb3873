"""COCO annotations and results, each with boxes and masks."""

import json
from pathlib import Path


def square(image, left):
    outline = [left, 10, left + 20, 10, left + 20, 30, left, 30]
    return {
        "image_id": image,
        "category_id": 1,
        "bbox": [left, 10, 20, 20],
        "segmentation": [outline],
    }


images = (1, 2, 3)
instances = {
    "images": [{"id": image, "height": 64, "width": 64} for image in images],
    "categories": [{"id": 1, "name": "cat"}],
    "annotations": [{"id": image, **square(image, 10)} for image in images],
}
results = [{"score": 1 / image, **square(image, 10 + image)} for image in images]
Path("instances.json").write_text(json.dumps(instances))
Path("results.json").write_text(json.dumps(results))

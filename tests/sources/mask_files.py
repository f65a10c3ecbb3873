"""Small folders of masks, for the tests of `score` and of the data sources."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

LABELS = np.array([[0, 0, 1, 1], [0, 2, 2, 1], [0, 2, 2, 1]], np.uint8)
LABEL_IDS = np.array([[0, 7, 7, 8], [26, 26, 7, 8], [26, 33, 33, 4]], np.uint8)
TRAIN_IDS = np.array([[255, 0, 0, 1], [13, 13, 0, 1], [13, 18, 18, 255]], np.uint8)


def write(name, values=LABELS, spacing=(1, 1, 1), **options):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    elif ".nii" in path.suffixes:
        nibabel = pytest.importorskip("nibabel", reason="the medical extra is not installed")
        nibabel.save(nibabel.Nifti1Image(values, np.diag([*spacing, 1.0])), path)
    elif path.suffix.lower() in (".png", ".jpg", ".tif"):
        image = values if isinstance(values, Image.Image) else Image.fromarray(values)
        image.save(path, **options)
    else:
        path.write_text("{}")


def write_all(folder, names, values=LABELS):
    for name in names.split():
        write(Path(folder, name), values)


def write_cityscapes(folder, kinds=("labelIds", "labelTrainIds")):
    for city in ("bonn", "ulm"):
        start = f"{folder}/{city}/{city}_000000_000019_gtFine"
        write(f"{start}_color.png", np.stack([LABELS, LABEL_IDS, TRAIN_IDS], axis=-1))
        write(f"{start}_instanceIds.png", LABEL_IDS.astype(np.uint16) * 1000)
        write(f"{start}_polygons.json")
        for kind in kinds:
            write(f"{start}_{kind}.png", LABEL_IDS if kind == "labelIds" else TRAIN_IDS)


def write_pictures_and_masks(with_dataset):
    """The folders images and masks, a.txt with one of their names, and perhaps `saved`."""
    write_all(".", "images/a.png masks/a.png")
    write_all(".", "images/b.png masks/b.png", LABELS[::-1])
    Path("a.txt").write_text("a")
    if with_dataset:
        datasets = pytest.importorskip("datasets", reason="the datasets extra is not installed")
        cells = [{"bytes": Path(f"masks/{name}.png").read_bytes(), "path": name} for name in "ab"]
        columns = {"image": cells, "mask": cells, "other": cells[::-1]}
        datasets.Dataset.from_dict(columns).save_to_disk("saved")

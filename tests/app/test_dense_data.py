"""Pictures with masks under Hydra: a perfect model scores 1, or the run says why not."""

import sys

import pytest
from helpers import codes

import honesteval as he

SCENES = '''
import numpy as np, torch
from PIL import Image, ImageOps


def scene(seed, form):
    """The mask is painted into the picture's channels."""
    blocks = np.random.default_rng(seed).integers(3, size=(3, 4))
    mask = blocks.repeat(32, 0).repeat(32, 1)
    picture = Image.fromarray((255 * np.eye(3)[mask]).astype("uint8"))
    if form == "picture":
        return picture, Image.fromarray(mask.astype("uint8")).convert("P")
    if form == "bytes":
        return np.array(picture), torch.tensor(mask)
    if form == "square":
        return picture, torch.tensor(blocks.repeat(32, 0).repeat(24, 1))
    return picture, torch.tensor(mask[::2, ::2] if form == "half" else mask)


def scenes(form="array"):
    return [scene(seed, form) for seed in range(8)]


def tensor(picture):
    return torch.tensor(np.array(picture)).permute(2, 0, 1) / 255


def resize(picture): return tensor(picture.resize((64, 64))) * 2 - 1
def crop(picture): return tensor(ImageOps.crop(picture, 6))
def crop_bytes(array): return tensor(array[6:-6, 6:-6])
def pad(picture): return tensor(ImageOps.pad(picture, (128, 128)))
def flip(picture): return tensor(ImageOps.mirror(picture))


def uneven(form):
    items = []
    for i in range(6):
        mask = torch.randint(3, (8 + i, 8))
        image = 5 * torch.eye(3)[mask].permute(2, 0, 1)
        named = {"image": image, "mask": mask, "id": f"im{i}", "file": f"{i}.png"}
        items.append(named if form == "dict" else (image, mask))
    return items
'''


@pytest.fixture
def run(cli, tmp_path):
    (tmp_path / "scenes.py").write_text(SCENES)
    fixed = "evaluator=segmentation model=custom model.net._target_=torch.nn.Identity data=custom"
    quiet = "tracking=none evaluator.intervals=false snapshot=false hydra.run.dir=out"

    def run(dataset, *words):
        dataset = f"data.dataset._target_=scenes.{dataset}"
        outcome = cli("run", *fixed.split(), *quiet.split(), dataset, *words)
        assert outcome.status == 0, outcome.err
        return he.load("out")

    yield run
    sys.modules.pop("scenes", None)


@pytest.mark.parametrize(
    ("form", "transform"),
    [
        ("array", "size:96,crop:84"),
        ("array", "size:48,crop:[40,32]"),
        ("half", "crop:84"),
        ("square", "size:[96,96],crop:80"),
        ("picture", "crop:84"),
    ],
)
def test_a_crop_cuts_the_mask_too(run, form, transform):
    words = f"data.dataset.form={form}", f"data.transform={{{transform},std:0.1}}"
    result = run("scenes", *words)
    assert result.metrics["seg/mIoU"].value > 0.99 and codes(result) == []


@pytest.mark.parametrize("name", ["resize", "crop", "pad", "flip"])
def test_a_users_transform_that_moves_pixels_is_a_check(run, name):
    result = run("scenes", f"data.transform._target_=scenes.{name}")
    assert ("preprocessing" in codes(result)) == (name != "resize")
    assert (result.metrics["seg/mIoU"].value > 0.97) == (name == "resize")


@pytest.mark.parametrize(
    ("form", "transform", "fires"),
    [
        ("bytes", "_target_=scenes.crop_bytes", True),
        ("bytes", "_target_=scenes.tensor", False),
        ("square", "crop=84", True),
    ],
)
def test_other_layouts_and_proportions_are_looked_at_too(run, form, transform, fires):
    result = run("scenes", f"data.dataset.form={form}", f"data.transform.{transform}")
    assert ("preprocessing" in codes(result)) == fires
    assert (result.metrics["seg/mIoU"].value == 1) != fires


@pytest.mark.parametrize("form", ["tuple", "dict"])
def test_items_may_differ_in_size(run, form):
    result = run("uneven", f"data.dataset.form={form}")
    assert result.metrics["seg/mIoU"].value == 1 and codes(result) == []
    assert len(result.provenance["data"]["classes"]) == 3

"""`data=mask_folder` and `data=hf_dataset`."""

import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import codes
from PIL import Image, ImageOps
from sources.mask_files import LABELS, TRAIN_IDS, write, write_all, write_cityscapes

import honesteval as he
from honesteval.core.doubts import collecting_doubts, take_doubts
from honesteval.sources.data.hf_dataset import hf_dataset
from honesteval.sources.data.mask_folder import mask_folder
from honesteval.sources.parts import ForTask, ModelParts

SEGMENTATION, DEPTH = ForTask("segmentation", "map"), ForTask("pixel_regression", "map")
CLASSES, DETECTION = ForTask("classification"), ForTask("detection", "objects")
QUICK = ("tracking=none", "snapshot=false", "evaluator.intervals=false", "hydra.run.dir=run")
ORACLE = """
import torch


class Net(torch.nn.Module):
    '''A pixel's brightness is its class.'''

    def forward(self, x):
        return -(255 * x[:, :1] - torch.arange(3.0)[:, None, None]).abs()
"""
MODEL = ("model=custom", "model.net._target_=oracle.Net", "data.transform.std=1")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("oracle.py").write_text(ORACLE)
    yield
    sys.modules.pop("oracle", None)


def with_doubts(source, path, labels=None, **options):
    with collecting_doubts():
        parts = source(path, ModelParts(None, labels=labels), **options)
        parts.doubts = " ".join(check.message for check in take_doubts())
    return parts


def folder(images="images", **options):
    return with_doubts(mask_folder, images, **{"masks": "masks", "task": SEGMENTATION, **options})


def exif_turning(turn):
    exif = Image.Exif()
    exif[0x0112] = turn
    return exif


def test_a_run_on_a_mask_folder(cli):
    write_all("images", "x/a.png x/unlabelled.png")
    write("masks/x/a_mask.png")
    write_all(".", "images/y/b_0000.png masks/y/b.npy", np.tile(LABELS, (2, 1)))
    keys = ("data.images=images", "data.masks=masks", "data.metadata=folder")
    outcome = cli("run", "evaluator=segmentation", *MODEL, "data=mask_folder", *keys, *QUICK)
    assert outcome.status == 0, outcome.err
    result = he.load("run")
    assert result.metrics["seg/mIoU"].value == 1 and "skipped-files" in codes(result)
    assert result.samples()[["file", "folder"]].to_numpy().tolist() == [
        ["images/x/a.png", "x"],
        ["images/y/b_0000.png", "y"],
    ]
    assert result.provenance["data"]["n_without_mask"] == 1


def test_cityscapes_brings_its_class_names():
    write_cityscapes("masks")
    for city in ("bonn", "ulm"):
        write(f"images/{city}/{city}_000000_000019_leftImg8bit.png")
    parts = folder(label_map="cityscapes")
    assert len(parts.class_names) == 19 and parts.columns["folder"].tolist() == ["bonn", "ulm"]
    np.testing.assert_array_equal(parts.dataset[1][1], TRAIN_IDS)
    assert (
        not parts.doubts and "data.label_map=cityscapes" in folder(mask_suffix="_labelIds").doubts
    )


def test_voc_is_held_to_its_split():
    write_all("images", "a.jpg b.jpg c.jpg")
    write_all("masks", "a.png b.png")
    write(split := Path("ImageSets/Segmentation/val.txt"))
    assert "1 of 3 pictures" in folder().doubts and f"data.split_file={split}" in folder().doubts
    split.write_bytes(b"\xef\xbb\xbfb \r\n\r\n")
    parts = folder(split_file=str(split))
    assert parts.dataset.paths == [Path("images/b.jpg")] and not parts.doubts
    split.write_text("b\nc\n")
    with pytest.raises(he.InputError, match="lists 'c', and masks has no such mask"):
        folder(split_file=str(split))


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ("masks/b.png", {}, "the mask masks/b.png has no picture in images"),
        ("images/a.jpg", {}, "images/a.jpg and images/a.png could each be the picture"),
        ("masks/b.png images/b_0000.png images/b_0001.png", {}, "are channels of one case"),
        ("", {"task": CLASSES}, "Set evaluator=segmentation"),
        ("", {"label_scale": 2}, "is for pixel_regression"),
        ("", {"masks": "nowhere"}, "nowhere does not exist"),
    ],
    ids=range(6),
)
def test_bad_mask_folders(files, options, cause):
    write_all(".", f"images/a.png masks/a.png {files}")
    with pytest.raises(he.InputError, match=cause):
        folder(**options)


def test_black_and_white_masks_depth_maps_and_pictures_alone():
    write_all("images", "a.png b.png")
    write("images/a_mask.png", LABELS * 0)
    write("images/b_mask.png", (LABELS > 0).astype(np.uint8) * 255)
    parts = folder(masks="images")
    np.testing.assert_array_equal(parts.dataset[1][1], LABELS > 0)
    assert parts.record["label_map"] == "{255:1}" and not parts.doubts
    assert "read as class 1, 'b'" in folder(masks="images", labels=["a", "b", "c"]).doubts
    assert folder(masks="images", label_map={}).dataset[1][1].max() == 255
    assert "data.label_scale" in folder(masks="images", task=DEPTH).doubts
    assert folder(masks="images", task=DEPTH, label_scale=0.5).dataset[1][1].max() == 127.5
    assert len(folder(masks="images", labelled=False).dataset) == 2


def test_the_evaluators_ignore_index_is_the_void_of_the_masks():
    def task(**options):
        return ForTask("segmentation", "map", options)

    write("images/a.png", LABELS[:1])
    write("masks/a.png", np.array([[0, 1, 256, 847]], np.uint16))
    parts = folder(label_map="reduce_zero", task=task(ignore_index=-1))
    assert parts.dataset[0][1].tolist() == [[-1, 0, 255, 846]]
    with pytest.raises(he.InputError, match="marks pixels without a class"):
        folder(label_map="reduce_zero", task=task(ignore_index=None))
    write("masks/a.png", LABELS[:1] * 255)
    assert folder(task=task(ignore_index=255)).dataset[0][1].max() == 255
    assert "read as class 1. Say which" in folder(task=task(n_classes=3)).doubts


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("turn", range(2, 9))
def test_a_mask_lies_on_its_turned_picture(turn, suffix):
    stored = np.arange(12, dtype=np.uint8).reshape(3, 4)
    write(f"images/a.{suffix}", stored, exif=exif_turning(turn))
    write("turned.png", stored, exif=exif_turning(turn))
    upright = np.array(ImageOps.exif_transpose(Image.open("turned.png")))
    for orientation, mask in (("stored", stored), ("upright", upright)):
        write("masks/a.png", mask)
        declared, left_open = folder(mask_orientation=orientation), folder()
        shapes_tell = turn > 4
        assert not declared.doubts and ("mask_orientation" in left_open.doubts) != shapes_tell
        for parts in (declared, left_open) if shapes_tell else (declared,):
            picture, labels = parts.dataset[0]
            assert labels.tolist() == np.array(picture)[..., 0].tolist() == upright.tolist()
    write("masks/a.png", stored[:2])
    with pytest.raises(he.InputError, match=r"pixels, and masks/a\.png 2 x 4"):
        folder()


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    library = pytest.importorskip("datasets", reason="the datasets extra is not installed")
    monkeypatch.setattr(library.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(library.config, "HF_HUB_OFFLINE", True)
    return library


@pytest.fixture
def table(datasets):
    """Two pictures with these columns; a pair is the values and their feature."""

    def make(**columns):
        columns = {"image": ([Image.fromarray(LABELS)] * 2, datasets.Image()), **columns}
        columns = {name: own for name, own in columns.items() if own is not None}
        typed = {name: own for name, own in columns.items() if isinstance(own, tuple)}
        made = datasets.Dataset.from_dict(columns | {name: own[0] for name, own in typed.items()})
        for name, (_, feature) in typed.items():
            made = made.cast_column(name, feature)
        return made

    return make


def saved(dataset, **options):
    name = f"saved{len(list(Path().glob('saved*')))}"
    dataset.save_to_disk(name)
    return with_doubts(hf_dataset, name, **{"task": CLASSES, **options})


def targets(parts):
    return [parts.dataset[row][1] for row in range(len(parts.dataset))]


def test_classes_are_matched_to_the_models_by_name(datasets, table):
    pets = datasets.ClassLabel(names=["dog", "tabby_cat"])
    data = table(label=([0, 1], pets), site=["a", "b"])
    parts = saved(data, labels=["Tabby cat", "fox", "dog"])
    assert targets(parts) == [2, 0] and parts.dataset[0][0].mode == "RGB"
    assert parts.columns["site"].tolist() == ["a", "b"]
    assert saved(data).class_names == ["dog", "tabby_cat"]
    assert targets(saved(table(label=["b", "a"]), labels=["a", "b"])) == [1, 0]
    twins = datasets.ClassLabel(names=["crane, bird", "crane"])
    assert targets(saved(table(label=([1, 0], twins)), labels=["crane, bird", "Crane"])) == [1, 0]
    for dataset, options, cause in (
        (data, {"labels": ["dog", "fox"]}, "no class matches 'tabby_cat'"),
        (table(label=([-1, -1], pets)), {}, "include -1, which marks a sample without a label"),
        (table(label=[0.5, 1.5]), {}, "are no indices"),
        (table(label=[0, None]), {}, "row 1 of .* has nothing in 'label'"),
        (table(label=[0, 1], target=[1, 0]), {}, "Set data.label_column"),
        (data, {"label_map": "reduce_zero"}, "does not go with evaluator=classification"),
    ):
        with pytest.raises(he.InputError, match=cause):
            saved(dataset, **options)


def test_splits_parquet_files_texts_and_the_hub(datasets, table, monkeypatch):
    first, second = table(label=[0, 1]), table(label=[1, 1])
    splits = datasets.DatasetDict(train=first, validation=second)
    assert targets(saved(splits, split="validation")) == [1, 1]
    with pytest.raises(he.InputError, match="one of: train, validation"):
        saved(splits)
    assert "has no splits" in saved(first, split="validation").doubts
    first.to_parquet("repo/data/train-00000-of-00001.parquet")
    second.to_parquet("repo/data/test-00000-of-00001.parquet")
    assert targets(with_doubts(hf_dataset, "repo")) == [1, 1]
    both = with_doubts(hf_dataset, "repo/data/*.parquet")
    assert targets(both) == [1, 1, 0, 1] and "several splits (test, train)" in both.doubts
    assert not with_doubts(hf_dataset, "repo/data/test-*.parquet").doubts
    texts = table(image=None, premise=["a", "b"], hypothesis=["c", "d"], label=[1, 0])
    assert saved(texts).dataset[1] == (("b", "d"), 0)
    asked = []
    monkeypatch.setattr(datasets, "load_dataset", lambda *a, **k: asked.append((a, k)) or first)
    assert targets(with_doubts(hf_dataset, "owner/name", subset="s", revision="r")) == [0, 1]
    wanted = {"split": "test", "revision": "r", "trust_remote_code": False}
    assert asked == [(("owner/name", "s"), wanted)]
    for path in ("./nowhere", "nowhere.parquet", "oracle.py"):
        with pytest.raises(he.InputError, match=path.lstrip("./")):
            with_doubts(hf_dataset, path)


def test_a_run_on_a_column_of_masks(cli, datasets, table):
    shifted = Image.fromarray(LABELS + 1)
    shifted.putpalette(bytes(range(255, 240, -1)))
    table(annotation=([shifted] * 2, datasets.Image())).to_parquet("test.parquet")
    keys = ("data=hf_dataset", "data.path=test.parquet", "data.label_map=reduce_zero")
    outcome = cli("run", "evaluator=segmentation", *MODEL, *keys, *QUICK)
    assert outcome.status == 0, outcome.err
    result = he.load("run")
    assert result.metrics["seg/mIoU"].value == 1 and result.samples()["row"].tolist() == [0, 1]
    nested = saved(table(mask=[LABELS.tolist()] * 2), task=SEGMENTATION)
    np.testing.assert_array_equal(targets(nested)[1], LABELS)


def test_objects_are_read_in_either_layout(datasets, table):
    fields = {
        "bbox": datasets.Sequence(datasets.Value("float32")),
        "category": datasets.ClassLabel(names=["cat", "dog"]),
        "area": datasets.Value("int64"),
    }
    by_field = [
        {"bbox": [[0, 1, 2, 2], [1, 0, 1, 1]], "category": [1, 0], "area": [3, 1]},
        {"bbox": [], "category": [], "area": []},
    ]
    by_object = [
        [dict(zip(row, own, strict=True)) for own in zip(*row.values(), strict=True)]
        for row in by_field
    ]
    lists = {name: datasets.Sequence(feature) for name, feature in fields.items()}
    for objects in ((by_field, lists), (by_object, [fields])):
        parts = saved(table(objects=objects), task=DETECTION, labels=["N/A", "dog", "N/A", "cat"])
        full, empty = targets(parts)
        assert full["boxes"].tolist() == by_field[0]["bbox"] and full["area"].tolist() == [3, 1]
        assert full["labels"].tolist() == [1, 3] and full["image_size"] == (3, 4)
        assert empty["boxes"].shape == (0, 4) and empty["labels"].shape == (0,)
        assert full["box_format"] == parts.record["box_format"] == "xywh"
    short = [{"bbox": [[0, 1, 2]], "category": [0]}] * 2
    with pytest.raises(he.InputError, match=r"row 0 of .* and the bbox \[\[0, 1, 2\]\]"):
        saved(table(objects=short), task=DETECTION)

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import honesteval as he
from honesteval._utils.secrets import masked
from honesteval.sources.data import pictures
from honesteval.sources.data.pictures import image_folder, open_picture
from honesteval.sources.data.preprocessing import Preprocessing
from honesteval.sources.parts import ModelParts

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
MEAN_COLOUR = "import torch\ndef net(): return lambda x: 9 * x.mean((2, 3))"


def folder_of(root, names, size=(6, 4)):
    for name in names:
        (root / name).mkdir(parents=True)
        Image.new("RGB", size, COLOURS.get(name.lower(), 0)).save(root / name / "a.png")
    return str(root)


def test_pictures_as_people_keep_them_are_read_as_a_viewer_shows_them(tmp_path):
    grey = np.arange(24, dtype=np.uint8).reshape(4, 6) * 10
    upright = Image.fromarray(grey)
    turned, exif = upright.rotate(90, expand=True), Image.Exif()
    exif[0x0112] = 6
    turned.save(tmp_path / "turned.png", exif=exif)
    for mode in ("L", "P", "RGBA", "LA"):
        upright.convert(mode).save(tmp_path / f"{mode}.PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for path in tmp_path.iterdir():
        assert (np.asarray(open_picture(path)) == grey[..., None]).all(), path.name


def test_twelve_bits_in_sixteen_are_doubted_since_they_come_out_black(tmp_path):
    Image.fromarray(np.full((4, 4), 3000, np.uint16)).save(tmp_path / "scan.png")
    with pytest.warns(UserWarning, match="nearly black"):
        assert np.asarray(open_picture(tmp_path / "scan.png")).max() == 11


def test_clutter_is_passed_over_and_an_empty_class_keeps_its_place(tmp_path):
    folder_of(tmp_path, ["ant", "cat"])
    (tmp_path / "bee").mkdir()
    (tmp_path / ".ipynb_checkpoints").mkdir()
    for name in (".DS_Store", "ant/.DS_Store", "ant/._a.png", "cat/Thumbs.db", "cat/notes.txt"):
        (tmp_path / name).write_text("clutter")
    Image.new("RGB", (2, 2)).save(tmp_path / "cat/B.JPEG")
    with pytest.warns(he.EvaluationWarning, match=r"1 files .* cat/notes\.txt"):
        parts = image_folder(str(tmp_path), ModelParts(None))
    assert (parts.class_names, parts.labels.tolist()) == (["ant", "bee", "cat"], [0, 2, 2])


def test_folders_are_matched_to_the_models_labels_by_name(tmp_path):
    model = ModelParts(None, labels=["tench, Tinca tinca", "tabby cat", "daisy"])
    parts = image_folder(folder_of(tmp_path / "a", ["Daisy", "tabby_cat", "tench"]), model)
    assert parts.labels.tolist() == [2, 1, 0]
    with pytest.raises(he.InputError, match="rose"):
        image_folder(folder_of(tmp_path / "b", ["daisy", "rose"]), model)


def test_a_picture_that_is_unreadable_or_too_large_is_named(tmp_path, monkeypatch):
    path = Path(folder_of(tmp_path, ["red"], (60, 40)), "red/a.png")
    with monkeypatch.context() as patch, pytest.raises(he.InputError, match="over 2,000 pixels"):
        patch.setattr(pictures, "MAX_PIXELS", 2000)
        open_picture(path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(he.InputError, match=r"a\.png cannot be read"):
        open_picture(path)


def test_preprocessing_resizes_the_shorter_side_crops_the_centre_and_normalises():
    pixels = np.random.default_rng(0).integers(256, size=(20, 40, 3), dtype=np.uint8)
    picture = Image.fromarray(pixels)
    found = Preprocessing(10, 8, (0.5, 0.4, 0.3), 0.2)(picture)
    small = np.asarray(picture.resize((20, 10), Image.Resampling.BILINEAR))[1:9, 6:14]
    expected = (small / 255 - [0.5, 0.4, 0.3]) / 0.2
    assert found.permute(1, 2, 0).numpy() == pytest.approx(expected, abs=1e-5)
    assert Preprocessing(mean=(0.5,))(picture).shape == torch.Size([1, 20, 40])


def test_a_folder_of_pictures_of_any_size_through_the_app(cli, tmp_path):
    folder_of(tmp_path / "val", COLOURS)
    Image.new("RGB", (9, 9), COLOURS["red"]).save("val/red/b.png")
    Path("colours.py").write_text(MEAN_COLOUR)
    job = [
        "run",
        "model=custom",
        "model.net._target_=colours.net",
        "data=image_folder",
        "data.path=val",
    ]
    job += ["tracking=none", "hydra.run.dir=run", "data.class_names=[red,green,blue]"]
    assert "data.transform" in cli(*job).err
    assert cli(*job, "data.transform.std=0.5").status == 0
    result = he.load("run")
    assert result.confusion.tolist() == [[2, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert "std=0.5" in result.provenance["data"]["transform"]

    Path("val/red/c.jpg").write_text("no picture")
    outcome = cli(*job, "data.transform.size=4", "data.num_workers=1", "hydra.run.dir=again")
    assert outcome.status == 2 and "c.jpg" in outcome.err and len(outcome.err.splitlines()) == 2


def test_a_link_to_nothing_is_named(tmp_path):
    root = folder_of(tmp_path, ["red", "blue"])
    (tmp_path / "red" / "b.png").symlink_to("absent.png")
    with pytest.raises(he.InputError, match=r"links to nothing \(red/b.png"):
        image_folder(root, ModelParts(None))


def test_a_class_called_pass_is_no_secret(tmp_path):
    record = image_folder(folder_of(tmp_path, ["fail", "pass"]), ModelParts(None)).record
    assert dict(masked(record)["folders"]) == {"fail": 0, "pass": 1}


def test_bytes_are_scaled_as_pictures_are():
    values = torch.tensor([[0, 255]], dtype=torch.uint8)
    assert Preprocessing(mean=0.5, std=0.5)(values).tolist() == [[-1, 1]]
    with pytest.raises(he.InputError, match="Divide them by 255"):
        Preprocessing(mean=127.5, std=127.5)(values)


@pytest.mark.parametrize("white", [65535, 4095])
def test_a_16_bit_pgm_is_scaled_to_bytes(tmp_path, white):
    levels = np.array([0, white // 2, white], dtype=">u2")
    (tmp_path / "deep.pgm").write_bytes(f"P5 3 1 {white}\n".encode() + levels.tobytes())
    assert np.array(open_picture(tmp_path / "deep.pgm"))[0, :, 0].tolist() == [0, 127, 255]

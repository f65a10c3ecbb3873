import base64
import io

import numpy as np
import pytest
import torch
from contract.scored_arrays import EXAMPLES
from PIL import Image

import honesteval as he
from honesteval.report.previews import previews

COLOURS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
COLOURS[0, :2] = [[0], [255]]
CHW = torch.tensor(COLOURS).permute(2, 0, 1)
GREY = COLOURS[..., 0]


def picture(value):
    (part,) = previews(value)
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(part.image.partition(",")[2]))))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (COLOURS, COLOURS),
        (Image.fromarray(COLOURS), COLOURS),
        (CHW / 255, COLOURS),
        (((CHW / 255 - 0.5) / 0.2).requires_grad_(), COLOURS),
        (torch.stack([CHW * 0, CHW, CHW * 0, CHW * 0, CHW * 0]), COLOURS),
        ({"pixel_values": CHW[None], "size": 3}, COLOURS),
        (CHW[:1].to(torch.bfloat16), GREY),
        (GREY.tolist(), GREY),
        (Image.fromarray(GREY.astype(np.uint16) * 200), GREY),
    ],
    ids=["array", "PIL", "tensor", "normalised", "film", "dict", "bf16", "lists", "16 bits"],
)
def test_pictures_look_as_they_did(value, expected):
    assert np.array_equal(picture(value), expected)


def test_a_large_picture_is_shrunk_and_the_original_left_alone():
    original = Image.new("RGB", (1000, 500))
    assert picture(original).shape == (96, 192, 3)
    assert original.size == (1000, 500)


@pytest.mark.filterwarnings("error")
def test_values_that_are_not_finite_are_black():
    pixels = np.tile([np.nan, np.inf, -2.0, 2.0], (4, 1))
    assert picture(pixels)[0].tolist() == [0, 0, 0, 255]


def test_text_is_preferred_to_its_tokens_and_cut():
    parts = previews({"input_ids": torch.arange(30), "a": "x" * 5000, "b": ["two", "words"]})
    assert [(part.name, part.text) for part in parts] == [
        ("a", "x" * 600 + "…"),
        ("b", "two words"),
    ]


class Opaque:
    def __repr__(self):
        raise AssertionError


@pytest.mark.parametrize(
    ("value", "description"),
    [
        (np.array([0.5, 2.0]), "0.5, 2"),
        (torch.zeros(2048, 3), "2048 × 3 values: 0, 0, 0, 0, 0, 0, 0, 0, …"),
        (Opaque(), "Opaque, which cannot be shown"),
        (None, "NoneType, which cannot be shown"),
        (torch.eye(5).to_sparse(), "Tensor, which cannot be shown"),
    ],
    ids=["features", "points", "object", "none", "sparse"],
)
def test_what_is_no_picture_is_described(value, description):
    assert [part.description for part in previews(value)] == [description]


def test_without_previews_no_input_reaches_a_file_or_mlflow(tmp_path):
    notes = [{"text": f"private note {number}", "label": number % 2} for number in range(20)]
    loader = torch.utils.data.DataLoader(notes, 8)

    def files_with_a_note(folder, **options):
        folder.mkdir()
        evaluator = he.Evaluator(
            he.Classification(2),
            step=lambda model, batch: (model(batch["text"]), batch["label"]),
            tracking=f"sqlite:///{folder}/store.db",
            **options,
        )
        result = evaluator.run(lambda texts: torch.ones(len(texts), 1), loader, out=folder / "run")
        assert result.metrics["cls/Acc"].value == 0.5
        files = [file for file in folder.rglob("*") if file.is_file()]
        return [file.name for file in files if b"private note" in file.read_bytes()]

    assert files_with_a_note(tmp_path / "with") == ["report.html"] * 2
    assert files_with_a_note(tmp_path / "without", previews=False) == []


@pytest.mark.parametrize("name", ["pixels", "depths", "instances", "rebuilt"])
def test_without_previews_no_small_map_is_saved_and_no_number_changes(name, tmp_path):
    task, arrays = EXAMPLES[name]
    batches = [(arrays[task.output_kind], arrays["targets"])]

    def run(previews):
        evaluator = he.Evaluator(task, previews=previews, step=lambda model, batch: batch)
        return evaluator.run(lambda x: x, batches, out=tmp_path / str(previews))

    plain, private = run(True), run(False)
    assert not [field for field in private.predictions() if field.startswith("preview/")]
    assert private.metrics == plain.metrics
    assert private.provenance["previews"] is False

import base64
import io

import numpy as np
import pytest
import torch
from PIL import Image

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

import pickle
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image

import honesteval as he
from honesteval.sources.data.corruptions import KINDS, corrupted


@pytest.fixture(scope="module")
def images():
    """Smooth colour fields that reach black and white."""
    coarse = torch.rand(4, 3, 5, 5, generator=torch.Generator().manual_seed(0))
    return (2 * torch.nn.functional.interpolate(coarse, (20, 24), mode="bilinear") - 0.5).clip(0, 1)


def apply(images, kind, severity=3, seed=0):
    dataset = corrupted([(image, 7) for image in images], kind, severity, seed)
    assert [dataset[i][1] for i in range(len(dataset))] == [7] * len(images)
    return [dataset[i][0] for i in range(len(dataset))]


@pytest.mark.parametrize("kind", KINDS)
def test_each_severity_does_more_harm_and_stays_in_range(images, kind):
    original = images.clone()
    results = [torch.stack(apply(images, kind, severity)) for severity in range(1, 6)]
    harm = [0, *((result - images).abs().mean() for result in results)]
    assert all(less < more for less, more in pairwise(harm))
    assert all(result.min() >= 0 and result.max() <= 1 for result in results)
    assert torch.equal(images, original)


@pytest.mark.parametrize("kind", KINDS)
def test_normalising_before_or_after_is_the_same(images, kind):
    def normalised(x):
        return (x - torch.tensor([[[0.4]], [[0.5]], [[0.6]]])) / torch.tensor(
            [[[0.2]], [[0.3]], [[2]]]
        )

    before, after = apply(normalised(images), kind), normalised(torch.stack(apply(images, kind)))
    torch.testing.assert_close(torch.stack(before), after)


@pytest.mark.parametrize("kind", KINDS)
def test_pictures_and_bytes_come_back_as_such(images, kind):
    pixels = (255 * images).round().byte().permute(0, 2, 3, 1).numpy()
    wanted = 255 * torch.stack(apply(images, kind)).permute(0, 2, 3, 1).numpy()
    arrays, pictures = apply(pixels, kind), apply([Image.fromarray(p) for p in pixels], kind)
    assert (arrays[0].dtype, pictures[0].mode) == (np.uint8, "RGB")
    assert np.array_equal(arrays, pictures)
    assert np.abs(arrays - wanted).max() <= 1.01


def test_noise_belongs_to_the_sample_and_the_seed(images):
    dataset = corrupted([{"image": images[0, 0], "label": 1}] * 3, "noise", 2)
    in_worker, other_seed = (
        pickle.loads(pickle.dumps(dataset)),
        corrupted(dataset.dataset, "noise", 2, 1),
    )
    assert dataset[2]["label"] == 1
    assert torch.equal(dataset[2]["image"], in_worker[2]["image"])
    assert not torch.equal(dataset[2]["image"], dataset[1]["image"])
    assert not torch.equal(dataset[2]["image"], other_seed[2]["image"])


@pytest.mark.parametrize(
    ("dataset", "kind", "severity", "message"),
    [
        ([(torch.ones(2, 2), 0)], "blurr", 1, "Did you mean 'blur'"),
        ([(torch.ones(2, 2), 0)], "blur", 0, "severity=0"),
        ([(torch.ones(5), 0)], "blur", 1, "need images"),
        ([("a sentence", 0)], "noise", 1, "need images"),
        ([{"input_ids": torch.ones(5), "label": 0}], "noise", 1, "need images"),
        (iter([]), "noise", 1, "with an index"),
    ],
)
def test_what_cannot_be_corrupted_is_refused(dataset, kind, severity, message):
    with pytest.raises(he.InputError, match=message):
        corrupted(dataset, kind, severity)

"""Rank metrics from sketches of large images, against the same from every pixel."""

import numpy as np
import pytest
from contract import oracles
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import honesteval as he
from honesteval.metrics import pixels, probability, sketch

SKETCHED = ("cal/aECE", "cal/SmECE", "sc/AURC", "sc/AUGRC", "sc/Risk@80Cov")
WORLDS = {
    "calibrated": lambda z: z,
    "saturated": lambda z: 40 * z,
    "nearly-flat": lambda z: z / 10_000,
    "tied": lambda z: z.round(),
    "far-from-zero": lambda z: 100 + z / 100,
}


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("images", [1, 6])
def test_within_a_thousandth_of_every_pixel(world, images):
    rng = np.random.default_rng(images)
    labels = rng.choice(4, (images, 60_000 // images), p=[0.33, 0.33, 0.33, 0.01])
    evidence = rng.normal(size=(images, 3, labels.shape[1])) + 1.5 * np.eye(4, 3)[labels].mT
    logits = WORLDS[world](1.5 * evidence)
    task = he.Segmentation(3, ood_labels=True, ood_criterion="energy")
    found = he.score(task, targets=labels, logits=logits, intervals=False).metrics

    z, y = logits.mT.reshape(-1, 3), labels.ravel()
    exact = he.score(
        he.Classification(3), targets=y[y < 3], logits=z[y < 3], intervals=False, checks=False
    ).metrics
    for key in SKETCHED:
        assert found[key].value == pytest.approx(exact[key].value, abs=1e-3), key
    for key in ("cal/ECE", "cal/MCE"):
        assert found[key].value == pytest.approx(exact[key].value, abs=1e-9), key
    energy = -special.logsumexp(z, axis=1)
    for name, value in oracles.ood(energy[y < 3], energy[y == 3]).items():
        one_pixel = 1.01 / np.sum(y == 3) * (name == "FPR95_ID")  # a share of some 600 pixels
        assert found[f"ood/{name}"].value == pytest.approx(value, abs=max(1e-3, one_pixel)), name


@given(st.lists(st.tuples(st.floats(allow_nan=False), st.booleans()), max_size=30))
def test_a_small_image_is_kept_exactly(pairs):
    scores = sketch.narrowed(np.array([score for score, _ in pairs]))
    events = np.array([event for _, event in pairs], dtype=bool)
    points, counts = sketch.sketch("ood", scores, events).values()
    assert np.repeat(points, counts[:, 0]).tolist() == sorted(scores[~events])
    assert np.repeat(points, counts[:, 1]).tolist() == sorted(scores[events])


@pytest.mark.parametrize(("classes", "size"), [(2, 50), (300, 2000)])
def test_pixels_measure_as_samples_do(classes, size):
    rng = np.random.default_rng(0)
    logits = (rng.normal(size=(classes, size)) * rng.choice([0, 1, 30, 5000], size)).astype("f")
    logits[1, ::3] = -np.inf
    labels = rng.integers(classes, size=size)
    wanted = probability.measure_scores(logits.T, "logits", labels)
    for name, values in pixels.measure_pixels(logits, "logits", labels).items():
        np.testing.assert_allclose(values, wanted[name], rtol=1e-9, atol=1e-11, err_msg=name)

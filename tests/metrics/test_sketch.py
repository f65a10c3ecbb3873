"""Rank metrics from sketches of large images, against the same from every pixel."""

import numpy as np
import pytest
import torch
from contract import oracles
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import honesteval as he
from honesteval.metrics import calibration, pixels, probability, ranking, sketch, sketching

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


def sketch_of(scores, events, counted=None):
    counted = np.full(len(scores), True) if counted is None else counted
    given = sketching.narrowed(torch.tensor(scores)), torch.tensor(counted), torch.tensor(events)
    cells = sketching.cells(*given, sketch.QUANTILES["ood"])
    return given[0].numpy(), *sketch.from_cells("ood", *(own.numpy() for own in cells)).values()


@given(st.lists(st.tuples(st.floats(allow_nan=False), st.booleans()), max_size=30))
def test_a_small_image_is_kept_exactly(pairs):
    events = np.array([event for _, event in pairs], dtype=bool)
    scores, points, counts = sketch_of(np.array([score for score, _ in pairs]), events)
    assert np.repeat(points, counts[:, 0]).tolist() == sorted(scores[~events])
    assert np.repeat(points, counts[:, 1]).tolist() == sorted(scores[events])


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("share_of_events", [0, 0.01, 0.4])
def test_each_pixel_is_counted_at_the_nearest_quantile(world, share_of_events):
    rng = np.random.default_rng(0)
    events, counted = rng.random(20_000) < share_of_events, rng.random(20_000) < 0.9
    given = np.where(counted, WORLDS[world](rng.normal(size=20_000)), np.nan)
    scores, points, counts = sketch_of(given, events, counted)
    sides = [np.sort(scores[counted & (events == side)]) for side in (False, True)]
    quantiles = [side[ranking.quantile_ranks(len(side), 2048)] for side in sides]
    assert points.tolist() == np.unique(np.concatenate(quantiles)).tolist()
    middles = (points[:-1].astype(float) + points[1:]) / 2
    for side, found in zip(sides, counts.T, strict=True):
        wanted = np.bincount(np.searchsorted(middles, side), minlength=len(points))
        assert found.tolist() == wanted.tolist()


@pytest.mark.parametrize(("classes", "size"), [(2, 50), (300, 2000)])
def test_pixels_measure_as_samples_do(classes, size):
    rng = np.random.default_rng(0)
    logits = (rng.normal(size=(classes, size)) * rng.choice([0, 1, 30, 5000], size)).astype("f")
    logits[1, ::3] = -np.inf
    labels = rng.integers(classes, size=size)
    wanted = probability.measure_scores(logits.T, "logits", labels)
    found = pixels.measure_pixels(torch.tensor(logits), "logits", torch.tensor(labels))
    wanted["certainty"], found["certainty"] = (  # both are beyond any other, with one class left
        sketching.narrowed(torch.as_tensor(own["certainty"])).numpy() for own in (wanted, found)
    )
    for name in found.keys() - {"largest"}:
        rtol = 1e-7 if name == "certainty" else 1e-9
        np.testing.assert_allclose(found[name], wanted[name], rtol=rtol, atol=1e-11, err_msg=name)


@pytest.mark.parametrize("n_bins", [1, 15, 49, 1000])
def test_a_confidence_on_an_edge_is_in_the_bin_below(n_bins):
    edges = np.arange(n_bins + 1) / n_bins
    confidence = np.concatenate([edges, np.nextafter(edges, 2), np.nextafter(edges[1:], 0)])
    found = pixels.bin_of(torch.tensor(confidence), n_bins)
    assert found.tolist() == calibration.bin_of(confidence, n_bins).tolist()

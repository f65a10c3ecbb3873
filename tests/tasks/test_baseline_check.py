"""The baseline check tells a model at chance from a good one with rare classes."""

import numpy as np
import pytest
from helpers import codes

import honesteval as he


def fires(task, **arrays):
    return "no-better-than-baseline" in codes(he.score(task, intervals=False, **arrays))


def rare_positives(seed, n):
    """About 2% positives, and scores that rank them well."""
    rng = np.random.default_rng(seed)
    probs = 1 / (1 + np.exp(5 - 1.5 * rng.normal(size=n)))
    return probs, (rng.random(n) < probs).astype(int), rng


@pytest.mark.parametrize("threshold", [0.02, 0.5])
def test_it_needs_chance_level_ranking(threshold):
    task = he.Classification(2, threshold=threshold)
    for seed in range(20):
        probs, labels, rng = rare_positives(seed, 3000)
        assert not fires(task, targets=labels, probs=probs)
        assert fires(task, targets=labels, probs=rng.permutation(probs))


def test_of_predicted_labels_it_needs_chance_level_balanced_accuracy():
    for seed in range(20):
        probs, labels, rng = rare_positives(seed, 3000)
        guesses = (probs > 0.02).astype(int)
        assert not fires(he.Classification(2), targets=labels, predictions=guesses)
        assert fires(he.Classification(2), targets=labels, predictions=rng.permutation(guesses))


def test_rare_classes_that_are_scored_well_and_never_predicted():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 3000, p=[0.96, 0.02, 0.02])
    shares = np.bincount(labels) / 3000
    probs = 0.7 * shares + 0.3 * np.eye(3)[labels]
    assert not fires(he.Classification(3), targets=labels, probs=probs)
    assert fires(he.Classification(3), targets=labels, probs=rng.permutation(probs))
    assert fires(he.Classification(3), targets=labels, probs=np.tile(shares, (3000, 1)))

"""Small images whose pixels err together: each image has its own difficulty and class shares."""

from functools import partial

import numpy as np

import honesteval as he
from scenarios import Scenario

CLASSES, PIXELS, POINTS, INSTANCES, SIDE = 3, 24, 40, 4, 32


def images(data, model, n):
    """The label beyond the classes is out of distribution, and has no evidence for any."""
    shares = data.dirichlet([3, 2, 1.5, 1], n).cumsum(axis=1)
    labels = (data.random((n, PIXELS, 1)) > shares[:, None, :-1]).sum(axis=2)
    signal = 2.2 + 0.6 * data.standard_normal(n) + 0.3 * model.standard_normal(n)
    shape = (n, CLASSES, PIXELS)
    noise = (data.standard_normal(shape) + model.standard_normal(shape)) / np.sqrt(2)
    evidence = labels[:, None] == np.arange(CLASSES)[:, None]
    return {"targets": labels, "logits": 3 * (noise + signal[:, None, None] * evidence)}


def events(data, model, n):
    """Up to four instances an event; in harder events more points go astray."""
    true = 1 + data.integers(data.integers(1, INSTANCES + 1, (n, 1)), size=(n, POINTS))
    astray = model.random((n, POINTS)) < data.beta(2, 5, (n, 1))
    predicted = np.where(astray, model.integers(INSTANCES + 1, size=true.shape), true)
    shape = (n, INSTANCES + 1)
    classes, energy = data.integers(CLASSES, size=shape), data.standard_normal(shape)
    guessed = np.where(model.random(shape) < 0.25, model.integers(CLASSES, size=shape), classes)
    measured = energy + data.lognormal(0, 0.3, (n, 1)) * model.standard_normal(shape)
    return {
        "targets": {"instance": true, "classes": classes, "values": {"energy": energy}},
        "predictions": {"instance": predicted, "classes": guessed, "values": {"energy": measured}},
    }


def cases(data, model, n, organs, failures=0.0, strays=0.0, absent=0.0):
    """Round organs side by side, drawn a little off. Some are missed, or get a far, false spot."""
    y, x = np.mgrid[:SIDE, :SIDE] - SIDE / 2
    shape = (n, organs, 1, 1)
    radius = data.uniform(4, 8, shape)
    difficulty = data.lognormal(0, 0.3, (n, 1, 1, 1))
    down, across, grown = difficulty * model.standard_normal((3, *shape))
    true = (np.hypot(y, x) < radius) & (data.random(shape) >= absent)
    predicted = np.hypot(y - down, x - across) < radius + grown / 2
    predicted &= true.any(axis=(2, 3), keepdims=True) & (model.random(shape) >= failures)
    predicted |= (model.random(shape) < strays) & (y < 2 - SIDE / 2) & (x < 3 - SIDE / 2)
    labels = np.arange(1, organs + 1, dtype=np.uint8)[:, None, None]
    return {
        name: np.concatenate(list((masks * labels).swapaxes(0, 1)), axis=-1)
        for name, masks in (("targets", true), ("predictions", predicted))
    }


def case_scenario(name, organs, tame=False, **faults):
    task, draw = he.Segmentation(organs + 1, surface=True), partial(cases, organs=organs, **faults)
    return Scenario(name, task, draw, {30: 1000}, 30_000, only="^case/", tame=tame)


SCENARIOS = [
    case_scenario("cases, one organ", 1, tame=True),
    case_scenario("cases, four organs", 4, failures=0.04, strays=0.05, absent=0.15),
    case_scenario("cases, one lesion", 1, failures=0.15, strays=0.15),
    Scenario(
        "segmentation",
        he.Segmentation(CLASSES, ood_labels=True),
        images,
        {50: 1000, 200: 1000},
        population=20_000,
        only="^(?!cal/SmECE)",
    ),
    Scenario(
        "instances",
        he.InstanceSegmentation(n_classes=CLASSES),
        events,
        {100: 1000, 200: 1000},
        20_000,
    ),
]

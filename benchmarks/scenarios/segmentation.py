"""Small images whose pixels err together: each image has its own difficulty and class shares."""

import numpy as np

import honesteval as he
from scenarios import Scenario

CLASSES, PIXELS, POINTS, INSTANCES = 3, 24, 40, 4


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


SCENARIOS = [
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

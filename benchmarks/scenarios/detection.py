"""Simulated detectors. Classes differ in frequency and difficulty, and so do images."""

from functools import partial

import numpy as np

import honesteval as he
from scenarios import Scenario

SIDE = 600


def boxes(rng, n):
    size = np.exp(rng.normal(4.0, 0.9, (n, 1)) + rng.normal(0, 0.25, (n, 2))).clip(3, SIDE)
    return np.hstack([rng.random((n, 2)) * (SIDE - size), size])


def images(data, model, n, classes, objects=5, clutter=10, jitter=0.08, separation=2.0):
    """An object gets about two boxes, whose scores follow their fit by `separation`."""
    frequency = 1 / np.arange(2, classes + 2)
    frequency /= frequency.sum()
    of_class = np.exp(np.random.default_rng(0).normal(0, 0.3, classes))

    counts = data.geometric(1 / (objects + 1), n) - 1
    image = np.repeat(np.arange(n), counts)
    true = boxes(data, len(image))
    # An image's objects come from three classes, as in a kitchen or a street.
    labels = data.choice(classes, (n, 3), p=frequency)[image, data.integers(3, size=len(image))]
    is_crowd = data.random(len(image)) < 0.01
    difficulty = of_class[labels] * np.exp(data.normal(0, 0.3, n))[image]

    source = np.repeat(np.arange(len(image)), model.poisson(2, len(image)))
    error = model.gamma(2, jitter / 2, len(source)) * difficulty[source]
    near = true[source] + model.normal(size=(len(source), 4)) * error[:, None] * np.tile(
        true[source, 2:], 2
    )
    near[:, 2:] = near[:, 2:].clip(1)
    is_confused = model.random(len(source)) < 0.1
    guessed = np.where(is_confused, model.choice(classes, len(source), p=frequency), labels[source])
    stray = np.repeat(np.arange(n), clutter)
    found = {
        "boxes": np.vstack([near, boxes(model, len(stray))]),
        "labels": np.append(guessed, model.choice(classes, len(stray), p=frequency)),
        "scores": np.append(separation * (2 - error / jitter), np.zeros(len(stray)))
        + model.normal(size=len(source) + len(stray)),
    }
    targets = {"boxes": true, "labels": labels, "iscrowd": is_crowd}
    return {
        "targets": by_image(targets, image, n),
        "predictions": by_image(found, np.append(image[source], stray), n),
    }


def by_image(columns, image, n):
    order = np.argsort(image, kind="stable")
    ends = np.cumsum(np.bincount(image, minlength=n))[:-1]
    parts = [np.split(column[order], ends) for column in columns.values()]
    return [dict(zip(columns, own, strict=True)) for own in zip(*parts, strict=True)]


def scenario(name, only="", yardstick_trials=300, **detector):
    task, draw = he.Detection(box_format="xywh"), partial(images, **detector)
    return Scenario(
        name, task, draw, population=100_000, only=only, yardstick_trials=yardstick_trials
    )


SCENARIOS = [
    scenario("detection, 3 classes", classes=3, objects=2, clutter=3, jitter=0.05),
    scenario(
        "detection, 12 classes",
        only="^det/(AP|AP50|AP75|AR1|AR100)$",
        classes=12,
        objects=4,
        clutter=5,
        jitter=0.1,
        separation=1.5,
    ),
    scenario(
        "detection, 80 classes",
        only="^det/(AP|AP50|AP75|APs|AR1|AR100)$",
        yardstick_trials=150,
        classes=80,
        objects=7,
    ),
]

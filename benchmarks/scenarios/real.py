"""Real predictions as populations: a test set is drawn from them with replacement."""

from functools import cache, partial

import numpy as np
from real_data import FOLDER, arrays, stereo_pixels

import honesteval as he
from scenarios import Scenario


def drawn(data, model, n, whole):
    index = data.integers(len(whole()["targets"]), size=n)
    return {key: [values[i] for i in index] for key, values in whole().items()}


def real(name, task, whole, sizes, **options):
    draw = partial(drawn, whole=whole)
    return Scenario(name, task, draw, sizes, whole=whole, compared=False, **options)


@cache
def cifar():
    """Each image twice, once with each of two models' answers."""
    models = [arrays(f"cifar10/{name}.npz") for name in ("cleanlab", "wideresnet")]
    return {
        "targets": np.concatenate([own["labels"] for own in models]),
        "probs": np.concatenate([own["probs"] for own in models]),
    }


def either_cifar_model(data, model, n):
    """A coin picks the model for each image, so two draws are equally good."""
    images = len(cifar()["targets"]) // 2
    index = data.integers(images, size=n) + images * model.integers(2, size=n)
    return {key: values[index] for key, values in cifar().items()}


def sentiment():
    found = arrays("sst2/distilbert_dev_logits.npz")
    return {"targets": found["labels"], "logits": found["logits"]}


@cache
def coco(classes):
    """Every eighth row and column. Three classes are background, person and any other object."""
    maps = arrays("dense/coco40.npz")

    def labels(kind):
        each = [maps[f"{kind}_{i:02}"][::8, ::8] for i in range(40)]
        return [np.where(own == 255, own, np.minimum(own, classes - 1)) for own in each]

    return {"targets": labels("target"), "predictions": labels("prediction")}


SCENARIOS = [
    Scenario("CIFAR-10", he.Classification(10), either_cifar_model, whole=cifar),
    real("SST-2", he.Classification(2), sentiment, {200: 1000, 1000: 1000}),
    real("stereo depth", he.Regression(), stereo_pixels, {100: 1000, 1000: 1000}),
    *(
        real(
            f"COCO, {classes} classes",
            he.Segmentation(classes, absent_classes="skip"),
            partial(coco, classes),
            {25: 1000},
        )
        for classes in (3, 81)
    ),
]
if not FOLDER.is_dir():
    SCENARIOS = []

"""Classifiers whose logits are the true log-posterior times `sharpness`: 1 is calibrated."""

from functools import partial

import numpy as np

import honesteval as he
from scenarios import Scenario

CALIBRATED = dict.fromkeys(("cal/ECE", "cal/aECE", "cal/SmECE", "cal/ClasswiseECE"), 0.0)
NOT_SMOOTH = "^(?!cal/SmECE)"  # it costs as much as all the others together


def logits_for(labels, data, model, prior, signal, sharpness=1.0, members=0):
    """Half of the noise belongs to the sample, so two models err together as real ones do."""
    shape = (len(labels), max(members, 1), len(prior))
    noise = data.standard_normal((shape[0], 1, shape[2])) + model.standard_normal(shape)
    evidence = noise / np.sqrt(2)
    evidence[np.arange(len(labels)), :, labels] += np.reshape(signal, (-1, 1))
    logits = sharpness * (np.mean(signal) * evidence + np.log(prior))
    return logits if members else logits[:, 0]


def classifier(data, model, n, prior=(0.1,) * 10, **options):
    labels = data.choice(len(prior), n, p=prior)
    return {"targets": labels, "logits": logits_for(labels, data, model, prior, **options)}


def many_classes(data, model, n):
    labels, guesses = data.integers(1000, size=n), model.integers(1000, size=n)
    right = model.random(n) < 0.55 + 0.4 * labels / 1000
    return {"targets": labels, "predictions": np.where(right, labels, guesses)}


def grouped(data, model, n, mean_size):
    """Groups of unequal size, each with its own difficulty, which also differs by model."""
    count = n // mean_size
    groups = np.repeat(np.arange(count), data.geometric(1 / mean_size, count))
    signal = 2.2 + 0.5 * data.standard_normal(count) + 0.3 * model.standard_normal(count)
    labels = data.integers(4, size=len(groups))
    noise = data.standard_normal((len(groups), 4)) + model.standard_normal((len(groups), 4))
    logits = 3 * (noise / np.sqrt(2) + signal[groups, None] * np.eye(4)[labels])
    return {"targets": labels, "logits": logits, "groups": groups}


def rare_positives(data, model, n):
    """3% positives; either class is found nine times in ten."""
    labels = (data.random(n) < 0.03).astype(int)
    return {"targets": labels, "predictions": np.where(model.random(n) < 0.9, labels, 1 - labels)}


def uneven_groups(data, model, count):
    """Groups of lognormal size, of which the larger are harder."""
    size = data.standard_normal(count)
    groups = np.repeat(np.arange(count), np.ceil(5 * np.exp(1.5 * size)).astype(int))
    odds = np.exp(2 - 0.5 * size + 0.3 * model.standard_normal(count))[groups]
    labels, right = (
        data.integers(2, size=len(groups)),
        model.random(len(groups)) < odds / (1 + odds),
    )
    return {"targets": labels, "predictions": np.where(right, labels, 1 - labels), "groups": groups}


def equal_groups(data, model, count):
    groups = np.repeat(np.arange(count), 20)
    labels = data.integers(4, size=len(groups))
    signal = (2 + 0.4 * data.standard_normal(count))[groups]
    noise = data.standard_normal((len(groups), 4)) + model.standard_normal((len(groups), 4))
    logits = 2.5 * (noise / np.sqrt(2) + signal[:, None] * np.eye(4)[labels])
    return {"targets": labels, "logits": logits, "groups": groups}


def with_calibration_set(data, model, n):
    """The set is the same in every trial, as the truth depends on what was fitted to it."""
    fixed = classifier(*map(np.random.default_rng, (1, 2)), 500, signal=2.3, sharpness=2.0)
    sets = {"calibration": {**fixed, "ids": -1 - np.arange(500)}}
    return {**classifier(data, model, n, signal=2.3, sharpness=2.0), "sets": sets}


def with_outsiders(data, model, n):
    outside = classifier(data, model, n // 2, signal=0.0)
    outside["logits"] = 3 * logits_for(outside["targets"], data, model, (0.1,) * 10, signal=0.5)
    return {**classifier(data, model, n, signal=3.5), "sets": {"ood": outside}}


TEN = he.Classification(10)
SCENARIOS = [
    Scenario(
        "overconfident",
        TEN,
        partial(classifier, signal=3.0, sharpness=2.0),
        {200: 1000, 1000: 1000, 10_000: 1000},
        population=1_000_000,
        extras=("cal/ClasswiseECE", "sc/AUSE"),
    ),
    Scenario(
        "calibrated",
        TEN,
        partial(classifier, signal=2.3),
        truth=CALIBRATED,
        extras=("cal/ClasswiseECE",),
        only="ECE",
        compared=False,
    ),
    Scenario(
        "calibrated, 97% right",
        TEN,
        partial(classifier, signal=3.9),
        truth=CALIBRATED,
        only="NLL|Brier|AURC|/ECE|aECE",
        compared=False,
    ),
    Scenario(
        "near-perfect",
        he.Classification(4),
        partial(classifier, prior=(0.25,) * 4, signal=3.8, sharpness=1.5),
        only=NOT_SMOOTH,
    ),
    Scenario(
        "binary",
        he.Classification(2),
        partial(classifier, prior=(0.75, 0.25), signal=1.6, sharpness=1.5),
        only="AUROC|AUPR|FPR|/F1|Binary|/ECE",
    ),
    Scenario(
        "binary, 5% positive",
        he.Classification(2),
        partial(classifier, prior=(0.95, 0.05), signal=1.6),
        only="AUROC|AUPR|FPR|/F1",
    ),
    Scenario(
        "rare classes",
        TEN,
        partial(classifier, prior=(0.97 / 7,) * 7 + (0.01,) * 3, signal=2.5),
        {200: 1000, 1000: 1000, 2000: 1000},
        only="Acc|Macro|F1",
    ),
    Scenario(
        "1,000 classes",
        he.Classification(1000),
        many_classes,
        {5000: 1000, 30_000: 1000},
        population=6_000_000,
        compared=False,
    ),
    Scenario("groups of 10", he.Classification(4), partial(grouped, mean_size=10), only=NOT_SMOOTH),
    Scenario("30 equal groups", he.Classification(4), equal_groups, {30: 1000}, 50_000, tame=True),
    Scenario(
        "groups of lognormal size",
        he.Classification(2),
        uneven_groups,
        {25: 1000, 60: 1000},
        population=500_000,
    ),
    Scenario("3% positives", he.Classification(2), rare_positives, {500: 1000}, 4_000_000),
    Scenario("out of distribution", TEN, with_outsiders, only="^ood/"),
    Scenario(
        "conformal",
        he.Classification(10, post_processing=he.posthoc.Conformal("thr", alpha=0.1)),
        with_calibration_set,
        only="CoverageRate|SetSize",
    ),
    Scenario(
        "ensemble",
        he.Classification(10, ensemble=True),
        partial(classifier, signal=3.0, sharpness=1.5, members=3),
        population=200_000,
        only="ens_|NLL",
    ),
]

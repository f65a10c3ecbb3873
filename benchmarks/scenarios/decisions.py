"""Decisions with 2% positives: between two classes, and for each of several labels."""

from functools import partial

import numpy as np
from scipy import optimize
from scipy.special import logit, ndtr

import honesteval as he
from scenarios import Scenario

PREVALENCE = 0.02
SEPARATION = 2.2  # of the two sides' evidence, in standard deviations: an AUROC of 0.94
NEW = "Sensitivity|Specificity|PV|MCC|Kappa|AUROC|AUPR|Slope|Intercept|PositiveECE|TPR@"
ON_REQUEST = ("cls/Kappa", "cls/QuadraticKappa", "cls/MacroAUROC", "cls/TPR@1FPR")
TOP, OUT_OF = 100, 2000


def risks(targets, shared, model, sharpness):
    """The true log-odds times `sharpness`. Two models have the `shared` half of the noise."""
    noise = (shared + model.standard_normal(targets.shape)) / np.sqrt(2)
    evidence = noise + SEPARATION * (targets - 0.5)
    return {"targets": targets, "logits": sharpness * (SEPARATION * evidence + logit(PREVALENCE))}


def rare(data, model, n, sharpness=1.6):
    targets = (data.random(n) < PREVALENCE).astype(int)
    return risks(targets, data.standard_normal(n), model, sharpness)


def with_calibration_set(data, model, n):
    """The set is the same in every trial, as the truth depends on what was fitted to it."""
    fixed = rare(*map(np.random.default_rng, (1, 2)), 5000)
    return {**rare(data, model, n), "sets": {"calibration": fixed}}


def patients(data, model, count):
    """A patient's scans share their label and noise; a quarter of the healthy were sampled."""
    share = PREVALENCE / (PREVALENCE + (1 - PREVALENCE) / 4)
    groups = np.repeat(np.arange(count), data.integers(1, 6, count))
    targets = (data.random(count) < share).astype(int)[groups]
    drawn = risks(targets, data.standard_normal(count)[groups], model, 1.6)
    return {**drawn, "groups": groups, "sample_weight": np.where(targets, 1.0, 4.0)}


def labels(data, model, n, count):
    """Some samples raise every label's score, and a tenth of the cells is unknown."""
    targets = (data.random((n, count)) < PREVALENCE).astype(int)
    shared = (data.standard_normal((n, 1)) + data.standard_normal((n, count))) / np.sqrt(2)
    drawn = risks(targets, shared, model, 1.0)
    return {**drawn, "targets": np.where(data.random((n, count)) < 0.1, -1, targets)}


def precision_of_top(share):
    def found_and_all(cut):
        found = PREVALENCE * ndtr(SEPARATION - cut)
        return found, found + (1 - PREVALENCE) * ndtr(-cut)

    return (
        found_and_all(optimize.brentq(lambda cut: found_and_all(cut)[1] - share, -9, 9))[0] / share
    )


TWO = he.Classification(2)
RARE = partial(Scenario, sizes={1000: 1000, 5000: 1000}, population=4_000_000)
SCENARIOS = [
    RARE("2% positives", TWO, rare, extras=ON_REQUEST, only=NEW),
    RARE(
        "2% positives, calibrated",
        TWO,
        partial(rare, sharpness=1.0),
        truth={"cal/Slope": 1.0, "cal/Intercept": 0.0, "cal/PositiveECE": 0.0},
        only="Slope|Intercept|PositiveECE",
        compared=False,
    ),
    RARE(
        "2% positives, fitted threshold",
        he.Classification(2, post_processing=he.posthoc.Threshold(sensitivity=0.9)),
        with_calibration_set,
        only="post/.*(Sensitivity|Specificity|PV|MCC)",
    ),
    RARE(
        "2% positives, the top 100",
        TWO,
        rare,
        sizes={OUT_OF: 1000},
        truth={f"cls/Precision@{TOP}": precision_of_top(TOP / OUT_OF)},
        extras=[f"cls/Precision@{TOP}"],
        only="Precision@",
    ),
    RARE(
        "2% positives, patients and weights",
        TWO,
        patients,
        sizes={300: 1000, 1500: 1000},
        population=1_500_000,
        extras=ON_REQUEST,
        only=NEW.replace("|PositiveECE", ""),  # which has no weighted form
    ),
    RARE(
        "2% positives, 5 labels", he.MultiLabel(5), partial(labels, count=5), population=2_000_000
    ),
    RARE(
        "2% positives, 40 labels",
        he.MultiLabel(40),
        partial(labels, count=40),
        sizes={2000: 1000},
        population=500_000,
    ),
]

"""Test sets whose samples have weights: strata that were drawn unevenly, and survey weights."""

from functools import partial

import numpy as np

import honesteval as he
from scenarios import Scenario
from scenarios.classification import classifier, logits_for
from scenarios.regression import NORMAL, regressor


def stratified(data, model, n, prior):
    """Both classes are drawn equally often, and weighted back to their share of the population."""
    labels = data.integers(2, size=n)
    logits = logits_for(labels, data, model, prior, signal=1.6, sharpness=1.5)
    return {"targets": labels, "logits": logits, "sample_weight": np.array(prior)[labels]}


def with_survey_weights(data, model, n, draw):
    """Log-normal weights, under which a large set is worth 37% of its samples."""
    return {**draw(data, model, n), "sample_weight": data.lognormal(size=n)}


SCENARIOS = [
    Scenario(
        "weights of 19 to 1 by class",
        he.Classification(2),
        partial(stratified, prior=(0.95, 0.05)),
        only="Acc|NLL|Brier|AUROC|AUPR|FPR|/F1|/ECE",
    ),
    Scenario(
        "log-normal weights",
        he.Classification(10),
        partial(with_survey_weights, draw=partial(classifier, signal=2.3, sharpness=2.0)),
        population=1_000_000,
        only="/Acc|NLL|Brier|MacroF1|/ECE|AUGRC",
    ),
    Scenario(
        "regression, log-normal weights",
        NORMAL,
        partial(with_survey_weights, draw=regressor),
        population=1_000_000,
        truth={"cal/QCE": 0.0},
    ),
]

"""Regressors whose noise depends on the sample, and whose scales are `caution` times the truth."""

from functools import partial

import numpy as np

import honesteval as he
from scenarios import Scenario


def regressor(
    data, model, n, caution=1.0, df=None, outputs=(), members=0, spread=1, unevenness=0.5
):
    """Half of the error belongs to the sample, so two models err together as real ones do."""
    shape = (n, *outputs)
    targets, scale = (
        3 * data.standard_normal(shape),
        spread * data.uniform(1 - unevenness, 1 + unevenness, shape),
    )
    errors = (data.standard_normal(shape) + model.standard_normal(shape)) / np.sqrt(2)
    if df:
        errors /= np.sqrt(data.chisquare(df, shape) / df)
    loc = targets + scale * errors
    if members:
        scale = np.repeat(scale[:, None], members, axis=1)
        loc = loc[:, None] + 0.5 * scale * model.standard_normal(scale.shape)
    return {"targets": targets, "predictions": {"loc": loc, "scale": caution * scale}}


def with_outsiders(data, model, n):
    outside = regressor(data, model, n // 2, members=3, spread=1.5)
    return {**regressor(data, model, n, members=3), "sets": {"ood": outside}}


def lognormal(data, model, n):
    targets = np.exp(data.standard_normal(n))
    return {"targets": targets, "predictions": targets * np.exp(0.3 * model.standard_normal(n))}


# No draw is large enough to measure these.
MSE = np.exp(2) * (np.exp(0.18) - 2 * np.exp(0.045) + 1)
LOGNORMAL = {"reg/MSE": MSE, "reg/RMSE": np.sqrt(MSE), "reg/R2": 1 - MSE / (np.exp(2) - np.e)}
NORMAL = he.Regression(dist_family="normal")
SCENARIOS = [
    Scenario("regression, calibrated", NORMAL, regressor, truth={"cal/QCE": 0.0}),
    Scenario(
        "regression, Gaussian errors",
        NORMAL,
        partial(regressor, unevenness=0),
        {100: 1000},
        truth={"cal/QCE": 0.0},
        tame=True,
    ),
    Scenario(
        "regression, lognormal",
        he.Regression(),
        lognormal,
        {100: 1000, 200: 1000, 1000: 1000},
        truth=LOGNORMAL,
        most_misses=0.1,
    ),
    Scenario("regression, heavy tails", NORMAL, partial(regressor, caution=0.8, df=8)),
    Scenario("regression, 3 outputs", NORMAL, partial(regressor, caution=1.3, outputs=(3,))),
    Scenario(
        "regression, ensemble and OOD",
        he.Regression(dist_family="normal", ensemble=True),
        with_outsiders,
        population=100_000,
    ),
]

"""Regressors whose noise depends on the sample, and whose scales are `caution` times the truth."""

from functools import partial

import numpy as np

import honesteval as he
from scenarios import Scenario


def regressor(data, model, n, caution=1.0, df=None, outputs=(), members=0, spread=1.0):
    """Half of the error belongs to the sample, so two models err together as real ones do."""
    shape = (n, *outputs)
    targets, scale = 3 * data.standard_normal(shape), spread * data.uniform(0.5, 1.5, shape)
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


NORMAL = he.Regression(dist_family="normal")
SCENARIOS = [
    Scenario("regression, calibrated", NORMAL, regressor, truth={"cal/QCE": 0.0}),
    Scenario("regression, heavy tails", NORMAL, partial(regressor, caution=0.8, df=8)),
    Scenario("regression, 3 outputs", NORMAL, partial(regressor, caution=1.3, outputs=(3,))),
    Scenario(
        "regression, ensemble and OOD",
        he.Regression(dist_family="normal", ensemble=True),
        with_outsiders,
        population=100_000,
    ),
]

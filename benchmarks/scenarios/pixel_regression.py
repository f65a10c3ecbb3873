"""Depth maps whose pixels err together: each image has its own bias, noise and share of holes."""

import numpy as np

import honesteval as he
from scenarios import Scenario

SIDE = 8


def depth_maps(data, model, n):
    each, pixels = (n, 1, 1), (n, SIDE, SIDE)
    depth = data.uniform(3, 10, each) * data.uniform(0.5, 1.5, pixels)
    bias = 0.1 * (data.standard_normal(each) + model.standard_normal(each))
    noise = data.uniform(0.05, 0.25, each) * model.standard_normal(pixels)
    loc, seen = depth * np.exp(bias + noise), data.random(pixels) < data.uniform(0.3, 1, each)
    return {"targets": depth * seen, "predictions": {"loc": loc, "scale": 0.12 * loc}}


SCENARIOS = [
    Scenario(
        f"depth by {pooling}",
        he.PixelRegression(dist_family="laplace", pooling=pooling),
        depth_maps,
        {100: 1000, 200: 1000},
        population=20_000,
    )
    for pooling in ("image", "pixel")
]

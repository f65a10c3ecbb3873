"""Autoencoders whose samples differ in how hard they are and in how much of them is masked."""

import honesteval as he
from scenarios import Scenario


def autoencoder(data, model, n):
    shape = (n, 16)
    targets, difficulty = data.standard_normal(shape), data.lognormal(0, 0.4, (n, 1))
    mask = data.random(shape) < data.uniform(0.2, 0.9, (n, 1))
    errors = difficulty * (data.standard_normal(shape) + model.standard_normal(shape)) / 3
    return {"targets": targets, "predictions": {"reconstruction": targets + errors, "mask": mask}}


SCENARIOS = [Scenario("reconstruction", he.Reconstruction(), autoencoder, population=100_000)]

"""A model that gathers evidence while the stimulus lasts, so that its steps err together."""

import numpy as np

import honesteval as he
from scenarios import Scenario

SHOWN = np.array([False, True, True, True, False])


def gathering(data, model, n):
    labels, shape = data.integers(4, size=(n, 1)), (n, len(SHOWN), 4)
    noise = data.standard_normal(shape) + model.standard_normal(shape)
    evidence = 2.0 * SHOWN[:, None] * np.eye(4)[labels] + noise
    return {"targets": np.where(SHOWN, labels, -1), "logits": evidence.cumsum(axis=1)}


SCENARIOS = [Scenario("temporal", he.Temporal(4), gathering)]

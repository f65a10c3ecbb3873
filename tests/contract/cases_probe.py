import numpy as np
from contract.case import Case
from scipy import optimize, special
from sklearn import metrics

import honesteval as he

GRID = (0.003, 0.1, 3.0)
ROLES = ("train", "calibration", "test")


def softmax_regression(x, y, strength):
    """Minimises the summed cross-entropy plus half the squared weights over C."""
    mean, std = x.mean(axis=0), x.std(axis=0)

    def logits(flat, features):
        table = flat.reshape(-1, 3)
        return (features - mean) / std @ table[1:] + table[0]

    def objective(flat):
        own = special.log_softmax(logits(flat, x), axis=1)[np.arange(len(y)), y]
        return -own.sum() + (flat[3:] ** 2).sum() / (2 * strength)

    best = optimize.minimize(objective, np.zeros(3 * x.shape[1] + 3), jac="3-point").x
    return lambda features: logits(best, features).argmax(axis=1)


def oracle(sets):
    def labelled(x, y):
        x = np.concatenate([np.reshape(unit, (-1, 4)) for unit in x])
        y = np.concatenate([np.ravel(unit) for unit in y])
        return x[y != 255], y[y != 255]

    fit, (x, y), (test, labels) = (labelled(*sets[role]) for role in ROLES)
    fits = [softmax_regression(*fit, strength) for strength in GRID]
    best = np.argmax([metrics.f1_score(y, predict(x), average="macro") for predict in fits])
    return {
        "probe/mF1": metrics.f1_score(labels, fits[best](test), average="macro"),
        "probe/Acc": metrics.accuracy_score(labels, fits[best](test)),
        "probe/C": GRID[best],
    }


def sets(shape):
    def draw(seed):
        rng = np.random.default_rng(seed)
        labels = rng.choice([0, 1, 2, 255], shape, p=[0.45, 0.3, 0.2, 0.05])
        return (2 * np.eye(4)[labels % 4] + rng.normal(size=(*shape, 4))) * [1, 9, 1, 3], labels

    return lambda: {role: draw(seed) for seed, role in enumerate(ROLES)}


TASK = he.Probe(3, grid=GRID, ignore_index=255)
CASES = [Case("by-sample", TASK, sets((60,)), oracle), Case("by-point", TASK, sets((9, 8)), oracle)]

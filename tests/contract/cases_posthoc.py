"""Classification after each post-processing method, and with the grouping loss."""

import math
from fractions import Fraction

import numpy as np
import torch
from contract import oracles
from contract.case import Case
from contract.cases_classification import (
    SMOOTH,
    draw,
    entropy,
    of_agreement,
    of_decisions,
    of_labels,
    of_members,
    of_probs,
    softmax,
)
from contract.oracles import under
from scipy import optimize, special
from sklearn.isotonic import IsotonicRegression
from sklearn.tree import DecisionTreeRegressor

import honesteval as he
from honesteval import posthoc
from honesteval.core.predictions.hashing import sample_uniforms


def three_sets(shape, n=40):
    return lambda: {"test": draw(0, shape, n), "calibration": draw(1, shape, 45, margin=1.5)}


def pooled(logits):
    return softmax(logits).mean(axis=1) if logits.ndim == 3 else softmax(logits)


def before(logits, y):
    return of_members(logits, y) if logits.ndim == 3 else of_probs(softmax(logits), y)


def nll(logits, y):
    return -special.log_softmax(logits, axis=1)[np.arange(len(y)), y].sum()


def temperature(sets):
    (z, y), (z_fit, y_fit), outside = sets["test"], sets["calibration"], sets["ood"][0]
    fit = optimize.minimize_scalar(lambda t: nll(np.log(pooled(z_fit)) / t, y_fit), (1, 2))

    def scaled(logits):
        return softmax(np.log(pooled(logits)) / fit.x)

    found = oracles.ood(-scaled(z).max(axis=1), -scaled(outside).max(axis=1))
    found |= {"Entropy": entropy(pooled(outside)).mean(), **oracles.ensemble(softmax(outside))}
    after = of_probs(scaled(z), y) | {"temperature": fit.x}
    return before(z, y) | under("post/", after) | under("ood/", found)


def vector(sets):
    (z, y), (z_fit, y_fit) = sets["test"], sets["calibration"]
    log_p, identity = np.log(softmax(z_fit)), np.array([1, 1, 1, 0, 0, 0])

    def gradient(x):
        """By a complex step, which is exact, and shares nothing with the product's own."""

        def loss(x):
            logits = log_p * x[:3] + x[3:]
            fit = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(y_fit)), y_fit]
            return fit.sum() + ((x - identity) ** 2).sum() / 2

        return [loss(x + 1e-30j * step).imag / 1e-30 for step in np.eye(6)]

    x = optimize.fsolve(gradient, identity / 2, xtol=1e-12)
    return before(z, y) | under("post/", of_probs(softmax(np.log(softmax(z)) * x[:3] + x[3:]), y))


def isotonic(sets):
    (z, y), (z_fit, y_fit) = sets["test"], sets["calibration"]
    columns = []
    for c in range(3):
        n = np.sum(y_fit == c)
        soft = np.where(y_fit == c, (n + 1) / (n + 2), 1 / (len(y_fit) - n + 2))
        curve = IsotonicRegression(out_of_bounds="clip")
        curve.fit(special.logit(softmax(z_fit)[:, c]), soft)
        columns.append(curve.predict(special.logit(softmax(z)[:, c])))
    p = np.transpose(columns / np.sum(columns, axis=0))
    return before(z, y) | under("post/", of_probs(p.round(12), y))


WEIGHTS = np.array([[1.0, 0, 0, 0.5], [0, 1, 0, -0.25], [0, 0, 1, 0]])


class Head(torch.nn.Module):
    """A fixed linear layer, in float64 for inputs of any type."""

    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(4, 3, bias=False, dtype=torch.float64)
        self.head.weight.data = torch.tensor(WEIGHTS)

    def forward(self, x):
        return self.head(x.double())


def with_feature(seed, n, margin=1.5):
    """The fourth number tells whether the first three can be trusted."""
    logits, labels = draw(seed, (3,), n, margin)
    trusted = np.random.default_rng(seed).random(n) < 0.6
    return np.column_stack([logits, trusted]), np.where(trusted, logits.argmax(axis=1), labels)


def laplace(sets):
    """With the whole covariance matrix, and each logit's Jacobian."""
    (x, y), x_fit = sets["test"], sets["calibration"][0]
    z, p = x @ WEIGHTS.T, softmax(x_fit @ WEIGHTS.T)
    phi, phi_fit = (np.column_stack([part, np.ones(len(part))]) for part in (x, x_fit))
    by_class = np.mean([np.diag(row) - np.outer(row, row) for row in p], axis=0)
    covariance = np.linalg.inv(np.kron(by_class, phi_fit.T @ phi_fit) + 2 * np.eye(15))
    jacobians = [np.kron(np.eye(3), row) for row in phi]
    variance = np.array([np.diag(j @ covariance @ j.T) for j in jacobians])
    after = softmax((z - z.mean(axis=1, keepdims=True)) / np.sqrt(1 + np.pi / 8 * variance))
    return before(z, y) | under("post/", of_probs(after, y) | {"prior_precision": 2})


def conformal(method):
    def scores(logits, seed):
        p = softmax(logits)
        if method == "thr":
            return 1 - p
        found = np.zeros_like(p)
        for i, u in enumerate(sample_uniforms(np.arange(len(p)), seed)):
            order = list(np.argsort(-p[i], kind="stable"))
            for rank, c in enumerate(order, start=1):
                found[i, c] = p[i, order[:rank]].sum() - u * p[i, c]
                found[i, c] += 0.1 * max(rank - 1, 0) * (method == "raps")
        return found

    def oracle(sets):
        z_fit, y_fit = sets["calibration"]
        own = np.sort(scores(z_fit, 2**32)[np.arange(len(y_fit)), y_fit])
        threshold = own[math.ceil((len(own) + 1) * Fraction(4, 5)) - 1]

        def values(z, y):
            held = scores(z, 0) <= threshold
            after = {
                "CoverageRate": held[np.arange(len(y)), y].mean(),
                "SetSize": held.sum(1).mean(),
            }
            return before(z, y) | under("post/", after)

        shifted = values(*sets["shift"])
        shifted["Entropy"] = shifted["cls/Entropy"]
        return values(*sets["test"]) | {"post/threshold": threshold} | under("shift/", shifted)

    return Case(
        f"conformal-{method}",
        he.Classification(4, post_processing=posthoc.Conformal(method, alpha=0.2)),
        lambda: {**three_sets((4,), 24)(), "shift": draw(2, (4,), 24, margin=1)},
        oracle,
        tolerances=SMOOTH,
        seeded_by_id=method != "thr",
    )


def threshold(sets):
    z_fit, y_fit = sets["calibration"]
    chosen = oracles.best_f1_threshold(y_fit == 1, softmax(z_fit)[:, 1])

    def values(z, y):
        decided = (softmax(z)[:, 1] > chosen).astype(int)
        after = of_labels(decided, y, [0, 1]) | of_decisions(decided, y) | of_agreement(decided, y)
        return before(z, y) | of_agreement(z.argmax(axis=1), y) | under("post/", after)

    shifted = values(*sets["shift"])
    shifted["Entropy"] = shifted["cls/Entropy"]
    return values(*sets["test"]) | {"post/decision_threshold": chosen} | under("shift/", shifted)


def in_few_bins():
    inputs, labels = with_feature(0, 360, margin=0)
    return {"test": (inputs * [0.15, 0.15, 0.15, 0.02], labels)}


def grouping(sets):
    """In each bin, the plug-in variance between regions, less its bias and what binning adds."""
    x, y = sets["test"]
    p = softmax(x @ WEIGHTS.T)
    confidence, right = p.max(axis=1), (p.argmax(axis=1) == y).astype(float)
    fit, bins = sample_uniforms(np.arange(len(y)), 0) < 0.5, np.ceil(15 * confidence)
    curve = IsotonicRegression(out_of_bounds="clip").fit(confidence[fit], right[fit])
    losses, sizes = [], []
    for b in np.unique(bins):
        train, held = fit & (bins == b), ~fit & (bins == b)
        regions = np.zeros(len(y))
        if train.sum() >= 60:
            options = {"max_leaf_nodes": train.sum() // 30, "min_samples_leaf": 10}
            tree = DecisionTreeRegressor(**options, random_state=0).fit(x[train], right[train])
            regions = tree.apply(x)
        held &= [np.sum(held & (regions == region)) > 1 for region in regions]
        if n := held.sum():
            parts = [right[held & (regions == region)] for region in np.unique(regions[held])]
            plug_in = sum(len(r) / n * (r.mean() - right[held].mean()) ** 2 for r in parts)
            bias = sum(len(r) / n * r.var() / (len(r) - 1) for r in parts)
            induced = np.cov(curve.predict(confidence[held]), right[held])[0, 1]
            losses.append(plug_in - (bias - right[held].var() / (n - 1)) - induced)
            sizes.append(n)
    return of_probs(p, y) | {"cls/GroupingLoss": 2 * np.average(losses, weights=sizes)}


CASES = [
    Case(
        "temperature",
        he.Classification(
            3, ensemble=True, post_processing="temperature", ood_criterion="post_processing"
        ),
        lambda: {**three_sets((2, 3))(), "ood": draw(2, (2, 3), 15, margin=0)},
        temperature,
        # With more ties the model would be no better than chance, and no temperature best.
        tie=lambda inputs, labels: (np.concatenate([inputs[:-8], inputs[:8]]), labels),
        tolerances=SMOOTH,
    ),
    *(
        Case(
            f.__name__,
            he.Classification(3, post_processing=f.__name__),
            three_sets((3,)),
            f,
            tolerances=SMOOTH,
        )
        for f in (vector, isotonic)
    ),
    Case(
        "laplace",
        he.Classification(3, post_processing=posthoc.Laplace(prior_precision=2)),
        lambda: {"test": with_feature(0, 40), "calibration": with_feature(1, 40)},
        laplace,
        model=Head,
        tolerances=SMOOTH,
    ),
    Case(
        "fitted-threshold",
        he.Classification(2, post_processing="threshold"),
        lambda: {**three_sets((2,))(), "shift": draw(2, (2,), 24, margin=1)},
        threshold,
        options={"metrics": ["cls/Kappa", "cls/QuadraticKappa"]},
        tolerances=SMOOTH,
    ),
    *map(conformal, ["thr", "aps", "raps"]),
    Case(
        "grouping-loss",
        he.Classification(3, grouping_loss=True),
        in_few_bins,
        grouping,
        model=Head,
        tolerances=SMOOTH,
        batch_sizes=(64, 13, 1000),
        seeded_by_id=True,
    ),
]

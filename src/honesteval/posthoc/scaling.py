"""Rescaling ln p so that the calibration set's NLL is least. Both problems are convex."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval

from honesteval.core.arrays import Array, Fields, Floats
from honesteval.core.score import Definition, Score
from honesteval.metrics.probability import log_probs
from honesteval.posthoc.method import (
    Calibration,
    Fit,
    Recalibration,
    log_probs_and_labels,
    of_label,
    predicted_log_probs,
    rare_classes,
    ruled_out,
)

_TEMPERATURE = Definition(
    "The T for which softmax(ln p / T) has the least NLL on the calibration set; above 1, the "
    "model was overconfident. 1, with a warning, where no T is best.",
    "factor",
    None,
    "none",
)


@dataclass(frozen=True)
class Temperature(Recalibration):
    """Temperature scaling: divides every logit by one number, so the top class stays as it is.

    Example:
        >>> labels = torch.arange(300) % 3
        >>> loader = [(8 * (torch.eye(3)[labels] + torch.randn(300, 3)), labels)]
        >>> held_out = [(8 * (torch.eye(3)[labels] + torch.randn(300, 3)), labels)]
        >>> task = he.Classification(3, post_processing=he.posthoc.Temperature())
        >>> result = he.Evaluator(task).run(torch.nn.Identity(), loader, calibration=held_out)
        >>> result.metrics["post/cls/NLL"].value < result.metrics["cls/NLL"].value
        True
    """

    name: ClassVar[str] = "temperature"

    def fit(self, calibration: Calibration, seed: int) -> Fit:
        table = calibration(_limits)
        possible = np.isfinite(table["slope_at_zero"])

        def slope(inverse: float) -> float:
            slopes = calibration(lambda fields: _slopes(fields, inverse))["slope"]
            return float(slopes[possible].sum())

        temperature, problems = 1.0, ruled_out(possible)
        if table["slope_at_zero"][possible].sum() >= -1e-12 * len(possible):
            problems.append(_no_optimum("does no better than chance", "grows", "the labels"))
        elif not table["wrong"][possible].any():
            problems.append(_no_optimum("makes no mistake", "shrinks", "that it is large and new"))
        else:
            from scipy.optimize import brentq

            low, high = 0.0, 1.0
            while slope(high) < 0:
                low, high = high, 4 * high
            temperature = 1 / brentq(slope, low, high, xtol=1e-300, rtol=1e-11, maxiter=2000)
        return Fit(
            lambda fields: predicted_log_probs(fields) / temperature,
            {"temperature": temperature},
            {"temperature": Score.exact(temperature, _TEMPERATURE, int(possible.sum()))},
            problems,
        )


def _limits(fields: Fields) -> Fields:
    """As 1/T grows, the slope of the NLL rises; it ends above 0 only if some sample is wrong."""
    log_p = predicted_log_probs(fields)
    wrong = of_label(log_p, fields["targets"]) < log_p.max(axis=1)
    return {"wrong": wrong, "slope_at_zero": _slopes(fields, 0)["slope"]}


def _slopes(fields: Fields, inverse: float) -> Fields:
    """Of each sample's NLL against 1/T: the expected logit less the label's."""
    log_p = predicted_log_probs(fields)
    log_p -= log_p.max(axis=1, keepdims=True)
    own, allowed = of_label(log_p, fields["targets"]), np.isfinite(log_p)
    log_p[~allowed] = 0
    odds = np.exp(inverse * log_p) * allowed
    return {"slope": np.vecdot(odds, log_p) / odds.sum(axis=1) - own}


def _no_optimum(seen: str, direction: str, suspect: str) -> str:
    return (
        f"the temperature has no finite positive optimum: on the calibration set the model {seen}, "
        f"so the NLL never rises as T {direction}. T stays 1, and post/ repeats the model's own "
        f"numbers. Look at the calibration set, and check {suspect}."
    )


@dataclass(frozen=True)
class VectorScaling(Recalibration):
    """Vector scaling: softmax(w·ln p + b), with a weight and a bias for each class.

    Args:
        penalty: The precision of a normal prior around w = 1 and b = 0. Without one, a class that
            the model always gets right would have no finite optimum.

    Example:
        >>> labels = torch.arange(300) % 3
        >>> loader = [(8 * (torch.eye(3)[labels] + torch.randn(300, 3)), labels)]
        >>> held_out = [(8 * (torch.eye(3)[labels] + torch.randn(300, 3)), labels)]
        >>> task = he.Classification(3, post_processing=he.posthoc.VectorScaling())
        >>> result = he.Evaluator(task).run(torch.nn.Identity(), loader, calibration=held_out)
        >>> result.metrics["post/cls/NLL"].value < result.metrics["cls/NLL"].value
        True
    """

    name: ClassVar[str] = "vector"

    penalty: Annotated[float, Interval(gt=0, le=1e12)] = 1.0

    def fit(self, calibration: Calibration, seed: int) -> Fit:
        log_p, labels = log_probs_and_labels(calibration)
        possible = np.isfinite(of_label(log_p, labels))
        problems = ruled_out(possible) + rare_classes(labels, log_p.shape[1])
        weights, biases, converged = _best_vectors(log_p[possible], labels[possible], self.penalty)
        if not converged:
            problems.append("vector scaling did not converge. Raise its penalty.")
        return Fit(
            lambda fields: _scaled(predicted_log_probs(fields), weights, biases),
            {"weights": weights.tolist(), "biases": biases.tolist()},
            problems=problems,
        )


def _scaled(log_p: Floats, weights: Floats, biases: Floats) -> Floats:
    masked = np.isinf(log_p)
    return np.where(masked, -np.inf, np.where(masked, 0, log_p) * weights + biases)


def _best_vectors(log_p: Floats, labels: Array, penalty: float) -> tuple[Floats, Floats, bool]:
    from scipy.optimize import minimize

    n, n_classes = log_p.shape
    inputs = np.where(np.isinf(log_p), 0, log_p)
    identity = np.repeat([1.0, 0.0], n_classes)
    last: dict[bytes, Floats] = {}

    def probs(x: Floats) -> Floats:
        """Kept, since every Hessian product of a step needs the same."""
        if x.tobytes() not in last:
            loss(x)
        return last[x.tobytes()]

    def pulled_back(by_logit: Floats) -> Floats:
        return np.append(np.einsum("nc,nc->c", by_logit, inputs), by_logit.sum(axis=0))

    def loss(x: Floats) -> tuple[float, Floats]:
        log_q = log_probs(_scaled(log_p, x[:n_classes], x[n_classes:]), "logits")
        last.clear()
        last[x.tobytes()] = np.exp(log_q)
        residual = probs(x).copy()
        residual[np.arange(n), labels] -= 1
        value = penalty / 2 * ((x - identity) ** 2).sum() - of_label(log_q, labels).sum()
        return value, pulled_back(residual) + penalty * (x - identity)

    def curvature(x: Floats, step: Floats) -> Floats:
        change = inputs * step[:n_classes] + step[n_classes:]
        change -= np.vecdot(probs(x), change)[:, None]
        return pulled_back(probs(x) * change) + penalty * step

    # Starting soft keeps a saturated softmax, which has no curvature, out of the first steps.
    start = identity / max(float(inputs.std()) if n else 0, 1)
    found = minimize(loss, start, jac=True, hessp=curvature, method="trust-ncg", tol=1e-9)
    converged = np.abs(found.jac).max() <= 1e-5 * max(n, 1, penalty)
    return found.x[:n_classes], found.x[n_classes:], bool(converged)

"""A normal posterior over the last linear layer, with Kronecker-factored curvature.

It needs only the layer's saved inputs and the model's outputs, so a run can be scored again.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from annotated_types import Interval

from honesteval.core.arrays import Array, Fields, Floats, take
from honesteval.core.errors import InputError
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.core.score import Definition, Score
from honesteval.metrics.ensemble import mean_scores
from honesteval.metrics.probability import log_probs
from honesteval.posthoc.method import (
    Calibration,
    Fit,
    Recalibration,
    given_scores,
    of_label,
    ruled_out,
)

HEAD_INPUTS = "head_inputs"  # (N, members or 1, D)
PRECISIONS = np.logspace(-4, 8, 25)
_PRECISION = Definition(
    "The precision of the normal prior on the last layer's weights.", "precision", None, "none"
)


@dataclass(frozen=True)
class Laplace(Recalibration):
    """Last-layer Laplace approximation: shrinks each logit by its posterior variance.

    It uses the probit approximation. Each member of an ensemble gets a posterior of its own.

    Args:
        layer: The name of the last linear layer, where it is not found by itself.
        prior_precision: By default, the one whose NLL is least across two folds of the
            calibration set.

    Example:
        >>> model, labels = torch.nn.Linear(4, 3), torch.arange(90) % 3
        >>> loader, held_out = [(torch.randn(90, 4), labels)], [(torch.randn(90, 4), labels)]
        >>> task = he.Classification(3, post_processing=he.posthoc.Laplace())
        >>> result = he.Evaluator(task).run(model, loader, calibration=held_out)
        >>> result.metrics["post/cls/NLL"].n
        90
    """

    name: ClassVar[str] = "laplace"

    layer: str | None = None
    prior_precision: Annotated[float, Interval(ge=1e-12, le=1e12)] | None = None

    def fit(self, calibration: Calibration, seed: int) -> Fit:
        table = calibration(_inputs)
        n = len(table["ids"])
        precision = self.prior_precision
        problems: list[str] = []
        if precision is None:
            precision, problems = _best_precision(table, seed)
        curvatures = _curvatures(table, n)
        return Fit(
            lambda fields: _predictions(curvatures, _inputs(fields), [precision])[0],
            {"prior_precision": precision},
            {"prior_precision": Score.exact(precision, _PRECISION, n)},
            problems,
        )


class _Curvature(NamedTuple):
    """The Gauss-Newton matrix of n samples, as n · (classes ⊗ features), by its eigenvectors."""

    features: Floats  # (D + 1, D + 1)
    classes: Floats  # (C, C)
    eigenvalues: Floats  # (D + 1, C)


def _inputs(fields: Fields) -> Fields:
    log_p = log_probs(*given_scores(fields))
    if HEAD_INPUTS not in fields:
        raise InputError(
            "post_processing=laplace needs features of the last layer, and they are not among "
            "these predictions.\nEvaluate the model with this option set."
        )
    return {"log_p": log_p[:, None] if log_p.ndim == 2 else log_p, "inputs": fields[HEAD_INPUTS]}


def _members(table: Fields) -> list[tuple[Floats, Floats]]:
    """Each member's ln p, and its features with a 1 for the bias."""
    log_p, inputs = table["log_p"], table["inputs"]
    features = np.concatenate([inputs, np.ones((*inputs.shape[:2], 1))], axis=-1)
    return [(log_p[:, m], features[:, m % inputs.shape[1]]) for m in range(log_p.shape[1])]


def _curvatures(table: Fields, n: int) -> list[_Curvature]:
    found = []
    for log_p, features in _members(table):
        p = np.exp(log_p)
        a, of_features = np.linalg.eigh(features.T @ features / len(p))
        g, of_classes = np.linalg.eigh(np.diag(p.mean(axis=0)) - p.T @ p / len(p))
        found.append(_Curvature(of_features, of_classes, n * np.outer(a.clip(0), g.clip(0))))
    return found


def _predictions(curvatures: list[_Curvature], table: Fields, precisions: list[float]) -> Floats:
    """ln p under each precision, as (precisions, N, C)."""
    members = np.empty((len(precisions), *table["log_p"].shape))
    for m, (log_p, features) in enumerate(_members(table)):
        of_features, of_classes, eigenvalues = curvatures[m]
        # Centred, since a number added to all logits means nothing to the softmax.
        logits = log_p - log_p.mean(axis=1, keepdims=True, where=np.isfinite(log_p))
        spread = (features @ of_features) ** 2
        for i, precision in enumerate(precisions):
            variance = spread @ (1 / (eigenvalues + precision)) @ (of_classes**2).T
            members[i, :, m] = logits / np.sqrt(1 + np.pi / 8 * variance)
    return np.stack([mean_scores(logits, "logits") for logits in members])


def _best_precision(table: Fields, seed: int) -> tuple[float, list[str]]:
    """Across folds, since a sample has less variance under a posterior that was fitted on it."""
    n = len(table["ids"])
    if n < 2:
        raise InputError(
            "a prior precision cannot be chosen on one calibration sample.\n"
            "Give more, or set prior_precision."
        )
    possible = np.isfinite(of_label(table["log_p"].max(axis=1), table["targets"]))
    order: Array = np.argsort(sample_uniforms(table["ids"], seed))
    losses = np.zeros(len(PRECISIONS))
    for fitted, held in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        curvatures = _curvatures(take(table, fitted), n)
        held = held[possible[held]]
        for start in range(0, len(held), 256):
            part = take(table, held[start : start + 256])
            log_p = _predictions(curvatures, part, PRECISIONS.tolist())
            losses -= log_p[:, np.arange(len(part["ids"])), part["targets"]].sum(axis=1)
    best, problems = int(losses.argmin()), ruled_out(possible)
    if best in (0, len(PRECISIONS) - 1):
        seen = "is not overconfident, and Laplace only softens" if best else "is close to chance"
        problems.append(
            f"the prior precision has no optimum from {PRECISIONS[0]:g} to {PRECISIONS[-1]:g}: on "
            f"the calibration set the model {seen}. Use temperature scaling, or set "
            "prior_precision."
        )
    return float(PRECISIONS[best]), problems

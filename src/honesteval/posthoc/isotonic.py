"""Isotonic regression of each class against the rest (Zadrozny and Elkan 2002)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats
from honesteval.metrics.calibration import isotonic_knots
from honesteval.posthoc.method import (
    Calibration,
    Fit,
    Recalibration,
    log_probs_and_labels,
    predicted_log_probs,
    rare_classes,
)

_CERTAIN = 750.0  # the log-odds of a probability of 1; float64 ends before them


@dataclass(frozen=True)
class Isotonic(Recalibration):
    """Isotonic regression: a rising curve for each class, from its log-odds to its frequency.

    The curves are fitted to Platt's softened labels, so that no class gets probability 0. Each
    sample's probabilities are then normalised.

    Example:
        >>> labels = torch.arange(300) % 3
        >>> loader = [(8 * (torch.eye(3)[labels] + torch.randn(300, 3)), labels)]
        >>> held_out = [(8 * (torch.eye(3)[labels] + torch.randn(300, 3)), labels)]
        >>> task = he.Classification(3, post_processing=he.posthoc.Isotonic())
        >>> result = he.Evaluator(task).run(torch.nn.Identity(), loader, calibration=held_out)
        >>> result.metrics["post/cls/NLL"].value < result.metrics["cls/NLL"].value
        True
    """

    name: ClassVar[str] = "isotonic"

    def fit(self, calibration: Calibration, seed: int) -> Fit:
        log_p, labels = log_probs_and_labels(calibration)
        curves = [
            isotonic_knots(_log_odds(column), _softened(labels == c))
            for c, column in enumerate(log_p.T)
        ]

        def apply(fields: Fields) -> Floats:
            columns = zip(_log_odds(predicted_log_probs(fields)).T, curves, strict=True)
            return np.log(np.stack([np.interp(x, *curve) for x, curve in columns], axis=1))

        values = [{"log_odds": x.tolist(), "probability": y.tolist()} for x, y in curves]
        return Fit(apply, {"curves": values}, problems=rare_classes(labels, len(curves)))


def _log_odds(log_p: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        odds = log_p - np.log(-np.expm1(np.minimum(log_p, 0)))
    return np.clip(odds, -_CERTAIN, _CERTAIN)


def _softened(positive: Array) -> Floats:
    count = positive.sum()
    return np.where(positive, (count + 1) / (count + 2), 1 / (len(positive) - count + 2))

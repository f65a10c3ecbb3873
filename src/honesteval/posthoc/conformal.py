"""Split conformal sets: the classes whose score is within a quantile of the calibration scores."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Interval

from honesteval.core.arrays import Array, Fields
from honesteval.core.metric import NON_NEGATIVE, Metric, mean_of, share_of
from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.core.score import Definition, Score
from honesteval.posthoc.method import Calibration, Fit, Recalibration, of_label, predicted_log_probs

_THRESHOLD = Definition(
    "The k-th smallest of the n calibration scores, k = ceil((n + 1)(1 - alpha)).",
    "score",
    None,
    "none",
)
_CALIBRATION_STREAM = 1 << 32  # ids repeat from set to set, and their random numbers must not


@dataclass(frozen=True)
class Conformal(Recalibration):
    """Conformal prediction: sets of classes that hold the true one with probability 1 - `alpha`.

    Args:
        method: "thr" scores a class by 1 - p. "aps" scores it by the mass of the classes down to
            it, less a random share of its own. "raps" is "aps" with a penalty for low ranks.
        alpha: The share of sets that may miss. A set may be empty.
        penalty: What "raps" adds for each rank beyond the free ones.
        free_ranks: How many ranks "raps" leaves unpenalised.

    Example:
        >>> labels = torch.arange(300) % 3
        >>> loader = [(8 * (torch.eye(3)[labels] + torch.randn(300, 3)), labels)]
        >>> held_out = [(8 * (torch.eye(3)[labels] + torch.randn(300, 3)), labels)]
        >>> task = he.Classification(3, post_processing=he.posthoc.Conformal(alpha=0.1))
        >>> result = he.Evaluator(task).run(torch.nn.Identity(), loader, calibration=held_out)
        >>> result.metrics["post/CoverageRate"].value > 0.8
        True
    """

    name: ClassVar[str] = "conformal"

    method: Literal["thr", "aps", "raps"] = "thr"
    alpha: Annotated[float, Interval(gt=0, lt=1)] = 0.1
    penalty: Annotated[float, Interval(ge=0, le=1e6)] = 0.1
    free_ranks: Annotated[int, Ge(0)] = 1

    def fit(self, calibration: Calibration, seed: int) -> Fit:
        def measure(fields: Fields) -> Fields:
            keys = self._keys(fields, seed + _CALIBRATION_STREAM)
            return {"key": of_label(keys, fields["targets"])}

        keys = np.sort(calibration(measure)["key"])
        n, alpha = len(keys), Fraction(str(self.alpha))
        rank = math.ceil((n + 1) * (1 - alpha))
        threshold, reason, problems = None, None, []
        if rank > n:
            limit, needed = np.inf, math.ceil(1 / alpha) - 1
            cause = f"alpha={self.alpha} needs {needed:,} calibration samples, and there are {n:,}"
            reason = f"infinite: {cause}"
            problems.append(f"{cause}, so every set holds all classes. Add some, or raise alpha.")
        else:
            limit = keys[rank - 1]
            threshold = float(-np.expm1(-limit) if self.method == "thr" else 1 + limit.real)
        return Fit(
            lambda fields: self._keys(fields, seed) <= limit,
            {"threshold": threshold, "rank": rank},
            {"threshold": Score.exact(threshold, _THRESHOLD, n, reason)},
            problems,
        )

    def _keys(self, fields: Fields, seed: int) -> Array:
        """(N, C), in the order of the scores, which themselves round to 0 or 1 for a sure model."""
        log_p = predicted_log_probs(fields)
        if self.method == "thr":
            return -log_p
        rising = np.argsort(-log_p, axis=1, kind="stable")[:, ::-1]
        p = np.exp(np.take_along_axis(log_p, rising, axis=1))
        beyond = p.cumsum(axis=1) - p + sample_uniforms(fields["ids"], seed)[:, None] * p
        extra_ranks = np.maximum(np.arange(p.shape[1], 0, -1) - self.free_ranks, 0)
        penalties = self.penalty * extra_ranks if self.method == "raps" else 0
        # NumPy orders complex numbers by the real part first, so the imaginary one breaks the
        # ties that adding a penalty to a tiny mass would make.
        keys = np.empty(p.shape, dtype=complex)
        np.put_along_axis(keys, rising, penalties - beyond - 1j * beyond, axis=1)
        return keys


SET_METRICS: tuple[Metric, ...] = (
    share_of(
        lambda rows: rows["covered"],
        "CoverageRate",
        Definition(
            "Share of samples whose set holds their class. It is 1 - alpha on average over "
            "calibration sets; the interval is for this one's threshold."
        ),
    ),
    mean_of(
        "set_size",
        "SetSize",
        Definition("Mean number of classes in a set.", "classes", False),
        bounds=NON_NEGATIVE,
    ),
)

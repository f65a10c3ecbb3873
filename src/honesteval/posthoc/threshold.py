"""A decision threshold, chosen on the calibration set."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from annotated_types import Interval

from honesteval._utils.text import counted
from honesteval.core.arrays import Array, Floats, ratio
from honesteval.core.errors import InputError, listed
from honesteval.metrics.ranking import SLACK
from honesteval.posthoc.method import Method

Level = Annotated[float, Interval(gt=0, le=1)]
_AIMS = ("maximize", "sensitivity", "specificity", "precision")


class Chosen(NamedTuple):
    threshold: float
    problems: Sequence[str] = ()


class _Cuts(NamedTuple):
    """Every threshold that decides differently, from the highest down, and the weight above it."""

    thresholds: Floats
    found: Floats
    false_alarms: Floats

    @property
    def pairs(self) -> float:
        return float(self.found[-1] * self.false_alarms[-1])


@dataclass(frozen=True)
class Threshold(Method):
    """Choose the probability above which a sample is positive, on the calibration set.

    It is for two classes, or for each label of a multi-label task. The threshold lies midway
    between two neighbouring probabilities. Give one of the options.

    Args:
        maximize: "f1", the default, or "youden": the sum of sensitivity and specificity.
        sensitivity: Take the highest threshold that finds this share of the positives.
        specificity: Take the lowest that clears this share of the negatives.
        precision: Take the lowest at which this share of the positive predictions is right.

    Example:
        >>> task = he.Classification(2, post_processing=he.posthoc.Threshold(maximize="youden"))
        >>> validation = {"targets": [0, 0, 1, 1], "probs": [0.05, 0.1, 0.3, 0.6]}
        >>> result = he.score(task, targets=[0, 1], probs=[0.15, 0.25], calibration=validation)
        >>> round(result.metrics["post/decision_threshold"].value, 2)
        0.2
        >>> result.metrics["post/cls/Sensitivity"].value
        1.0
    """

    name = "threshold"

    _: KW_ONLY
    maximize: Literal["f1", "youden"] | None = None
    sensitivity: Level | None = None
    specificity: Level | None = None
    precision: Level | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [aim for aim in _AIMS if getattr(self, aim) is not None]
        if len(given) > 1:
            raise InputError(
                f"a threshold cannot be chosen for {listed(given)} at once.\nGive one of them. "
                "To drop a saved run's, also give post_processing=threshold."
            )

    @property
    def aim(self) -> str:
        """In words that follow "was chosen"."""
        for name in _AIMS[1:]:
            if (level := getattr(self, name)) is not None:
                return f"for a {name} of {level:g}"
        return "to maximise " + ("Youden's index" if self.maximize == "youden" else "F1")

    @property
    def depends_on_prevalence(self) -> bool:
        return self.maximize != "youden" and self.sensitivity is None and self.specificity is None

    def choose(self, probs: Floats, positive: Array, weights: Floats | None) -> Chosen:
        """From the calibration set. An `InputError` says why it allows no choice."""
        if weights is not None:
            probs, positive, weights = (own[weights > 0] for own in (probs, positive, weights))
        for side, members in (("positive", positive), ("negative", ~positive)):
            if not members.any():
                raise InputError(
                    f"the calibration set has no {side} sample among its {len(probs):,}, so no "
                    "threshold can be chosen.\nGive a calibration set with both kinds."
                )
        cuts = _cuts(probs, positive, np.ones(len(probs)) if weights is None else weights)
        at = self._place(cuts)
        problems = self._too_few(int(positive.sum()), int((~positive).sum()))
        if cuts.found[at] == 0:
            problems.append(f"the threshold that was chosen {self.aim} finds no positive.")
        if at == 1 and probs.max() >= 1 and cuts.false_alarms[1] > 0:
            problems.append(
                "positives and negatives share a probability of 1, where no threshold parts them. "
                "Logits above 37 all give that; if so, scale them down."
            )
        elif (area := np.trapezoid(cuts.found, cuts.false_alarms) / cuts.pairs) <= 0.5:
            problems.append(
                f"the calibration set has an AUROC of {area:.3f}, no better than chance. Check "
                "that its scores are those of the positive class."
            )
        return Chosen(float(cuts.thresholds[at]), problems)

    def _place(self, cuts: _Cuts) -> int:
        thresholds, found, false_alarms = cuts
        positives, negatives = found[-1], false_alarms[-1]
        possible = thresholds >= 0  # none lies below a probability of 0
        if self.sensitivity is not None:
            return int(_reaching(found / positives, "sensitivity", self.sensitivity, possible)[0])
        if self.specificity is not None:
            cleared = 1 - false_alarms / negatives
            return int(_reaching(cleared, "specificity", self.specificity, possible)[-1])
        if self.precision is not None:
            right = ratio(found, found + false_alarms, empty=0)
            return int(_reaching(right, "precision", self.precision, possible)[-1])
        if self.maximize == "youden":
            merit = found / positives - false_alarms / negatives
        else:
            merit = 2 * found / (positives + found + false_alarms)
        return int((possible & (merit >= merit[possible].max() - SLACK)).argmax())

    def _too_few(self, n_positives: int, n_negatives: int) -> list[str]:
        """A threshold below all of n positives misses 1 in n + 1 new ones, on average."""
        sides = ("sensitivity", "positive", n_positives), ("specificity", "negative", n_negatives)
        for aim, side, count in sides:
            level = getattr(self, aim)
            if level is not None and count / (count + 1) < level * (1 - SLACK):
                remedy = "No calibration set can promise 1."
                if level < 1:
                    needed = math.ceil(level / (1 - level) - 1e-9)
                    remedy = f"It takes {needed:,} at the very least."
                return [
                    f"the calibration set has only {counted(count, side)}, too few for a {aim} of "
                    f"{level:g}: on new samples, expect {count / (count + 1):.3f}. {remedy}"
                ]
        return []


def _cuts(probs: Floats, positive: Array, weights: Floats) -> _Cuts:
    negated, level = np.unique(-probs, return_inverse=True)
    levels = -negated
    above, below = np.append(max(levels[0], 1.0), levels), np.append(levels, 0.0)
    middles = (above + below) / 2
    # Between neighbouring floats there is none, and a probability must lie above its threshold.
    thresholds = np.where(middles < above, middles, below)
    thresholds[-1] = thresholds[-1] if levels[-1] > 0 else -1.0
    found, false_alarms = (
        np.append(0, np.bincount(level, weights * side).cumsum()) for side in (positive, ~positive)
    )
    return _Cuts(thresholds, found, false_alarms)


def _reaching(values: Floats, aim: str, level: float, possible: Array) -> Array:
    places = np.flatnonzero(possible & (values >= level * (1 - SLACK)))
    if not len(places):
        raise InputError(
            f"no threshold has a {aim} of {level:g} on the calibration set; the best has "
            f"{values[possible].max():.4g}.\nAsk for less."
        )
    return places

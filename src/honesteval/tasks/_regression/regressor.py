"""The options that both regression tasks have, and how they tell that an input is unfamiliar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from honesteval.core.arrays import Array, Fields, refuse
from honesteval.core.checks import LATER_CHECKS
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Figure
from honesteval.core.metric import Metric, Panel
from honesteval.core.predictions.store import TEST, Predictions
from honesteval.core.reading import Batch
from honesteval.core.score import Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Given, Task
from honesteval.core.weights import Rows
from honesteval.metrics.distributions import Estimate, Family
from honesteval.metrics.regression import BY_SAMPLE, Averaging, central_interval, mean
from honesteval.tasks._common import further_sets
from honesteval.tasks._common.titles import UNCERTAINTY_FAMILIES, UNCERTAINTY_WORDS
from honesteval.tasks._regression.exhibits import calibration_figure
from honesteval.tasks._regression.forecasts import Forecast, refuse_missing_estimate

_HEAVY_TAILS = 'For heavy tails set ood_criterion="width", or "disagreement" in an ensemble.'


def _member_variance(over: Averaging) -> Metric:
    definition = over.define("Mean variance of the members' estimates.", "target squared", None)
    return over.metric("disagreement", "ens_Variance", definition)


@dataclass(frozen=True, kw_only=True)
class Regressor(Task):
    roles = ("ood", "shift")
    families = {"reg/": "Regression", **UNCERTAINTY_FAMILIES}
    metric_words = UNCERTAINTY_WORDS
    lenient_checks = LATER_CHECKS
    ensemble_option = "ensemble"

    dist_family: Family | None = None
    dist_estimate: Estimate = "mean"
    ensemble: bool = False
    ood_criterion: Literal["variance", "disagreement", "width"] = "variance"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dist_family is not None:
            refuse_missing_estimate(self.dist_family, self.dist_estimate, self.ensemble)
        if self.ood_criterion == "disagreement" and not self.ensemble:
            raise InputError(
                "ood_criterion=disagreement needs an ensemble.\nSet ensemble=True, or use variance."
            )

    def idle_options(self, roles: Sequence[str]) -> Mapping[str, str]:
        return further_sets.idle_without_ood(roles)

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        super().prepare(roles, further_sets.without_ood_keys(extras, roles))
        detecting = any(name.partition("/")[0] == "ood" for name in roles)
        if detecting and (self.dist_family, self.ood_criterion) == ("cauchy", "variance"):
            raise InputError(f"a Cauchy distribution has no variance to detect by.\n{_HEAVY_TAILS}")

    def fixed_options(self, saved: Predictions) -> Mapping[str, str]:
        return dict.fromkeys(("dist_family", "ensemble"), "")

    def _forecast(self, output: Any, batch: Batch, leave_on_device: bool = False) -> Forecast:
        return Forecast.of(
            output, self.dist_family, self.ensemble, batch.prediction, leave_on_device
        )

    def _given(self, given: Given) -> Forecast:
        if given.kind != "predictions" or given.confidence is not None:
            offered = "confidence" if given.kind == "predictions" else given.kind
            raise InputError(
                f"the {self.name} task takes no {offered}.\n"
                "Give predictions: values, or a dict of a distribution's parameters."
            )
        return self._forecast(given.values, given.batch)

    def disagreement(self, forecast: Forecast) -> Array:
        estimates = forecast.members().estimate(self.dist_estimate)
        return mean((estimates - estimates[0]).var(axis=0))  # exactly 0 where they agree

    def ood_score(self, forecast: Forecast) -> Fields:
        """Each sample's mean over its elements; nothing where the forecast has no such thing."""
        if self.ood_criterion == "disagreement":
            score = self.disagreement(forecast)
        elif self.ood_criterion == "width" and forecast.family:
            low, high = central_interval(forecast.mixture())
            score = mean(high - low)
        elif self.ood_criterion == "variance" and (forecast.family or self.ensemble):
            score = mean(forecast.mixture().variance())
        else:
            return {}
        # To 32 bits: a fixed spread must tie, and not be ranked by the rounding of its location.
        fraction, exponent = np.frexp(score)
        return {"ood_score": np.ldexp(np.rint(fraction * 2**32), exponent - 32)}

    @property
    def _averaging(self) -> Averaging:
        return BY_SAMPLE

    def _spreads(self, sets: Sets) -> list[Metric]:
        """What is measured on each OOD set alone."""
        return [_member_variance(BY_SAMPLE)] if self.ensemble else []

    def panels(self, sets: Sets) -> list[Panel]:
        for name in [TEST, *sets.named("ood")] if sets.named("ood") else ():
            self._refuse_unranked(sets.rows(name), name)
        metrics = list(self.metrics(sets))
        if self.ensemble:
            metrics.append(_member_variance(self._averaging))
        detection = sets.once(further_sets.OodDetection)
        return [
            Panel(sets.test, metrics, TEST),
            *detection.panels(self.ood_criterion, sets.requested, self._spreads(sets)),
            *sets.under_shift(metrics),
        ]

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        figures = []
        if "covered" in sets.test:
            rows = {name: sets.rows(name) for name in [TEST, *sets.named("shift")]}
            curves = {
                n: self._averaging.mean(own.observed, "covered")[0] for n, own in rows.items()
            }
            figures.append(calibration_figure(curves))
        figures += further_sets.severity_figures(scores, [self.headline, "reg/NLL", "cal/QCE"])
        return figures + sets.once(further_sets.OodDetection).figures(self.ood_criterion)

    def _refuse_unranked(self, rows: Rows, name: str) -> None:
        if "ood_score" not in rows:
            raise InputError(
                f"plain values have no {self.ood_criterion} to detect an ood set by.\nGive "
                "distributions (dist_family) or an ensemble with its variance, or leave ood out."
            )
        refuse(
            ~np.isfinite(rows["ood_score"]),
            rows["ids"],
            lambda row, sample: (
                f"{sample} of the {name} set has no finite {self.ood_criterion} to be ranked by.\n"
                + _HEAVY_TAILS
            ),
        )

"""The options that both regression tasks have, and how they tell that an input is unfamiliar."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from honesteval.core.arrays import Array, Fields, refuse
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Figure
from honesteval.core.metric import Metric, Panel
from honesteval.core.result import Scores
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis, Given, Task
from honesteval.core.weights import Rows
from honesteval.metrics.distributions import Estimate, Family
from honesteval.metrics.regression import (
    BY_SAMPLE,
    Averaging,
    calibration_figure,
    central_interval,
    mean,
)
from honesteval.tasks.shared import sets
from honesteval.tasks.shared.forecasts import Forecast, refuse_missing_estimate

_HEAVY_TAILS = 'For heavy tails set ood_criterion="width", or "disagreement" in an ensemble.'


def _member_variance(over: Averaging) -> Metric:
    definition = over.define("Mean variance of the members' estimates.", "target squared", None)
    return over.metric("disagreement", "ens_Variance", definition)


@dataclass(frozen=True, kw_only=True)
class Regressor(Task):
    roles: ClassVar[tuple[str, ...]] = ("ood", "shift")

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

    def prepare(self, roles: Sequence[str], extras: Sequence[str]) -> None:
        super().prepare(roles, sets.besides_ood(extras, roles))
        detecting = any(name.partition("/")[0] == "ood" for name in roles)
        if detecting and (self.dist_family, self.ood_criterion) == ("cauchy", "variance"):
            raise InputError(f"a Cauchy distribution has no variance to detect by.\n{_HEAVY_TAILS}")

    def _forecast(self, output: Any) -> Forecast:
        return Forecast.of(output, self.dist_family, self.ensemble)

    def _given(self, given: Given) -> Forecast:
        if given.kind != "predictions" or given.confidence is not None:
            offered = "confidence" if given.kind == "predictions" else given.kind
            raise InputError(
                f"the {self.name} task takes no {offered}.\n"
                "Give predictions: values, or a dict of a distribution's parameters."
            )
        return self._forecast(given.values)

    def _disagreement(self, forecast: Forecast) -> Array:
        estimates = forecast.members().estimate(self.dist_estimate)
        return mean((estimates - estimates[0]).var(axis=0))  # exactly 0 where they agree

    def _ood_score(self, forecast: Forecast) -> Fields:
        """Each sample's mean over its elements; nothing where the forecast has no such thing."""
        if self.ood_criterion == "disagreement":
            score = self._disagreement(forecast)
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

    @abstractmethod
    def _measured(self, saved: Predictions, name: str) -> Rows:
        """The rows of one set."""

    def _each_set(self, saved: Predictions, extras: Sequence[str]) -> dict[str, Rows]:
        self.prepare(list(saved.sets), extras)
        names = [TEST, *saved.named("ood"), *saved.named("shift")]
        return {name: self._measured(saved, name) for name in names}

    def _analysis(
        self,
        saved: Predictions,
        extras: Sequence[str],
        measured: Mapping[str, Rows],
        metrics: Sequence[Metric],
        over: Averaging,
        spreads: Sequence[Metric] = (),
    ) -> Analysis:
        """The metrics on the test set and under shift; `spreads` on each OOD set alone."""
        for name in [TEST, *saved.named("ood")] if saved.named("ood") else ():
            self._refuse_unranked(measured[name], name)
        outside = sets.Detection(saved, measured[TEST], measured.__getitem__)
        if self.ensemble:
            metrics = [*metrics, _member_variance(over)]
            spreads = [*spreads, _member_variance(BY_SAMPLE)]

        def figures(scores: Scores) -> list[Figure]:
            scored = {name: rows for name, rows in measured.items() if "covered" in rows}
            curves = {name: over.mean(rows.whole, "covered")[0] for name, rows in scored.items()}
            return [
                *([calibration_figure(curves)] if curves else []),
                *sets.severity_figures(scores, [self.headline, "reg/NLL", "cal/QCE"]),
                *outside.figures(self.ood_criterion),
            ]

        panels = [
            Panel(measured[TEST], metrics, TEST),
            *outside.panels(self.ood_criterion, extras, spreads),
            *sets.shift_panels(saved, measured.__getitem__, metrics),
        ]
        return Analysis(panels, sets.severities(saved), figures=figures)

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

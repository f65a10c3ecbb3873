"""The options that both regression tasks have, and how they tell that an input is unfamiliar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from honesteval.core.arrays import Array, Fields, refuse
from honesteval.core.errors import InputError
from honesteval.core.exhibits import Figure
from honesteval.core.metric import NON_NEGATIVE, mean_of
from honesteval.core.result import Definition, Scores
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Given, Task
from honesteval.core.weights import Rows
from honesteval.metrics.distributions import Estimate, Family
from honesteval.metrics.regression import Averaging, calibration_figure, central_interval
from honesteval.tasks.shared import sets
from honesteval.tasks.shared.forecasts import Forecast, refuse_missing_estimate

DISAGREEMENT = mean_of(
    "disagreement",
    "ens_Variance",
    Definition("Variance of the members' estimates, averaged in each sample.", "target squared"),
    bounds=NON_NEGATIVE,
)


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

    def _estimate_name(self, rows: Rows) -> str:
        plain = "nll" not in rows and not self.ensemble
        return "prediction" if plain else f"predictive {self.dist_estimate}"

    def _disagreement(self, forecast: Forecast) -> Array:
        return forecast.members().estimate(self.dist_estimate).var(axis=0).mean(axis=1)

    def _ood_score(self, forecast: Forecast) -> Fields:
        """Each sample's mean over its elements; nothing where the forecast has no such thing."""
        if self.ood_criterion == "disagreement":
            return {"ood_score": self._disagreement(forecast)}
        if self.ood_criterion == "width" and forecast.family:
            low, high = central_interval(forecast.mixture())
            return {"ood_score": (high - low).mean(axis=1)}
        if self.ood_criterion == "variance" and (forecast.family or self.ensemble):
            return {"ood_score": forecast.mixture().variance().mean(axis=1)}
        return {}

    def _detection(self, saved: Predictions, measured: Mapping[str, Rows]) -> sets.Detection:
        for name in [TEST, *saved.named("ood")] if saved.named("ood") else ():
            self._refuse_unranked(measured[name], name)
        return sets.Detection(saved, measured[TEST], measured.__getitem__)

    def _shared_figures(
        self, measured: Mapping[str, Rows], scores: Scores, over: Averaging
    ) -> list[Figure]:
        curves = {
            name: over.mean(rows.whole, "covered")[0]
            for name, rows in measured.items()
            if "covered" in rows
        }
        return [
            *([calibration_figure(curves)] if curves else []),
            *sets.severity_figures(scores, [self.headline, "reg/NLL", "cal/QCE"]),
        ]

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
                'For heavy tails set ood_criterion="width", or "disagreement" in an ensemble.'
            ),
        )

"""The regression task.

Saved fields: `targets` (N, [outputs]), and `predictions` (N, [members], [outputs]); or `family`
and its parameters, each (N, [members], [outputs], [components]), with `weights` for components.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.batches import required_target
from honesteval.core.errors import InputError, sample_name
from honesteval.core.exhibits import Figure, Table
from honesteval.core.metric import Metric, share_of
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Given
from honesteval.core.weights import Rows
from honesteval.metrics import regression
from honesteval.metrics.regression import BY_SAMPLE, INTERVAL_SCORE, WIDTH
from honesteval.tasks._regression.checks import no_better_than_mean
from honesteval.tasks._regression.forecasts import Forecast, numbers, refuse_values, squeezed
from honesteval.tasks._regression.regressor import Regressor
from honesteval.tasks.regression.exhibits import error_figures, per_output_table, per_sample_table

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile


@dataclass(frozen=True, kw_only=True)
class Regression(Regressor):
    """Regression of one value a sample or several: errors, and the quality of a distribution.

    Args:
        dist_family: If the model predicts a distribution, as a dict of its parameters: "normal",
            "laplace", "cauchy", "student", "gamma" or "nig". A torch `Distribution` tells its own.
        dist_estimate: The value that errors are measured from: its "mean", "median" or "mode".
        ensemble: The output has members on axis 1. The ensemble is their mixture.
        ood_criterion: What tells out-of-distribution inputs: the predicted "variance", the members'
            "disagreement", or the "width" of the central interval.

    Example:
        >>> result = he.score(he.Regression(), targets=[1.0, 2.0, 6.0], predictions=[1.0, 3.0, 4.0])
        >>> result.metrics["reg/MAE"].value
        1.0
    """

    name = "regression"
    lead = ("reg/RMSE", "reg/MAE", "reg/R2", "ood/AUROC", "cal/QCE")
    file_flags = ("std", "params")

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.tasks.regression.files import read  # imports pyarrow

        read(file)

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        targets = required_target(target) if batch.labelled else None
        return self._fields(self._forecast(output, batch), targets, batch.ids)

    def adopt(self, given: Given) -> Fields:
        return self._fields(self._given(given), given.targets, given.ids)

    def _fields(self, forecast: Forecast, target: Any, ids: Array) -> Fields:
        fields, outputs = forecast.fields(len(ids)), None
        if target is not None:
            targets = numbers(target, "the targets")
            _refuse_ragged(targets, ids)
            shape = _aligned(targets.shape, len(ids))
            if shape is None:
                raise InputError(
                    f"the targets have shape {targets.shape} in the batch of {len(ids):,} that "
                    f"starts at {sample_name(ids[0])}.\nGive a value or a row of values a sample."
                )
            fields["targets"], outputs = targets.reshape(shape), shape[1:]
            remedy = ".\nLeave out the samples that have no target."
            bad = ~np.isfinite(fields["targets"])
            refuse_values("the target", fields["targets"], bad, ids, remedy)
        return fields | self._checked(forecast, outputs, ids).arrays

    def _checked(self, forecast: Forecast, outputs: tuple[int, ...] | None, ids: Array) -> Forecast:
        for array in forecast.arrays.values():
            _refuse_ragged(array, ids)
        n, kept = len(ids), 1 + self.ensemble
        shape = _aligned(forecast.shape, n, kept)
        if shape is None or outputs not in (None, shape[kept:]):
            leading = [n, "members"] if self.ensemble else [n]
            wanted = ", ".join(map(str, [*leading, *(outputs or ())]))
            remedy = "Give one prediction for each target."
            if shape and not self.ensemble and shape[2:] == outputs:
                remedy += (
                    " If axis 1 holds the members of an ensemble, set ensemble=True; if it holds "
                    "parameters, give them as a dict and set dist_family."
                )
            raise InputError(
                f"the predictions have shape {forecast.shape} in the batch that starts at "
                f"{sample_name(ids[0])}, where ({wanted}) is needed.\n{remedy}"
            )
        forecast = forecast.reshaped(*shape)
        forecast.refuse_bad(ids, self.dist_estimate)
        return forecast

    @np.errstate(all="ignore")
    def measure(self, fields: Fields, sets: Sets) -> Fields:
        outputs = fields["targets"].shape[1:] if "targets" in fields else None
        forecast = Forecast.saved(fields, self.dist_family, self.ensemble)
        forecast = self._checked(forecast, outputs, fields["ids"])  # the options may be new
        mixture = forecast.mixture()
        rows = self.ood_score(forecast) if sets.named("ood") else {}
        if self.ensemble:
            rows["disagreement"] = self.disagreement(forecast)
        if forecast.family:
            low, high = regression.central_interval(mixture)
            rows["width"] = (high - low).mean(axis=1)
        if outputs is None:
            return rows
        targets = fields["targets"].reshape(len(fields["ids"]), -1).astype(np.float64)
        errors = mixture.estimate(self.dist_estimate) - targets
        rows |= {"targets": targets, "errors": errors}
        rows |= {"absolute": np.abs(errors).mean(axis=1), "squared": (errors**2).mean(axis=1)}
        if forecast.family:
            rows |= regression.measure_fit(mixture, targets)
            rows["interval_score"] = regression.interval_score(low, high, targets).mean(axis=1)
        return rows

    def metrics(self, sets: Sets) -> list[Metric]:
        return _metrics(sets.test)

    def _spreads(self, sets: Sets) -> list[Metric]:
        return [WIDTH, *super()._spreads(sets)] if "width" in sets.test else super()._spreads(sets)

    def checks(self, sets: Sets) -> list[Check]:
        return _checks(sets.test)

    def tables(self, sets: Sets) -> dict[str, Table]:
        several_outputs = sets.test["errors"].shape[1] > 1
        return {"per_output": per_output_table(sets.test)} if several_outputs else {}

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        return error_figures(sets.test) + super().figures(sets, scores)

    def sample_table(self, sets: Sets) -> Table:
        return per_sample_table(sets.test)


def _aligned(shape: tuple[int, ...], n: int, kept: int = 1) -> tuple[int, ...] | None:
    """The shape without axes of size 1 after the first `kept`; None if it is not of n samples."""
    if n == 1 and shape[:1] != (1,):
        shape = (1, *shape)  # the model squeezed a batch of one
    if len(shape) < kept or shape[0] != n or 0 in shape:
        return None
    return (*shape[:kept], *squeezed(shape[kept:]))


def _refuse_ragged(values: Array, ids: Array) -> None:
    if values.dtype == object:
        odd = next((row for row, item in enumerate(values) if item.shape != values[0].shape), 0)
        raise InputError(
            f"{sample_name(ids[odd])} has values of shape {values[odd].shape}, and others differ.\n"
            "Give every sample the same outputs; for maps of several sizes use PixelRegression."
        )


def _covered(rows: Rows) -> Array:
    return rows["covered90"] == 1


def _metrics(rows: Rows) -> list[Metric]:
    metrics = regression.error_metrics()
    if "nll" in rows:
        nll, qce, coverage = regression.fit_metrics(BY_SAMPLE)
        if rows["targets"].shape[1] == 1:
            coverage = share_of(_covered, coverage.key, coverage.definition)
        qce = replace(qce, noise_floor=regression.qce_noise_floor)
        metrics += [nll, qce, coverage, WIDTH.under("reg/"), INTERVAL_SCORE]
    return metrics


def _checks(rows: Rows) -> list[Check]:
    r2 = regression.r_squared(rows.observed)[0]
    if np.isnan(r2).all():
        return []
    mean = partial(np.average, axis=0, weights=rows.sample_weights)
    variance = mean((rows["targets"] - mean(rows["targets"])) ** 2).mean()
    squared = float(mean(rows["squared"]))
    return no_better_than_mean(float(np.nanmean(r2)), squared, variance, "outputs")

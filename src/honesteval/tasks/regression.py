"""One real value a sample, or several.

Saved fields: `targets` (N, [outputs]), and `predictions` (N, [members], [outputs]); or `family`
and its parameters, each (N, [members], [outputs], [components]), with `weights` for components.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from honesteval.core.arrays import Array, Fields
from honesteval.core.batches import Batch, required_target
from honesteval.core.errors import InputError, sample_name
from honesteval.core.exhibits import Figure, Plot, Series, Table
from honesteval.core.hashing import sample_uniforms
from honesteval.core.metric import Metric, share_of
from honesteval.core.result import Check
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis, Given
from honesteval.core.weights import Rows
from honesteval.metrics import regression
from honesteval.metrics.regression import BY_SAMPLE, INTERVAL_SCORE, WIDTH
from honesteval.tasks.shared.forecasts import Forecast, numbers, refuse_values, squeezed
from honesteval.tasks.shared.regressor import Regressor

_DRAWN_POINTS, _DRAWN_OUTPUTS = 3000, 4


@dataclass(frozen=True, kw_only=True)
class Regression(Regressor):
    """Point or probabilistic regression. An ensemble is the mixture of its members."""

    name: ClassVar[str] = "regression"

    @property
    def headline(self) -> str:
        return "reg/RMSE"

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        targets = required_target(target) if batch.labelled else None
        return self._fields(self._forecast(output), targets, batch.ids)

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
            wanted = ", ".join(map(str, [n, *["members"] * self.ensemble, *(outputs or ())]))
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
    def _measure(self, fields: Fields, detecting: bool) -> Fields:
        outputs = fields["targets"].shape[1:] if "targets" in fields else None
        forecast = Forecast.saved(fields, self.dist_family, self.ensemble)
        forecast = self._checked(forecast, outputs, fields["ids"])  # the options may be new
        mixture, rows = forecast.mixture(), self._ood_score(forecast) if detecting else {}
        if self.ensemble:
            rows["disagreement"] = self._disagreement(forecast)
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

    def _measured(self, saved: Predictions, name: str) -> Rows:
        detecting = bool(saved.named("ood"))
        return Rows(saved.table(name, lambda fields: self._measure(fields, detecting)))

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        measured = self._each_set(saved, extras)
        rows = measured[TEST]
        spreads = [WIDTH] if "width" in rows else []
        shared = self._analysis(saved, extras, measured, _metrics(rows), BY_SAMPLE, spreads)
        return replace(
            shared,
            checks=lambda: _checks(rows),
            tables=lambda: {"per_output": _per_output(rows)} if rows["errors"][0].size > 1 else {},
            figures=lambda scores: [*_error_figures(rows), *shared.figures(scores)],
            mistakes=lambda: _mistakes(rows),
        )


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
    r2 = regression.r_squared(rows.whole)[0]
    if np.isnan(r2).all():
        return []
    squared, variance = rows["squared"].mean(), rows["targets"].var(axis=0).mean()
    return regression.no_better_than_mean(float(np.nanmean(r2)), squared, variance, "outputs")


def _per_output(rows: Rows) -> Table:
    errors = rows["errors"]
    return {
        "output": np.arange(errors.shape[1]),
        "RMSE": np.sqrt((errors**2).mean(axis=0)),
        "MAE": np.abs(errors).mean(axis=0),
        "bias": errors.mean(axis=0),
        "R2": regression.r_squared(rows.whole)[0],
    }


def _mistakes(rows: Rows, limit: int = 24) -> Table:
    """The samples of the largest squared error, each with its worst output."""
    worst = np.argsort(-rows["squared"], kind="stable")[:limit]
    worst = worst[rows["squared"][worst] > 0]
    output = np.abs(rows["errors"][worst]).argmax(axis=1)
    targets, errors = rows["targets"][worst, output], rows["errors"][worst, output]
    table: Table = {"id": rows["ids"][worst]}
    if rows["errors"].shape[1] > 1:
        table["output"] = output
    table |= {"target": targets, "predicted": targets + errors, "error": errors}
    return table | ({"NLL": rows["nll"][worst]} if "nll" in rows else {})


def _error_figures(rows: Rows) -> list[Figure]:
    shown = np.argsort(sample_uniforms(rows["ids"], 0))[:_DRAWN_POINTS]
    outputs = rows["errors"].shape[1]
    fits, residuals = [], []
    for output in range(min(outputs, _DRAWN_OUTPUTS)):
        title = f"output {output} of {outputs}" if outputs > 1 else ""
        targets, errors = rows["targets"][shown, output], rows["errors"][shown, output]
        estimates = targets + errors
        ends = [targets.min(), targets.max()]
        points = [Series(targets, estimates, style="points"), Series(ends, ends, "exact", "guide")]
        fits.append(Plot("true", "predicted", points, title))
        zero = Series([estimates.min(), estimates.max()], [0, 0], style="guide")
        scatter = [Series(estimates, -errors, style="points"), zero]
        counts, edges = np.histogram(
            -rows["errors"][:, output], 30, _span(rows["errors"][:, output])
        )
        spread = Plot("true - predicted", "count", [Series(edges, counts, style="bars")], title)
        residuals.append([Plot("predicted", "true - predicted", scatter, title), spread])
    part = f" ({len(shown):,} of {rows.n:,} samples drawn)" if len(shown) < rows.n else ""
    return [
        Figure("predicted_vs_true", f"Predicted against true{part}", [fits]),
        Figure("residuals", f"Residuals{part}", residuals),
    ]


def _span(errors: Array) -> tuple[float, float]:
    reach = float(np.abs(errors).max()) or 1.0
    return -reach, reach

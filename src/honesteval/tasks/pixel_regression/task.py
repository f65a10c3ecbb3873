"""The pixel regression task.

Saved fields: each image's `pixels`, `masked` and `clamped`, and its mean errors. With
`save="maps"`, its `targets` and what the model answered instead, named as for `Regression`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from annotated_types import Gt

from honesteval.core.arrays import Array, Fields, ragged
from honesteval.core.batches import is_one_by_one, split
from honesteval.core.errors import InputError, sample_name
from honesteval.core.exhibits import Figure, Table
from honesteval.core.metric import Metric
from honesteval.core.predictions.hashing import label_hashes
from honesteval.core.predictions.store import PREVIEW, TEST, Predictions
from honesteval.core.reading import Batch
from honesteval.core.score import Check, Definition, Score, Scores
from honesteval.core.sets import Sets
from honesteval.core.task import Given
from honesteval.core.weights import Rows
from honesteval.metrics import depth, regression
from honesteval.tasks._dense import dense
from honesteval.tasks._dense.previews import preview, previews_of
from honesteval.tasks._regression.forecasts import Forecast, numbers, refuse_values, squeezed
from honesteval.tasks._regression.regressor import Regressor
from honesteval.tasks.pixel_regression.checks import baseline_check, doubt_unused_mask
from honesteval.tasks.pixel_regression.exhibits import depth_figures, per_image_table

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile

_IN_SUMMARY = ("dist_estimate", "min_depth", "max_depth", "ood_criterion")
_COUNTS = {
    "skipped": ("reg/SkippedImages", "Images without a valid pixel; no metric has them.", "images"),
    "masked": ("reg/MaskedPixels", "Pixels whose target is missing or out of range.", "pixels"),
    "clamped": ("reg/ClampedPixels", "Valid pixels predicted below min_depth.", "pixels"),
}
_PREVIEW_SIDE = 48


@dataclass(frozen=True, kw_only=True)
class PixelRegression(Regressor):
    """Depth estimation, or any positive value a pixel: AbsRel, RMSE, the δ shares and others.

    Pixels whose target is not positive and finite are left out.

    Args:
        dist_family, dist_estimate, ensemble, ood_criterion: As for `Regression`.
        pooling: Metrics are worked out for each "image" and averaged, or pooled over every "pixel".
        min_depth: Targets below it are left out, and predictions are clamped to it.
        max_depth: Targets above it are left out.
        resize: Interpolate predictions to the size of their targets.
        save: What a run keeps of each image: a "summary", or the "maps".

    Example:
        >>> depth = np.array([[[1.0, 2.0], [4.0, 0.0]]])
        >>> result = he.score(he.PixelRegression(), targets=depth, predictions=1.1 * depth)
        >>> round(result.metrics["reg/AbsRel"].value, 2)
        0.1
    """

    name = "pixel_regression"
    target_kind = "map"
    lead = ("reg/AbsRel", "reg/RMSE", "reg/d1", "ood/AUROC", "cal/QCE")
    file_flags = ("probs", "logits", "classes", "std")

    pooling: depth.Pooling = "image"
    min_depth: Annotated[float, Gt(0)] | None = None
    max_depth: Annotated[float, Gt(0)] | None = None
    resize: bool = False
    save: Literal["summary", "maps"] = "summary"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.min_depth or 0) >= (self.max_depth or np.inf):
            raise InputError(
                f"min_depth ({self.min_depth:g}) is not below max_depth ({self.max_depth:g}).\n"
                "Give the range of the targets that count, in their own unit."
            )

    @staticmethod
    def read_file(file: "PredictionFile") -> None:
        from honesteval.tasks.pixel_regression.files import read  # imports pyarrow

        read(file)

    def fixed_options(self, saved: Predictions) -> Mapping[str, str]:
        fixed = {**super().fixed_options(saved), "resize": ""}
        if "pixels" in next(saved.shards(TEST)):  # only summaries were saved
            fixed |= dict.fromkeys(_IN_SUMMARY, "save=maps")
        return fixed

    def read(self, output: Any, target: Any, batch: Batch) -> dict[str, list[Any]]:
        families = []
        singly = is_one_by_one(split(batch.raw)[0])

        def pick(part: Any) -> Fields:
            forecast = self._forecast(part, batch)
            families.append(forecast.family)
            if singly and hasattr(part, "log_prob"):  # it still has its batch axis of one
                forecast = forecast.map(lambda array: array[0])
            return forecast.arrays

        doubt_unused_mask(batch, target)
        outputs, targets = dense.batch_units(output, target, batch, pick)
        return self._units(families[0], outputs, targets)

    def adopt(self, given: Given) -> dict[str, list[Any]]:
        forecast, n = self._given(given), len(given.ids)
        outputs = dense.by_unit(forecast.arrays, n, "predictions")
        targets = dense.by_unit(given.targets, n, "targets")
        return self._units(forecast.family, outputs, targets)

    def _units(
        self, family: str | None, outputs: list[Fields], targets: list[Any]
    ) -> dict[str, list[Any]]:
        forecasts = [Forecast(family, arrays, self.ensemble) for arrays in outputs]
        return {"forecasts": forecasts, "targets": targets}

    @np.errstate(all="ignore")
    def measure_on_device(self, fields: Mapping[str, Any], batch: Batch) -> Fields:
        ids, forecasts, shown = batch.ids, fields["forecasts"], batch.role == TEST
        units, maps = [], ["targets", *forecasts[0].arrays]
        for sample_id, forecast, given in zip(ids, forecasts, fields["targets"], strict=True):
            target = None
            if given is not None:
                target = dense.without_unit_axes(numbers(given, "the targets"), 2)
            forecast = self._aligned(forecast, target, sample_id)
            unit = self._summary(forecast, target, sample_id, shown)
            if self.save == "maps":
                unit = {key: unit[key] for key in unit if key.startswith(PREVIEW)}
                unit |= forecast.arrays
            if target is not None:
                unit["label_hashes"] = label_hashes(ragged([target]))[0]
                if self.save == "maps":
                    unit["targets"] = target
            units.append(unit)
        return dense.stacked(units, maps) | forecast.fields(len(ids))

    def _aligned(self, forecast: Forecast, target: Array | None, sample_id: Any) -> Forecast:
        """One image's forecast as ([members], ..., [components]), without a channel axis."""
        first = next(iter(forecast.arrays.values()))
        for name, array in forecast.arrays.items():
            dense.refuse_other_shape(array, first, sample_id, name)
        members, own = forecast.shape[: self.ensemble], forecast.shape[self.ensemble :]
        if target is None:
            return forecast.reshaped(*members, -1)
        if squeezed(own) == squeezed(target.shape):
            return forecast.reshaped(*members, *target.shape)
        resizable = len(squeezed(own)) == target.ndim == 2
        if resizable and self.resize:
            return forecast.reshaped(*members, *squeezed(own))
        remedy = "Give one value for each pixel."
        if self.ensemble:
            remedy = "Give one value for each pixel, for each member."
        if resizable:
            remedy = "Set resize=True to interpolate the predictions to the size of their targets."
        elif not self.ensemble and squeezed(own[1:]) == squeezed(target.shape):
            remedy += " If axis 1 of the batch holds an ensemble's members, set ensemble=True."
        raise InputError(
            f"the prediction for {sample_name(sample_id)} has shape {forecast.shape}, and its "
            f"target {target.shape}.\n{remedy}"
        )

    def _summary(
        self, forecast: Forecast, target: Array | None, sample_id: Any, shown: bool = False
    ) -> dict[str, Any]:
        """From here on the image is a sample whose outputs are its pixels."""
        ids, members = np.array([sample_id]), forecast.shape[: self.ensemble]
        flat = forecast.reshaped(1, *members, -1)
        resizing = target is not None and forecast.shape[self.ensemble :] != target.shape
        if target is None or resizing:  # interpolation would hide a negative scale
            flat.refuse_bad(ids, self.dist_estimate)
        # The score may not depend on the mask, which an unfamiliar image does not have.
        row = {k: v[0] for k, v in self._ood_score(flat.usable(self.dist_estimate)).items()}
        if target is None:
            return row | ({"disagreement": self._disagreement(flat)[0]} if self.ensemble else {})
        if resizing:
            flat = _resized(forecast, target.shape, sample_id).reshaped(1, *members, -1)
        valid = self._valid(target)
        row |= self._errors(flat.at(valid.ravel()), target[valid].astype(np.float64), ids)
        row["masked"] = target.size - row["pixels"]
        if shown:
            spots = preview(np.arange(target.size).reshape(target.shape), _PREVIEW_SIDE)
            views = {
                "target": np.where(valid, target, np.nan).ravel()[spots],
                "prediction": flat.at(spots.ravel()).mixture().estimate(self.dist_estimate),
            }
            for name, view in views.items():
                row[PREVIEW + name] = view.reshape(spots.shape).astype(np.float32)
        return row

    def _valid(self, target: Array) -> Array:
        inside = (target >= (self.min_depth or 0)) & (target <= (self.max_depth or np.inf))
        return inside & np.isfinite(target) & (target > 0)

    def _errors(self, forecast: Forecast, targets: Array, ids: Array) -> dict[str, Any]:
        """Of the valid pixels; the means of an image without one are NaN."""
        forecast.refuse_bad(ids, self.dist_estimate, " on a valid pixel")
        mixture = forecast.mixture()
        estimates = mixture.estimate(self.dist_estimate)
        if self.min_depth is None:
            rest = " on a valid pixel, where it must be positive.\nSet min_depth to clamp it."
            refuse_values("the prediction", estimates, estimates <= 0, ids, rest)
        floor = self.min_depth or 0
        row = {"pixels": len(targets), "clamped": np.count_nonzero(estimates < floor)}
        means = regression.measure_fit(mixture, targets[None]) if forecast.family else {}
        if self.ensemble:
            means["disagreement"] = self._disagreement(forecast)
        errors = depth.measure(np.maximum(estimates[0], floor), targets)
        return {**row, **errors, **{name: column[0] for name, column in means.items()}}

    @np.errstate(all="ignore")
    def measure(self, fields: Fields, sets: Sets) -> Fields:
        forecast = Forecast.saved(fields, self.dist_family, self.ensemble)
        if not forecast.arrays:  # only summaries were saved
            return fields
        return dense.stacked(
            self._summary(
                replace(forecast, arrays={name: unit[name] for name in forecast.arrays}),
                unit.get("targets"),
                unit["ids"],
            )
            for unit in dense.each_unit(fields)
        )

    def select_rows(self, rows: Rows, name: str, sets: Sets) -> Rows:
        if "pixels" not in rows:
            return rows
        if not rows["pixels"].any():
            raise InputError(
                f"no image of the {name} set has a valid pixel.\nTargets must be finite, positive "
                "and within min_depth and max_depth: check their unit."
            )
        return rows.take(rows["pixels"] > 0)

    def metrics(self, sets: Sets) -> list[Metric]:
        metrics = depth.depth_metrics(self._averaging)
        return metrics + regression.fit_metrics(self._averaging) if "nll" in sets.test else metrics

    @property
    def _averaging(self) -> regression.Averaging:
        return depth.averaging(self.pooling, self._range)

    @property
    def _range(self) -> str:
        low = (
            f"Targets below {self.min_depth:g} are masked, and estimates clamped to it."
            if self.min_depth
            else ""
        )
        high = f"Targets above {self.max_depth:g} are masked." if self.max_depth else ""
        return f"{low} {high}".strip()

    def exact_scores(self, sets: Sets) -> Scores:
        scores = super().exact_scores(sets)
        for name in [TEST, *sets.named("shift")]:
            rows = sets.all_rows(name)
            columns = {**rows, "skipped": rows["pixels"] == 0}
            for column, (key, text, unit) in _COUNTS.items():
                if column != "clamped" or self.min_depth:
                    definition = Definition(text, unit, None, "none")
                    score = Score.exact(int(columns[column].sum()), definition, rows.n)
                    scores[key if name == TEST else f"{name}/{key}"] = score
        return scores

    def checks(self, sets: Sets) -> list[Check]:
        return baseline_check(sets.test)

    def tables(self, sets: Sets) -> dict[str, Table]:
        return {"per_image": per_image_table(sets.test)}

    def figures(self, sets: Sets, scores: Scores) -> list[Figure]:
        own = depth_figures(sets.test, partial(previews_of, sets.predictions))
        return own + super().figures(sets, scores)

    def sample_table(self, sets: Sets) -> Table:
        return {**per_image_table(sets.test), "loss": sets.test["abs_rel"]}


def _resized(forecast: Forecast, shape: tuple[int, ...], sample_id: Any) -> Forecast:
    def resize(array: Array) -> Array:
        maps = np.moveaxis(array, -1, 0) if forecast.mixed else array
        maps = dense.resized(maps.astype(np.float64), shape, sample_id)
        return np.moveaxis(maps, 0, -1) if forecast.mixed else maps

    return forecast.map(resize)

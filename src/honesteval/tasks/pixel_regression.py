"""A positive value a pixel, such as depth.

Saved fields: each image's `pixels`, `masked` and `clamped`, and its mean errors. With
`save="maps"`, its `targets` and what the model answered instead, named as for `Regression`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Gt

from honesteval.core.arrays import Array, Fields, ragged
from honesteval.core.batches import Batch, OneByOne, split
from honesteval.core.errors import InputError, sample_name
from honesteval.core.hashing import label_hashes
from honesteval.core.result import Definition, Score, Scores
from honesteval.core.store import TEST, Predictions
from honesteval.core.task import Analysis, Given
from honesteval.core.weights import Rows
from honesteval.metrics import depth, regression
from honesteval.tasks.shared import dense
from honesteval.tasks.shared.forecasts import Forecast, numbers, refuse_values, squeezed
from honesteval.tasks.shared.regressor import Regressor

_IN_SUMMARY = ("dist_estimate", "min_depth", "max_depth", "ood_criterion")
_COUNTS = {
    "skipped": ("reg/SkippedImages", "Images without a valid pixel; no metric has them.", "images"),
    "masked": ("reg/MaskedPixels", "Pixels whose target is missing or out of range.", "pixels"),
    "clamped": ("reg/ClampedPixels", "Valid pixels predicted below min_depth.", "pixels"),
}
_PREVIEW_SIDE = 48


@dataclass(frozen=True, kw_only=True)
class PixelRegression(Regressor):
    """Targets outside `min_depth`..`max_depth` are masked; `min_depth` also clamps predictions."""

    name: ClassVar[str] = "pixel_regression"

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

    @property
    def headline(self) -> str:
        return "reg/AbsRel"

    def read(self, output: Any, target: Any, batch: Batch) -> Fields:
        families, singly = [], isinstance(split(batch.raw)[0], OneByOne)

        def pick(part: Any) -> Fields:
            forecast = self._forecast(part)
            families.append(forecast.family)
            if singly and hasattr(part, "log_prob"):  # it still has its batch axis of one
                forecast = forecast.map(lambda array: array[0])
            return forecast.arrays

        dense.warn_of_unused_mask(batch.raw, target)
        outputs, targets = dense.batch_units(output, target, batch, pick)
        return self._fields(families[0], outputs, targets, batch.ids, batch.role == TEST)

    def adopt(self, given: Given) -> Fields:
        forecast, n = self._given(given), len(given.ids)
        outputs = dense.by_unit(forecast.arrays, n, "predictions")
        targets = dense.by_unit(given.targets, n, "targets")
        return self._fields(forecast.family, outputs, targets, given.ids, True)

    @np.errstate(all="ignore")
    def _fields(
        self, family: str | None, outputs: list[Fields], targets: list[Any], ids: Array, shown: bool
    ) -> Fields:
        units, maps = [], ["targets", *outputs[0]]
        for sample_id, arrays, given in zip(ids, outputs, targets, strict=True):
            target = None
            if given is not None:
                target = dense.without_unit_axes(numbers(given, "the targets"), 2)
            forecast = self._aligned(Forecast(family, arrays, self.ensemble), target, sample_id)
            unit = self._summary(forecast, target, sample_id, shown)
            if self.save == "maps":
                unit = {key: unit[key] for key in unit if key.startswith(dense.PREVIEW)}
                unit |= forecast.arrays
            if target is not None:
                unit["label_hashes"] = label_hashes(ragged([target]))[0]
                unit |= {"targets": target} if self.save == "maps" else {}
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
        remedy = "Give one value for each pixel" + ", for each member" * self.ensemble + "."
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
        whole = forecast.reshaped(1, *members, -1)
        resizing = target is not None and forecast.shape[self.ensemble :] != target.shape
        if target is None or resizing:  # interpolation would hide a negative scale
            whole.refuse_bad(ids, self.dist_estimate)
        # The score may not depend on the mask, which an unfamiliar image does not have.
        row = {k: v[0] for k, v in self._ood_score(whole.usable(self.dist_estimate)).items()}
        if target is None:
            return row | ({"disagreement": self._disagreement(whole)[0]} if self.ensemble else {})
        if resizing:
            whole = _resized(forecast, target.shape, sample_id).reshaped(1, *members, -1)
        valid = self._valid(target)
        row |= self._errors(whole.at(valid.ravel()), target[valid].astype(np.float64), ids)
        row["masked"] = target.size - row["pixels"]
        if shown:
            spots = dense.preview(np.arange(target.size).reshape(target.shape), _PREVIEW_SIDE)
            views = {
                "target": np.where(valid, target, np.nan).ravel()[spots],
                "prediction": whole.at(spots.ravel()).mixture().estimate(self.dist_estimate),
            }
            for name, view in views.items():
                row[dense.PREVIEW + name] = view.reshape(spots.shape).astype(np.float32)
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
    def _summarise(self, saved: Predictions, fields: Fields) -> Fields:
        dense.refuse_changed(self, saved, ("ensemble", "resize"), "")
        forecast = Forecast.saved(fields, self.dist_family, self.ensemble)
        if not forecast.arrays:
            dense.refuse_changed(self, saved, _IN_SUMMARY, "save=maps")
            return fields
        return dense.stacked(
            self._summary(
                replace(forecast, arrays={name: unit[name] for name in forecast.arrays}),
                unit.get("targets"),
                unit["ids"],
            )
            for unit in dense.each_unit(fields)
        )

    def _measured(self, saved: Predictions, name: str) -> Rows:
        return dense.summaries(saved, name, lambda fields: self._summarise(saved, fields))

    def analyse(self, saved: Predictions, extras: Sequence[str], seed: int) -> Analysis:
        everything = self._each_set(saved, extras)
        measured = {name: _with_pixels(rows, name) for name, rows in everything.items()}
        rows, over = measured[TEST], depth.averaging(self.pooling, self._range)
        metrics = depth.depth_metrics(over)
        metrics += regression.fit_metrics(over) if "nll" in rows else []
        shared = self._analysis(saved, extras, measured, metrics, over)
        previews = partial(dense.previews_of, saved)
        return replace(
            shared,
            exact=shared.exact | self._counts(everything),
            checks=lambda: depth.baseline_check(rows),
            tables=lambda: {"per_image": depth.per_image_table(rows)},
            figures=lambda scores: [*depth.depth_figures(rows, previews), *shared.figures(scores)],
            mistakes=lambda: depth.per_image_table(depth.worst_images(rows, 24)),
        )

    @property
    def _range(self) -> str:
        low = (
            f"Targets below {self.min_depth:g} are masked, and estimates clamped to it."
            if self.min_depth
            else ""
        )
        high = f"Targets above {self.max_depth:g} are masked." if self.max_depth else ""
        return f"{low} {high}".strip()

    def _counts(self, sets: Mapping[str, Rows]) -> Scores:
        scores = {}
        for name, rows in sets.items():
            if "pixels" in rows:
                columns = {**rows, "skipped": rows["pixels"] == 0}
                for column, (key, text, unit) in _COUNTS.items():
                    if column != "clamped" or self.min_depth:
                        definition = Definition(text, unit, None, "none")
                        score = Score.exact(int(columns[column].sum()), definition, rows.n)
                        scores[key if name == TEST else f"{name}/{key}"] = score
        return scores


def _resized(forecast: Forecast, shape: tuple[int, ...], sample_id: Any) -> Forecast:
    def resize(array: Array) -> Array:
        maps = np.moveaxis(array, -1, 0) if forecast.mixed else array
        maps = dense.resized(maps.astype(np.float64), shape, sample_id)
        return np.moveaxis(maps, 0, -1) if forecast.mixed else maps

    return forecast.map(resize)


def _with_pixels(rows: Rows, name: str) -> Rows:
    if "pixels" not in rows:
        return rows
    if not rows["pixels"].any():
        raise InputError(
            f"no image of the {name} set has a valid pixel.\nTargets must be finite, positive and "
            "within min_depth and max_depth: check their unit."
        )
    return rows.take(rows["pixels"] > 0)

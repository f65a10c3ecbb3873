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
from honesteval.core.transfers import fetch_maps
from honesteval.core.weights import Rows
from honesteval.metrics import depth, regression
from honesteval.tasks._dense import dense
from honesteval.tasks._dense.previews import previews_of
from honesteval.tasks._regression.forecasts import Forecast, numbers, squeezed
from honesteval.tasks._regression.regressor import Regressor
from honesteval.tasks.pixel_regression.checks import baseline_check, doubt_unused_mask
from honesteval.tasks.pixel_regression.exhibits import depth_figures, per_image_table
from honesteval.tasks.pixel_regression.summaries import DepthRange, Image, Summariser

if TYPE_CHECKING:
    from honesteval.sources.files.prediction_file import PredictionFile

_IN_SUMMARY = ("dist_estimate", "min_depth", "max_depth", "ood_criterion")
_COUNTS = {
    "skipped": ("reg/SkippedImages", "Images without a valid pixel; no metric has them.", "images"),
    "masked": ("reg/MaskedPixels", "Pixels whose target is missing or out of range.", "pixels"),
    "clamped": ("reg/ClampedPixels", "Valid pixels predicted below min_depth.", "pixels"),
}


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
            forecast = self._forecast(part, batch, leave_on_device=self.save == "summary")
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
        images = []
        given = zip(batch.ids, fields["forecasts"], fetch_maps(fields["targets"]), strict=True)
        for sample_id, forecast, target in given:
            if target is not None:
                target = dense.without_unit_axes(numbers(target, "the targets"), 2)
            images.append(Image(sample_id, self._aligned(forecast, target, sample_id), target))
        units = self._summaries(images, shown=batch.role == TEST)
        for row, (_, forecast, target) in enumerate(images):
            if self.save == "maps":
                views = {key: view for key, view in units[row].items() if key.startswith(PREVIEW)}
                units[row] = views | forecast.arrays
            if target is not None:
                units[row]["label_hashes"] = label_hashes(ragged([target]))[0]
                if self.save == "maps":
                    units[row]["targets"] = target
        return dense.stacked(units, ["targets", *forecast.arrays]) | forecast.fields(len(units))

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

    def _summaries(self, images: list[Image], shown: bool = False) -> list[dict[str, Any]]:
        depths = DepthRange(self.min_depth, self.max_depth)
        return Summariser(self, depths, shown).summarise(images)

    @np.errstate(all="ignore")
    def measure(self, fields: Fields, sets: Sets) -> Fields:
        forecast = Forecast.saved(fields, self.dist_family, self.ensemble)
        if not forecast.arrays:  # only summaries were saved
            return fields

        def summarise(unit: dict[str, Any]) -> dict[str, Any]:
            own = replace(forecast, arrays={name: unit[name] for name in forecast.arrays})
            return self._summaries([Image(unit["ids"], own, unit.get("targets"))])[0]

        return dense.stacked(map(summarise, dense.each_unit(fields)))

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

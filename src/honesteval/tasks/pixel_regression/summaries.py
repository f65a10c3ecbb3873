"""From a batch's forecasts and targets to each image's mean errors.

A single model's plain values are reduced on their device. Distributions and ensembles are on the
host, since their quantiles and tails need functions that torch lacks.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from honesteval.core import transfers
from honesteval.core.arrays import Array, to_numpy
from honesteval.core.predictions.store import PREVIEW
from honesteval.metrics import depth, regression
from honesteval.tasks._dense import dense
from honesteval.tasks._dense.previews import preview
from honesteval.tasks._regression.forecasts import Forecast, refuse_values
from honesteval.tasks._regression.regressor import Regressor

if TYPE_CHECKING:
    from torch import Tensor

Row = dict[str, Any]
_PREVIEW_SIDE = 48
_PREDICTION = PREVIEW + "prediction"


class Image(NamedTuple):
    sample_id: Any
    forecast: Forecast  # of ([members], ..., [components])
    target: Array | None


class DepthRange(NamedTuple):
    low: float | None
    high: float | None

    def valid(self, target: Array) -> Array:
        inside = (target >= (self.low or 0)) & (target <= (self.high or np.inf))
        return inside & np.isfinite(target) & (target > 0)


@dataclass(frozen=True)
class Summariser:
    task: Regressor
    depths: DepthRange
    shown: bool  # with previews

    def summarise(self, images: list[Image]) -> list[Row]:
        first = images[0].forecast
        if first.family is not None or first.ensemble:
            return [self._of_distributions(image) for image in images]
        return self._of_values(images)

    def _of_values(self, images: list[Image]) -> list[Row]:
        maps = [transfers.as_tensor(image.forecast.arrays["predictions"]) for image in images]
        maps = [values.to(maps[0].device) for values in maps]
        targets = [image.target for image in images if image.target is not None]
        if not targets:
            sums = [{"suspect": ~values.isfinite().all()} for values in maps]
            rows: list[Row] = [{} for _ in images]
        else:
            valid = [self.depths.valid(target) for target in targets]
            rows = list(map(self._of_target, targets, valid))
            places = transfers.send([np.flatnonzero(own) for own in valid], maps[0].device)
            wanted = [target[own] for target, own in zip(targets, valid, strict=True)]
            sums = list(
                map(self._reduce, images, maps, places, transfers.send(wanted, maps[0].device))
            )
        for image, row, fetched in zip(images, rows, transfers.fetch(sums), strict=True):
            if fetched.pop("suspect"):  # the host's way names the cause
                self._of_distributions(image._replace(forecast=image.forecast.map(to_numpy)))
            row |= _widened(fetched)
        return rows

    def _reduce(
        self, image: Image, values: "Tensor", places: "Tensor", targets: "Tensor"
    ) -> dict[str, "Tensor"]:
        """`places` are the valid pixels. Nothing here waits for the device."""
        assert image.target is not None
        wide = values.to(transfers.widest_float(values.device))
        resized = dense.resized(wide, image.target.shape, image.sample_id)
        estimates = resized.flatten().index_select(0, places)
        # Interpolation mixes in the pixels that are not valid.
        suspect = ~(estimates if resized is wide else wide).isfinite().all()
        if self.depths.low is None:
            suspect |= (estimates <= 0).any()
        sums = self._errors(estimates, targets) | {"suspect": suspect}
        if self.shown:
            sums[_PREDICTION] = preview(resized, _PREVIEW_SIDE).float()
        return sums

    def _errors(self, estimates: "Tensor", targets: "Tensor") -> dict[str, "Tensor"]:
        floor = self.depths.low or 0
        errors = depth.measure(estimates.clamp(min=floor), targets.to(estimates.dtype))
        return errors | {"clamped": (estimates < floor).count_nonzero()}

    def _of_target(self, target: Array, valid: Array) -> Row:
        pixels = np.count_nonzero(valid)
        row: Row = {"pixels": pixels, "masked": target.size - pixels}
        if self.shown:
            seen, is_valid = (preview(own, _PREVIEW_SIDE) for own in (target, valid))
            row[PREVIEW + "target"] = np.where(is_valid, seen, np.nan).astype(np.float32)
        return row

    def _of_distributions(self, image: Image) -> Row:
        """From here on the image is a sample whose outputs are its pixels."""
        (sample_id, forecast, target), task = image, self.task
        ids, members = np.array([sample_id]), forecast.shape[: task.ensemble]
        flat = forecast.reshaped(1, *members, -1)
        resizing = target is not None and forecast.shape[task.ensemble :] != target.shape
        if target is None or resizing:  # interpolation would hide a negative scale
            flat.refuse_bad(ids, task.dist_estimate)
        # The score may not depend on the mask, which an unfamiliar image does not have.
        row = {k: v[0] for k, v in task.ood_score(flat.usable(task.dist_estimate)).items()}
        if target is None:
            return row | ({"disagreement": task.disagreement(flat)[0]} if task.ensemble else {})
        if resizing:
            flat = _resized(forecast, target.shape, sample_id).reshaped(1, *members, -1)
        valid = self.depths.valid(target)
        row |= self._of_valid(flat.at(valid.ravel()), target[valid].astype(np.float64), ids)
        if self.shown:
            spots = preview(np.arange(target.size).reshape(target.shape), _PREVIEW_SIDE)
            view = flat.at(spots.ravel()).mixture().estimate(task.dist_estimate)
            row[_PREDICTION] = view.reshape(spots.shape).astype(np.float32)
        return row | self._of_target(target, valid)

    def _of_valid(self, forecast: Forecast, targets: Array, ids: Array) -> Row:
        """The means of an image without a valid pixel are NaN."""
        forecast.refuse_bad(ids, self.task.dist_estimate, " on a valid pixel")
        mixture = forecast.mixture()
        estimates = mixture.estimate(self.task.dist_estimate)
        if self.depths.low is None:
            rest = " on a valid pixel, where it must be positive.\nSet min_depth to clamp it."
            refuse_values("the prediction", estimates, estimates <= 0, ids, rest)
        means = regression.measure_fit(mixture, targets[None]) if forecast.family else {}
        if forecast.ensemble:
            means["disagreement"] = self.task.disagreement(forecast)
        errors = self._errors(transfers.as_tensor(estimates[0]), transfers.as_tensor(targets))
        return transfers.fetch([errors])[0] | {name: column[0] for name, column in means.items()}


def _widened(sums: Row) -> Row:
    """The means in float64, on whatever device they were taken."""
    is_mean = {name: own.ndim == 0 and own.dtype.kind == "f" for name, own in sums.items()}
    return {name: own.astype(np.float64) if is_mean[name] else own for name, own in sums.items()}


def _resized(forecast: Forecast, shape: tuple[int, ...], sample_id: Any) -> Forecast:
    def resize(array: Array) -> Array:
        maps = np.moveaxis(array, -1, 0) if forecast.mixed else array
        wide = transfers.as_tensor(maps.astype(np.float64))
        maps = dense.resized(wide, shape, sample_id).numpy()
        return np.moveaxis(maps, 0, -1) if forecast.mixed else maps

    return forecast.map(resize)

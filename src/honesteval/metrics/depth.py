"""The errors of depth estimation. An image's row holds means over its valid pixels."""

import math
from typing import TYPE_CHECKING, Literal

import numpy as np

from honesteval.core.arrays import Floats, ratio
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, NON_NEGATIVE, Metric
from honesteval.core.weights import Draw, Rows
from honesteval.metrics.regression import Averaging

if TYPE_CHECKING:
    from torch import Tensor

Pooling = Literal["image", "pixel"]
_TERMS = "q is the estimate, t the target and d = ln q - ln t."
_POOLINGS = {
    "image": "Worked out for each image, then averaged over the images with a valid pixel.",
    "pixel": "Pooled over all valid pixels.",
}
# A key, its column, whether the root of the mean is taken, its unit and its words.
_ERRORS = (
    ("AbsRel", "abs_rel", False, "ratio", "Mean abs(q - t) / t."),
    ("SqRel", "sq_rel", False, "target", "Mean (q - t)² / t."),
    ("MAE", "absolute", False, "target", "Mean abs(q - t)."),
    ("RMSE", "squared", True, "target", "Root of the mean (q - t)²."),
    ("RMSELog", "log_squared", True, "log ratio", "Root of the mean d²."),
    ("log10", "log10", False, "log10 ratio", "Mean abs(log10 q - log10 t)."),
    ("iMAE", "inverse_absolute", False, "1/km", "Mean abs(1000/q - 1000/t)."),
    ("iRMSE", "inverse_squared", True, "1/km", "Root of the mean (1000/q - 1000/t)²."),
)


def measure(q: "Tensor", t: "Tensor") -> dict[str, "Tensor"]:
    """For the positive estimates and targets of one image, on their device. NaN without any."""
    error, quotient = (q - t).abs(), q / t
    d, relative, inverse = quotient.log(), error / t, 1000 * error / (q * t)
    factor = quotient.maximum(t / q)
    log_mean, target_mean = d.mean(), t.mean()
    return {
        "abs_rel": relative.mean(),
        "sq_rel": (relative * error).mean(),
        "absolute": error.mean(),
        "squared": error.square().mean(),
        "log_squared": d.square().mean(),
        "log_mean": log_mean,
        "log_variance": (d - log_mean).square().mean(),
        "log10": d.abs().mean() / math.log(10),
        "inverse_absolute": inverse.mean(),
        "inverse_squared": inverse.square().mean(),
        **{f"d{k}": (factor < 1.25**k).count_nonzero().to(t.dtype) / len(t) for k in (1, 2, 3)},
        "target_mean": target_mean,
        "target_variance": (t - target_mean).square().mean(),
    }


def _pixel_sums(rows: Rows, column: str) -> Floats:
    return (rows[column].T * rows["pixels"]).T


def pooled_mean(draw: Draw, column: str) -> Floats:
    return ratio(draw.sum(_pixel_sums, column).T, draw.total("pixels")).T


def _offset_sums(rows: Rows, column: str, power: int) -> Floats:
    return (rows[column] - np.median(rows[column])) ** power * rows["pixels"]


def pooled_variance(draw: Draw, name: str) -> Floats:
    """Over all pixels: that within the images and that between them, from centred sums."""
    offset, squared_offset = (
        ratio(draw.sum(_offset_sums, f"{name}_mean", power), draw.total("pixels"))
        for power in (1, 2)
    )
    between = squared_offset - offset**2
    return pooled_mean(draw, f"{name}_variance") + np.maximum(between, 0)


def averaging(pooling: Pooling, note: str) -> Averaging:
    mean = Draw.mean if pooling == "image" else pooled_mean
    return Averaging(pooling, f"{_POOLINGS[pooling]} {note}".strip(), mean)


def _roots(rows: Rows, column: str) -> Floats:
    return np.sqrt(rows[column])


def depth_metrics(over: Averaging) -> list[Metric]:
    def mean_root(draw: Draw, column: str) -> Floats:
        return ratio(draw.sum(_roots, column), draw.size)

    def error(key: str, column: str, root: bool, unit: str, text: str) -> Metric:
        def reduce(draw: Draw) -> Floats:
            if root and over.name == "image":
                return mean_root(draw, column)
            return np.sqrt(over.mean(draw, column)) if root else over.mean(draw, column)

        definition = over.define(f"{text} {_TERMS}", unit)
        form = Form(is_root=root and over.name == "pixel")
        return Metric(f"reg/{key}", definition, reduce, NON_NEGATIVE, form=form)

    def silog(draw: Draw) -> Floats:
        if over.name == "image":
            return 100 * mean_root(draw, "log_variance")
        return 100 * np.sqrt(pooled_variance(draw, "log"))

    def within(k: int) -> Metric:
        text = f"Share of pixels with max(q/t, t/q) < 1.25^{k}. {_TERMS}"
        return over.metric(
            f"d{k}", f"reg/d{k}", over.define(text, "fraction", True), bounds=FRACTION
        )

    spread = over.define(f"100 times the standard deviation of d. {_TERMS}", "100 log ratio")
    return [
        *(error(*row) for row in _ERRORS),
        Metric("reg/SILog", spread, silog, NON_NEGATIVE),
        *map(within, (1, 2, 3)),
    ]

"""Errors of real values, and the quality of predictive distributions.

Rows hold each unit's mean over its elements: a sample's outputs, or an image's valid pixels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from honesteval.core.arrays import Array, Fields, Floats, ratio
from honesteval.core.form import Form
from honesteval.core.metric import FRACTION, NON_NEGATIVE, Metric
from honesteval.core.score import Definition
from honesteval.core.weights import Draw, Rows
from honesteval.metrics.calibration import Bins, calibration_error, noise_floor
from honesteval.metrics.distributions import Mixture

LEVELS = np.linspace(0.05, 0.95, 15)
MISS = 0.1  # the share of targets that the reported interval should miss


def mean(values: Array) -> Floats:
    """Over the elements, which are the last axis; NaN where there are none."""
    return ratio(values.sum(axis=-1), values.shape[-1])


@dataclass(frozen=True)
class Averaging:
    """How the units' own means become the set's, and the words for it."""

    name: str
    note: str
    mean: Callable[[Draw, str], Floats] = Draw.mean

    def define(self, text: str, unit: str, higher_is_better: bool | None = False) -> Definition:
        return Definition(f"{text} {self.note}".strip(), unit, higher_is_better, self.name)

    def metric(self, column: str, key: str, definition: Definition, **options: Any) -> Metric:
        options = {
            "bounds": NON_NEGATIVE,
            "form": Form(losses=lambda rows: rows[column]),
            **options,
        }
        return Metric(key, definition, lambda draw: self.mean(draw, column), **options)


BY_SAMPLE = Averaging("micro", "")


def error_metrics() -> list[Metric]:
    """From rows with `targets` and `errors` (N, outputs), and their means `absolute`, `squared`."""
    over = Averaging("micro", "Over all outputs.")
    rmse = Metric(
        "reg/RMSE",
        over.define("Root of the mean squared error.", "target"),
        lambda draw: np.sqrt(draw.mean("squared")),
        NON_NEGATIVE,
        form=Form(losses=lambda rows: rows["squared"], is_root=True),
    )
    text = "1 - mean squared error / variance of the targets, averaged over the outputs."
    r2 = Metric(
        "reg/R2",
        Definition(text, "ratio", True, "macro"),
        lambda draw: r_squared(draw).mean(axis=1),
        (-np.inf, 1.0),
        why=lambda rows: "the targets of an output are all the same, so there is no variance",
        form=Form(losses=lambda rows: (rows["errors"] ** 2 / rows["targets"].var(axis=0)).sum(1)),
    )
    return [
        rmse,
        over.metric("absolute", "reg/MAE", over.define("Mean absolute error.", "target")),
        over.metric("squared", "reg/MSE", over.define("Mean squared error.", "target squared")),
        r2,
    ]


def _centred(rows: Rows) -> Floats:
    # A median is within a standard deviation of the mean, and leaves constant targets at exactly 0.
    offsets = rows["targets"] - np.median(rows["targets"], axis=0)
    return np.hstack([offsets, offsets**2, rows["errors"] ** 2])


def r_squared(draw: Draw) -> Floats:
    """(resamples, outputs); NaN where the targets do not vary."""
    means = ratio(draw.sum(_centred), draw.size[:, None])
    offset, squared_offset, squared_error = np.split(means, 3, axis=1)
    variance = squared_offset - offset**2
    return 1 - ratio(squared_error, np.where(variance > 1e-12 * squared_offset, variance, 0))


def measure_fit(mixture: Mixture, targets: Floats) -> Fields:
    """For targets (units, elements): each unit's NLL, and its coverage at each level."""
    needed = np.abs(2 * mixture.cdf(targets) - 1)  # the narrowest central interval that holds it
    return {
        "nll": -mean(mixture.log_density(targets)),
        "covered": np.stack([mean(needed <= level) for level in LEVELS], axis=1),
        "covered90": mean(needed <= 1 - MISS),
    }


def fit_metrics(over: Averaging) -> list[Metric]:
    def outside(rows: Rows) -> str:
        count = np.count_nonzero(~np.isfinite(rows["nll"]))
        return f"{count:,} of {rows.n:,} samples have a target of density 0 or infinity"

    nll = over.define("Mean negative log-density of a target element.", "nats")
    qce = over.define(
        "Mean over 15 levels from 0.05 to 0.95 of abs(coverage of the central interval - level).",
        "fraction",
    )
    coverage = over.define("Share of targets in the central 90% interval.", "fraction", None)
    gaps = calibration_error(
        "cal/QCE", qce.text, lambda draw: (over.mean(draw, "covered") - LEVELS) / len(LEVELS)
    )
    # The unit of the targets shifts a log-density, so its losses count from the smallest.
    excess = Form(losses=lambda rows: rows["nll"] - rows["nll"].min())
    return [
        over.metric("nll", "reg/NLL", nll, bounds=(-np.inf, np.inf), why=outside, form=excess),
        replace(gaps, definition=qce),
        over.metric("covered90", "reg/Coverage90", coverage, bounds=FRACTION),
    ]


def qce_noise_floor(rows: Rows) -> float:
    """The expected QCE of a calibrated model, if its elements were independent."""
    counts = np.full((1, len(LEVELS)), float(rows["targets"].size))
    return noise_floor(Bins(counts, counts * LEVELS, counts * LEVELS))


def central_interval(mixture: Mixture) -> tuple[Floats, Floats]:
    return mixture.quantile(MISS / 2), mixture.quantile(1 - MISS / 2)


def interval_score(low: Floats, high: Floats, targets: Floats) -> Floats:
    return high - low + 2 / MISS * np.abs(targets - np.clip(targets, low, high))


WIDTH = BY_SAMPLE.metric(
    "width", "Width90", Definition("Mean width of the central 90% interval.", "target")
)
INTERVAL_SCORE = BY_SAMPLE.metric(
    "interval_score",
    "reg/IntervalScore90",
    Definition(
        "Mean width of the central 90% interval plus 20 times the target's distance from it.",
        "target",
        False,
    ),
)

"""The figure that both regression tasks draw."""

from honesteval.core.arrays import Floats
from honesteval.core.exhibits import Figure, Plot, Series
from honesteval.metrics.regression import LEVELS


def calibration_figure(coverages: dict[str, Floats]) -> Figure:
    """For each set, its coverage at the 15 levels."""
    series = [Series(LEVELS, covered, name) for name, covered in coverages.items()]
    ideal = Series([0, 1], [0, 1], "calibrated", "guide")
    plot = Plot("level of the central interval", "share of targets inside", [ideal, *series])
    return Figure("calibration", "Calibration of the intervals", [[plot]])

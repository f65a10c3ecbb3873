"""A positive value a pixel, such as depth."""

from honesteval.tasks.pixel_regression.task import PixelRegression

__all__ = ["PixelRegression"]  # pickles of the first release look for it here

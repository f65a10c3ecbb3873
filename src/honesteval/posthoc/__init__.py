"""Methods that are fitted on a calibration set: pass one to a task as `post_processing`."""

from honesteval.posthoc.conformal import Conformal
from honesteval.posthoc.isotonic import Isotonic
from honesteval.posthoc.laplace import Laplace
from honesteval.posthoc.scaling import Temperature, VectorScaling
from honesteval.posthoc.threshold import Threshold

__all__ = ["Conformal", "Isotonic", "Laplace", "Temperature", "Threshold", "VectorScaling"]

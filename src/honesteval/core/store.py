"""Where a result that the first release pickled looks for the class of its predictions."""

from honesteval.core.predictions.store import Predictions

__all__ = ["Predictions"]

"""One real value a sample, or several."""

from honesteval.tasks.regression.task import Regression

__all__ = ["Regression"]  # pickles of the first release look for it here

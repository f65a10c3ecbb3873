"""One class a sample."""

from honesteval.tasks.classification.task import Classification

__all__ = ["Classification"]  # pickles of the first release look for it here

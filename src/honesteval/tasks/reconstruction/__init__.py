"""The losses of masked autoencoders."""

from honesteval.tasks.reconstruction.task import Reconstruction

__all__ = ["Reconstruction"]  # pickles of the first release look for it here

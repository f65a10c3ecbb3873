"""A linear classifier on frozen features."""

from honesteval.tasks.probe.task import Probe

__all__ = ["Probe"]  # pickles of the first release look for it here

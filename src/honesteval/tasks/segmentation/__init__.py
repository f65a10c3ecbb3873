"""One class a pixel, a voxel or a point."""

from honesteval.tasks.segmentation.task import Segmentation

__all__ = ["Segmentation"]  # pickles of the first release look for it here

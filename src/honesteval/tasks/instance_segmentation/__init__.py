"""One instance id a pixel or a point."""

from honesteval.tasks.instance_segmentation.task import InstanceSegmentation

__all__ = ["InstanceSegmentation"]  # pickles of the first release look for it here

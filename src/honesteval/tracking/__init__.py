"""Runs in MLflow. Only this package imports it, and only once it is needed."""

from honesteval.tracking.runs import Tracking

__all__ = ["Tracking"]

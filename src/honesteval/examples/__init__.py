"""Embedded models and data that need no download.

A config with `source: NAME` calls `model` or `data` of the module of that name here.
"""

from pathlib import Path

CHECKPOINTS = Path(__file__).parent / "checkpoints"

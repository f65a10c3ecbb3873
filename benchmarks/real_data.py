"""Real predictions, which are not part of the repository. docs/intervals.md names their sources."""

import os
from functools import cache
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("HONESTEVAL_DATA", Path(__file__).parents[2] / "shared" / "data"))


@cache
def arrays(name):
    return dict(np.load(FOLDER / name))


@cache
def stereo_pixels():
    """A stereo matcher's depths at the valid pixels of one scene: few errors, but huge ones."""
    scene = arrays("dense/motorcycle.npz")
    valid = scene["target"] > 0
    targets, predictions = (scene[key][valid].astype(float) for key in ("target", "prediction"))
    return {"targets": targets, "predictions": predictions}

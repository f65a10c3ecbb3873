"""8 x 8 images that are no digits, as out-of-distribution sets for the digit models.

The photos are scikit-learn's two sample images, by danielbuechele and vultilion (CC BY 2.0).
"""

from typing import Literal

import numpy as np
import torch
from torch.utils.data import TensorDataset

from honesteval.core.predictions.hashing import sample_uniforms
from honesteval.sources.parts import DataParts


def data(kind: Literal["photos", "noise"]) -> DataParts:
    images = _photos() if kind == "photos" else sample_uniforms(np.arange(300 * 64), 0)
    return DataParts(TensorDataset(torch.tensor(images, dtype=torch.float32).reshape(-1, 1, 8, 8)))


def _photos() -> np.ndarray:
    """Tiles of 40 x 40 pixels in grey, shrunk, each stretched from black to white."""
    from sklearn.datasets import load_sample_images

    grey = np.stack(load_sample_images().images)[:, :400].mean(axis=-1)
    tiles = grey.reshape(2, 10, 8, 5, 16, 8, 5).mean(axis=(3, 6)).swapaxes(2, 3).reshape(-1, 64)
    tiles -= tiles.min(axis=1, keepdims=True)
    return tiles / tiles.max(axis=1, keepdims=True)

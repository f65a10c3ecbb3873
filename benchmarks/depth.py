"""Pixel regression: time an image, and peak memory as the images grow in number.

    python benchmarks/depth.py

The model hands out ready 480 x 640 maps, so that only the evaluation is timed.
"""

import sys
import time

import torch
from timing import peak_bytes

import honesteval as he

SHAPE = (480, 640)
torch.manual_seed(0)
DEPTH = 1 + 9 * torch.rand(SHAPE)
TARGET = DEPTH * (torch.rand(SHAPE) > 0.1)
LOC = DEPTH * (0.1 * torch.randn(1, 5, *SHAPE)).exp()
MODELS = {
    "values": (lambda x: LOC[:, 0], {}),
    "normal": (lambda x: torch.distributions.Normal(LOC[:, 0], 0.1 * LOC[:, 0]), {}),
    "mixture of 5": (lambda x: torch.distributions.Normal(LOC, 0.1 * LOC), {"ensemble": True}),
}


def measure(name: str, images: int) -> float:
    """Returns the process's peak memory so far, in MB."""
    model, options = MODELS[name]
    batches = [(torch.tensor([index]), TARGET[None]) for index in range(images)]
    evaluator = he.Evaluator(he.PixelRegression(**options), intervals=False, checks=False)
    start = time.process_time()
    evaluator.run(model, batches)
    each = (time.process_time() - start) / images
    peak = peak_bytes() / 1e6
    print(f"{name}, {images} images: {1000 * each:.0f} ms of CPU an image, peak {peak:.0f} MB")
    return peak


def main() -> int:
    measure("values", 1)  # pays for the imports
    measure("values", 20)
    few, many = measure("normal", 20), measure("normal", 200)
    measure("mixture of 5", 20)
    print(f"peak memory grows by {many / few - 1:.1%} from 20 to 200 images; the limit is 20%")
    return int(many > 1.2 * few)


if __name__ == "__main__":
    sys.exit(main())

"""A probe of facebook/dinov2-small on Fashion-MNIST, against scikit-learn on the same features.

python benchmarks/probe_dinov2.py [--data FOLDER] [--size 56]

Needs the hf extra, and the IDX files of Fashion-MNIST (Xiao, Rasul and Vollgraf; MIT licence),
which Debian has as dataset-fashion-mnist. Exits with 1 if the two disagree.
"""

import argparse
import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from torch.utils.data import DataLoader, TensorDataset
from transformers import AutoModel

import honesteval as he

SETS = {
    "train": ("train", slice(0, 2000)),
    "calibration": ("train", slice(2000, 2500)),
    "test": ("t10k", slice(0, 1000)),
}
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def fashion(folder: Path, part: str, rows: slice) -> TensorDataset:
    def idx(name: str, header: int) -> np.ndarray:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    images = idx("images-idx3", 16).reshape(-1, 1, 28, 28)[rows]
    return TensorDataset(torch.tensor(images), torch.tensor(idx("labels-idx1", 8)[rows]).long())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--size", type=int, default=56, help="in pixels, a multiple of 14")
    args = parser.parse_args()

    def step(model: torch.nn.Module, batch: list[torch.Tensor]) -> tuple[object, torch.Tensor]:
        images = torch.nn.functional.interpolate(batch[0] / 255, args.size, mode="bicubic")
        return model((images - MEAN) / STD), batch[1]

    model = AutoModel.from_pretrained("facebook/dinov2-small")
    fit, choose, test = (DataLoader(fashion(args.data, *where), 100) for where in SETS.values())
    result = he.Evaluator(he.Probe(10), step=step).run(
        model, test, split="test", train=fit, calibration=choose
    )
    print(result)

    # As one would do it by hand: raw features, and scikit-learn's own tolerance.
    (x, y), (val_x, val_y), (test_x, test_y) = (
        (saved["features"], saved["targets"]) for saved in map(result.predictions, SETS)
    )
    fits = [LogisticRegression(C=c, max_iter=2000).fit(x, y) for c in he.Probe(10).grid]
    best = max(fits, key=lambda fitted: f1_score(val_y, fitted.predict(val_x), average="macro"))
    predicted = best.predict(test_x)
    theirs = {
        "probe/mF1": f1_score(test_y, predicted, average="macro"),
        "probe/Acc": accuracy_score(test_y, predicted),
    }
    agree = []
    for key, value in theirs.items():
        low, high = result.metrics[key].ci
        agree.append(low <= value <= high)
        where = "inside" if agree[-1] else "OUTSIDE"
        print(f"scikit-learn at C={best.C:g}: {key} {value:.4f}, {where} the interval")
    return 0 if all(agree) else 1


if __name__ == "__main__":
    sys.exit(main())

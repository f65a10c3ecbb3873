"""The tables of baselines in docs/regression.md.

python benchmarks/regression_baselines.py
"""

import safetensors.torch
import torch
from torch.distributions import Normal
from torch.utils.data import DataLoader

import honesteval as he
from honesteval.examples import depth, diabetes


def trained(example):
    parts = example.model()
    parts.net.load_state_dict(safetensors.torch.load_file(parts.checkpoint))
    return parts.net


def print_table(example, kind, digits, rows):
    """`rows` are (name, model, noise); `digits` says how to round each metric."""
    print(f"| Model | {' | '.join(f'`{key}`' for key in digits)} |\n{'|---' * (len(digits) + 1)}|")
    for name, model, noise in rows:
        evaluator = he.Evaluator(kind(ensemble=isinstance(model, he.MCDropout)), checks=False)
        scores = evaluator.run(model, DataLoader(example.data("test", noise).dataset, 64)).metrics
        cells = [
            "{:.{d}f} [{:.{d}f}, {:.{d}f}]".format(scores[key].value, *scores[key].ci, d=d)
            if key in scores
            else ""
            for key, d in digits.items()
        ]
        print(f"| {name} | {' | '.join(cells)} |")
    print()


def regression():
    x, y = diabetes.data("train").dataset.tensors
    slopes = torch.linalg.lstsq(x, y[:, None] - y.mean()).solution[:, 0]  # x is centred
    spread, net = (y - x @ slopes).std(), trained(diabetes)
    rows = [
        (
            "Mean and spread of the training targets",
            lambda x: Normal(0 * x[:, 0] + y.mean(), y.std()),
            0,
        ),
        (
            "Least squares, with a constant spread",
            lambda x: Normal(x @ slopes + y.mean(), spread),
            0,
        ),
        ("`diabetes_mlp`", net, 0),
        ("with `model.mc_dropout=10`", he.MCDropout(net, 10), 0),
        ("with `data.noise=1`", net, 1),
    ]
    digits = {"reg/RMSE": 1, "reg/R2": 2, "reg/NLL": 2, "reg/Coverage90": 2}
    print_table(diabetes, he.Regression, digits, rows)


def pixel_regression():
    maps, net = depth.data("train").dataset.tensors[1], trained(depth)
    mean = maps.sum(dim=0) / (maps > 0).sum(dim=0)
    rows = [
        ("Mean training map", lambda x: mean.expand(len(x), -1, -1), 0),
        ("`depth_cnn`", net, 0),
        ("with `data.noise=0.1`", net, 0.1),
    ]
    digits = {"reg/AbsRel": 3, "reg/RMSE": 2, "reg/d1": 3, "reg/NLL": 2}
    print_table(depth, he.PixelRegression, digits, rows)


if __name__ == "__main__":
    regression()
    pixel_regression()

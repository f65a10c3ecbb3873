"""Small models and loops that the tests of the hooks share."""

import random

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import honesteval as he
from honesteval.examples.digits import digits, mlp


def loader(split, n=None, **options):
    images, labels = digits(split)
    return DataLoader(TensorDataset(images[:n], labels[:n]), 50, **options)


def evaluator(**options):
    return he.Evaluator(he.Classification(10), **{"intervals": False, **options})


class Dial(nn.Module):
    """Gets exactly the first `right` of the 20 samples of `dial_loader` right."""

    def __init__(self, right=0):
        super().__init__()
        self.register_buffer("right", torch.tensor(right))

    def forward(self, x):
        guess = (x + (x % 20 >= self.right)) % 2
        return 3.0 * nn.functional.one_hot(guess, 2) - 1


def dial_loader(start=0, n=20):
    x = torch.arange(start, start + n)
    return DataLoader(TensorDataset(x, x % 2), 8)


def dial_evaluator(**options):
    return he.Evaluator(he.Classification(2), intervals=False, **options)


def turn(hooks, settings):
    """An epoch for each setting of a `Dial`."""
    model = Dial()
    for right in settings:
        model.right.fill_(right)
        hooks.after_epoch(model)
    return model


def train(hooks=None, epochs=3):
    """With dropout, shuffling, a frozen BatchNorm, and draws from every global generator."""
    torch.manual_seed(0), random.seed(0), np.random.seed(0)
    model = nn.Sequential(nn.BatchNorm2d(1), mlp(), nn.BatchNorm1d(10))
    model[0].eval()
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    batches = loader("train", 200, shuffle=True)
    for _ in range(epochs):
        for x, y in batches:
            optimiser.zero_grad()
            scale = 1 + 0.1 * random.random() + 0.1 * np.random.rand()
            nn.functional.cross_entropy(model(x * scale), y).backward()
            optimiser.step()
            if hooks:
                hooks.after_step(model)
        if hooks:
            hooks.after_epoch(model)
    if hooks:
        hooks.after_train(model)
    return model


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def read(path):
    return torch.load(path, weights_only=True)

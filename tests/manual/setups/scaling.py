"""A run and a sweep that Ctrl-C has stopped half-way."""

import itertools
from unittest import mock

import torch

from honesteval.app.cli import main
from honesteval.core.predictions import store


def interrupt(*words):
    calls = itertools.count()

    def forward(self, images):
        if next(calls) == 30:
            raise KeyboardInterrupt
        return images.flatten(1)

    quick = ["data.limit=100", "data.batch_size=2", "evaluator.intervals=false", "tracking=none"]
    saving_at_once = mock.patch.object(store, "SHARD_BYTES", 1000)
    with saving_at_once, mock.patch.object(torch.nn.Flatten, "forward", forward):
        assert main(["run", *words, "model=digits_mlp", *quick]) == 130


interrupt("hydra.run.dir=outputs/killed")
interrupt("-m", "seed=0,1", "hydra.sweep.dir=outputs/sweep")

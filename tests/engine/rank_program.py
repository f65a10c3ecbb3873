"""One rank of a distributed test: python rank_program.py SCENE RANK WORLD FOLDER."""

import gc
import json
import os
import sys
import weakref
from pathlib import Path

import detectors
import torch
import torch.distributed as dist
import torch.distributed.nn  # imported after the group is made, it would keep it for good
from helpers import blobs, loader_of, passing_layer
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, Subset, TensorDataset

import honesteval as he
from honesteval.app.cli import main

X, Y = blobs(47)
PIXELS = torch.randn(7, 3, 6, 5, generator=torch.Generator().manual_seed(0))
MASKS = (PIXELS + PIXELS.roll(1, 0)).argmax(1)


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return zip(X[self.rows], Y[self.rows], strict=True)


def loaders(rank, world):
    whole, own = TensorDataset(X, Y), slice(rank, None, world)
    last = range(47) if rank == world - 1 else range(0)
    return {
        "the same loader": DataLoader(whole, 4, shuffle=True),
        "a padding sampler": DataLoader(whole, 4, sampler=DistributedSampler(whole)),
        "own indices": DataLoader(whole, 4, sampler=range(47)[own]),
        "own subsets": DataLoader(Subset(whole, range(47)[own]), 4),
        "own tensors": loader_of(X[own], Y[own]),
        "empty shards": DataLoader(Subset(whole, last), 4),
        "own lists": [(X[own], Y[own])],
        "the same list": list(zip(X.split(5), Y.split(5), strict=True)),
        "own streams": DataLoader(Stream(own), 4),
        "the same stream": DataLoader(Stream(slice(None)), 4),
    }


def summary(result):
    return {"confusion": result.confusion.tolist(), **result.to_json()}


def counts(rank, world, folder):
    model, found = torch.nn.parallel.DistributedDataParallel(passing_layer()), {}
    evaluator = he.Evaluator(he.Classification(3), distributed=True, intervals=False)
    for name, loader in loaders(rank, world).items():
        result = evaluator.run(model, loader)
        quick = he.evaluate(model, loader, 3, distributed=True)["confusion"].tolist()
        found[name] = {**summary(result), "quick": quick, "data": result.provenance["data"]}
    if rank == 0:  # must not wait for the others
        found["alone"] = he.evaluate(model, loader_of(X, Y), 3)["confusion"].tolist()
    dense = he.Evaluator(he.Segmentation(3), distributed=True)
    pictures = loader_of(PIXELS, MASKS, batch_size=2)
    found["pixels"] = summary(dense.run(torch.nn.Identity(), pictures, out=folder / "pixels"))
    detect_as_one_process_does()
    broken = X.clone()
    broken[1] = torch.nan
    try:
        evaluator.run(model, loader_of(broken, Y))
    except he.InputError as error:
        found["error"] = str(error)
    os.chdir(folder)
    found["app"] = main(["run", "evaluator.intervals=false"])
    (folder / f"{rank}.json").write_text(json.dumps(found))


def detect_as_one_process_does():
    loader = torch.utils.data.DataLoader(detectors.samples(), 3, collate_fn=detectors.collate)
    together, alone = (
        he.Evaluator(he.Detection(), intervals=False, distributed=many).run(
            detectors.Detector(), loader
        )
        for many in (True, False)
    )
    assert detectors.twelve(together) == detectors.twelve(alone) and not together.checks
    assert together.provenance["data"]["fingerprint"] == alone.provenance["data"]["fingerprint"]


def own_loop(rank, world, folder):
    """Each rank feeds an accumulator the samples that a padding sampler gives it."""
    share = torch.tensor(list(DistributedSampler(X)))
    found = {}
    for name, has_ids in {"ids": True, "no ids": False}.items():
        meter = he.Accumulator(he.Classification(3), intervals=False, distributed=True)
        for rows in share.split(4):
            meter.update(X[rows], Y[rows], ids=rows if has_ids else None)
        result = meter.compute(out=folder / name)
        found[name] = {**summary(result), "codes": [check.code for check in result.checks]}
    (folder / f"{rank}.json").write_text(json.dumps(found))


def death(rank, world, folder):
    def model(x):
        return os._exit(9) if rank == 1 else x

    he.Evaluator(he.Classification(3), distributed=True).run(model, loader_of(X, Y))


if __name__ == "__main__":
    scene, rank, world, folder = sys.argv[1], *map(int, sys.argv[2:4]), Path(sys.argv[4])
    dist.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=world)
    {"counts": counts, "own_loop": own_loop, "death": death}[scene](rank, world, folder)
    group = weakref.ref(dist.group.WORLD)
    # A DistributedDataParallel model holds the group, in a cycle. It goes first: as the group's
    # last owner, it can deadlock torch's gloo.
    gc.collect()
    dist.destroy_process_group()
    assert group() is None, "the group's threads are still running, and may abort the exit"

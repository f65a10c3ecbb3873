"""Loaders that something else wraps still show which samples they give."""

import itertools

import numpy as np
import pytest
import torch
from helpers import blobs, codes, loader_of, values
from torch import nn
from torch.utils.data import (
    DataLoader,
    IterableDataset,
    SubsetRandomSampler,
    TensorDataset,
    default_collate,
)

import honesteval as he

X, Y = blobs(600)
EVALUATOR = he.Evaluator(he.Classification(3), intervals=False)


def fabric(loader):
    lightning = pytest.importorskip("lightning.fabric")
    return lightning.Fabric(accelerator="cpu").setup_dataloaders(loader)


def accelerate(loader):
    return pytest.importorskip("accelerate").Accelerator(cpu=True).prepare(loader)


class Unsized:
    """A prefetcher without a length, which changes its batches."""

    def __init__(self, loader, change=lambda x, y: (x, y)):
        self.loader, self.change = loader, change

    def __iter__(self):
        return (self.change(*batch) for batch in self.loader)


class Sized(Unsized):
    def __len__(self):
        return len(self.loader)


class ShowsItsDataset:
    def __init__(self, loader):
        self.dataset, self.batches = loader.dataset, list(loader)

    def __iter__(self):
        return iter(self.batches)


def nested(loader):
    return Sized(fabric(loader))


WRAPPERS = [fabric, accelerate, Sized, Unsized, ShowsItsDataset, nested]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_wrapped_loader_gives_the_plain_ones_result(wrap):
    loader = loader_of(X, Y, batch_size=128)
    plain, wrapped = (EVALUATOR.run(nn.Identity(), own) for own in (loader, wrap(loader)))
    assert values(wrapped) == values(plain) and codes(wrapped) == []
    assert wrapped.provenance["data"]["fingerprint"] == plain.provenance["data"]["fingerprint"]
    assert he.evaluate(nn.Identity(), wrap(loader), 3)["accuracy"] == values(plain)["cls/Acc"]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_drop_last_is_seen_through_a_wrapper(wrap):
    result = EVALUATOR.run(nn.Identity(), wrap(loader_of(X, Y, batch_size=128, drop_last=True)))
    assert codes(result) == ["dropped-samples"] and "512 of the 600" in result.checks[0].message


@pytest.mark.parametrize("wrap", [fabric, accelerate])
def test_metadata_follows_its_samples_through_a_wrapper_that_is_shuffled(wrap):
    loader = wrap(loader_of(X, Y, shuffle=True))
    result = EVALUATOR.run(nn.Identity(), loader, metadata={"label": Y})
    assert result.slices["label"]["1"]["cls/Acc"].value == recall_of_class_1()
    assert "sample-order" not in codes(result)
    assert sum(len(y) for _, y in loader) == 600  # and the loader is as it was


@pytest.mark.parametrize("wrap", [Sized, Unsized])
def test_the_order_of_a_users_wrapper_is_doubted_in_the_saved_run(wrap, tmp_path):
    loader = wrap(loader_of(X, Y), lambda x, y: (x.flip(0), y.flip(0)))
    EVALUATOR.run(nn.Identity(), loader, groups=np.arange(600) // 10, out=tmp_path / "run")
    assert codes(he.load(tmp_path / "run")) == ["sample-order"]
    assert codes(he.rescore(tmp_path / "run", checks=False)) == ["sample-order"]


def test_what_a_wrapper_does_to_its_batches_is_scored():
    def without_large_inputs(x, y):
        return -x[x[:, 0] < 4], y[x[:, 0] < 4]

    loader = Sized(loader_of(X, Y, shuffle=True), without_large_inputs)
    result, (x, y) = EVALUATOR.run(nn.Identity(), loader), without_large_inputs(X, Y)
    assert result.metrics["cls/Acc"].n == len(y) < 600
    assert values(result)["cls/Acc"] == pytest.approx((x.argmax(1) == y).double().mean().item())
    assert "dropped-samples" in codes(result)


def test_a_wrapper_may_make_several_samples_of_an_item():
    loader = Sized(loader_of(X, Y), lambda x, y: (torch.cat([x, x + 1]), y.repeat(2)))
    result = EVALUATOR.run(nn.Identity(), loader)
    assert result.metrics["cls/Acc"].n == 1200 and codes(result) == []


def recall_of_class_1():
    return pytest.approx((X[Y == 1].argmax(1) == 1).double().mean().item())


def test_a_sampler_may_give_its_indices_as_tensors():
    loader = loader_of(X, Y, sampler=SubsetRandomSampler(torch.randperm(600)))
    result = EVALUATOR.run(nn.Identity(), loader, metadata={"label": Y})
    assert result.slices["label"]["1"]["cls/Acc"].value == recall_of_class_1()


def test_keys_that_are_no_indices_put_the_order_in_doubt():
    named = {f"s{i}": (X[i], Y[i]) for i in range(600)}
    loader = DataLoader(named, 16, sampler=sorted(named))
    assert "sample-order" in codes(EVALUATOR.run(nn.Identity(), loader, groups=np.arange(600)))


@pytest.mark.parametrize("wrap", [fabric, accelerate])
def test_a_collate_function_that_sorts_is_seen_through_a_wrapper(wrap):
    def sorting(items):
        return default_collate(sorted(items, key=lambda item: item[0].sum()))

    with pytest.raises(he.InputError, match="reorders its batch"):
        EVALUATOR.run(nn.Identity(), wrap(loader_of(X, Y, collate_fn=sorting)), groups=Y)


def test_drop_last_over_a_wrapped_stream_is_said():
    class Stream(IterableDataset):
        def __iter__(self):
            return zip(X, Y, strict=True)

    result = EVALUATOR.run(nn.Identity(), fabric(DataLoader(Stream(), 128, drop_last=True)))
    assert codes(result) == ["unchecked"] and "drop_last" in result.checks[0].message


def test_a_loader_that_keeps_its_workers_over_epochs_runs():
    class Repeating:
        def __init__(self, sampler):
            self.sampler = sampler

        def __iter__(self):
            return itertools.chain.from_iterable(itertools.repeat(self.sampler))

    class Endless(DataLoader):
        def __init__(self, dataset):
            super().__init__(dataset, 50, shuffle=True)
            vars(self)["batch_sampler"] = Repeating(self.batch_sampler)
            self.batches = super().__iter__()

        def __iter__(self):
            return itertools.islice(self.batches, len(self.batch_sampler.sampler))

    result = EVALUATOR.run(nn.Identity(), Endless(TensorDataset(X, Y)), groups=Y)
    assert result.metrics["cls/Acc"].n == 600 and codes(result) == ["sample-order"]


def test_neither_a_raw_series_nor_a_missing_length_is_held_against_a_wrapper():
    class Windows(Unsized):
        dataset = np.zeros(700)

        def __len__(self):
            raise RuntimeError("not yet known")

    assert codes(EVALUATOR.run(nn.Identity(), Windows(list(loader_of(X, Y))))) == []
    assert codes(EVALUATOR.run(nn.Identity(), Windows(loader_of(X, Y)))) == []

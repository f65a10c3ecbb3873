import pickle

import numpy as np
import pytest
import torch
from contract.scored_arrays import EXAMPLES, N, rows
from helpers import blobs, codes, values
from hypothesis import given, settings
from hypothesis import strategies as st

import honesteval as he
from honesteval.core.task_names import built_in_tasks

X, Y = blobs()
TASK = he.Classification(3)
COLUMNS = {
    "ids": np.array([f"case {number}" for number in range(N)]),
    "groups": np.arange(N) // 2,
    "metadata": {"site": np.arange(N) % 2},
    "sample_weight": 1 + np.arange(N) % 5,
}


def feed(meter, name, index, **columns):
    task, arrays = EXAMPLES[name]
    part = rows(arrays, index)
    meter.update(part[task.output_kind], part["targets"], **rows(columns, index))
    return meter


def filled(index=slice(None), **options):
    meter = he.Accumulator(TASK, intervals=False)
    meter.update(X[index], Y[index], **options)
    return meter


def test_every_task_that_score_takes_has_an_example():
    assert {task.name for task, _ in EXAMPLES.values()} == set(built_in_tasks()) - {"probe"}


@pytest.mark.parametrize("name", EXAMPLES)
@settings(max_examples=8)
@given(cuts=st.lists(st.integers(0, N), max_size=6), meters=st.integers(1, 3))
def test_any_batches_and_merges_give_what_score_gives(name, cuts, meters):
    task, arrays = EXAMPLES[name]
    parts = [he.Accumulator(task, intervals=False) for _ in range(meters)]
    batches = np.split(np.arange(N), sorted(cuts))
    for place, batch in enumerate(batches):
        feed(parts[place * meters // len(batches)], name, batch)
    while len(parts) > 1:
        last = pickle.loads(pickle.dumps(parts.pop()))
        parts[-1].merge(last)
    found, wanted = parts[0].compute(), he.score(task, **arrays, intervals=False)
    assert values(found) == pytest.approx(values(wanted), abs=1e-9)
    assert found.provenance["data"] == wanted.provenance["data"]
    assert found.checks == wanted.checks


@pytest.mark.parametrize("name", EXAMPLES)
def test_with_ids_the_order_is_free_and_intervals_and_slices_agree_too(name):
    task, arrays = EXAMPLES[name]
    batches = np.split(np.random.default_rng(0).permutation(N), [1, 9])
    first, *others = (feed(he.Accumulator(task), name, batch, **COLUMNS) for batch in batches)
    for other in others:
        first.merge(other)
    found, wanted = first.compute(), he.score(task, **arrays, **COLUMNS)
    pairs = [(found.metrics, wanted.metrics)]
    pairs += [(found.slices["site"][site], wanted.slices["site"][site]) for site in "01"]
    for ours, theirs in pairs:
        for key, score in theirs.items():
            assert ours[key].value == pytest.approx(score.value, abs=1e-9), key
            assert ours[key].ci == pytest.approx(score.ci, abs=1e-6), key


def test_updating_goes_on_after_compute_and_reset_forgets():
    meter = filled(slice(50))
    first = meter.compute()
    meter.update(X[50:], Y[50:])
    assert values(meter.compute()) == values(filled().compute())
    assert len(first.predictions()["ids"]) == 50
    meter.reset()
    with pytest.raises(he.InputError, match="no samples"):
        meter.compute()


def test_a_merge_leaves_the_other_as_it_was():
    first, second = filled(slice(50)), filled(slice(50, None))
    before = second.compute()
    first.merge(second).update(X, Y)
    assert second.compute().to_json() == before.to_json()
    assert second.compute().predictions()["ids"].tolist() == list(range(70))


def test_it_keeps_neither_the_buffer_nor_the_graph():
    output = X.clone().requires_grad_() * 1
    meter = he.Accumulator(TASK, intervals=False)
    meter.update({"loss": output.sum(), "logits": output}, Y)
    output.detach().zero_()
    result = meter.compute()
    assert values(result) == values(filled().compute())
    assert result.provenance["reading"]["output"] == "logits"


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        (X[:4] * torch.nan, {"ids": [200, 201, 202, 203]}, "sample 200 holds NaN"),
        (X[:4, :2], {"ids": [200, 201, 202, 203]}, "shape"),
        (X[:4], {"ids": [200, 201, 202, 7]}, "the id 7 was added before"),
        (X[:4], {"ids": [200, 201]}, "2 values for 4"),
        (X[:4], {}, "came with ids, and others without"),
    ],
)
def test_a_refused_batch_adds_nothing(output, options, message):
    meter = filled(ids=range(120))
    with pytest.raises(he.InputError, match=message):
        meter.update(output, Y[:4], **options)
    assert meter.compute().to_json() == filled().compute().to_json()
    meter.update(X[:4], Y[:4], ids=[200, 201, 202, 203])
    assert meter.compute().metrics["cls/Acc"].n == 124


def test_only_accumulators_of_one_task_and_other_samples_merge():
    meter = filled(ids=range(120))
    for other, message in [
        (meter, "not another"),
        (he.Accumulator(he.Classification(3, n_bins=4)), "differ in their task"),
        (filled(ids=range(100, 220)), "added before"),
        (filled(), "others without"),
    ]:
        with pytest.raises(he.InputError, match=message):
            meter.merge(other)
    assert meter.compute().metrics["cls/Acc"].n == 120


def test_each_epoch_can_have_a_folder_that_verifies(cli):
    meter = he.Accumulator(TASK, split="val", strict=True)
    for epoch in ("first", "second"):
        meter.reset()
        meter.update(X, Y)
        assert codes(meter.compute(out=epoch)) == []
        assert cli("verify", epoch).status == 0
    with pytest.raises(he.InputError, match="already holds"):
        meter.compute(out="second")


def test_outputs_without_targets_are_not_dropped_in_silence():
    with pytest.raises(he.InputError, match="the target is empty and the output is not"):
        he.Accumulator(he.Classification(2)).update(np.ones((5, 2)), np.zeros(0, dtype=int))

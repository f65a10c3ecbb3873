"""How outputs and targets are read is declared or settled once, and then recorded."""

import numpy as np
import pytest
import torch
from helpers import blobs, codes, loader_of

import honesteval as he

X, Y = blobs()
ACCURACY = pytest.approx((X.argmax(1) == Y).double().mean().item())


def run(model, loader=None, task=None, **options):
    evaluator = he.Evaluator(task or he.Classification(3), intervals=False, **options)
    return evaluator.run(model, loader or loader_of(X, Y))


def with_auxiliary_head(x):
    return x.roll(1, 1), x


def test_one_output_and_one_target_are_recorded_without_a_check():
    batches = [{"x": X, "labels": Y}]
    result = run(lambda x: {"loss": x.sum(), "logits": x, "hidden": x + 1}, batches)
    assert (result.metrics["cls/Acc"].value, codes(result)) == (ACCURACY, [])
    reading = result.provenance["reading"]
    assert (reading["output"], reading["target"]) == ("logits", "labels")


def test_two_outputs_that_fit_are_a_check_until_one_is_named():
    assert "ambiguous-output" in codes(run(with_auxiliary_head))
    for key in (1, -1):
        result = run(with_auxiliary_head, output_key=key)
        assert (result.metrics["cls/Acc"].value, codes(result)) == (ACCURACY, [])
        assert result.provenance["reading"]["output"] == key
    with pytest.raises(he.InputError, match=r"output_key is 'main'.* the entries 0, 1"):
        run(with_auxiliary_head, output_key="main")


class Returning(torch.nn.Module):
    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def forward(self, x):
        return self.answer(x)


def test_an_ensembles_members_are_read_as_a_model_is():
    task = he.Classification(3, ensemble=True)
    ensemble = he.Ensemble([Returning(with_auxiliary_head)] * 2)
    assert "ambiguous-output" in codes(run(ensemble, task=task))
    result = run(ensemble, task=task, output_key=1)
    assert result.metrics["cls/Acc"].value == ACCURACY
    assert "ambiguous-output" not in codes(result)
    assert result.provenance["reading"]["output"] == 1
    assert torch.equal(ensemble(X)[:, 0], X.roll(1, 1))  # outside a run, no key applies

    unlike = he.Ensemble([Returning(lambda x: {"logits": x}), Returning(lambda x: (x.sum(), x))])
    assert "ambiguous-output" not in codes(run(unlike, task=task))


def test_a_finer_map_under_deep_supervision_is_a_check():
    masks = torch.randint(3, (4, 8, 8), generator=torch.Generator().manual_seed(0))
    loader = loader_of(5.0 * torch.eye(3)[masks].permute(0, 3, 1, 2), masks)

    def model(x):
        return x[..., ::2, ::2], x

    assert "ambiguous-output" in codes(run(model, loader, he.Segmentation(3)))
    assert run(model, loader, he.Segmentation(3), output_key=1).metrics["seg/mIoU"].value == 1


def test_two_targets_that_fit_are_a_check_until_one_is_named():
    batches = [{"x": X, "label": Y.roll(1), "target": Y}]
    assert "ambiguous-target" in codes(run(lambda x: x, batches))
    for loader, key in ((batches, "target"), ([(X, Y.roll(1), Y)], 2)):
        result = run(lambda x: x, loader, target_key=key)
        assert (result.metrics["cls/Acc"].value, codes(result)) == (ACCURACY, [])
        assert result.provenance["reading"]["target"] == key
    with pytest.raises(he.InputError, match=r"target_key is 'y'.* the keys x, label, target"):
        run(lambda x: x, batches, target_key="y")


def test_the_first_batch_settles_the_entry_for_all():
    batches = [{"x": X[:60], "y": Y[:60]}, {"x": X[60:], "labels": Y[60:].roll(1), "y": Y[60:]}]
    result = run(lambda x: x, batches)
    assert (result.metrics["cls/Acc"].value, codes(result)) == (ACCURACY, ["ambiguous-target"])


def test_later_checks_are_strict_only_on_request():
    assert codes(run(lambda x: (x, x + 1), strict=True)) == ["ambiguous-output"]
    for strict in ("all", ["ambiguous-output"]):
        with pytest.raises(he.CheckFailed, match="ambiguous-output"):
            run(lambda x: (x, x + 1), strict=strict)


def perfect_tokens(*lengths):
    """Batches of (N, T, C) logits. Where T is 3, so is C."""
    generator = torch.Generator().manual_seed(0)
    labels = [torch.randint(3, (4, length), generator=generator) for length in lengths]
    noise = [torch.rand((*own.shape, 3), generator=generator) for own in labels]
    return [(5 * torch.eye(3)[own] + more, own) for own, more in zip(labels, noise, strict=True)]


@pytest.mark.parametrize("lengths", [(3, 5, 7), (5, 3, 7), (5, 7, 3)])
def test_a_batch_that_fits_both_axes_is_read_as_the_others_are(lengths):
    result = run(lambda x: x, perfect_tokens(*lengths), he.Segmentation(3))
    assert (result.metrics["seg/pixAcc"].value, codes(result)) == (1, [])
    assert result.provenance["reading"]["class_axis"] == -1


def test_an_axis_that_no_batch_shows_is_a_check_until_it_is_declared():
    batches = perfect_tokens(3, 3)
    assert "ambiguous-output" in codes(run(lambda x: x, batches, he.Segmentation(3)))
    result = run(lambda x: x, batches, he.Segmentation(3, class_axis=-1))
    assert (result.metrics["seg/pixAcc"].value, codes(result)) == (1, [])


def test_batches_of_two_layouts_are_refused():
    (first, labels), second = perfect_tokens(5, 7)
    with pytest.raises(he.InputError, match="one layout"):
        run(lambda x: x, [(first.transpose(1, 2), labels), second], he.Segmentation(3))


def test_a_resumed_run_keeps_what_was_settled_and_loses_no_waiting_batch(tmp_path, monkeypatch):
    monkeypatch.setattr("honesteval.core.predictions.store.SHARD_BYTES", 1)
    batches, evaluator = perfect_tokens(3, 5, 7, 3), he.Evaluator(he.Segmentation(3))

    class Model(torch.nn.Module):
        stops = True

        def forward(self, x):
            if self.stops and x.shape[1] == 7:
                raise KeyboardInterrupt
            return x

    with pytest.raises(KeyboardInterrupt):
        evaluator.run(Model(), batches, out=tmp_path)
    Model.stops = False
    result = evaluator.run(Model(), batches, out=tmp_path, resume=True)
    assert (result.metrics["seg/pixAcc"].value, codes(result)) == (1, [])
    assert result.provenance["data"]["n_samples"] == 16


def test_the_app_takes_the_keys_and_records_the_checkpoints_entry(cli, project, tmp_path):
    weights = torch.load("best.pt")
    torch.save({"model": {k: -v for k, v in weights.items()}, "ema": weights}, "best.pt")
    with (tmp_path / "mypkg.py").open("a") as file:
        file.write("class Two(Net):\n    forward = lambda self, x: (-x, self.head(x))\n")
    keys = ["model.checkpoint_key=ema", "evaluator.output_key=1", "evaluator.target_key=1"]
    keys += ["model.net._target_=mypkg.Two", "tracking=none", "hydra.run.dir=run"]
    outcome = cli("run", *project, *keys)
    assert outcome.status == 0, outcome.err
    result = he.load("run")
    assert result.metrics["cls/Acc"].value > 0.8 and codes(result) == []
    wanted = {"output": 1, "target": 1, "checkpoint_entry": "ema"}
    assert wanted.items() <= result.provenance["reading"].items()
    assert np.array_equal(result.predictions()["targets"], np.arange(90) % 3)


@pytest.mark.parametrize("checks", [False, ["class-order"]])
def test_a_guess_is_reported_where_checks_are_off(checks):
    assert "ambiguous-output" in codes(run(with_auxiliary_head, checks=checks))
    assert codes(run(with_auxiliary_head, checks=checks, output_key=1)) == []


def test_a_third_entry_that_could_be_the_target_is_a_check_and_an_index_is_none():
    batches = [(X, (Y + 1) % 3, Y)]
    assert "ambiguous-target" in codes(run(lambda x: x, batches))
    result = run(lambda x: x, batches, target_key=2)
    assert (result.metrics["cls/Acc"].value, codes(result)) == (ACCURACY, [])
    for extra in (torch.randperm(len(Y)), torch.rand(len(Y)), ["a"] * len(Y)):
        assert codes(run(lambda x: x, [(X, Y, extra)])) == []


class Masked(torch.nn.Module):
    def forward(self, x, attention_mask):
        return x * attention_mask


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_dict_reaches_an_averaged_or_traced_model_as_it_would_the_plain_one():
    averaged = torch.optim.swa_utils.AveragedModel(torch.nn.Identity())
    assert he.evaluate(averaged, [{"image": X, "label": Y}], 3)["accuracy"] == ACCURACY
    mask = torch.ones(len(X), 1)
    traced = torch.jit.trace(Masked(), (X, mask))
    batch = {"attention_mask": mask, "x": X, "label": Y}
    assert he.evaluate(traced, [batch], 3)["accuracy"] == ACCURACY

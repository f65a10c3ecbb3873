"""A detector in torchvision's manner, through `Evaluator`, `Accumulator` and the hooks."""

from types import SimpleNamespace

import pytest
import torch
from detectors import Detector, collate, samples, twelve
from helpers import codes, values
from torch.utils.data import DataLoader, Subset

import honesteval as he
from honesteval.core.predictions import store
from honesteval.training import CheckpointSaver, EvaluatorHook, FinalEvaluator, Hooks

SAMPLES = samples()


def loader(items=SAMPLES, batch_size=3):
    return DataLoader(items, batch_size, collate_fn=collate)


def evaluator(**options):
    return he.Evaluator(he.Detection(), intervals=False, **options)


class Convolving(Detector):
    def detect(self, image, factor):
        torch.nn.functional.conv2d(image, torch.ones(1, 3, 1, 1))
        return super().detect(image, factor)


@pytest.mark.parametrize(
    "batched",
    [
        lambda pictures, targets: (pictures, targets),
        lambda pictures, targets: {"images": list(pictures), "targets": list(targets)},
        lambda pictures, targets: (torch.stack(pictures), targets),
    ],
    ids=["tuples", "dicts", "stacked"],
)
def test_a_list_of_batches_gives_what_its_loader_gives(batched):
    # Three pictures, with three channels and three objects each.
    own = loader(samples(size=(40, 60)))
    expected = evaluator().run(Convolving(), own)
    result = evaluator().run(Convolving(), [batched(*batch) for batch in own])
    assert values(result) == values(expected) and codes(result) == codes(expected) == []
    assert result.metrics["cplx/flops"].value == 2 * 3 * 40 * 60
    assert result.provenance["data"]["fingerprint"] == expected.provenance["data"]["fingerprint"]


def test_padding_is_blamed_only_where_pictures_shared_a_batch():
    for batches in (loader(), list(loader())):
        (check,) = evaluator().run(Detector(pads=True), batches).checks
        assert check.code == "batch-dependent-model" and "batch size of 1" in check.message
    assert codes(evaluator().run(Detector(pads=True), loader(batch_size=1))) == []


def test_a_target_may_name_its_picture_but_not_by_its_objects():
    named = [(x, {**target, "id": f"p{at}"}) for at, (x, target) in enumerate(SAMPLES)]
    assert evaluator().run(Detector(), loader(named)).predictions()["ids"][-1] == "p6"
    of_objects = [(x, {**target, "id": [1, 2, 3]}) for x, target in SAMPLES]
    assert evaluator().run(Detector(), loader(of_objects)).predictions()["ids"][-1] == 6


def test_torchvisions_coco_dataset_with_an_empty_picture_and_without_its_crowds():
    class CocoDetection(list):
        coco = SimpleNamespace(anns={1: {"iscrowd": 1}})

    picture, target = SAMPLES[0]
    lost = CocoDetection([(picture, {"image_id": 4}), *SAMPLES[1:]])
    result = evaluator().run(Detector(), loader(Subset(lost, range(5))))
    assert codes(result) == ["ambiguous-target"]
    assert len(result.predictions()["target_boxes"][0]) == 0
    kept = CocoDetection([(picture, {**target, "iscrowd": [0, 0, 0]}), *SAMPLES[1:]])
    assert codes(evaluator().run(Detector(), loader(kept))) == []


def test_an_accumulator_gives_the_evaluators_numbers():
    meter, net = he.Accumulator(he.Detection(), intervals=False), Detector().eval()
    for pictures, targets in loader():
        meter.update(net(pictures), targets)
    assert twelve(meter.compute()) == twelve(evaluator().run(net, loader()))


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SHARD_BYTES", 100)
    seen, dies_at = [], [3]

    def step(model, batch):
        seen.append(len(batch[0]))
        if len(seen) in dies_at:
            raise KeyboardInterrupt
        return model(batch[0]), batch[1]

    with pytest.raises(KeyboardInterrupt):
        evaluator(step=step).run(Detector(), loader(batch_size=2), out=tmp_path / "run")
    with pytest.raises(he.InputError, match="the model changed"):
        other = Detector(labels=(3, 2, 1))
        evaluator(step=step).run(other, loader(batch_size=2), out=tmp_path / "run", resume=True)
    result = evaluator(step=step).run(
        Detector(), loader(batch_size=2), out=tmp_path / "run", resume=True
    )
    assert twelve(result) == twelve(evaluator().run(Detector(), loader())) and not result.checks


def hooks_in(folder):
    more = samples(12)
    validation = EvaluatorHook(evaluator(), loader(more[7:]))
    return validation, CheckpointSaver(folder), FinalEvaluator(evaluator(), loader(more[:7]))


def test_the_hooks_select_by_ap_and_leave_the_detector_training(tmp_path):
    net, hooks = Detector(), Hooks(hooks_in(tmp_path))
    value = hooks.after_epoch(net)["det/AP"]
    assert net.training
    result = hooks.after_train(net)
    selection = result.provenance["checkpoint"]["selection"]
    assert (selection["metric"], selection["value"]) == ("det/AP", value) and not result.checks


def test_the_lightning_callback_logs_ap(tmp_path):
    lightning = pytest.importorskip("lightning.pytorch", reason="needs the lightning extra")

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Detector()

        def training_step(self, batch):
            return self.net(*batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    callback = he.training.LightningCallback(hooks_in(tmp_path), network=lambda own: own.net)
    off = ("logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing")
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=1, callbacks=[callback], **dict.fromkeys(off, False)
    )
    trainer.fit(Module(), loader())
    selection = callback.result.provenance["checkpoint"]["selection"]
    assert trainer.callback_metrics["det/AP"].item() == pytest.approx(selection["value"])

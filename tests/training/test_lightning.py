import warnings

import pytest
import torch
from training.loops import evaluator, loader, read, same_weights

from honesteval.examples.digits import mlp
from honesteval.training import CheckpointSaver, EvaluatorHook, FinalEvaluator

lightning = pytest.importorskip("lightning.pytorch", reason="needs the lightning extra")


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = mlp()

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-2)


def fit(callbacks, epochs=3, resume=None, saving=False):
    torch.manual_seed(0)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        callbacks=callbacks,
        accumulate_grad_batches=2,
        enable_checkpointing=saving,
        **quiet,
    )
    trainer.fit(Module(), loader("train", 200, shuffle=True), ckpt_path=resume)
    return trainer


def callback_of(*hooks):
    from honesteval.training import LightningCallback

    return LightningCallback(hooks, network=lambda module: module.net)


@pytest.mark.parametrize(("every_n_steps", "steps"), [(0, [2, 4, 6]), (3, [3, 6])])
def test_the_callback_selects_and_tests_and_changes_no_bit(tmp_path, every_n_steps, steps):
    hook = EvaluatorHook(evaluator(), loader("val"), every_n_steps)
    final = FinalEvaluator(evaluator(), loader("test", 50))
    callback = callback_of(hook, CheckpointSaver(tmp_path), final)
    trainer = fit([callback])
    assert same_weights(trainer.model.state_dict(), fit([]).model.state_dict())
    assert [row["step"] for row in hook.history] == steps
    curve = [row["cls/MacroF1"] for row in hook.history]
    assert trainer.callback_metrics["cls/MacroF1"].item() == pytest.approx(curve[-1])
    assert callback.result.provenance["checkpoint"]["selection"]["value"] == max(curve)
    assert read(tmp_path / "model_best.pth")["state_dict"].keys() == mlp().state_dict().keys()


def test_a_resumed_trainer_goes_on_counting(tmp_path):
    first, second = (EvaluatorHook(evaluator(), loader("val", 50)) for _ in range(2))
    fit([callback_of(first)], epochs=2).save_checkpoint(tmp_path / "a.ckpt")
    fit([callback_of(second)], resume=tmp_path / "a.ckpt")
    assert [(row["epoch"], row["step"]) for row in second.history] == [(3, 6)]


@pytest.mark.parametrize(("every_n_steps", "stale"), [(0, False), (3, True)])
def test_lightnings_own_saver_is_not_silently_given_an_old_value(tmp_path, every_n_steps, stale):
    saver = lightning.callbacks.ModelCheckpoint(tmp_path, monitor="cls/Acc", every_n_epochs=2)
    hook = EvaluatorHook(evaluator(), loader("val"), every_n_steps)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit([callback_of(hook), saver], epochs=2, saving=True)
    assert any("older weights" in str(warning.message) for warning in caught) == stale

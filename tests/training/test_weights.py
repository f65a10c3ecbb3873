"""The weights that are saved and tested are the ones that were selected."""

import sys
from pathlib import Path

import pytest
import torch
from helpers import blobs, codes, loader_of
from torch import nn
from training.loops import dial_evaluator, dial_loader, read, turn

import honesteval as he
from honesteval.training import CheckpointSaver, EvaluatorHook, FinalEvaluator, Hooks


class Folding(nn.Module):
    """Adds its update to its weight in eval mode, as LoRA layers do. The sum is the identity."""

    def __init__(self):
        super().__init__()
        flip = torch.eye(3).flip(0)
        self.weight, self.update = nn.Parameter(4 * flip), nn.Parameter(torch.eye(3) - 4 * flip)
        self.folded = False

    def train(self, mode=True):
        if self.folded == mode:
            self.weight.data += -self.update if mode else self.update
            self.folded = not mode
        return super().train(mode)

    def forward(self, x):
        return x @ (self.weight if self.folded else self.weight + self.update)


@pytest.mark.parametrize("training_at_epoch_end", [True, False])
@pytest.mark.parametrize("training_at_the_end", [True, False])
def test_an_update_is_folded_once_in_whatever_mode_the_hooks_are_called(
    tmp_path, training_at_epoch_end, training_at_the_end
):
    x, y = blobs()
    right, loader = (x.argmax(1) == y).double().mean().item(), loader_of(x, y)
    evaluator, net = he.Evaluator(he.Classification(3), intervals=False), Folding()
    final = FinalEvaluator(evaluator, loader, split="val")
    hooks = Hooks([EvaluatorHook(evaluator, loader), CheckpointSaver(tmp_path), final])
    hooks.after_epoch(net.train(training_at_epoch_end))
    assert hooks.after_train(net.train(training_at_the_end)).metrics["cls/Acc"].value == right
    assert net.training == training_at_the_end
    assert torch.equal(net(x), x)
    for name in ("model_best.pth", "model_last.pth"):
        fresh = Folding()
        fresh.load_state_dict(read(tmp_path / name)["state_dict"])
        assert torch.equal(fresh.eval()(x), x)


def hooks_in(folder, **options):
    final = FinalEvaluator(dial_evaluator(), dial_loader(100), **options)
    return Hooks([EvaluatorHook(dial_evaluator(), dial_loader()), CheckpointSaver(folder), final])


@pytest.mark.parametrize(
    ("settings", "test_last", "doubted"),
    [([15], False, True), ([], False, True), ([15, 19], False, False), ([15], True, False)],
)
def test_testing_an_earlier_trainings_best_is_a_check(tmp_path, settings, test_last, doubted):
    turn(hooks_in(tmp_path), [18])
    hooks = hooks_in(tmp_path, test_last=test_last)
    assert codes(hooks.after_train(turn(hooks, settings))) == ["ambiguous-weights"] * doubted


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_restarted_saver_keeps_no_file_mapped_which_windows_could_not_replace(tmp_path):
    turn(hooks_in(tmp_path), [18])
    restarted = hooks_in(tmp_path)
    turn(restarted, [15])
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()

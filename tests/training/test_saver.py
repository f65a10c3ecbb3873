import io
import multiprocessing
import os
import signal
import sys
import warnings
from argparse import Namespace

import numpy as np
import pytest
import torch
from training.loops import Dial, dial_evaluator, dial_loader, read, turn

import honesteval as he
from honesteval.engine.checks.selection import selection_of
from honesteval.sources.models.checkpoints import load_weights
from honesteval.training import CheckpointSaver, EvaluatorHook, Hooks


def selecting(folder, select="cls/Acc", loader=None, metrics=(), resumed=0, **options):
    hook = EvaluatorHook(dial_evaluator(metrics=metrics), loader or dial_loader(), select=select)
    return Hooks([hook, CheckpointSaver(folder, **options)], epoch=resumed)


def setting(folder, name="model_best"):
    return read(folder / f"{name}.pth")["state_dict"]["right"].item()


def record(folder):
    return read(folder / "model_best.pth")["honesteval_selection"]


@pytest.mark.parametrize("select", ["cls/Acc", "cls/NLL"])
def test_the_best_follows_the_metrics_own_direction_and_a_tie_keeps_the_earlier(tmp_path, select):
    hooks = selecting(tmp_path, select, save_freq=2)
    hooks.after_train(turn(hooks, [12, 18, 11, 18, 13]))
    kept = {path.stem: setting(tmp_path, path.stem) for path in tmp_path.iterdir()}
    assert kept == {"model_best": 18, "model_last": 13, "epoch_2": 18, "epoch_4": 18}
    wanted = {"metric": select, "split": "val", "epoch": 2, "candidates": 5, "n_samples": 20}
    assert {key: record(tmp_path)[key] for key in wanted} == wanted


def test_a_saver_before_its_evaluator_is_refused(tmp_path):
    with pytest.raises(he.InputError, match="before its EvaluatorHook"):
        Hooks([CheckpointSaver(tmp_path), EvaluatorHook(dial_evaluator(), dial_loader())])


def test_a_value_counts_only_for_the_weights_that_earned_it(tmp_path):
    hook = EvaluatorHook(dial_evaluator(), dial_loader(), every_n_steps=2)
    hooks = Hooks([hook, CheckpointSaver(tmp_path)])
    for right in (20, 15, 19):
        hooks.after_step(Dial(right))
    hooks.after_epoch(Dial(1))
    hooks.after_train(Dial(2))
    assert (setting(tmp_path), setting(tmp_path, "model_last")) == (15, 2)
    assert record(tmp_path)["candidates"] == 1


def test_an_undefined_value_is_never_chosen(tmp_path):
    def accuracy_unless_perfect(saved):
        accuracy = np.mean(saved["logits"].argmax(1) == saved["targets"])
        return np.nan if accuracy == 1 else accuracy

    metric = he.CustomMetric("odd", accuracy_unless_perfect, "Accuracy below 1.", True)
    hooks = selecting(tmp_path, "odd", metrics=[metric])
    with pytest.warns(he.EvaluationWarning, match="odd is undefined"):
        turn(hooks, [20])
    assert not (tmp_path / "model_best.pth").exists()
    turn(hooks, [12, 20])
    assert setting(tmp_path) == 12


def test_a_metric_without_a_direction_cannot_select(tmp_path):
    with pytest.raises(he.InputError, match="neither better higher nor lower"):
        turn(selecting(tmp_path, "cls/Entropy"), [12])


def test_the_best_and_its_count_survive_a_restart(tmp_path):
    turn(selecting(tmp_path), [18, 12, 13])
    resumed = selecting(tmp_path, resumed=3)
    with warnings.catch_warnings(action="error"):
        resumed.after_train(turn(resumed, [15]))
    assert (setting(tmp_path), record(tmp_path)["candidates"]) == (18, 4)
    with pytest.warns(he.EvaluationWarning, match="from an earlier training"):
        turn(selecting(tmp_path), [19])
    assert (setting(tmp_path), record(tmp_path)["candidates"]) == (19, 5)


def test_a_second_training_that_loses_leaves_the_first_ones_file_as_it_is(tmp_path):
    first, best = selecting(tmp_path), tmp_path / "model_best.pth"
    first.after_train(turn(first, [18, 12]))
    before, again = best.read_bytes(), selecting(tmp_path)
    again.after_train(turn(again, [13, 14]))
    assert best.read_bytes() == before
    assert selection_of(best)["candidates"] == 4


def test_a_best_that_does_not_compare_is_neither_kept_nor_overwritten(tmp_path):
    turn(selecting(tmp_path), [15])
    with pytest.raises(he.InputError, match="selected by cls/Acc"):
        selecting(tmp_path, "cls/NLL")
    with pytest.raises(he.InputError, match="on other samples"):
        turn(selecting(tmp_path, loader=dial_loader(n=10)), [20])
    with pytest.raises(he.InputError, match="another network"):
        selecting(tmp_path).after_epoch(torch.nn.Sequential(Dial(20)))
    with pytest.warns(he.EvaluationWarning, match="inputs that differ"):
        turn(selecting(tmp_path, loader=dial_loader(20), resumed=1), [12])
    assert setting(tmp_path) == 15
    torch.save(Dial().state_dict(), tmp_path / "model_best.pth")
    with pytest.raises(he.InputError, match="does not say how it was chosen"):
        selecting(tmp_path)


@pytest.mark.parametrize(
    ("name", "start", "split", "fires"),
    [
        ("model_best", 0, "test", True),
        ("model_best", 10, None, True),
        ("model_best", 0, "val", False),
        ("model_best", 20, "test", False),
        ("model_last", 0, "test", False),
    ],
)
def test_reporting_on_the_samples_that_selected_is_flagged(tmp_path, name, start, split, fires):
    hooks = selecting(tmp_path)
    hooks.after_train(turn(hooks, [12, 18, 14]))
    model, path = Dial(), tmp_path / f"{name}.pth"
    load_weights(model, path)
    result = dial_evaluator().run(model, dial_loader(start), split=split, checkpoint=path)
    assert [check.code for check in result.checks] == ["selected-on-test"] * fires
    assert all("best of 3 by cls/Acc" in check.message for check in result.checks)


def test_the_losers_count_though_training_never_ends_but_not_those_of_another(tmp_path):
    turn(selecting(tmp_path / "a"), [18, 12, 13])
    turn(selecting(tmp_path / "b"), [19, 12, 13, 14])
    best = tmp_path / "a/model_best.pth"
    (check,) = dial_evaluator().run(Dial(18), dial_loader(), checkpoint=best).checks
    assert "best of 3" in check.message
    (tmp_path / "b/model_last.pth").replace(tmp_path / "a/model_last.pth")
    assert selection_of(best)["candidates"] == 1


def test_a_damaged_record_is_bad_input(tmp_path):
    torch.save({"state_dict": {}, "honesteval_selection": {"metric": "x"}}, tmp_path / "a.pth")
    with pytest.raises(he.InputError, match="damaged record"):
        dial_evaluator().run(Dial(), dial_loader(), checkpoint=tmp_path / "a.pth")


def test_extra_state_is_saved_if_it_loads_without_code(tmp_path):
    optimiser = torch.optim.Adam(torch.nn.Linear(1, 1).parameters())
    turn(selecting(tmp_path, extra=lambda: {"optimiser": optimiser.state_dict()}), [15])
    assert read(tmp_path / "model_last.pth")["optimiser"] == optimiser.state_dict()
    with pytest.raises(he.InputError, match="Namespace"):
        turn(selecting(tmp_path, extra=lambda: {"args": Namespace()}), [20])
    assert setting(tmp_path) == 15


def test_a_wrapper_leaves_no_prefix(tmp_path):
    Hooks([CheckpointSaver(tmp_path)]).after_epoch(torch.nn.DataParallel(Dial(7)))
    assert setting(tmp_path, "model_last") == 7


def die_half_way_through_a_save(hooks):
    def save_half(content, file, save=torch.save):
        save(content, whole := io.BytesIO())
        file.write(whole.getvalue()[: whole.tell() // 2])
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)

    torch.save = save_half
    turn(hooks, [20])


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and SIGKILL")
def test_a_kill_during_a_save_leaves_the_previous_best(tmp_path):
    turn(hooks := selecting(tmp_path), [15])
    fork = multiprocessing.get_context("fork")
    training = fork.Process(target=die_half_way_through_a_save, args=[hooks], daemon=True)
    training.start()
    training.join(300)
    assert training.exitcode == -signal.SIGKILL
    assert len(list(tmp_path.glob(".model_best.pth.*.part"))) == 1
    assert setting(tmp_path) == 15
    turn(selecting(tmp_path, resumed=1), [17])
    assert setting(tmp_path) == 17
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model_best.pth", "model_last.pth"]


def test_selecting_on_a_shifted_set_taints_that_set(tmp_path):
    shifted = dial_loader(1000)
    hook = EvaluatorHook(dial_evaluator(), dial_loader(), select="shift/cls/Acc", shift=shifted)
    turn(Hooks([hook, CheckpointSaver(tmp_path)]), [12, 18])
    result = dial_evaluator().run(Dial(18), shifted, checkpoint=tmp_path / "model_best.pth")
    assert "selected-on-test" in [check.code for check in result.checks]

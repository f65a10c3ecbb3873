import random
from operator import itemgetter

import numpy as np
import pytest
import torch
from contract.case import all_cases
from torch.utils.data import DataLoader, random_split
from training.loops import (
    Dial,
    dial_evaluator,
    dial_loader,
    evaluator,
    loader,
    read,
    same_weights,
    train,
    turn,
)

import honesteval as he
from honesteval.training import CheckpointSaver, EvaluatorHook, FinalEvaluator, Hooks


def next_draws():
    return torch.rand(1).item(), random.random(), np.random.rand()


@pytest.mark.parametrize("every_n_steps", [0, 3])
def test_hooks_change_no_bit_of_the_training(tmp_path, every_n_steps):
    def random_half():
        return DataLoader(random_split(loader("val").dataset, [0.5, 0.5])[0], 32, shuffle=True)

    plain, draws = train(), next_draws()
    # The worst epoch is selected, so that the final run has to swap the weights.
    worst = he.CustomMetric("worst", lambda p: p["logits"].argmax(1) == p["targets"], "Acc.", False)
    hooked = train(
        Hooks(
            [
                EvaluatorHook(evaluator(metrics=[worst]), random_half, every_n_steps, "worst"),
                CheckpointSaver(tmp_path),
                FinalEvaluator(evaluator(), loader("test", 50, shuffle=True)),
            ]
        )
    )
    assert same_weights(hooked.state_dict(), plain.state_dict())
    assert not same_weights(read(tmp_path / "model_best.pth")["state_dict"], plain.state_dict())
    assert next_draws() == draws
    assert [m.training for m in hooked.modules()] == [m.training for m in plain.modules()]
    assert not hooked[0].running_mean.any()


def test_light_values_are_those_of_a_full_run_and_nothing_carries_over():
    hook = EvaluatorHook(evaluator(), loader("val"))
    model = train(Hooks([hook]))
    full = evaluator().run(model, loader("val")).metrics
    light = {key: score.value for key, score in full.items() if key.startswith("cls/")}
    assert hook.history[-1] == {"epoch": 3, "step": 12, **light}
    assert len(hook.history) == 3


def test_more_metrics_by_key_family_or_the_evaluators_own():
    asked = dial_evaluator(metrics=["sc/AUSE"])
    hook = EvaluatorHook(asked, dial_loader(), metrics=["cal/", "sc/AURC"])
    values = Hooks([hook]).after_epoch(Dial(15))
    assert {"cal/ECE", "cal/MCE", "sc/AURC", "sc/AUSE"} < values.keys()
    assert "sc/AUGRC" not in values


def test_every_n_steps_counts_across_epochs_and_not_at_their_ends():
    hook = EvaluatorHook(evaluator(), loader("val", 50), every_n_steps=5)
    train(Hooks([hook]))
    assert [(row["epoch"], row["step"]) for row in hook.history] == [(1, 5), (2, 10)]


def test_two_validation_sets_keep_their_values_apart():
    first = EvaluatorHook(dial_evaluator(), dial_loader())
    second = EvaluatorHook(dial_evaluator(), dial_loader(n=10), split="easy")
    values = Hooks([first, second]).after_epoch(Dial(10))
    assert (values["cls/Acc"], values["easy/cls/Acc"]) == (0.5, 1.0)


def test_evaluate_false_builds_no_loader_and_still_saves_the_last(tmp_path):
    def never():
        raise AssertionError("a loader was built")

    hooks = [
        EvaluatorHook(evaluator(), never, train=never),
        CheckpointSaver(tmp_path),
        FinalEvaluator(evaluator(), never, out=tmp_path / "final"),
    ]
    train(Hooks(hooks, evaluate=False), epochs=1)
    assert [path.name for path in tmp_path.iterdir()] == ["model_last.pth"]


def test_a_loader_is_built_once_and_an_iterator_each_time():
    built = []

    def counted(make):
        return lambda: built.append(make) or make(dial_loader())

    turn(Hooks([EvaluatorHook(dial_evaluator(), counted(kind)) for kind in (list, iter)]), [1, 2])
    assert built == [list, iter, iter]


def test_faults_of_the_samples_are_reported_once_and_a_poor_start_never():
    hooks = Hooks([EvaluatorHook(evaluator(), loader("val", 290, drop_last=True))])
    with pytest.warns(he.EvaluationWarning) as caught:
        train(hooks, epochs=2)
    assert [str(warning.message).split()[0] for warning in caught] == ["[dropped-samples]"]
    strict = EvaluatorHook(dial_evaluator(strict=True), dial_loader(), train=dial_loader(19))
    with pytest.raises(he.CheckFailed, match="train-overlap") as failure:
        turn(Hooks([strict]), [0])
    assert "baseline" not in str(failure.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every_n_steps": -1}, "every_n_steps"),
        ({"trian": []}, "Did you mean 'train'"),
        ({"select": "cls/MacroF"}, "Did you mean 'cls/MacroF1'"),
        ({"metrics": ["seg/"]}, "unknown metric"),
        ({"loader": iter([])}, "used up"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(he.InputError, match=message):
        turn(Hooks([EvaluatorHook(dial_evaluator(), **{"loader": dial_loader(), **options})]), [1])


def test_a_name_that_can_be_no_key_is_refused_before_training():
    with pytest.raises(he.InputError, match="such as 'cls/MacroF1'"):
        EvaluatorHook(dial_evaluator(), dial_loader(), select="macro_f1")


@pytest.mark.parametrize(("test_last", "accuracy"), [(False, 0.9), (True, 0.6)])
def test_the_final_run_is_of_the_best_weights_or_the_last(tmp_path, test_last, accuracy):
    hooks = Hooks(
        [
            EvaluatorHook(dial_evaluator(), dial_loader()),
            CheckpointSaver(tmp_path),
            FinalEvaluator(dial_evaluator(), dial_loader(20), test_last, tmp_path / "final"),
        ]
    )
    model = turn(hooks, [14, 18, 12])
    result = hooks.after_train(model)
    assert he.load(tmp_path / "final").metrics["cls/Acc"].value == accuracy
    assert result.provenance["checkpoint"]["path"].endswith("last.pth" if test_last else "best.pth")
    assert (result.checks, result.provenance["data"]["split"], model.right) == ([], "test", 12)


def test_a_final_run_that_cannot_work_is_refused_before_training(tmp_path):
    with pytest.raises(he.InputError, match="test_last=True"):
        Hooks([FinalEvaluator(dial_evaluator(), dial_loader()), CheckpointSaver(tmp_path)])
    with pytest.raises(he.InputError, match="Did you mean 'groups'"):
        FinalEvaluator(dial_evaluator(), dial_loader(), group=[])
    (tmp_path / "results.json").touch()
    with pytest.raises(he.InputError, match="already holds a run"):
        FinalEvaluator(dial_evaluator(), dial_loader(), out=tmp_path)


def test_the_last_weights_never_stand_in_for_a_missing_best(tmp_path):
    hooks = Hooks(
        [
            EvaluatorHook(dial_evaluator(), dial_loader(), every_n_steps=100),
            CheckpointSaver(tmp_path),
            FinalEvaluator(dial_evaluator(), dial_loader(20)),
        ]
    )
    with pytest.raises(he.InputError, match="no evaluation gave a value"):
        hooks.after_train(turn(hooks, [15]))


def test_curves_go_to_the_evaluators_store_and_leave_the_generators_alone(tmp_path):
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    hook = EvaluatorHook(evaluator(tracking=uri), loader("val", 50))
    assert same_weights(train(Hooks([hook])).state_dict(), train().state_dict())
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("honesteval").experiment_id])
    curve = client.get_metric_history(run.info.run_id, "cls/MacroF1")
    assert [(p.step, p.value) for p in curve] == [
        (r["step"], r["cls/MacroF1"]) for r in hook.history
    ]
    assert run.info.status == "FINISHED"


@pytest.mark.parametrize(
    "case", {c.task.name: c for c in all_cases()[::-1]}.items(), ids=itemgetter(0)
)
def test_every_task_has_a_metric_to_select_by(case):
    case, sets = case[1], case[1].sets()
    loaders = {
        name: DataLoader(list(zip(*columns, strict=True)), 7, collate_fn=case.collate)
        for name, columns in sets.items()
        if name in ("test", "train", "calibration")
    }
    full, test = he.Evaluator(case.task, intervals=False, **case.options), loaders.pop("test")
    values = Hooks([EvaluatorHook(full, test, **loaders)]).after_epoch(case.model())
    score = full.run(case.model(), test, **loaders).metrics[case.task.headline]
    assert values[case.task.headline] == score.value
    assert score.definition.higher_is_better is not None

"""The callback beside Lightning's averaging, early stopping and launchers."""

import copy
import json
import sys

import pytest
import torch
from helpers import blobs, codes, loader_of
from training.loops import read

import honesteval as he
from honesteval.training import CheckpointSaver, EvaluatorHook, FinalEvaluator

lightning = pytest.importorskip("lightning.pytorch", reason="needs the lightning extra")
callbacks = lightning.callbacks
TRAIN, VAL, TEST = (blobs(48, seed=seed) for seed in range(3))
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def nll(net, data):
    with torch.no_grad():
        return pytest.approx(torch.nn.functional.cross_entropy(net(data[0]), data[1]).item(), 1e-5)


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.net, self.validated = torch.nn.Linear(3, 3), []

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.validated.append(nll(self, VAL))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.5)


class OwnAverage(lightning.Callback):
    def on_fit_start(self, trainer, module):
        self.other = copy.deepcopy(module.state_dict())

    def on_train_batch_end(self, trainer, module, *arguments):
        for name, value in module.state_dict().items():
            self.other[name].lerp_(value, 0.2)

    def swap(self, trainer, module):
        current = copy.deepcopy(module.state_dict())
        module.load_state_dict(self.other)
        self.other = current

    on_validation_start = on_validation_end = on_train_end = swap


def lightnings_average():
    if not hasattr(callbacks, "WeightAveraging"):
        pytest.skip("this Lightning has no WeightAveraging")
    return callbacks.WeightAveraging(avg_fn=torch.optim.swa_utils.get_ema_avg_fn(0.8))


def ours(folder, every_n_steps=0, test_last=False):
    evaluator = he.Evaluator(he.Classification(3), intervals=False, checks=False)
    hook = EvaluatorHook(evaluator, loader_of(*VAL), every_n_steps, "cls/NLL")
    final = FinalEvaluator(evaluator, loader_of(*TEST), test_last)
    return hook, he.training.LightningCallback([hook, CheckpointSaver(folder), final])


def fit(given, validating=True, module=None, resume=None, **options):
    module = module or Module()
    saving = any(isinstance(callback, callbacks.ModelCheckpoint) for callback in given)
    options = {"max_epochs": 3, "enable_checkpointing": saving, **QUIET, **options}
    trainer = lightning.Trainer(accelerator="cpu", callbacks=given, **options)
    validation = loader_of(*VAL, batch_size=48) if validating else None
    trainer.fit(module, loader_of(*TRAIN, batch_size=12), validation, ckpt_path=resume)
    return module


def curve(hook):
    return [row["cls/NLL"] for row in hook.history]


def loaded(path):
    module = Module()
    module.load_state_dict(read(path)["state_dict"])
    return module


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("average", [lightnings_average, OwnAverage])
def test_the_hooks_get_the_average_that_lightning_validates(tmp_path, average, order):
    hook, callback = ours(tmp_path, test_last=True)
    module = fit([average(), callback][::order])
    assert curve(hook) == module.validated != fit([]).validated
    assert [row["epoch"] for row in hook.history] == [1, 2, 3]
    assert min(curve(hook)) == nll(loaded(tmp_path / "model_best.pth"), VAL)
    assert callback.result.metrics["cls/NLL"].value == nll(module, TEST)
    assert torch.equal(module.net.weight, fit([average()]).net.weight)


@pytest.mark.parametrize(("every_n_steps", "validating"), [(4, True), (4, False), (0, False)])
def test_lightnings_average_is_scored_outside_validation_too(tmp_path, every_n_steps, validating):
    hook, callback = ours(tmp_path, every_n_steps)
    fit([callback, lightnings_average()], validating)
    assert curve(hook) == fit([lightnings_average()]).validated
    assert codes(callback.result) == []


@pytest.mark.parametrize(
    ("every_n_steps", "period", "doubted"), [(0, 1, False), (4, 1, True), (0, 2, True)]
)
def test_missing_a_users_swap_is_a_check(tmp_path, every_n_steps, period, doubted):
    _, callback = ours(tmp_path, every_n_steps)
    fit([callback, OwnAverage()], check_val_every_n_epoch=period)
    assert codes(callback.result) == ["ambiguous-weights"] * doubted


@pytest.mark.parametrize("test_last", [True, False])
def test_a_stochastic_average_is_tested_or_named(tmp_path, test_last):
    hook, callback = ours(tmp_path, test_last=test_last)
    module = fit([callback, callbacks.StochasticWeightAveraging(0.5, swa_epoch_start=1)])
    tested = module if test_last else loaded(tmp_path / "model_best.pth")
    assert curve(hook) == module.validated
    assert callback.result.metrics["cls/NLL"].value == nll(tested, TEST)
    assert codes(callback.result) == ["ambiguous-weights"] * (not test_last)


def test_weights_that_change_after_the_last_call_are_named(tmp_path):
    class Late(Module):
        def on_train_end(self):
            self.net.reset_parameters()

    with pytest.warns(he.EvaluationWarning, match="after the hooks' last call"):
        fit([ours(tmp_path)[1]], module=Late())


def test_early_stopping_gets_a_new_value_at_each_validation(tmp_path):
    hook, callback = ours(tmp_path)
    stopper = callbacks.EarlyStopping("cls/NLL", min_delta=10, patience=2)
    module = fit([stopper, callback], val_check_interval=0.5)
    assert [row["step"] for row in hook.history] == [2, 4, 6]
    assert curve(hook) == module.validated
    assert callback.result.provenance["checkpoint"]["selection"]["candidates"] == 3


def test_validations_that_nobody_reads_cost_no_evaluation(tmp_path):
    hook, callback = ours(tmp_path)
    fit([callback], val_check_interval=0.5)
    assert [row["step"] for row in hook.history] == [4, 8, 12]


@pytest.mark.filterwarnings("error::honesteval.EvaluationWarning")
def test_lightnings_saver_picks_by_the_value_of_its_weights_and_resumes(tmp_path):
    def saver():
        return callbacks.ModelCheckpoint(tmp_path / "lit", monitor="cls/NLL")

    first = saver()
    fit([ours(tmp_path)[1], first], val_check_interval=0.5, max_epochs=2)
    assert first.best_model_score.item() == nll(loaded(first.best_model_path), VAL)
    hook, callback = ours(tmp_path)
    fit([callback, saver()], val_check_interval=0.5, resume=first.best_model_path)
    assert (hook.history[-1]["epoch"], hook.history[-1]["step"]) == (3, 12)


RANKS = """
import json, pathlib, pickle, torch
from training.test_lightning_weights import Module, callbacks, curve, fit, lightning, ours

class OnLoopback(lightning.strategies.DDPStrategy):
    def setup_distributed(self):
        meeting = pathlib.Path("meeting").absolute().as_uri()
        torch.distributed.init_process_group("gloo", meeting, rank=self.local_rank, world_size=2)
        super().setup_distributed()

class Stopper(callbacks.EarlyStopping):
    def on_train_end(self, trainer, module):
        seen = [trainer.current_epoch, self.best_score.item()]
        pathlib.Path(f"{trainer.global_rank}.json").write_text(json.dumps(seen))

# Pickled as ddp_spawn does it, but forked, so that the imports are paid for once.
callback = pickle.loads(pickle.dumps(ours("checkpoints")[1]))
given = [callback, Stopper("cls/NLL", min_delta=10, patience=1)]
fit(given, validating=False, devices=2, strategy=OnLoopback(start_method="fork"))
"""


@pytest.mark.skipif(
    sys.platform != "linux" or not torch.distributed.is_gloo_available(), reason="needs gloo on lo"
)
def test_all_ranks_get_the_value_and_stop_together(tmp_path, process, request):
    done = process(
        "-c",
        RANKS,
        PYTHONPATH=str(request.path.parents[1]),
        GLOO_SOCKET_IFNAME="lo",
        MASTER_PORT="1",  # never opened; without it Lightning looks for a free one
        CUDA_VISIBLE_DEVICES="",
    )
    assert done.status == 0, done.err
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first == second
    assert first[0] == 2
    assert read(tmp_path / "checkpoints/model_best.pth")["honesteval_selection"]["candidates"] == 2


def test_a_swap_inside_the_validation_step_is_a_check(tmp_path):
    class Swapping(Module):
        def validation_step(self, batch):
            self.net.weight.data *= 2
            super().validation_step(batch)
            self.net.weight.data /= 2

    _, callback = ours(tmp_path)
    fit([callback], module=Swapping())
    assert codes(callback.result) == ["ambiguous-weights"]
    assert "validation_step swaps" in callback.result.checks[0].message


def test_pruning_may_be_made_permanent_before_the_final_test(tmp_path):
    _, callback = ours(tmp_path)
    fit([callbacks.ModelPruning("l1_unstructured", amount=0.1), callback])
    state, net = read(tmp_path / "model_best.pth")["state_dict"], torch.nn.Linear(3, 3)
    pruned = {n: state[f"net.{n}_orig"] * state[f"net.{n}_mask"] for n in ("weight", "bias")}
    net.load_state_dict(pruned)
    assert callback.result.metrics["cls/NLL"].value == nll(net, TEST)


def test_a_model_in_float64_gets_its_inputs_so(tmp_path):
    _, callback = ours(tmp_path)
    fit([callback], validating=False, precision="64-true")
    assert callback.result.provenance["hardware"]["precision"] == "fp64"


def test_periodic_checkpoints_raise_no_warning_and_resume_with_the_right_epoch(tmp_path, recwarn):
    periodic = callbacks.ModelCheckpoint(tmp_path / "steps", every_n_train_steps=2)
    monitored = callbacks.ModelCheckpoint(tmp_path / "best", monitor="cls/NLL")
    fit([monitored, periodic, ours(tmp_path / "first")[1]], max_epochs=2)
    assert not [w for w in recwarn if "may pick the wrong" in str(w.message)]
    hook, callback = ours(tmp_path / "second")
    fit([callback], resume=periodic.best_model_path, max_epochs=4)
    assert [row["epoch"] for row in hook.history][-2:] == [3, 4]

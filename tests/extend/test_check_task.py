from dataclasses import dataclass

import numpy as np
import pytest
from contract.scored_arrays import EXAMPLES

import honesteval as he
from honesteval import extend

DEFINITION = he.Definition("Mean error.", "target", False)
EXAMPLE = {"targets": np.arange(20.0), "predictions": np.arange(20.0) ** 1.2 % 17}


@pytest.mark.parametrize("name", EXAMPLES)
def test_our_own_tasks_keep_the_contract(name):
    extend.check_task(*EXAMPLES[name])


@dataclass(frozen=True)
class Sound(extend.Task):
    name = "sound"
    lead = ("own/Error",)

    def read(self, output, target, batch):
        return {"predictions": extend.to_numpy(output), "targets": extend.to_numpy(target)}

    def measure(self, fields, sets):
        return {"off": abs(fields["predictions"] - fields["targets"])}

    def reduce(self, draw):
        return draw.mean("off")

    def metrics(self, sets):
        return [extend.Metric("own/Error", DEFINITION, self.reduce)]


class ShiftsEachBatch(Sound):
    def read(self, output, target, batch):
        return super().read(output - output.min(), target, batch)


class WritesToItsInput(Sound):
    def read(self, output, target, batch):
        output[0] = 0
        return super().read(output, target, batch)


class KnowsNoTensors(Sound):
    def read(self, output, target, batch):
        return super().read(output.astype(float), target, batch)


class IgnoresSampleWeights(Sound):
    def reduce(self, draw):
        return draw.counts @ draw.rows["off"] / draw.counts.sum(1)


class IgnoresResamples(Sound):
    def reduce(self, draw):
        mean = np.average(draw.rows["off"], weights=draw.rows.sample_weights)
        return np.full(len(draw.weights), mean)


class IgnoresSlices(Sound):
    def metrics(self, sets):
        whole = sets.test.observed.mean("off")
        return [extend.Metric("own/Error", DEFINITION, lambda draw: whole + 0 * draw.size)]


class DependsOnOrder(Sound):
    def measure(self, fields, sets):
        return {"off": np.maximum.accumulate(super().measure(fields, sets)["off"])}


class LeavesItsBounds(Sound):
    def metrics(self, sets):
        return [extend.mean_of("off", "own/Error", DEFINITION, bounds=(0, 1))]


class LeadsWithNothing(Sound):
    lead = ("own/Typo",)


class IsNoDataclass(Sound):
    scale: float = 2.0


@dataclass(frozen=True)
class SavesUnderAnOption(Sound):
    rescorable = ("scale",)
    scale: float = 2.0

    def read(self, output, target, batch):
        return super().read(output * self.scale, target, batch)


@dataclass(frozen=True)
class HidesAnOption(Sound):
    rescorable = ("scale",)
    scale: float = 0.0

    def reduce(self, draw):
        return draw.mean("off") * self.scale


class SavesNoTargets(Sound):
    def read(self, output, target, batch):
        return {"predictions": extend.to_numpy(output), "labels": extend.to_numpy(target)}

    def measure(self, fields, sets):
        return {"off": abs(fields["predictions"] - fields["labels"])}


class CannotDraw(Sound):
    def figures(self, sets, scores):
        return [extend.Figure("bad", "Bad", [[extend.Plot("x", "y", [extend.Series([1], [])])]])]


def test_a_sound_task_passes():
    extend.check_task(Sound(), EXAMPLE)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (ShiftsEachBatch, "in batches of 1"),
        (WritesToItsInput, "changes the arrays"),
        (KnowsNoTensors, "gives it tensors, raised AttributeError"),
        (IgnoresSampleWeights, "under weights"),
        (IgnoresResamples, "under a resample"),
        (IgnoresSlices, "on a slice"),
        (DependsOnOrder, "in another order"),
        (LeavesItsBounds, "outside its bounds"),
        (LeadsWithNothing, "'own/Typo', is none of its metrics"),
        (IsNoDataclass, "lacks @dataclass"),
        (SavesUnderAnOption, "scale is not rescorable"),
        (HidesAnOption, "changes with scale, and its definition does not say so"),
        (CannotDraw, "report is not whole"),
    ],
)
def test_each_kind_of_fault_is_named(kind, fault):
    with pytest.raises(AssertionError, match=fault):
        extend.check_task(kind(), EXAMPLE)


@pytest.mark.parametrize("example", [{"targets": [1] * 9}, {"targets": [1], "predictions": [1]}])
def test_an_example_that_cannot_serve_is_refused(example):
    with pytest.raises(he.InputError, match="the example"):
        extend.check_task(Sound(), example)


def test_compare_says_when_nothing_ties_two_runs_to_the_same_labels():
    runs = [he.score(SavesNoTargets(), **EXAMPLE, ids=np.arange(20) + 1) for _ in range(2)]
    with pytest.warns(he.EvaluationWarning, match="nothing shows that the labels are the same"):
        he.compare(*runs)

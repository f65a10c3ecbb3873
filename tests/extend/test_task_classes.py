"""Tasks that are defined in the user's own program."""

import enum
import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from helpers import blobs, codes, loader_of, values

import honesteval as he
from honesteval import extend
from honesteval.core import task_names

X, Y = blobs()
DEFINITION = he.Definition("Mean prediction less target.", "target")
ARRAYS = {"targets": np.arange(12.0), "predictions": np.arange(12.0) + np.arange(12) % 3}


@pytest.fixture(autouse=True)
def forget_the_classes_of_each_test():
    before = dict(task_names.DEFINED)
    yield
    for path, kind in list(task_names.DEFINED.items()):
        if path not in before and not kind.__module__.startswith("honesteval"):
            del task_names.DEFINED[path]


@dataclass(frozen=True)
class Offset(extend.Task):
    name = "offset"
    lead = ("offset/Mean",)

    def read(self, output, target, batch):
        return {"predictions": batch.prediction(output), "targets": target}

    def measure(self, fields, sets):
        return {"off": fields["predictions"] - fields["targets"]}

    def metrics(self, sets):
        return [extend.mean_of("off", "offset/Mean", DEFINITION)]


def verified(process, folder):
    return json.loads(process("-m", "honesteval", "verify", folder, "--json").out)


def test_a_class_that_takes_a_name_is_warned_of_and_replaces_nothing(cli, process):
    he.score(he.Regression(), **ARRAYS, out="ours")
    with pytest.warns(he.EvaluationWarning, match="takes the task name 'regression'"):

        class Namesake(Offset):
            name = "regression"

    he.score(Namesake(), **ARRAYS, out="theirs")
    assert "reg/RMSE" in he.rescore("ours").metrics
    assert list(he.rescore("theirs").metrics) == ["offset/Mean"]
    found = verified(process, "theirs")
    assert found["problems"] == [] and "Namesake" in found["unchecked"][0]


def test_a_subclass_of_classification_loads_again(cli, process):
    @dataclass(frozen=True)
    class Scaled(he.Classification):
        scale: float = 1.0

        def read(self, output, target, batch):
            return super().read(output * self.scale, target, batch)

    class Fewer(he.Classification):
        def metrics(self, sets):
            return super().metrics(sets)[:1]

    for name, task in {"scaled": Scaled(3, scale=2.0), "fewer": Fewer(3)}.items():
        result = he.Evaluator(task).run(torch.nn.Identity(), loader_of(X, Y), out=name)
        assert values(he.rescore(name)) == values(result)
        assert he.load(name).confusion.sum() == 120
    # Elsewhere, one that only reads differently is scored as its base; the other needs its code.
    found = verified(process, "scaled")
    assert found["problems"] == [] and found["numbers"] > 5
    found = verified(process, "fewer")
    assert found["problems"] == [] and "Fewer" in found["unchecked"][0]


def test_a_check_whose_code_was_not_declared_is_reported_all_the_same(cli):
    class Doubting(Offset):
        def checks(self, sets):
            return [he.Check("doubt", "the offset is large.")]

    assert codes(he.score(Doubting(), **ARRAYS, out="run")) == ["doubt"]
    assert cli("verify", "run").status == 0
    with pytest.raises(he.CheckFailed):
        he.score(Doubting(), **ARRAYS, strict="all")


def test_measuring_gets_the_models_own_tensors_and_only_its_result_is_saved():
    outputs = []

    @dataclass(frozen=True)
    class Reduced(Offset):
        power: int = 1

        def measure_on_device(self, fields, batch):
            assert fields["predictions"] is outputs[-1]
            return {**fields, "predictions": fields["predictions"].pow(self.power).mean(1)}

    def model(x):
        outputs.append(x.bfloat16())
        return outputs[-1]

    loader = loader_of(torch.full((20, 1000), 3.0), torch.ones(20))
    result = he.Evaluator(Reduced(), checks=False).run(model, loader)
    assert result.metrics["offset/Mean"].value == 2
    assert result.predictions()["predictions"].shape == (20,)
    with pytest.raises(he.InputError, match="saved with power=1"):
        he.rescore(result, power=2)


def test_a_task_fits_on_the_set_that_it_declares(tmp_path):
    class Centred(Offset):
        roles = ("calibration",)

        def fit(self, sets):
            table = sets.table("calibration")
            offset = float(np.mean(table["predictions"] - table["targets"]))
            return extend.Fitted(offset, {"offset": offset})

        def measure(self, fields, sets):
            return {"off": super().measure(fields, sets)["off"] - sets.fitted.model}

    test, calibration = (loader_of(torch.arange(20.0) + by, torch.arange(20.0)) for by in (80, 30))
    result = he.Evaluator(Centred()).run(lambda x: x, test, calibration=calibration, out=tmp_path)
    assert result.metrics["offset/Mean"].value == 50
    assert json.loads((tmp_path / "fitted.json").read_text())["offset"] == 30
    with pytest.raises(he.InputError, match="calibration"):
        he.Evaluator(Offset()).run(lambda x: x, test, calibration=calibration)


def test_a_task_reads_a_file_format_of_its_own(cli, tmp_path):
    class Arrows(Offset):
        name = "arrows"

        @staticmethod
        def read_file(file):
            pairs = np.array([line.split("->") for line in file.path.read_text().split()], float)
            file.arguments.update(targets=pairs[:, 0], predictions=pairs[:, 1])

    (tmp_path / "pairs.own").write_text("1->2\n3->6\n")
    outcome = cli("score", "pairs.own", "--task", "arrows", "--out", "run", "--tracking", "none")
    assert outcome.status == 0, outcome.err
    assert he.load("run").metrics["offset/Mean"].value == 2


def test_an_option_is_rescored_only_if_the_task_says_that_it_can_be():
    @dataclass(frozen=True)
    class Clipped(Offset):
        name = "clipped"
        clip: float | None = None

        def read(self, output, target, batch):
            return super().read(np.minimum(output, self.clip or np.inf), target, batch)

    with pytest.raises(he.InputError, match="saved with clip=None"):
        he.rescore(he.score(Clipped(), **ARRAYS), clip=3)


def test_options_stay_fixed_for_a_task_that_measures_on_the_device_and_overrides_analyse():
    @dataclass(frozen=True)
    class Scaled(Offset):
        name = "scaled"
        scale: float = 1.0

        def measure_on_device(self, fields, batch):
            return {**fields, "predictions": fields["predictions"] * self.scale}

        def analyse(self, saved, extras, seed):
            return super().analyse(saved, extras, seed)

    with pytest.raises(he.InputError, match="saved with scale=1"):
        he.rescore(he.score(Scaled(), **ARRAYS), scale=2)


class Side(enum.Enum):
    LEFT = "left"
    RIGHT = "right"


def test_enums_and_sets_come_back_from_a_run_folder(tmp_path):
    @dataclass(frozen=True)
    class Sided(Offset):
        name = "sided"
        side: Side = Side.LEFT
        skipped: frozenset[int] = frozenset()

        def measure(self, fields, sets):
            assert (self.side, self.skipped) == (Side.RIGHT, {1, 2})
            return super().measure(fields, sets)

    made = he.score(Sided(Side.RIGHT, frozenset({2, 1})), **ARRAYS, out=tmp_path / "run")
    assert values(he.rescore(tmp_path / "run")) == values(made)


def test_an_option_may_be_called_lead():
    @dataclass(frozen=True)
    class Forecast(Offset):
        name = "forecast"
        lead: int = 3

    assert he.score(Forecast(), **ARRAYS).lead == ["offset/Mean"]


def test_a_metric_of_the_wrong_shape_is_named():
    columns = {name: np.stack([array, array], axis=1) for name, array in ARRAYS.items()}
    with pytest.raises(he.InputError, match=r"offset/Mean gives the shape \(1, 2\)"):
        he.score(Offset(), **columns)


def test_a_metric_that_passes_over_the_resamples_gets_no_made_up_interval():
    class Deaf(Offset):
        def metrics(self, sets):
            mean = sets.test["off"].mean(keepdims=True)
            return [extend.Metric("offset/Mean", DEFINITION, lambda draw: mean)]

    with pytest.raises(he.InputError, match="1 values for 104 resamples"):
        he.score(Deaf(), targets=np.zeros(30), predictions=np.arange(30.0))


def test_a_mean_over_a_nan_says_so():
    found = he.score(Offset(), targets=[0, 0, 0], predictions=[1, np.nan, 2]).metrics["offset/Mean"]
    assert found.reason == "undefined: 'off' is not finite for 1 of 3 samples"


def test_a_task_that_only_overrides_analyse_keeps_the_options_that_shape_its_outputs():
    @dataclass(frozen=True)
    class Analysing(Offset):
        name = "analysing"
        output: str = "logits"
        digits: int = 2

        def analyse(self, saved, extras, seed):
            return super().analyse(saved, extras, seed)

    result = he.score(Analysing(), **ARRAYS)
    assert he.rescore(result, digits=3).provenance["evaluation"]["task"]["digits"] == 3
    with pytest.raises(he.InputError, match="saved with output=logits"):
        he.rescore(result, output="probs")

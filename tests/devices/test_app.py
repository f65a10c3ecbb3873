"""Every task, through the Hydra app, gives on the stand-in what it gives on the CPU."""

import pytest
from devices.dense_jobs import as_on
from devices.stand_in import gpu
from helpers import ROOT, codes, values

import honesteval as he

FEW = "model=few_digits data.calibration=val"
SCENES = "evaluator=segmentation model=digit_scenes_fcn data=digit_scenes"
RUNS = {
    "ood": "experiment=ood evaluator.grouping_loss=true",
    "shift": "data.corruptions=[noise] data.severities=[1]",
    "ensemble": "experiment=ensemble",
    "mc_dropout": "model=digits_mlp model.mc_dropout=3",
    **{
        name: f"{FEW} evaluator.post_processing.name={name}"
        for name in ("temperature", "vector", "isotonic", "conformal", "laplace")
    },
    "multilabel": "experiment=multilabel",
    "segmentation": SCENES,
    "instance_segmentation": (
        "evaluator=instance_segmentation model=digit_instances_fcn data=digit_instances"
    ),
    "detection": "evaluator=detection",
    "detected_masks": "evaluator=detection evaluator.iou_type=segm",
    **{
        name: f"evaluator={name}"
        for name in ("token_classification", "language_model", "multiple_choice")
    },
    "regression": "evaluator=regression model=diabetes_mlp data=diabetes",
    "pixel_regression": "evaluator=pixel_regression model=depth_cnn data=depth",
    "probe": "experiment=probe evaluator.grid=[0.01]",
    "reconstruction": "experiment=reconstruction",
    "temporal": (
        "evaluator=temporal model=digits_rnn_full evaluator.layers=[V1] "
        "data.stimulus.name=StimulusNoise data.stimulus.dsteps=5 data.stimulus.stim=3 "
        "data.stimulus.idle=1"
    ),
}
QUICK = "tracking=none snapshot=false evaluator.intervals=false data.limit=24"


def test_every_task_is_among_the_runs():
    assert {path.stem for path in (ROOT / "conf/evaluator").glob("*.yaml")} - RUNS.keys() == {
        "classification"
    }


@pytest.mark.parametrize("name", RUNS)
def test_a_gpu_gives_the_numbers_and_checks_of_the_cpu(cli, tmp_path, no_figures, name):
    def run(folder, *more):
        done = cli("run", *f"{RUNS[name]} {QUICK} hydra.run.dir={folder}".split(), *more)
        assert done.status == 0, done.err
        (results,) = (tmp_path / folder).rglob("results.json")
        return he.load(results)

    expected = run("cpu", "evaluator.device=cpu")
    for kind in ("mps", "cuda") if name == "segmentation" else ("mps",):  # MPS is the stricter
        with gpu(kind):
            result = run(kind)
        assert result.provenance["hardware"]["device"] == f"{kind}:0"
        assert values(result) == as_on(kind, name, values(expected))
        assert codes(result) == codes(expected)


def test_auto_leaves_the_batches_of_a_function_on_the_cpu(cli, tmp_path, no_figures, project):
    with (tmp_path / "mypkg.py").open("a") as file:
        file.write("\ndef function():\n    return lambda x: x @ torch.eye(3)\n")
    model = "model=custom model.net._target_=mypkg.function"
    with gpu():
        done = cli("run", *f"{model} {QUICK}".split(), *project[3:])
    assert done.status == 0, done.err

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import blobs, codes, runs_in, values
from sklearn import metrics

import honesteval as he
from honesteval.app.hydra.arguments import BUILT_IN, Arguments
from honesteval.examples import digits

QUICK = ("tracking=none", "evaluator.intervals=false", "hydra.run.dir=run")
ARRAYS = ("data=arrays", "data.path=test.npz")


def evaluated(cli, *overrides):
    outcome = cli("run", *overrides, *QUICK)
    assert outcome.status == 0, outcome.err
    return he.load("run")


@pytest.mark.draws
@pytest.mark.makes_store
def test_the_default_run_prints_saves_and_logs(cli):
    outcome = cli("run")
    assert outcome.status == 0
    (folder,) = Path("outputs").glob("2*")
    result = he.load(folder)
    assert result.metrics["cls/Acc"].value > 0.95
    assert codes(result) == []
    assert outcome.out == cli("show", folder).out
    (run,) = runs_in(Path("outputs/mlflow.db").absolute())
    assert (run.info.status, run.info.run_name) == ("FINISHED", "digits_cnn digits test")
    assert cli("show", run.info.run_id).out == outcome.out
    assert yaml.safe_load((folder / "config.yaml").read_text())["data"]["split"] == "test"
    assert [path.name for path in Path().iterdir()] == ["outputs"]


def test_the_digits_splits_are_disjoint_and_whole():
    from sklearn.datasets import load_digits

    parts = [digits.digits(split)[0].reshape(-1, 64).numpy() * 16 for split in digits.SPLITS]
    rows = [tuple(row) for part in parts for row in part.tolist()]
    assert len(set(rows)) == len(rows)
    assert set(rows) == set(map(tuple, load_digits().data.tolist()))


def test_a_users_network_on_arrays_equals_scikit_learn(cli, project):
    checkpoint = shutil.copy("best.pt", "epoch=4-step=250 [é].ckpt")
    model = [*project[:2], f"model.checkpoint={checkpoint}", "model.net.layers=[1,2]"]
    result = evaluated(cli, *model, *ARRAYS, "data.metadata=site", "evaluator.n_bins=7")
    x, y = blobs()
    assert values(result)["cls/MacroF1"] == pytest.approx(
        metrics.f1_score(y, x.argmax(1), average="macro")
    )
    digest = hashlib.sha256(Path("best.pt").read_bytes()).hexdigest()
    assert result.provenance["checkpoint"]["sha256"] == digest
    assert sorted(result.slices["site"]) == ["0", "1"]
    assert "7 equal-width" in result.metrics["cal/ECE"].definition.text


def test_the_classes_come_from_the_model_and_not_from_the_labels(cli, project):
    result = evaluated(cli, *project, "data.keep_classes=[0,1]", "data.limit=20")
    assert result.confusion.shape == (3, 3)
    assert result.confusion.sum(axis=1).tolist()[2] == 0 and result.confusion.sum() == 20
    assert result.provenance["data"]["selection"]["limit"] == 20
    assert "absent-classes" in codes(result)


def test_untrained_weights_warn_and_fail_under_strict(cli, project):
    untrained = [word for word in project if "checkpoint" not in word]
    outcome = cli("run", *untrained, *QUICK, "evaluator.strict=[untrained-weights]")
    assert outcome.status == 1
    assert "untrained-weights" in outcome.out and "untrained-weights" in codes(he.load("run"))


def test_further_sets_and_a_metric_of_the_users(cli, project):
    result = evaluated(
        cli,
        *project,
        "data.ood.far.dataset.seed=5",
        "data.shift.dataset.seed=6",
        "data.severity=2",
        "evaluator.metrics=[sc/AUSE,{name:margin,function:mypkg.margin,definition:spread}]",
    )
    logits = result.predictions()["logits"]
    assert values(result)["margin"] == pytest.approx(np.ptp(logits, axis=1).mean())
    assert {"ood/far/AUROC", "shift/cls/Acc", "shift/margin", "sc/AUSE"} <= set(result.metrics)
    assert values(result)["shift/cls/NLL"] != values(result)["cls/NLL"]
    outcome = cli("verify", "run")
    assert outcome.status == 0 and "unchecked: margin" in outcome.out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_users_own_configs_load_with_any_mark_and_line_end(cli, project, encoding):
    files = {
        "model/mine": "net:\n  _target_: mypkg.Net\ncheckpoint: best.pt\n",
        "data/ours": "defaults: [arrays]\npath: test.npz\nsplit: val\n",
        "experiment/both": "# @package _global_\ndefaults:\n  - override /model: mine\nseed: 3\n",
    }
    for name, text in files.items():
        Path("cfg", name).parent.mkdir(parents=True)
        Path("cfg", f"{name}.yaml").write_text(text, encoding=encoding, newline="\r\n")
    result = evaluated(cli, "experiment=both", "--config-dir", "cfg", "data=ours")
    assert (result.provenance["seed"], result.provenance["data"]["split"]) == (3, "val")
    assert result.provenance["name"].startswith("mine ours val")


def test_a_users_config_with_a_built_in_name_is_not_silently_passed_over(cli):
    Path("cfg/model").mkdir(parents=True)
    Path("cfg/model/digits_mlp.yaml").write_text("source: digits\narchitecture: cnn\n")
    outcome = cli("run", "-cd", "cfg", "model=digits_mlp", *QUICK)
    assert outcome.status == 2 and "Rename yours" in outcome.err


def test_an_experiment_without_its_package_line_is_told_so(cli):
    Path("cfg/experiment").mkdir(parents=True)
    Path("cfg/experiment/mine.yaml").write_text("data:\n  split: val\n")
    outcome = cli("run", "-cd", "cfg", "experiment=mine", *QUICK)
    assert outcome.status == 2 and "# @package _global_" in outcome.err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=digits_cn", "Did you mean 'digits_cnn'"),
        ("modle=digits_cnn", "Did you mean 'model'"),
        ("data.path=test.npz", "Add data=arrays or data=image_folder"),
        ("model.net._target_=torch.nn.Identity", "Add model=custom"),
        ("data.batchsize=3", "Did you mean 'data.batch_size'"),
        ("+evaluator.nbins=3", "Did you mean 'evaluator.n_bins'"),
        ("tracking.url=x", "Did you mean 'tracking.uri'"),
        ("data.split=tset", "Did you mean 'test'"),
        ("data.batch_size=0", "data.batch_size=0"),
        ("model=digits_cnn,digits_mlp", "need -m"),
        ("model=custom", "model.net._target_ is not set"),
        ("model=custom model.net._target_=nowhere.Net", "nowhere"),
        ("model.checkpoint=absent.pt", "does not exist"),
        ("model.checkpoint=cut.pt", "truncated"),
        ("model.checkpoint=best.pt", "do not match"),
        ("data=arrays data.path=test.npz", "fails on the first inputs"),
        ("NET model.net.depth=2 data=arrays data.path=test.npz", "depth"),
        ("NET data=arrays data.path=label.npz", "label 3 at sample 2"),
        ("NET data=arrays data.path=nan.npz", "NaN"),
        ("NET data=arrays data.path=empty.npz", "empty"),
        ("NET data=arrays data.path=test.npz data.x_key=images", "unknown array"),
        ("NET data=arrays data.path=test.npz data.calibration=val", "has none"),
        ("NET data=custom data.dataset._target_=helpers.blobs", "gave a tuple"),
        ("evaluator.metrics=[sc/AUSSE]", "Did you mean 'sc/AUSE'"),
        ("resume=nowhere", "no run that can be resumed"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, project, overrides, message):
    Path("cut.pt").write_bytes(Path("best.pt").read_bytes()[:300])
    np.savez("label.npz", x=np.eye(3), y=[1, 2, 3])
    np.savez("nan.npz", x=np.eye(3) * np.nan, y=[0, 1, 2])
    np.savez("empty.npz", x=np.zeros((0, 3)), y=np.zeros(0))
    outcome = cli("run", *overrides.replace("NET", " ".join(project[:3])).split(), "tracking=none")
    assert outcome.status == 2
    assert message in outcome.err
    assert outcome.err.startswith("error: ") and len(outcome.err.splitlines()) == 2
    assert not list(Path().glob("outputs/*"))


def test_json_is_all_that_is_printed(cli):
    outcome = cli("run", "--json", *QUICK)
    assert json.loads(outcome.out) == json.loads(Path("run/results.json").read_text())
    assert cli("run", *QUICK).status == 2


def test_several_checkpoints_make_an_ensemble(cli, project):
    torch.save({"head.weight": torch.eye(3) * 3, "head.bias": torch.ones(3)}, "epoch=2.pt")
    result = evaluated(cli, *project, "model.checkpoint=[best.pt,epoch=2.pt]")
    logits = result.predictions()["logits"]
    assert logits[:, 1] == pytest.approx(3 * logits[:, 0] + 1, abs=1e-5)
    assert values(result)["ens_MI"] > 0
    assert len(result.provenance["checkpoint"]["members"]) == 2


@pytest.mark.parametrize("group", ["model", "data", "evaluator", "experiment"])
def test_every_shipped_config_composes(cli, group):
    for file in sorted((BUILT_IN / group).glob("*.yaml")):
        outcome = cli("run", f"{group}={file.stem}", "--cfg", "job")
        assert outcome.status == 0
        assert {"model", "data", "evaluator", "tracking"} <= set(yaml.safe_load(outcome.out))


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("model.net.drop_path=0.1", "0.1"),
        ("model.drop_path=[0,1e-1]", "[0,1e-1]"),
        ("model.net.use_checkpoint=false", "false"),
        ("data.dataset.label_column=3", "3"),
        ("data.dataset.csv_path=a=1.csv", "'a=1.csv'"),
        ("data.ood.path=2024", "'2024'"),
        ("data.revision=1.10", "'1.10'"),
    ],
)
def test_a_users_number_stays_a_number_whatever_its_key_ends_in(override, value):
    assert Arguments.parse([override]).overrides[0].partition("=")[2] == value


def test_a_finished_sweep_is_not_swept_over(cli):
    Path("sweep").mkdir()
    Path("sweep/sweep.json").write_text("kept")
    outcome = cli("run", "-m", "seed=0,1", "tracking=none", "hydra.sweep.dir=sweep")
    assert outcome.status == 2 and "already holds a sweep" in outcome.err
    assert [path.read_text() for path in Path("sweep").iterdir()] == ["kept"]


def test_resuming_never_passes_a_mask_for_a_secret(cli, project):
    evaluated(cli, *project, "data.dataset.token=hunter2")
    notes = {"record": json.loads(Path("run/provenance.json").read_text())}
    Path("run/predictions/progress.json").write_text(json.dumps({"notes": notes}))
    Path("run/results.json").unlink()
    outcome = cli("run", "resume=run")
    assert outcome.status == 2 and "masks a secret" in outcome.err

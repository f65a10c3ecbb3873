from pathlib import Path

import pytest

from honesteval import EvaluationWarning, InputError
from honesteval.temporal import parameters
from honesteval.temporal.dynvision.settings import in_names, settings_of_files

LONG = "Net:tsteps=20+rctype=full_0000_cifar100_trained-epoch=99_Stimulus:dsteps=30+stim=5_all"


@pytest.mark.parametrize(
    ("folder", "name", "value"),
    [
        (LONG, "rctype", "full"),
        (LONG, "epoch", "99"),
        (LONG, "stim", "5"),
        (LONG, "status", "trained-epoch=99"),
        (LONG, "stimulus_duration", "5"),
        (LONG, "steps", None),
        ("Net:dsteps=30+steps=4", "steps", "4"),
        ("Net:lr=1e-3+bias=-0.5_7", "lr", "1e-3"),
        ("Net:lr=1e-3+bias=-0.5_7", "bias", "-0.5"),
        ("Net:gain=1e+3+cap=2e+2", "gain", "1e+3"),
        ("Net:gain=1e+3+cap=2e+2", "cap", "2e+2"),
        ("Noise:noise_type=salt_pepper+ssnr=0.25", "noise_type", "salt_pepper"),
        ("Noise:noise_type=salt_pepper+ssnr=0.25", "ssnr", "0.25"),
        ("Net:max_epoch=3", "epoch", None),
        ("Net:a=1/digits:all_trained-epoch=7/Stimulus:stim=2", "epoch", "7"),
        ("trained-epoch=7", "epoch", "7"),
        ("A:stim=1/B:stim=2", "stim", "2"),
    ],
)
def test_folder_names_give_whole_keys_and_whole_values(folder, name, value):
    found = in_names(Path(folder, "test_outputs.csv"))
    assert parameters.pick(found, [name]).get(name) == value


def test_the_config_beside_the_outputs_wins_and_keeps_its_spelling(tmp_path):
    folder = tmp_path / "Net:rctype=full+stim=3"
    folder.mkdir()
    (folder / "test_outputs.csv.config.yaml").write_text(
        "data.stim: 5\nmodel.tau: 1e-3\nmodel.epoch: null\ndata.size: !!python/tuple [1, 2]\n"
    )
    files = folder / "test_responses.pt", folder / "test_outputs.csv"
    with pytest.warns(EvaluationWarning, match=r"stim \(5 and 3\)"):
        found = settings_of_files(*files, ["stim", "tau", "rctype", "epoch"])
    assert found == {"stim": "5", "tau": "1e-3", "rctype": "full"}


def test_two_files_agree_by_value_and_on_keys_that_were_not_asked_for():
    outputs = Path("b/N:lr=0.001+tau=5/test_outputs.csv")
    assert settings_of_files(Path("a/N:lr=1e-3/r.pt"), outputs, ["lr"]) == {"lr": "0.001"}
    with pytest.raises(InputError, match=r"r\.pt and .*test_outputs.csv disagree on tau \(6 and 5"):
        settings_of_files(Path("a/N:tau=6/r.pt"), outputs, ["lr"])


def test_a_key_that_means_two_things_must_be_named_whole():
    settings = {"model.net.width": "3", "model.head.width": "4"}
    assert parameters.pick(settings, ["net.width"]) == {"net.width": "3"}
    with pytest.raises(InputError, match="whole key"):
        parameters.pick(settings, ["width"])

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import blobs, loader_of, passing_layer

import honesteval as he
from honesteval._utils.files import file_sha256
from honesteval.core.format import seal

X, Y = blobs(200, 4)
KEPT = (Y < 3).nonzero()[:, 0]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("original"), passing_layer(4)
    torch.save(model.state_dict(), folder / "w.pt")
    evaluator = he.Evaluator(he.Classification(4), metrics=["sc/AUSE"])
    evaluator.run(
        model,
        loader_of(X[KEPT], Y[KEPT]),
        out=folder / "run",
        checkpoint=folder / "w.pt",
        calibration=loader_of(*blobs(200, 4, seed=1)),
        metadata={"fold": KEPT % 2},
    )
    return folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original / "run", tmp_path / "run")


def hashes(folder):
    return {path: file_sha256(path) for path in folder.rglob("*") if path.is_file()}


def test_rescoring_equals_scoring_afresh_and_leaves_the_old_run(cli, run):
    before = hashes(run)
    options = ["n_bins=7", "absent_classes=skip", "metrics=[sc/Cov@10Risk]"]
    assert cli("rescore", run, *options, "post_processing=temperature", "--out", "new").status == 0
    new, old = he.load("new"), he.load(run)
    task = he.Classification(4, n_bins=7, absent_classes="skip")
    afresh = he.score(task, targets=Y[KEPT], logits=X[KEPT], metrics=["sc/Cov@10Risk", "sc/AUSE"])
    assert {key: new.metrics[key] for key in afresh.metrics} == afresh.metrics
    assert new.metrics["post/temperature"].value > 0
    assert new.metrics["cplx/flops"] == old.metrics["cplx/flops"]
    assert new.provenance["checkpoint"] == old.provenance["checkpoint"]
    assert new.provenance["rescored"]["from"]["id"] == old.provenance["id"]
    assert hashes(run) == before
    assert cli("verify", "new").status == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nbins=7"], "Did you mean 'n_bins'"),
        (["output=probs"], "cannot answer"),
        (["n_bins"], "key=value"),
        (["--out", "run"], "already holds"),
        (["--out", "run/inner"], "inside the old run"),
    ],
)
def test_what_rescore_cannot_do_is_refused(cli, run, words, message):
    outcome = cli("rescore", run, *words)
    assert outcome.status == 2 and message in outcome.err


def test_an_intact_run_verifies(cli, run):
    outcome = cli("verify", run, "--json")
    found = json.loads(outcome.out)
    assert (outcome.status, found["problems"]) == (0, [])
    assert found["numbers"] == 3 * (len(he.load(run).metrics) - 2)
    assert [text.partition(",")[0] for text in found["unchecked"]] == ["cplx/params", "cplx/flops"]


@pytest.mark.parametrize("pattern", ["predictions/test-*", "predictions/manifest.json", "*.csv"])
def test_one_changed_byte_is_named(cli, run, pattern):
    file = min(run.glob(pattern))
    data = bytearray(file.read_bytes())
    data[-5] ^= 1
    file.write_bytes(data)
    outcome = cli("verify", run)
    assert outcome.status == 1 and file.name in outcome.out


@pytest.mark.parametrize("field", ["value", "ci", "n"])
def test_a_changed_number_is_named_even_if_its_hash_was_changed_too(cli, run, field):
    results, provenance = (
        json.loads((run / f"{n}.json").read_text()) for n in ("results", "provenance")
    )
    results["metrics"]["cls/NLL"][field] = {"value": 0.1, "ci": [0.0, 9.0], "n": 151}[field]
    (run / "results.json").write_text(json.dumps(results))
    provenance["files"]["results.json"] = file_sha256(run / "results.json")
    provenance["files"]["provenance.json"] = seal(provenance, "provenance.json")
    (run / "provenance.json").write_text(json.dumps(provenance))
    outcome = cli("verify", run)
    assert outcome.status == 1
    assert [line.split()[1] for line in outcome.out.splitlines() if "wrong" in line] == ["cls/NLL"]


def test_a_replaced_checkpoint_is_named_and_an_absent_one_is_unchecked(cli):
    Path("w.pt").write_bytes(b"weights")
    he.Evaluator(he.Classification(4)).run(lambda x: x, [(X, Y)], checkpoint="w.pt", out="a")
    Path("w.pt").rename("moved.pt")
    outcome = cli("verify", "a")
    assert outcome.status == 0 and "unchecked: the checkpoint" in outcome.out
    assert "checkpoint" not in cli("verify", "a", "--checkpoint", "moved.pt").out
    Path("w.pt").write_bytes(b"others")
    outcome = cli("verify", "a")
    assert outcome.status == 1 and "w.pt has changed" in outcome.out


def edit(file, change):
    document = json.loads(file.read_text())
    change(document)
    file.write_text(json.dumps(document))


def test_an_edited_provenance_is_named(cli, run):
    edit(run / "provenance.json", lambda document: document["data"].update(split="test"))
    outcome = cli("verify", run)
    assert outcome.status == 1 and "provenance.json has changed" in outcome.out


@pytest.mark.parametrize("command", ["show", "verify", "rescore", "log"])
def test_a_newer_format_asks_for_an_upgrade(cli, run, command):
    edit(run / "results.json", lambda document: document.update(format=2))
    outcome = cli(command, run)
    assert outcome.status == 2 and "Upgrade honesteval" in outcome.err


def test_a_folder_cannot_name_files_outside_it_or_code_to_run(cli, run, tmp_path):
    shard = min(run.glob("predictions/test-*"))
    shard.rename(tmp_path / "outside")
    shard.symlink_to(tmp_path / "outside")
    with pytest.raises(he.InputError, match="outside the run folder"):
        he.load(run).predictions()
    shard.unlink()
    (tmp_path / "outside").rename(shard)
    (tmp_path / "planted.py").write_text("open('ran', 'w')\ndef score(x): return x[:, 0]")
    for task in (
        {"name": "planted"},
        {"name": "classification", "n_classes": 4, "ood_criterion": {"_target_": "planted.score"}},
    ):
        edit(run / "provenance.json", lambda d, task=task: d["evaluation"].update(task=task))
        assert cli("rescore", run).status == 2
        assert cli("verify", run).status == 1
    assert not (tmp_path / "ran").exists()

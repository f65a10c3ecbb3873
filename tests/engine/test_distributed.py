import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from engine.rank_program import MASKS, PIXELS, X, Y, summary
from helpers import loader_of, passing_layer, runs_in, values

import honesteval as he

HERE = Path(__file__).parent
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback is named for Linux")


def run_ranks(scene, world, folder):
    command = [sys.executable, HERE / "rank_program.py", scene]
    paths = os.pathsep.join([str(HERE.parent), os.environ["PYTHONPATH"]])
    environment = {**os.environ, **LOOPBACK, "PYTHONPATH": paths}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    ranks = [
        subprocess.Popen([*command, str(rank), str(world), folder], env=environment, **pipes)
        for rank in range(world)
    ]
    try:
        return [(rank.communicate(timeout=400)[0], rank.returncode) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize("world", [2, 3])
def test_many_processes_give_the_counts_of_one(world, tmp_path):
    outputs = run_ranks("counts", world, tmp_path)
    assert [status for _, status in outputs] == [0] * world, outputs
    evaluator = he.Evaluator(he.Classification(3), intervals=False)
    alone = evaluator.run(passing_layer(), loader_of(X, Y))
    pixels = he.Evaluator(he.Segmentation(3)).run(torch.nn.Identity(), loader_of(PIXELS, MASKS))
    for rank in range(world):
        found = json.loads((tmp_path / f"{rank}.json").read_text())
        assert found.pop("app") == 0
        assert "sample 1 holds NaN" in found.pop("error")
        assert found.pop("pixels") == json.loads(json.dumps(summary(pixels)))
        assert found.pop("alone", alone.confusion.tolist()) == alone.confusion.tolist()
        assert len(found) == 10
        for name, own in found.items():
            assert own["confusion"] == own["quick"] == alone.confusion.tolist(), name
            assert own["data"]["fingerprint"] == alone.provenance["data"]["fingerprint"], name
            assert own["checks"] == [], name
            numbers = {key: score["value"] for key, score in own["metrics"].items()}
            assert numbers == pytest.approx(values(alone), abs=1e-9), name
    (results,) = tmp_path.glob("outputs/2*/results.json")
    assert he.load(results).metrics["cls/Acc"].n == 497
    assert [run.info.status for run in runs_in(tmp_path / "outputs/mlflow.db")] == ["FINISHED"]
    assert ["cls/Acc" in output for output, _ in outputs] == [True] + [False] * (world - 1)


def test_accumulators_on_two_ranks_count_a_padded_sample_once_or_say_so(tmp_path):
    outputs = run_ranks("own_loop", 2, tmp_path)
    assert [status for _, status in outputs] == [0, 0], outputs
    alone = he.score(he.Classification(3), targets=Y, logits=X, intervals=False)
    for rank in range(2):
        found = json.loads((tmp_path / f"{rank}.json").read_text())
        numbers = {key: score["value"] for key, score in found["ids"]["metrics"].items()}
        assert numbers == pytest.approx(values(alone), abs=1e-9)
        assert found["ids"]["codes"] == []
        assert found["no ids"]["metrics"]["cls/Acc"]["n"] == len(X) + 1
        assert found["no ids"]["codes"] == ["repeated-samples"]
    assert values(he.load(tmp_path / "ids")) == pytest.approx(values(alone), abs=1e-9)


def test_a_rank_that_dies_ends_the_others_with_a_message(tmp_path):
    (output, status), _ = run_ranks("death", 2, tmp_path)
    assert status == 1
    assert "lost contact with another rank" in output


LAUNCHED = """
import functools, gc, pathlib, weakref, torch, torch.distributed as dist
from honesteval.engine.distributed import joined

meeting = {"init_method": pathlib.Path("meeting").absolute().as_uri(), "rank": 0, "world_size": 1}
dist.init_process_group = functools.partial(dist.init_process_group, **meeting)
with joined():
    group = weakref.ref(dist.group.WORLD)
    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
gc.collect()
print(group())
"""


def test_the_group_of_a_launched_run_is_gone_before_python_exits(process):
    done = process("-c", LAUNCHED, WORLD_SIZE="2", RANK="0", CUDA_VISIBLE_DEVICES="", **LOOPBACK)
    assert (done.status, done.out.strip()) == (0, "None"), done.err

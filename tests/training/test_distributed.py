import json
import sys

import pytest
import torch
from training.loops import evaluator, loader, read

import honesteval as he
from honesteval.examples.digits import cnn

# The ranks are forked from a fresh process, so that the imports are paid for once.
RANKS = """
import json, pathlib, torch, torch._dynamo
from training.loops import evaluator, loader
from honesteval.examples.digits import cnn
from honesteval.training import CheckpointSaver, EvaluatorHook, FinalEvaluator, Hooks

def train(rank):
    model = torch.nn.parallel.DistributedDataParallel(cnn())
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    hook = EvaluatorHook(evaluator(distributed=True), loader("val", 101), select="cls/NLL")
    final = FinalEvaluator(evaluator(distributed=True), loader("test", 51), out="final")
    hooks = Hooks([hook, CheckpointSaver("ckpt"), final])
    for x, y in list(loader("train", 300))[rank::2]:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
        hooks.after_epoch(model)
    hooks.after_train(model)
    pathlib.Path(f"{rank}.json").write_text(json.dumps(hook.history))

def main(rank):
    meeting = pathlib.Path("meeting").absolute().as_uri()
    torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=2)
    train(rank)
    # Only once the DDP model is freed: as the group's last owner, it can deadlock torch's gloo.
    torch.distributed.destroy_process_group()

torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
"""


@pytest.mark.skipif(
    sys.platform != "linux" or not torch.distributed.is_gloo_available(), reason="needs gloo on lo"
)
def test_two_ranks_select_and_report_what_one_would_for_the_saved_weights(
    tmp_path, process, request
):
    done = process(
        "-c",
        RANKS,
        PYTHONPATH=str(request.path.parents[1]),
        GLOO_SOCKET_IFNAME="lo",
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1",
        CUDA_VISIBLE_DEVICES="",
    )
    assert done.status == 0, done.err
    histories = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    assert histories[0] == histories[1]
    best, model = read(tmp_path / "ckpt/model_best.pth"), cnn()
    model.load_state_dict(best["state_dict"])
    val, test = (evaluator().run(model, loader(*set_)) for set_ in (("val", 101), ("test", 51)))
    assert best["honesteval_selection"]["value"] == pytest.approx(val.metrics["cls/NLL"].value)
    final = he.load(tmp_path / "final")
    assert final.metrics["cls/NLL"].value == pytest.approx(test.metrics["cls/NLL"].value)

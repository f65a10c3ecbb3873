"""Segmentation on every pixel: time against TorchUncertainty on its 1%, and peak memory.

    python benchmarks/segmentation.py [--repeats 3]

Each measurement has a process of its own. The model hands out ready logits of 19 x 512 x 1024, so
that only the evaluation is timed, after a run on tiny images has paid for either side's imports.
The comparison needs torch-uncertainty and lightning.
"""

import argparse
import importlib.util
import json
import resource
import subprocess
import sys
import tempfile
import time

CLASSES, POOL = 19, 4


def model_and_loader(images: int, height: int = 512, width: int = 1024):
    """Blocks of classes, 5% of them void, and a model that is right at about 9 pixels in 10."""
    import torch

    torch.manual_seed(0)
    blocks = torch.randint(CLASSES + 1, (POOL, height // 32, width // 32))
    labels = blocks.repeat_interleave(32, 1).repeat_interleave(32, 2)
    logits = torch.randn(POOL, CLASSES, height, width).mul_(2)
    margin = torch.full((POOL, 1, height, width), 6.5)
    logits.scatter_add_(1, labels[:, None] % CLASSES, margin)
    labels[labels == CLASSES] = 255

    class Images(torch.utils.data.Dataset):
        def __len__(self):
            return images

        def __getitem__(self, index):
            return torch.full((3, height, width), float(index)), labels[index % POOL]

    class Ready(torch.nn.Module):
        def forward(self, batch):
            first = int(batch[0, 0, 0, 0]) % POOL
            return logits[first : first + len(batch)]

    return Ready(), torch.utils.data.DataLoader(Images(), batch_size=2)


def honesteval(model, loader):
    import honesteval as he

    evaluator = he.Evaluator(he.Segmentation(CLASSES), intervals=False)
    return lambda: {k: score.value for k, score in evaluator.run(model, loader).metrics.items()}


def torch_uncertainty(model, loader):
    from lightning import Trainer
    from torch_uncertainty.routines import SegmentationRoutine

    routine = SegmentationRoutine(model, CLASSES)
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    trainer = Trainer(accelerator="cpu", default_root_dir=tempfile.gettempdir(), **quiet)
    return lambda: {
        key.removeprefix("test/"): value
        for key, value in trainer.test(routine, loader, verbose=False)[0].items()
    }


def measure(name: str, images: int) -> None:
    prepare = {"honesteval": honesteval, "torch_uncertainty": torch_uncertainty}[name]
    prepare(*model_and_loader(4, 64, 64))()
    run = prepare(*model_and_loader(images))
    wall, cpu = time.perf_counter(), time.process_time()
    values = run()
    times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({**values, **times, "mb": peak / (1e6 if sys.platform == "darwin" else 1e3)}))


def median_of(repeats: int, name: str, images: int) -> dict:
    command = [sys.executable, __file__, "--only", name, str(images)]
    runs = []
    for _ in range(repeats):
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        runs.append(json.loads(done.stdout.splitlines()[-1]))
    middle = sorted(runs, key=lambda run: run["wall"])[repeats // 2]
    print(
        f"{name}, {images} images: {middle['wall']:.2f} s ({middle['cpu']:.2f} s of CPU), peak "
        f"{middle['mb']:.0f} MB, mIoU {middle['seg/mIoU']:.4f}, ECE {middle['cal/ECE']:.4f}"
    )
    return middle


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.only:
        measure(args.only[0], int(args.only[1]))
        return 0
    ours = median_of(args.repeats, "honesteval", 20)
    growth = median_of(1, "honesteval", 200)["mb"] / ours["mb"] - 1
    print(f"peak memory grows by {growth:.1%} from 20 to 200 images; the limit is 20%")
    if importlib.util.find_spec("torch_uncertainty") is None:
        print("torch-uncertainty is not installed, so the speed was not compared")
        return int(growth > 0.2)
    theirs = median_of(args.repeats, "torch_uncertainty", 20)
    wall, cpu = (theirs[clock] / ours[clock] for clock in ("wall", "cpu"))
    print(f"{wall:.2f} times as fast ({cpu:.2f} in CPU time); the target is 1.5")
    return int(growth > 0.2 or wall < 1.5)


if __name__ == "__main__":
    sys.exit(main())

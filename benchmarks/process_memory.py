"""Peak memory of `honesteval process` on a responses file far larger than its limit.

    python benchmarks/process_memory.py [--gigabytes 4] [--limit 1] [--scratch DIR]

Writing the file takes as much memory as it is large. The peak is the kernel's figure for the
resident size of the command's own process, mapped pages included. Unix only.
"""

import argparse
import csv
import math
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

STEPS, CLASSES = 20, 100
LAYERS = {"V1": (64, 28, 28), "V2": (128, 14, 14), "IT": (256, 7, 7)}
MEASURES = [
    *("response_avg", "response_std", "spatial_variance", "feature_variance"),
    *("guess_confidence", "label_confidence", "first_label_confidence"),
    *("accuracy_top5", "classifier_top5"),
]


def write_files(folder: Path, samples: int) -> None:
    import torch

    torch.manual_seed(0)
    gains = 0.5 + torch.rand(samples, 1, 1, 1, 1).half()
    tensors = {name: gains * torch.randn(STEPS, *shape).half() for name, shape in LAYERS.items()}
    tensors["classifier"] = torch.randn(samples, STEPS, CLASSES)
    torch.save(tensors, folder / "test_responses.pt")
    with (folder / "test_outputs.csv").open("w") as file:
        print("sample_index,times_index,label_index,guess_index", file=file)
        for sample, guesses in enumerate(tensors["classifier"].argmax(-1).tolist()):
            for step, guess in enumerate(guesses):
                print(sample, step, sample % CLASSES if step else -1, guess, sep=",", file=file)
    (folder / "last").write_text(str(tensors["IT"][-1, -1].double().var(0).mean().item()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4.0)
    parser.add_argument("--limit", type=float, default=1.0)
    parser.add_argument("--scratch", type=Path)
    args = parser.parse_args()
    samples = math.ceil(args.gigabytes * 2**30 / (2 * STEPS * sum(map(math.prod, LAYERS.values()))))
    with tempfile.TemporaryDirectory(dir=args.scratch) as name:
        folder = Path(name)
        # In a process of its own: a child's peak starts at its parent's.
        writer = multiprocessing.Process(target=write_files, args=(folder, samples))
        writer.start()
        writer.join()
        size = (folder / "test_responses.pt").stat().st_size / 1e9
        command = [sys.executable, "-m", "honesteval", "process", name, "--measures", *MEASURES]
        command += ["--output", f"{name}/test_data.csv", "--memory_limit_gb", str(args.limit)]
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
        wall = time.perf_counter() - start
        if status:
            return 1
        with (folder / "test_data.csv").open() as file:
            rows = list(csv.DictReader(file))
        last = float(rows[-1]["IT_feature_variance"]), float((folder / "last").read_text())
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    right = len(rows) == samples * STEPS and math.isclose(*last, rel_tol=1e-9)
    print(f"file {size:.2f} GB, limit {args.limit:g} GB, peak {peak:.3f} GB")
    print(f"CPU {usage.ru_utime + usage.ru_stime:.1f} s, wall {wall:.1f} s")
    print(f"the row count and the last cell agree with torch: {right}")
    return 0 if right and peak <= args.limit else 1


if __name__ == "__main__":
    sys.exit(main())

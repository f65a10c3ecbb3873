"""Prints the table of docs/performance.md: honesteval as users run it, beside its peers.

    python benchmarks/targets.py [PART ...] [--peers PYTHON] [--rounds 3]

The peers go into .venv-peers, unless --peers names the Python of an environment that has
benchmarks/peers.txt. Targets are for one thread. The exit status is 1 if one is missed.
"""

import argparse
import statistics
import sys
import warnings
from functools import partial
from typing import NamedTuple

from timing import HERE, measure, peers_python

from honesteval._utils.tables import render

THREADS = (1, 2)
SIZES = ((50_000, 1000), (500_000, 10))
PEERS = {
    "scikit_learn": "scikit-learn",
    "torch_uncertainty": "TorchUncertainty",
    "torch_uncertainty_metrics": "TorchUncertainty",
}
# How far a peer's value may be from ours. TorchUncertainty adds up in float32, and on images
# measures a random 1% of the pixels.
COUNTS = dict.fromkeys(("cls/Acc", "cls/MacroF1", "hits"), 1e-6)
SCORES = dict.fromkeys(("cls/Acc", "cls/NLL", "cls/Brier", "cal/ECE", "sc/AURC"), 1e-3)
PIXELS = {"seg/mIoU": 1e-4, "seg/pixAcc": 1e-4, "seg/NLL": 0.02, "cal/ECE": 0.01}


class Row(NamedTuple):
    work: str
    one_thread: str
    two_threads: str
    target: str
    met: bool


def checked_rounds(rounds, ours, theirs, tolerances):
    """By the number of threads, the runs of each round. Values are checked before any time."""
    found = {threads: [] for threads in THREADS}
    for _ in range(rounds):
        for threads in THREADS:
            own, others = ours(threads=threads), theirs(threads=threads)
            for name, run in own.items():
                for peer, other in others.items():
                    for key, tolerance in tolerances.items():
                        a, b = run["values"][key], other["values"][key]
                        if abs(a - b) > tolerance:
                            sys.exit(f"{key}: {name} has {a}, and {peer} {b}")
            found[threads].append(own | others)
    return found


def compared(work, name, peers, found, target):
    """Against the fastest of the peers: the median ratio, and the range over the rounds."""
    cells, medians = [], []
    for rounds in found.values():
        times = {key: [run[key]["seconds"] for run in rounds] for key in (name, *peers)}
        seconds = {key: statistics.median(own) for key, own in times.items()}
        best = min(peers, key=seconds.get)
        ratios = [theirs / ours for theirs, ours in zip(times[best], times[name], strict=True)]
        medians.append(statistics.median(ratios))
        cells.append(
            f"{medians[-1]:.2f} ({min(ratios):.2f} to {max(ratios):.2f}): "
            f"{seconds[name]:.3g} s, {PEERS.get(best, best)} {seconds[best]:.3g} s"
        )
    return Row(work, *cells, f"{target:g}", medians[0] >= target)


def on_logits(args, ours, peers, size, tolerances):
    own = partial(measure, "workloads.py", ",".join(ours), *size)
    theirs = partial(measure, "workloads.py", ",".join(peers), *size, python=args.peers)
    return checked_rounds(args.rounds, own, theirs, tolerances)


def metrics(args):
    peers = ("torch_uncertainty", "torch_uncertainty_metrics")
    for size, target in zip(SIZES, (4, 3), strict=True):
        ours = {
            "evaluator": ("Evaluator with its defaults", 1.25),
            "evaluator_without_intervals": ("Evaluator without intervals", target),
            "score_without_intervals": ("score without intervals", target),
        }
        found = on_logits(args, ours, peers, size, SCORES)
        for name, (work, own_target) in ours.items():
            yield compared(f"{work}, {size[0]:,} × {size[1]:,}", name, peers, found, own_target)


def counts(args):
    peers = ("scikit_learn", "torchmetrics", "torcheval", "ignite")
    for size, target in zip(SIZES, (5, 2), strict=True):
        found = on_logits(args, ["evaluate"], peers, size, COUNTS)
        yield compared(f"evaluate, {size[0]:,} × {size[1]:,}", "evaluate", peers, found, target)


def segmentation(args):
    def run(name, python, threads):
        return {name: measure("segmentation.py", name, 20, python=python, threads=threads)}

    ours = partial(run, "honesteval", sys.executable)
    found = checked_rounds(args.rounds, ours, partial(run, "torch_uncertainty", args.peers), PIXELS)
    work = "Segmentation with its defaults, 20 images of 19 × 512 × 1024"
    yield compared(work, "honesteval", ["torch_uncertainty"], found, 4)


def scale(args):
    cells, met = [], []
    for threads in THREADS:
        runs = {n: [] for n in (500_000, 5_000_000)}
        for _ in range(args.rounds):
            for n, own in runs.items():
                own.append(measure("workloads.py", "score", n, 10, threads=threads))
        small, large = (statistics.median(run["seconds"] for run in own) for own in runs.values())
        peak = max(run["bytes"] for run in runs[5_000_000]) / 1e9
        cells.append(f"{large / small:.1f} times as long as 500,000: {large:.3g} s, {peak:.2f} GB")
        met.append(large <= 12 * small and peak < 3)
    yield Row("score with its defaults, 5,000,000 × 10", *cells, "12 times, 3 GB", met[0])


def device(args):
    """Counted on the tests' stand-in for CUDA, and so the same for any number of threads."""
    sys.path.insert(0, str(HERE.parent / "tests"))
    from devices import dense_jobs as jobs

    warnings.simplefilter("ignore")
    made = {
        "images of 19 × 512 × 1024": (40, partial(jobs.segmentation, shape=(512, 1024), stride=4)),
        "depth maps of 480 × 640": (640, partial(jobs.depth, stride=1)),
        "such maps as normal distributions": (16, jobs.normal_depth),
        "texts of 256 × 50,257": (16, partial(jobs.language_model, length=256, vocabulary=50_257)),
    }
    for work, (count, make) in made.items():
        job = make(count)
        share = job.traffic("cuda", 8).bytes_to_host / job.full_size
        alone, eight = (make(n).traffic("cuda", 8, checks=False).waits for n in (1, 8))
        cell = f"{share:.2%} of the output; {alone} waits in a batch of 1, {eight} in one of 8"
        met = share <= 0.02 and eight <= alone
        work = f"Copied from a stand-in GPU, {count} {work}"
        yield Row(work, cell, "", "2%, no wait an image", met)


PARTS = {part.__name__: part for part in (metrics, counts, segmentation, scale, device)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    parts = args.parts or list(PARTS)
    if args.peers is None and set(parts) - {"scale", "device"}:
        args.peers = peers_python()
    rows = []
    for part in parts:
        print(f"measuring {part}", file=sys.stderr, flush=True)
        rows += PARTS[part](args)
    lines = [(*row[:3], f"{row.target}: {'met' if row.met else 'MISSED'}") for row in rows]
    print(render([("Work", "One thread", "Two threads", "Target"), *lines], "markdown"))
    return int(not all(row.met for row in rows))


if __name__ == "__main__":
    sys.exit(main())
